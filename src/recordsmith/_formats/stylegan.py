"""StyleGAN's data sets: numbered folders of pictures, with their labels in a `dataset.json`."""

import msgspec
import numpy as np

from recordsmith._catalog.catalog import Catalog, Fault, Pictures
from recordsmith._catalog.context import Context
from recordsmith._catalog.names import raw
from recordsmith._catalog.trees.listing import Listing, count_suffixes

NAME = b"dataset.json"


class _Description(msgspec.Struct):
    labels: list[tuple[str, int]] | None


def read_stylegan(listing: Listing, context: Context) -> Catalog | None:
    """Return None unless the listing has such a file, and the user has chosen no other labels."""
    others = listing.others.names.tolist()
    if NAME not in others or context.options.label_from or context.options.label_column:
        return None
    content = next(listing.others[np.array([others.index(NAME)])].read())
    try:
        listed = msgspec.json.decode(content, type=_Description).labels
    except msgspec.DecodeError:
        return None
    pictures, faults = Pictures(listing.pictures), list(listing.faults)
    if listed:
        labels = {raw(name.replace("\\", "/")): b"%d" % label for name, label in listed}
        names = listing.pictures.names.tolist()
        if labels.keys().isdisjoint(names):
            return None
        faults += [Fault(name, "dataset.json lacks it") for name in names if name not in labels]
        pictures = pictures[np.flatnonzero([name in labels for name in names])]
        pictures = pictures.with_labels(labels[name] for name in names if name in labels)
    split, ignored = context.default_split.decode(), count_suffixes(listing.without([NAME]).others)
    return Catalog({split: pictures}, {split: faults}, "pictures with a dataset.json", ignored)
