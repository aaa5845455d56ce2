"""Examples that differ only in blanks of a fixed size. Filling those in place saves a copy."""

from collections.abc import Mapping

import numpy as np

from recordsmith import _native
from recordsmith._arrays import Bytes, Spans
from recordsmith._tfrecord.frames import Frames
from recordsmith._tfrecord.wire import FOOTER, HEADER, sized


class ExampleTemplate:
    def __init__(self, values: Mapping[str, tuple[bytes, int]]) -> None:
        """Each key has one bytes value: a prefix, then a blank of so many bytes."""
        entries = {key: (_entry(key, *values[key]), values[key][1]) for key in sorted(values)}
        constant = sized(1, b"", sum(len(text) + blank for text, blank in entries.values()))
        at = HEADER + len(constant)
        positions = list(range(HEADER, at))
        self.blanks: dict[str, int] = {}
        """This says where in a record each key's blank starts."""
        for key, (text, blank) in entries.items():
            constant += text
            positions += range(at, at + len(text))
            self.blanks[key] = at + len(text)
            at += len(text) + blank
        self.size = at + FOOTER
        self._positions, self._constant = np.array(positions), np.frombuffer(constant, np.uint8)

    def complete(self, frames: Bytes) -> Frames:
        """Write all but the blanks into `frames`, which has a row of `size` bytes a record."""
        frames[:, self._positions] = self._constant
        _native.seal(frames)
        starts = np.arange(HEADER, frames.size, self.size)
        return Frames(Spans(frames.reshape(-1), starts, starts + (self.size - HEADER - FOOTER)))


def _entry(key: str, prefix: bytes, blank: int) -> bytes:
    """Encode one feature of an Example, up to its blank."""
    feature = sized(1, sized(1, prefix, blank), blank)
    return sized(1, sized(1, key.encode()) + sized(2, feature, blank), blank)
