"""Keeping tiny pictures decoded from epoch to epoch. Decoding one takes longer than its steps."""

from typing import Any

import numpy as np

from recordsmith import _imaging
from recordsmith._arrays import Ints, Spans
from recordsmith._imaging.transform import BadRowError, Originals

_MOST_PIXELS = 64 * 64
_MOST_BYTES = 200_000_000


class RememberedPictures:
    """The pixels of `count` records, if all have the first one's size and are tiny.

    Several threads may fill it at once. Two that decode the same record write the same bytes.
    """

    def __init__(self, count: int) -> None:
        self._count = count
        self._store: tuple[Any, Any] | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._count,)

    def prepare(self, files: Originals) -> None:
        """Make room for pictures like the first of these. Only the reading thread calls this."""
        if self._store or not files.encoded:
            return
        width, height = map(int, files.sizes[:, 0])
        size = self._count * width * height * files.channels
        count = self._count if width * height <= _MOST_PIXELS and size <= _MOST_BYTES else 0
        self._store = (
            np.empty((count, height, width, files.channels), np.uint8),
            np.zeros(count, bool),
        )

    def instead_of(self, files: Originals, records: Ints, own: slice) -> Originals:
        """Give pixels in place of these records' files. Only the rows `own` are sure to be set."""
        if not self._store or not len(self._store[1]) or not files.encoded:
            return files
        pixels, known = self._store
        if (files.sizes != np.array(pixels.shape[2:0:-1])[:, None]).any():
            return files
        if len(missing := own.start + np.flatnonzero(~known[records[own]])):
            fresh = np.empty((len(missing), *pixels.shape[1:]), np.uint8)
            for left in _imaging.decode_ordinary(files.data[missing], fresh):
                try:
                    file = files.data[missing[left : left + 1]].tolist()[0]
                    fresh[left] = _imaging.decode(file, files.channels)
                except _imaging.BadPicture as error:
                    raise BadRowError(int(missing[left]), error) from None
            pixels[records[missing]] = fresh
            known[records[missing]] = True
        starts = records * pixels[0].size
        data = Spans(pixels.reshape(-1), starts, starts + pixels[0].size)
        return Originals(data, files.sizes, files.channels, encoded=False)
