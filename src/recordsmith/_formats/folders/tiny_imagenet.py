"""Tiny ImageNet's validation pictures, whose labels lie beside their folder."""

from recordsmith._catalog.catalog import Pictures
from recordsmith._catalog.names import base, parent, shown
from recordsmith._catalog.trees.folder import Folder
from recordsmith._catalog.trees.listing import Listing
from recordsmith._errors import Error

ANNOTATIONS = b"val_annotations.txt"


def tiny_imagenet_val(listing: Listing, folder: Folder) -> Pictures | None:
    """Label Tiny ImageNet's `val/images/` by the `val_annotations.txt` beside it, if any."""
    table, others = parent(folder.path[:-1]) + ANNOTATIONS, listing.others.names.tolist()
    if folder.folders or table not in others:
        return None
    row = others.index(table)
    lines = next(listing.others[row : row + 1].read()).decode("utf-8-sig", "replace").splitlines()
    synsets = {cells[0]: cells[1] for line in lines if len(cells := line.encode().split()) > 1}
    names = [base(name) for name in folder.files.names.tolist()]
    if missing := [name for name in names if name not in synsets]:
        raise Error(
            f"{shown(table)} has no label for {shown(missing[0])}. Get the whole file, or move "
            "the pictures that it lacks away."
        )
    return Pictures(folder.files).with_labels(synsets[name] for name in names)
