"""Labels that lie beside the pictures, not in the names of their folders."""

import os
import re
import shlex
from pathlib import Path

from recordsmith._errors import Error
from recordsmith._sources.pictures.collection import Pictures, labelled
from recordsmith._sources.pictures.listing import Listing
from recordsmith._sources.pictures.names import base, is_table, parent, shown
from recordsmith._sources.pictures.tree import Folder

_ANNOTATIONS = b"val_annotations.txt"
_NO_LABELS = re.compile(rb"submission", re.IGNORECASE)


def likeliest_list(listing: Listing, top: Folder) -> bytes | None:
    """Choose a CSV or TSV file from the top folder, or from a subfolder without pictures."""
    tables = [
        name
        for name in listing.others.names.tolist()
        if is_table(name) and not _NO_LABELS.search(name)
        if name.count(b"/") <= 1 and parent(name)[:-1] not in top.folders
    ]
    return min(tables, key=lambda name: (b"train" not in name.lower(), len(name)), default=None)


def list_command(source: Path, table: bytes, top: Folder) -> str:
    root = top
    while not root.loose:
        training = [name for name in root.folders if b"train" in name.lower()]
        if not training and len(root.folders) > 1:
            break
        root = root.folders[min(training or root.folders, key=lambda n: (b"im" not in n, len(n)))]
    home = source if source.is_dir() else Path("UNPACKED")
    table_path, folder = (str(home / os.fsdecode(name)) for name in (table, root.path))
    command = shlex.join(
        ["recordsmith", "build", "images", table_path, "--root", folder, "-o", "OUT"]
    )
    return shown(command) + ("" if home is source else "  # unpack the archive first")


def tiny_imagenet_val(listing: Listing, folder: Folder) -> Pictures | None:
    """Label Tiny ImageNet's `val/images/` by the `val_annotations.txt` beside it, if any."""
    table, others = parent(folder.path[:-1]) + _ANNOTATIONS, listing.others.names.tolist()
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
    return labelled(folder.files, [synsets[name] for name in names])
