"""Reading and converting the pictures of one chunk."""

from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import TypeVar

import numpy as np

from recordsmith._catalog.catalog import Pictures
from recordsmith._catalog.names import text
from recordsmith._dataset.manifest import Skipped
from recordsmith._engine.plan import Chunk
from recordsmith._engine.report import Repair, Repairs
from recordsmith._imaging import BadPicture, Stored, room_for_file
from recordsmith._storage.files import Files
from recordsmith._tfrecord.encode import Columns

T = TypeVar("T")


def convert_each(
    pictures: Pictures, convert: Callable[[bytes, int], T], known: Mapping[int, T] = {}
) -> tuple[Pictures, list[T], dict[int, Skipped]]:
    """Convert each file, given its row. Return the good pictures, their results, and the bad rows.

    The rows whose results are `known` are not read.
    """
    converted, reasons = [], {}
    contents = pictures.files[np.delete(np.arange(len(pictures)), list(known))].read()
    for row, size in enumerate(np.sum([each.sizes for each in pictures.all_files()], 0).tolist()):
        if row in known:
            converted.append(known[row])
            continue
        try:
            with room_for_file(size):
                converted.append(convert(next(contents), row))
        except BadPicture as error:
            place = pictures.files.place(row)
            empty = place and not next(pictures.files[row : row + 1].read())
            reasons[row] = f"{place}: {'no picture' if empty else error}" if place else str(error)
    if not reasons:
        return pictures, converted, {}
    names = pictures.files.names.tolist()
    skipped = {row: Skipped(text(names[row]), reason) for row, reason in reasons.items()}
    return pictures[np.delete(np.arange(len(pictures)), list(reasons))], converted, skipped


def chunk_of(columns: Columns, stored: Sequence[Stored], skipped: Mapping[int, Skipped]) -> Chunk:
    converted, turned = sum(each.converted for each in stored), sum(each.turned for each in stored)
    return Chunk(columns, [*skipped.values()], converted=converted, turned=turned, gaps=[*skipped])


def picture_repairs(files: Files, stored: Sequence[Stored]) -> Repairs:
    """Count what was done to the colours of these files, given what is stored of each."""
    rows = defaultdict(list)
    for row, each in enumerate(stored):
        for what in each.repairs:
            rows[what].append(row)
    return {
        what: Repair(len(own), tuple(map(text, files.names[np.array(own)].tolist())))
        for what, own in rows.items()
    }
