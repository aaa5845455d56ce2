"""A batch's column of pictures, which several threads decode at once."""

from typing import Any, Protocol

import numpy as np

from recordsmith import _imaging
from recordsmith._arrays import Spans, aligned
from recordsmith._dataset.records import Rows
from recordsmith._sample.columns import decode_value
from recordsmith._sample.schema import Feature

Values = Spans | list[Any] | np.ndarray
"""These are files, or whatever irregular records have under the key, or pixels."""


class PictureColumn(Protocol):
    picture_bytes: int
    """Each decoded picture takes about so many, or 0 if that is not known."""

    def fill(self, at: int, rows: Rows, values: Values) -> None:
        """Decode the values of records `rows`, which stand in the batch from `at` on."""

    def finished(self, count: int) -> Any:
        """Give the column. It may have fewer records than it was made for."""


class StoredPictures:
    """Pictures or masks as they are: one array if all have the schema's shape, or else a list."""

    def __init__(self, key: str, feature: Feature, count: int) -> None:
        self._key, self._feature = key, feature
        shape = [size or 0 for size in feature.shape]
        self._array = aligned((count, *shape), np.uint8) if feature.fixed else None
        self._others: dict[int, Any] = {}
        self.picture_bytes = 0 if self._array is None else self._array[0].nbytes

    def fill(self, at: int, rows: Rows, values: Values) -> None:
        out = None if self._array is None else self._array[at : at + len(rows)]
        if out is not None and isinstance(values, np.ndarray):
            out[...] = values
            return
        left = list(range(len(rows)))
        if isinstance(values, Spans):
            if out is not None and out.size:
                left = _imaging.decode_ordinary(values, out)
            values = values[np.array(left)].tolist() if left else []
        for row, value in zip(left, values, strict=True):
            pixels = decode_value(value, self._feature, row, self._key)
            if out is not None and pixels is not None and pixels.shape == self._feature.shape:
                out[row] = pixels
            else:
                self._others[at + row] = pixels

    def finished(self, count: int) -> Any:
        if self._array is None:
            return [self._others.get(row) for row in range(count)]
        if self._others:
            return [self._others.get(row, own) for row, own in enumerate(self._array[:count])]
        return self._array[:count]
