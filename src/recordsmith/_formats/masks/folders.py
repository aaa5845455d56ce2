"""Telling which of a source's picture files are masks."""

import re
from collections import defaultdict
from functools import lru_cache
from typing import NamedTuple

from recordsmith._catalog.annotated.finder import mask_folder
from recordsmith._catalog.annotated.tree import Tree
from recordsmith._catalog.names import MASK_FOLDER, PICTURE_FOLDER, common_folder, parent, stem
from recordsmith._catalog.splits import Purpose, own_name, purpose_of
from recordsmith._imaging import BadPicture, room_for_file
from recordsmith._imaging.masks import read_mask
from recordsmith._storage.files import Files

_MARKED = re.compile(rb"(?<![a-z])(masks?|seg|segmentation|gt|labels?)(?![a-z])", re.IGNORECASE)
_SAMPLE = 3
_FEW_VALUES = 32


class _Group(NamedTuple):
    """The files of a group are all masks, or all pictures."""

    folders: tuple[bytes, ...]
    """These parts of their paths are named as folders of masks, or else of pictures."""
    in_mask_folder: bool
    marked: bool
    """Their own names say that they are masks."""


def find_masks(tree: Tree, max_pixels: int) -> list[bytes]:
    """Return the files in folders that are named for masks, or else those named so themselves.

    A name such as `with_mask` can mislead, so the content decides where the structure does not.
    """
    files = tree.whole.pictures
    names = files.names.tolist()
    top, rows = len(common_folder(names)), defaultdict(list)
    for row, name in enumerate(names):
        group = _Group(*_named_folders(parent(name)[top:]), bool(_MARKED.search(stem(name))))
        rows[group].append(row)
    plain = {stem(names[row]) for one in rows if not one.in_mask_folder for row in rows[one]}

    def holds_masks(group: _Group) -> bool:
        own, last = rows[group], group.folders[-1]
        repeated = any(
            last in other.folders[1:] for other in rows if other.folders != group.folders
        )
        unlabelled = purpose_of(own_name(last)) == Purpose.EXTRA
        if not (repeated or unlabelled) and all(stem(names[n]) in plain for n in own):
            return True  # Even photographs are then only drawn from the pictures of these names.
        sample = own[:: -(-len(own) // _SAMPLE)]
        return not all(_is_photograph(files[row : row + 1], max_pixels) for row in sample)

    by_folder = [group for group in rows if group.in_mask_folder]
    by_content = list(filter(holds_masks, by_folder))
    by_name = [group for group in rows if group.marked]
    # Masks that all look like photographs are still named as bad, unless the user knows better.
    for groups in by_content, by_name, [] if tree.context.options.masks else by_folder:
        if 0 < len(groups) < len(rows):
            if groups is by_content and _lie_beside_pictures(groups, list(rows)):
                groups = by_name
            return [names[row] for row in sorted(row for one in groups for row in rows[one])]
    return []


def _lie_beside_pictures(masks: list[_Group], groups: list[_Group]) -> bool:
    unmarked = {group.folders for group in groups if not group.marked and group not in masks}
    return all(group.marked and group.folders in unmarked for group in masks)


@lru_cache(4096)
def _named_folders(folder: bytes) -> tuple[tuple[bytes, ...], bool]:
    if not (own := mask_folder(folder)):
        return (), False
    parts = folder.split(b"/")
    named = (p for p in parts if p == own or MASK_FOLDER.search(p) or PICTURE_FOLDER.search(p))
    return tuple(re.sub(rb"\d+", b"", part) for part in named), True


def _is_photograph(file: Files, max_pixels: int) -> bool:
    try:
        with room_for_file(int(file.sizes[0])):
            mask = read_mask(next(file.read()), max_pixels)
            total, inside = mask.areas(values := mask.distinct()).sum(axis=1)
    except BadPicture:
        return True
    return len(values) > _FEW_VALUES and bool(2 * inside < total)
