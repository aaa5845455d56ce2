"""Which folders are splits, which only wrap others, and what else may split their pictures."""

import os
import re
from collections import Counter
from collections.abc import Collection, Set

import numpy as np

from recordsmith._arrays import Ints
from recordsmith._catalog.catalog import labels_by_name
from recordsmith._catalog.context import Context
from recordsmith._catalog.doubts import Doubt
from recordsmith._catalog.names import (
    JUST_PICTURES,
    base,
    common_folder,
    parent,
    raw,
    shown,
    stem,
    text,
)
from recordsmith._catalog.splits import (
    UNLISTED,
    name_splits,
    plain_splits,
    rank,
    split_in,
    train_and_others,
)
from recordsmith._catalog.trees.listing import Folder, Listing
from recordsmith._catalog.trees.selection import literal
from recordsmith._formats.hub import README, read_configurations
from recordsmith._storage.whole import MAX_SIDECAR_BYTES
from recordsmith._text import counted, some

SPLIT_FLAGS, FLAGGED_PATHS = b"train_test_split.txt", b"images.txt"
_SPLITS = {b"1": "train", b"0": "test"}


def unwrapped(folder: Folder, classes: Set[bytes] = frozenset()) -> Folder:
    """Step through lone folders to one that holds several, or some of other splits' `classes`."""
    inner = folder
    while len(inner.folders) == 1 and not inner.loose and classes.isdisjoint(inner.folders):
        ((name, only),) = inner.folders.items()
        is_split = split_in(name) and plain_splits([name]) and not train_and_others(only.folders)
        if is_split and not classes and (inner is not folder or not folder.path):
            return inner
        inner = only
    if classes:
        return folder if classes.isdisjoint(inner.folders) else inner
    deep = inner.path.count(b"/") > 1 and not folder.path
    just_pictures = deep and JUST_PICTURES.fullmatch(base(inner.path[:-1])) and not inner.folders
    return inner if just_pictures or (inner.folders and not inner.loose) else folder


def splits_in_readme(listing: Listing, context: Context) -> dict[str, str]:
    """Give pictures their splits, if a README from the Hub names any but `train`."""
    if context.split or not (readme := listing.read_other(raw(README), MAX_SIDECAR_BYTES)):
        return {}
    names = list(map(text, listing.pictures.names.tolist()))
    configurations, default = read_configurations(readme, names)
    own = configurations[default] if default else {}
    return {} if set(own.values()) <= {"train"} else own


def configured_folders(listing: Listing, context: Context) -> dict[str, Folder] | None:
    """Return each split's classes or pictures, if a README from the Hub says which are which."""
    if not (own := splits_in_readme(listing, context)):
        return None
    names = list(map(text, listing.pictures.names.tolist()))
    if len(own) < len(names):
        context.remark(f"Left out {counted(len(names) - len(own), 'picture')} that {README} omits")
    splits, folders = np.array([own.get(name, "") for name in names]), {}
    for split in sorted(set(own.values()), key=rank):
        files = listing.pictures[np.flatnonzero(splits == split)]
        folders[split] = Folder(common_folder(files.names.tolist()), files)
    classes = {name for folder in folders.values() for name in folder.folders}
    return {
        split: Folder(parent(f.path[:-1]), f.files) if base(f.path[:-1]) in classes else f
        for split, f in folders.items()
    }


def split_folders(listing: Listing, top: Folder, context: Context) -> dict[str, Folder] | None:
    """Return the folder of each split, if the subfolders are splits."""
    names = list(top.folders)
    plain = plain_splits(names)
    if top.loose or not any(map(split_in, names)):
        return None
    if len(plain) < len(names) and (context.split or not _are_splits(listing, top, context)):
        return None
    folders = {}
    for name, split in name_splits(names).items():
        folder = top.folders[name]
        # Unpacking `train.zip` into a folder of its own gives `train/train/`.
        twice = not folder.loose and list(folder.folders) == [name]
        folders[split] = folder.folders[name] if twice else folder
    return folders


def _are_splits(listing: Listing, top: Folder, context: Context) -> bool:
    """Judge folders that are not all plainly named by what they hold. Raise if it is unclear."""
    inner = {name: set() if f.loose else set(f.folders) for name, f in top.folders.items()}
    plain = set(filter(split_in, plain_splits(inner)))
    worded = set(filter(split_in, inner)) | plain_splits(inner)
    uses = Counter(name for own in inner.values() for name in own)
    sharing = {name for name, own in inner.items() if any(uses[each] > 1 for each in own)}
    nested = {name for name in inner if inner[name]}
    has_train = "train" in map(split_in, plain)
    if train_and_others(inner):
        odd = inner.keys() - worded - sharing
    elif len(nested) == len(inner) > 1 and not sharing:
        return False  # Each class has subfolders of its own.
    elif worded == inner.keys() and nested and (plain or len(set(map(split_in, worded))) > 1):
        return True
    elif nested & plain:
        odd = inner.keys() - worded
    elif has_train and all(split_in(name) not in (None, "train") for name in inner.keys() - plain):
        odd = inner.keys() - plain
    else:
        return False
    if not odd:
        return True
    each_split = {s: listing.path_of(top.folders[n].path) for n, s in name_splits(inner).items()}
    spare = sorted(odd if has_train else plain or odd)
    raise (
        Doubt(
            f"the source holds {some([text(name) + '/' for name in inner])}, of which only some "
            "look like splits",
            f"To leave out {some([text(name) + '/' for name in spare])}",
            context.excluding(*(f"/{literal(top.folders[name].path)}*" for name in spare)),
        )
        .otherwise("If all are splits", {"source": each_split})
        .otherwise("If all are classes", {"source": {"train": os.fspath(listing.path)}})
    )


