"""Examples that differ only in blanks of a fixed size. Filling those in place saves a copy."""

from collections.abc import Mapping

import numpy as np

from recordsmith import _native
from recordsmith._tfrecord.decode import decode
from recordsmith._tfrecord.encode import encode_batch
from recordsmith._tfrecord.framing import FOOTER, HEADER
from recordsmith._tfrecord.spans import Bytes, Spans


class Form:
    def __init__(self, values: Mapping[str, tuple[bytes, int]]) -> None:
        """Each key has one bytes value: a prefix, then a blank of so many bytes."""
        model = encode_batch({key: [head + bytes(size)] for key, (head, size) in values.items()})
        stops = {key: int(found.strings.stops[0]) for key, found in decode(model).items()}
        self.size = len(model.buffer)
        """Of a record in its frame."""
        self.blanks = {key: stops[key] - size for key, (_, size) in values.items()}
        """Where in the frame each starts."""
        between = zip([0, *sorted(stops.values())], sorted(self.blanks.values()), strict=False)
        self._places = np.concatenate([np.arange(*bounds) for bounds in between])
        self._printed = model.buffer[self._places]

    def complete(self, frames: Bytes) -> Spans:
        """Writes all but the blanks of `frames`, which has a row of `size` for each record."""
        frames[:, self._places] = self._printed
        _native.seal(frames)
        starts = np.arange(HEADER, frames.size, self.size)
        return Spans(frames.reshape(-1), starts, starts + (self.size - HEADER - FOOTER))
