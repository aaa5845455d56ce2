"""What a recipe makes of some slots, and the one place where that becomes stored bytes."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from recordsmith._arrays import Bytes, Ints, Spans
from recordsmith._dataset.manifest import Skipped
from recordsmith._dataset.schema import Schema
from recordsmith._tfrecord.encode import Columns, encode_batch
from recordsmith._tfrecord.frames import Frames


@dataclass(frozen=True)
class Chunk:
    """Each slot gives either a record or an entry in `skipped`."""

    content: Columns | Frames | NDArray[Any]
    """A recipe gives columns, unless it has ready-made Examples or writes a bare array."""
    skipped: Sequence[Skipped] = ()
    schema: Schema | None = None
    """A recipe that cannot know its schema when it plans gives that of these records."""

    def examples(self) -> Frames:
        assert not isinstance(self.content, np.ndarray)
        return encode_batch(self.content) if isinstance(self.content, Mapping) else self.content

    def encode(self) -> tuple[Bytes, Ints]:
        """Return the bytes to store, and where each record starts in them."""
        if isinstance(self.content, np.ndarray):
            rows = Spans.of_rows(self.content)
            return rows.buffer, rows.starts
        frames = self.examples()
        return frames.data, frames.starts
