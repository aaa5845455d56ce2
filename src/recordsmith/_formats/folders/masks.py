"""Masks that lie among a source's pictures, and must not become records."""

import re

from recordsmith._catalog.context import Context
from recordsmith._catalog.doubts import Doubt
from recordsmith._catalog.names import (
    JUST_PICTURES,
    MASK_FOLDER,
    PICTURE_FOLDER,
    base,
    parent,
    shown,
    suffix,
)
from recordsmith._catalog.splits import split_in, split_named, train_and_others
from recordsmith._catalog.trees.listing import Listing
from recordsmith._catalog.trees.selection import literal

_MASK_FILE = re.compile(rb"[-_.](?:mask|seg|segmentation|gt)(?=[-_.])")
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
            "masks, use `recordsmith build segmentation`",
            "To leave them out",
            context.excluding(*globs),
        ).otherwise("If they are pictures like the others", {"label_from": "top"})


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
