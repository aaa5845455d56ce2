"""Reading every mask once for the values that it holds, and dropping those that are bad."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import NamedTuple, TypeVar

import numpy as np

from recordsmith._arrays import Ints
from recordsmith._catalog.annotated.documents import LARGEST_AHEAD
from recordsmith._catalog.annotated.table import regroup_faults
from recordsmith._catalog.catalog import Catalog, Fault
from recordsmith._catalog.context import Context
from recordsmith._catalog.names import shown
from recordsmith._errors import memory_errors
from recordsmith._imaging import BadPicture, room_for_file
from recordsmith._imaging.masks import Shade, read_mask
from recordsmith._storage.files import Files
from recordsmith._threads import ordered_map

T = TypeVar("T")
_STRAY_SHARE, _STRAY_PATCH = 0.02, 32
"""Colours of no class are stray up to this share of a mask, if none fills more pixels than that."""
_MASKS_A_TASK = 32


class MaskContents(NamedTuple):
    """The distinct values that one mask holds."""

    kind: str
    values: tuple[int, ...]
    colours: tuple[int, ...]
    """The colours in which a viewer shows the values."""
    few_strays: bool
    """Whether the colours that the table lacks are specks, and no regions."""
    shades: frozenset[tuple[int, Shade]]
    """Each colour with those of 16 bits that it stands for, if the mask has such."""


@dataclass
class MaskScan:
    """What the masks of one split hold."""

    rows: list[MaskContents | str | None] = field(default_factory=list)
    """For each picture its mask's contents, or why that is bad, or None if it has none."""
    areas: dict[MaskContents, Ints] = field(default_factory=dict)
    """The sums of `Mask.areas` over the masks with the same contents."""


def read_contents(
    file: Files, colours: Collection[int], max_pixels: int
) -> tuple[MaskContents, Ints]:
    """Return what one mask holds, and its `Mask.areas`. The classes have these `colours`."""
    with room_for_file(int(file.sizes[0])), memory_errors(f"read {shown(file.name(0))}"):
        mask = read_mask(file.content(0), max_pixels)
        values = mask.distinct()
        its_colours, areas = mask.colours(values), mask.areas(values)
    pixels, inside = areas[:, [colour not in colours for colour in its_colours]]
    few = pixels.sum() <= _STRAY_SHARE * mask.values.size and inside.max(initial=0) <= _STRAY_PATCH
    # Without stray colours there are no soft edges, so even a thin line was drawn on purpose.
    shades = mask.shades(only_patches=bool(pixels.size)) if colours else frozenset()
    return MaskContents(mask.kind, tuple(values), tuple(its_colours), bool(few), shades), areas


def scan_masks(
    masks: Files, colours: Collection[int], max_pixels: int, context: Context
) -> MaskScan:
    """Read the masks, unless an earlier trial has. `colours` are those of the table of classes."""

    def read(file: Files) -> tuple[MaskContents, Ints] | str | None:
        try:
            return read_contents(file, colours, max_pixels) if file.name(0) else None
        except BadPicture as error:
            return str(error)

    def read_from(start: int) -> list[tuple[MaskContents, Ints] | str | None]:
        files = masks[start : start + _MASKS_A_TASK].fetching(largest=LARGEST_AHEAD)
        return [read(files[row : row + 1]) for row in range(len(files))]

    key = masks.root, masks.stamps().tobytes(), frozenset(colours)
    scan: MaskScan = context.listings.get(key, MaskScan())
    if key not in context.listings:
        shared: dict[MaskContents, MaskContents] = {}  # Equal contents take memory once.
        starts = range(0, len(masks), _MASKS_A_TASK)
        for result in chain.from_iterable(ordered_map(read_from, starts, context.workers)):
            if isinstance(result, tuple):
                contents, areas = result
                scan.rows.append(shared.setdefault(contents, contents))
                scan.areas[contents] = np.add(scan.areas.get(contents, 0), areas)
            else:
                scan.rows.append(result)
        context.listings[key] = scan
    return scan


def drop_bad_masks(
    source: Catalog, results: Mapping[str, Sequence[T | str]], advice: str = ""
) -> tuple[Catalog, dict[str, list[T]]]:
    """Make a fault of each picture whose result is a text, which says why its mask is bad.

    Also return the results of the other pictures. `advice` is for the case that none is left.
    """
    faults = {split: list(earlier) for split, earlier in source.faults.items()}
    splits, kept = {}, {}
    for split, pictures in source.splits.items():
        files, masks = pictures.all_files()
        good = {}
        for row, result in enumerate(results[split]):
            if isinstance(result, str):
                faults[split].append(Fault(files.name(row), f"{shown(masks.name(row))}: {result}"))
            else:
                good[row] = result
        if good:
            splits[split], kept[split] = pictures[np.array(list(good))], list(good.values())
    faults = regroup_faults(faults, splits, "no mask can be used:", advice)
    return replace(source, splits=splits, faults=faults), kept
