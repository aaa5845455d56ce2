"""Reading and converting the pictures of one chunk."""

from collections.abc import Callable
from typing import TypeVar

import numpy as np

from recordsmith._dataset.manifest import Skipped
from recordsmith._imaging import BadPicture, room_for_file
from recordsmith._sources.pictures.collection import Pictures
from recordsmith._sources.pictures.names import text

T = TypeVar("T")


def convert_each(
    pictures: Pictures, convert: Callable[[bytes], T]
) -> tuple[Pictures, list[T], list[Skipped]]:
    """Convert each file. Return the good pictures, their results, and the bad ones' reasons."""
    converted, reasons = [], {}
    contents = pictures.files.read()
    for row, size in enumerate(pictures.files.sizes.tolist()):
        try:
            with room_for_file(size):
                converted.append(convert(next(contents)))
        except BadPicture as error:
            place = pictures.files.place(row)
            empty = place and not next(pictures.files[row : row + 1].read())
            reasons[row] = f"{place}: {'no picture' if empty else error}" if place else str(error)
    if not reasons:
        return pictures, converted, []
    names = pictures.files.names.tolist()
    skipped = [Skipped(text(names[row]), reason) for row, reason in reasons.items()]
    return pictures[np.delete(np.arange(len(pictures)), list(reasons))], converted, skipped
