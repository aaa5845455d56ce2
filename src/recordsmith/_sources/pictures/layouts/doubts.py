"""Folders that probably do not mean what they seem to."""

import re

from recordsmith._catalog.doubts import Doubt
from recordsmith._catalog.names import (
    JUST_PICTURES,
    MASK_FOLDER,
    PICTURE_FOLDER,
    base,
    is_utf8,
    parent,
    shown,
    suffix,
)
from recordsmith._catalog.splits import split_in, split_named, train_and_others
from recordsmith._sources.pictures.context import Context
from recordsmith._sources.pictures.path_labels import LAST_FOLDER
from recordsmith._sources.pictures.trees.folder import Folder
from recordsmith._sources.pictures.trees.listing import Listing
from recordsmith._sources.pictures.trees.selection import literal

_MASK_FILE = re.compile(rb"[-_.](?:mask|seg|segmentation|gt)(?=[-_.])")
_CLASS_AND_NUMBER = r"([A-Za-z][A-Za-z_ -]*?)[._ -]\d+\.\w+$"
_SAMPLE = 200


def refuse_masks(listing: Listing, context: Context) -> None:
    """Raise if masks lie in folders beside those of their pictures, or beside the pictures."""
    alike = sorted(folder for folder in listing.folders if MASK_FOLDER.search(base(folder[:-1])))
    siblings: dict[bytes, list[bytes]] = {parent(folder[:-1]): [] for folder in alike}
    for folder in listing.folders - {b""} if alike else ():
        if parent(folder[:-1]) in siblings and len(listing.under(folder)):
            siblings[parent(folder[:-1])].append(base(folder[:-1]))
    homes = {home for home, names in siblings.items() if _are_pictures_and_masks(names)}
    masks = [each for each in alike if parent(each[:-1]) in homes and len(listing.under(each))]
    globs = sorted({f"*/{literal(base(folder[:-1]))}/*" for folder in masks})
    if not masks and (twin := _mask_file(listing)):
        masks, globs = [twin[0]], [f"*{literal(twin[1])}[-_.]*"]
    if masks:
        raise Doubt(
            f"{shown(masks[0])} seems to hold masks, which would become records. To keep them as "
            "masks, use `recordsmith build segmentation`. If they are pictures like the others, "
            "add --label-from with top or folder",
            "To leave them out",
            context.excluding(*globs),
        )


def _are_pictures_and_masks(names: list[bytes]) -> bool:
    """Among other classes, `mask` is just one more."""
    others = [name for name in names if not MASK_FOLDER.search(name)]
    if any(map(JUST_PICTURES.fullmatch, others)):
        return True
    by_split = train_and_others(others) or any(split_in(n) for n in names if n not in others)
    return bool(others) and all(
        PICTURE_FOLDER.search(n) or (by_split and split_named(n)) for n in others
    )


def _mask_file(listing: Listing) -> tuple[bytes, bytes] | None:
    """Find a picture such as `12_mask.png` beside `12.jpg`, and the mark in its name."""
    names = listing.pictures.names
    sample = names[:: len(names) // _SAMPLE * 2 + 1].tolist()
    marks = {name: mark for name in sample if (mark := _MASK_FILE.search(name, len(parent(name))))}
    if not marks:
        return None
    stems = {name.removesuffix(suffix(name)) for name in map(bytes.lower, names.tolist())}
    for name, mark in marks.items():
        if name[: mark.start()].lower() in stems:
            return name, mark[0]
    return None


def mention_other_labels(listing: Listing, folder: Folder, context: Context) -> None:
    """Give a hint if deeper folders or the files' names look more like the classes."""
    if not folder.folders:
        names = folder.files.names[:: len(folder.files) // _SAMPLE + 1].tolist()
        found = [re.fullmatch(_CLASS_AND_NUMBER.encode(), base(name)) for name in names]
        classes = {match[1] for match in found if match}
        if all(found) and 1 < len(classes) <= max(len(names) / 2, 2):
            problem = f"the pictures get no labels from names like {shown(base(names[0]))}"
            context.hint(Doubt(problem, "To take them", {"label_from": _CLASS_AND_NUMBER}))
        return
    depth = folder.path.count(b"/") + 1
    if not any(
        each.count(b"/") > depth and each.startswith(folder.path) for each in listing.folders
    ):
        return
    nested = [each for each in folder.folders.values() if not each.loose]
    deepest = set(map(parent, folder.files.names.tolist()))
    if 2 * len(nested) > len(folder.folders) and len(deepest) > len(folder.folders):
        problem = f"{shown(nested[0].path)} is one class, with all the folders in it"
        own = parent(nested[0].first())
        # Where each domain or variant holds the same classes, only the last folder counts.
        last = {base(each[:-1]) for each in deepest}
        named = own.count(b"/") == depth + 1 and not any(name[-1:].isdigit() for name in last)
        repeated = named and 2 * len(last) <= len(deepest)
        example, rule = (base(own[:-1]), LAST_FOLDER) if repeated else (own, "folder")
        purpose = f"To make classes such as {shown(example)}"
        context.hint(Doubt(problem, purpose, {"label_from": rule}))


def mention_encoding(listing: Listing, context: Context) -> None:
    """A zip from Windows may hold names in the code page of the machine that packed it."""
    names = listing.pictures.names
    if suffix(bytes(listing.path)) != b".zip" or names.buffer.max() < 128:
        return
    if odd := [name for name in names.tolist() if not is_utf8(name)]:
        # Western names have a high byte here and there, and East Asian ones have runs of them.
        western = not any(re.search(rb"[\x80-\xff].?[\x80-\xff]", name) for name in odd[:_SAMPLE])
        pages = ("cp850",) if western else ("cp932", "gbk", "cp949", "cp866")
        problem = (
            f"names such as {shown(odd[0])} are not UTF-8, and the zip does not say what they are"
        )
        purpose = "Give the code page of the machine that packed it. For a likely one"
        context.hint(Doubt(problem, purpose, *({"encoding": page} for page in pages)))
