"""The pictures under one key: as the steps take them, and as one array of a batch."""

from threading import Lock
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recordsmith._arrays import Recycler, Spans
from recordsmith._imaging import BadPicture, decode
from recordsmith._imaging.geometry import Floats
from recordsmith._imaging.transform import BadRowError, Originals, PixelFormat
from recordsmith._sample.codecs import BadValueError
from recordsmith._sample.pictures import photo_pixels


class PictureForm(NamedTuple):
    """What the pictures under one key become."""

    channels: int
    format: PixelFormat


class PictureColumn:
    """The array of a batch's pictures. It is made for the size of the first that arrive."""

    def __init__(self, form: PictureForm, capacity: int, recycler: Recycler) -> None:
        self._form, self._recycler, self._lock = form, recycler, Lock()
        self.sizes = np.zeros((2, capacity))
        self.array: NDArray[Any] | None = None
        self._size: Floats | None = None

    def room(self, at: int, sizes: Floats) -> NDArray[Any] | None:
        """Give the rows for pictures of these sizes, or None if those are not all the batch's."""
        self.sizes[:, at : at + sizes.shape[1]] = sizes
        with self._lock:
            self._size = sizes[:, :1] if self._size is None else self._size
            if (sizes != self._size).any():
                return None
            if self.array is None:
                (width, height), (channels, format) = map(int, sizes[:, 0]), self._form
                first = format.channels_first
                shape = (channels, height, width) if first else (height, width, channels)
                dtype = np.float32 if format.floats else np.uint8
                self.array = self._recycler.array((self.sizes.shape[1], *shape), dtype)
        return self.array[at : at + sizes.shape[1]]

    def require_one_size(self, key: str) -> None:
        planned = self.sizes[0] > 0
        usual = self.sizes[:, planned.argmax()]
        if (other := (self.sizes != usual[:, None]).any(axis=0) & planned).any():
            own, first = _shown(self.sizes[:, other.argmax()]), _shown(usual)
            reason = (
                f"its {own} pixels do not fit in one array with its batch's {first}. Give the "
                "loader a size= or, if it has steps, end them with one such as CenterCrop."
            )
            raise BadValueError(int(other.argmax()), key, reason, "batch")


def originals_of(values: Any, channels: int, sound: bool) -> Originals:
    """Take a column of files, of pixels, or of whatever irregular records have under the key."""
    if isinstance(values, list) and all(isinstance(value, bytes) for value in values):
        values = Spans.of_strings(values)
    if isinstance(values, Spans):
        return Originals.of_files(values, channels, sound)
    is_pixels = isinstance(values, np.ndarray) and values.dtype == np.uint8 and values.size
    if is_pixels and (values.ndim == 3 or values.shape[3:] in ((1,), (3,))):
        return Originals.of_pixels(values.reshape(*values.shape[:3], -1), channels)
    pictures = []
    for row, value in enumerate(values):
        try:
            pictures.append(
                decode(value, channels) if isinstance(value, bytes) else photo_pixels(value)
            )
        except BadPicture as error:
            raise BadRowError(row, error) from None
    return Originals.of_pixels(pictures, channels)


def _shown(size: Floats) -> str:
    return f"{size[0]:.0f}×{size[1]:.0f}"
