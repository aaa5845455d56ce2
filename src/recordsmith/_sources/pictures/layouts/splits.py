"""Which folders are splits, and which only wrap others."""

import os
from collections.abc import Set

import numpy as np

from recordsmith._catalog.catalog import Pictures
from recordsmith._catalog.doubts import Doubt
from recordsmith._catalog.names import JUST_PICTURES, base, parent, shown, text
from recordsmith._catalog.splits import is_split_word, rank, split_named, train_and_others
from recordsmith._errors import Error
from recordsmith._sources.pictures.context import Context
from recordsmith._sources.pictures.trees.folder import Folder
from recordsmith._sources.pictures.trees.listing import Listing
from recordsmith._sources.pictures.trees.selection import literal
from recordsmith._text import some


def unwrapped(folder: Folder, classes: Set[bytes] = frozenset()) -> Folder:
    """Step through lone folders to one that holds several, or some of other splits' `classes`."""
    inner = folder
    while len(inner.folders) == 1 and not inner.loose and classes.isdisjoint(inner.folders):
        ((name, only),) = inner.folders.items()
        if is_split_word(name) and not classes and (inner is not folder or not folder.path):
            return inner
        inner = only
    if classes:
        return folder if classes.isdisjoint(inner.folders) else inner
    deep = inner.path.count(b"/") > 1 and not folder.path
    just_pictures = deep and JUST_PICTURES.fullmatch(base(inner.path[:-1])) and not inner.folders
    return inner if just_pictures or (inner.folders and not inner.loose) else folder


def split_folders(top: Folder, context: Context) -> dict[str, Folder] | None:
    """Return the folder of each split, if the subfolders are splits."""
    names = list(top.folders)
    exact = [name for name in names if is_split_word(name)]
    alike = [name for name in names if split_named(name)]
    nested = any(not top.folders[name].loose for name in exact)
    lone = len(names) == len(alike) == 1 and not top.folders[names[0]].loose
    if not names or not (exact == names or nested or lone or train_and_others(names)):
        return None
    if odd := [name for name in names if name not in alike]:
        raise Doubt(
            f"the source holds {some([text(name) + '/' for name in names])}, of which only some "
            "look like splits. Name each split, as in train=FOLDER test=FOLDER. If they are "
            "classes, give train=SOURCE",
            f"To leave out {some([text(name) + '/' for name in odd])}",
            context.excluding(*(f"/{literal(top.folders[name].path)}*" for name in odd)),
        )
    folders: dict[str, Folder] = {}
    for name in sorted(names, key=lambda name: rank(split_named(name) or "")):
        split, folder = split_named(name) or "", top.folders[name]
        if split in folders:
            raise Error(
                f"{shown(folders[split].path)} and {shown(folder.path)} would both be the split "
                f"{split}. Merge them, or name each split, as in train=FOLDER extra=FOLDER."
            )
        # Unpacking `train.zip` into a folder of its own gives `train/train/`.
        if not folder.loose and list(folder.folders) == [name]:
            folder = folder.folders[name]
        folders[split] = folder
    return folders


def without_images_folder(folder: Folder) -> Folder:
    """Step into a lone `images/`, which is not a class."""
    if len(folder.folders) == 1 and not folder.loose:
        ((name, only),) = folder.folders.items()
        if JUST_PICTURES.fullmatch(name) and not only.folders:
            return only
    return folder


def splits_in_classes(
    listing: Listing, top: Folder, context: Context
) -> dict[str, Pictures] | None:
    """Read `CLASS/train/` and `CLASS/test/`. Raise if only some pictures lie in such folders."""
    inner: dict[bytes, list[bytes]] = {}
    for folder in listing.folders:
        if folder.startswith(top.path) and folder.count(b"/") > top.path.count(b"/") + 1:
            inner.setdefault(parent(folder[:-1]), []).append(base(folder[:-1]))
    homes = [
        home
        for home, names in sorted(inner.items())
        if train_and_others(
            name for name in names if split_named(name) and len(listing.under(home + name + b"/"))
        )
    ]
    if not homes:
        return None
    pictures, depth = top.by_class(), homes[0].count(b"/")
    parts = (name.split(b"/")[:-1] for name in top.files.names.tolist())
    splits = np.array([split_named(b"".join(each[depth : depth + 1])) or "" for each in parts])
    if not all(splits):
        stray = top.files.names[np.flatnonzero(splits == "")[:1]].tolist()[0]
        others = {n for home in homes for n in inner[home] if not split_named(n)}
        raise Doubt(
            f"{shown(homes[0])} holds folders of splits, but {shown(stray)} lies in none. To put "
            f"all pictures in one split, give train={shown(os.fspath(listing.path))}",
            "To read only those in splits",
            context.excluding(*(f"*/{literal(name)}/*" for name in sorted(others))),
            {"include": [f"*/{literal(name)}/*" for name in inner[homes[0]] if split_named(name)]},
        )
    found = sorted(set(splits.tolist()), key=rank)
    return {split: pictures[np.flatnonzero(splits == split)] for split in found}