def without_images_folder(folder: Folder) -> Folder:
    """Step into a lone `images/`, which is not a class."""
    if len(folder.folders) == 1 and not folder.loose:
        ((name, only),) = folder.folders.items()
        if JUST_PICTURES.fullmatch(name) and not only.folders:
            return only
    return folder


def splits_in_classes(listing: Listing, top: Folder, context: Context) -> dict[str, Ints] | None:
    """Find the rows in `CLASS/train/` and `CLASS/test/`. Raise if only some pictures lie so."""
    inner: dict[bytes, list[bytes]] = {}
    for folder in listing.folders:
        if folder.startswith(top.path) and folder.count(b"/") > top.path.count(b"/") + 1:
            inner.setdefault(parent(folder[:-1]), []).append(base(folder[:-1]))
    filled = (
        (folder, [name for name in names if len(listing.under(folder + name + b"/"))])
        for folder, names in sorted(inner.items())
        if any(map(split_in, names))
    )
    outer = {folder: names for folder, names in filled if _hold_out(names)}
    if not outer:
        return None
    first = next(iter(outer))
    paths, depth = top.files.names.tolist(), first.count(b"/")
    own = [b"".join(path.split(b"/")[:-1][depth : depth + 1]) for path in paths]
    if odd := {name for name in set(own) if not split_in(name)} - plain_splits(own):
        stray = next(path for path, name in zip(paths, own, strict=True) if name in odd)
        others = odd.intersection(name for names in outer.values() for name in names)
        raise Doubt(
            f"{shown(first)} holds folders of splits, but {shown(stray)} lies in none",
            "To read only those in splits",
            context.excluding(*(f"*/{literal(name)}/*" for name in sorted(others))),
            {"include": [f"*/{literal(name)}/*" for name in sorted(set(own) - odd)]},
        ).otherwise("To put all in one split", {"source": {"train": os.fspath(listing.path)}})
    return _rows_by_split(own)


def splits_in_names(top: Folder) -> dict[str, Ints] | None:
    """Read `train_1.jpg` and `test_1.jpg`, if every picture's name starts with a split."""
    if not split_in(base(top.first())):
        return None
    own = [re.split(rb"[-_. ]?\d", stem(name), maxsplit=1)[0] for name in top.files.names.tolist()]
    names = set(own)
    return _rows_by_split(own) if _hold_out(names) and plain_splits(names) == names else None


def _hold_out(names: Collection[bytes]) -> bool:
    return train_and_others(names) or len(set(map(split_in, plain_splits(names))) - {None}) > 1


def _rows_by_split(words: list[bytes]) -> dict[str, Ints]:
    """Find each split's rows, given each row's word for its split in whatever letter case."""
    spelled = {word.lower(): word for word in sorted(set(words))}
    splits = name_splits(spelled.values())
    rows = np.array([splits[spelled[word.lower()]] for word in words])
    return {split: np.flatnonzero(rows == split) for split in splits.values()}


def splits_by_flags(listing: Listing, top: Folder) -> dict[str, Ints] | None:
    """Give each split's rows of `top`, if CUB-200's flags and an `images.txt` fit them."""
    tables = [name for name in listing.others.names.tolist() if base(name) == SPLIT_FLAGS]
    if len(tables) != 1:
        return None
    table, index = tables[0], parent(tables[0]) + FLAGGED_PATHS
    flag_lines, path_lines = _id_lines(listing, table), _id_lines(listing, index)
    ids = {key for key, _ in path_lines}
    if dict(flag_lines).keys() != ids or {flag for _, flag in flag_lines} != _SPLITS.keys():
        return None
    flags = labels_by_name(flag_lines, ids, shown(table), "flags")
    paths = labels_by_name(path_lines, ids, shown(index), "paths")
    names = list(map(_in_class, top.files.names.tolist()))
    by_path = ((_in_class(path), flags[key]) for key, path in paths.items())
    listed = labels_by_name(by_path, names, shown(table), "flags")
    splits = np.array([_SPLITS[listed[name]] if name in listed else UNLISTED for name in names])
    rows = {split: np.flatnonzero(splits == split) for split in (*_SPLITS.values(), UNLISTED)}
    found = {split: own for split, own in rows.items() if len(own)}
    return None if list(found) == [UNLISTED] else found


def _id_lines(listing: Listing, name: bytes) -> list[tuple[bytes, bytes]]:
    lines = (listing.read_other(name) or b"").splitlines()
    return [(cells[0], cells[1]) for line in lines if len(cells := line.strip().split(None, 1)) > 1]


def _in_class(path: bytes) -> bytes:
    """Keep a path's class and file, since the source may start at any folder above those."""
    return b"/".join(path.split(b"/")[-2:])
