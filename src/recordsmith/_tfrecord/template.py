"""Examples that differ only in blanks of a fixed size. Filling those in place saves a copy."""

from collections.abc import Mapping

import numpy as np

from recordsmith import _native
from recordsmith._arrays import Bytes, Spans
from recordsmith._tfrecord.framing import FOOTER, HEADER
from recordsmith._tfrecord.wire import sized


class ExampleTemplate:
    def __init__(self, values: Mapping[str, tuple[bytes, int]]) -> None:
        """Each key has one bytes value: a prefix, then a blank of so many bytes."""
        entries = {key: (_entry(key, *values[key]), values[key][1]) for key in sorted(values)}
        printed = sized(1, b"", sum(len(text) + blank for text, blank in entries.values()))
        at = HEADER + len(printed)
        places = list(range(HEADER, at))
        self.blanks: dict[str, int] = {}
        """Where in the frame each starts."""
        for key, (text, blank) in entries.items():
            printed += text
            places += range(at, at + len(text))
            self.blanks[key] = at + len(text)
            at += len(text) + blank
        self.size = at + FOOTER
        """Of a record in its frame."""
        self._places, self._printed = np.array(places), np.frombuffer(printed, np.uint8)

    def complete(self, frames: Bytes) -> Spans:
        """Writes all but the blanks of `frames`, which has a row of `size` for each record."""
        frames[:, self._places] = self._printed
        _native.seal(frames)
        starts = np.arange(HEADER, frames.size, self.size)
        return Spans(frames.reshape(-1), starts, starts + (self.size - HEADER - FOOTER))


def _entry(key: str, prefix: bytes, blank: int) -> bytes:
    """One feature of an Example, up to its blank."""
    feature = sized(1, sized(1, prefix, blank), blank)
    return sized(1, sized(1, key.encode()) + sized(2, feature, blank), blank)
