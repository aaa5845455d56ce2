"""A note in a picture that was converted to sRGB, of what its colours were before.

Copies of a photograph often lose its profile, so a build converts the photograph and not them.
With the note, `repack` and `inspect` still see that they are copies. Decoders pass over it.
"""

import zlib
from itertools import product

import numpy as np

from recordsmith._imaging.pixels import Pixels, by_strips

_TAG = b"recordsmith colours\0"
_STEP, _LEVELS = 32, 9
SAMPLES = (_STEP * np.indices((_LEVELS,) * 3)).clip(0, 255).astype(np.uint8).reshape(3, 1, -1).T
"""A table holds the former colour of each of these pixels."""
_PNG_HEADER_END, _TAG_END = 33, 64


def with_table(file: bytes, table: bytes) -> bytes:
    """Put the note in an APP15 segment of a JPEG, or in a private chunk of a PNG."""
    note = _TAG + table
    if file.startswith(b"\xff"):
        at, part = 4 + int.from_bytes(file[4:6]), b"\xff\xef" + (len(note) + 2).to_bytes(2) + note
    else:
        at, chunk = _PNG_HEADER_END, b"rsCL" + note
        part = len(note).to_bytes(4) + chunk + zlib.crc32(chunk).to_bytes(4)
    return file[:at] + part + file[at:]


def table_in(file: bytes) -> bytes:
    """Return the table, or nothing if the file has none."""
    if (at := file.find(_TAG, 0, _TAG_END)) < 0:
        return b""
    table = file[at + len(_TAG) : at + len(_TAG) + SAMPLES.size]
    return table if len(table) == SAMPLES.size else b""


def restored(pixels: Pixels, table: bytes) -> Pixels:
    """Interpolate in the table, with integers."""
    colours = np.frombuffer(table, np.uint8).reshape(-1, 3).astype(np.int32)
    strides = np.array([_LEVELS**2, _LEVELS, 1], np.int32)

    def restore(strip: Pixels) -> np.ndarray:
        cells, above = np.divmod(np.broadcast_to(strip, (*strip.shape[:2], 3)), _STEP)
        shares = _STEP - above.astype(np.int32), above.astype(np.int32)
        first, total = cells @ strides, np.full(cells.shape, _STEP**3 // 2, np.int32)
        for red, green, blue in product((0, 1), repeat=3):
            share = shares[red][..., 0] * shares[green][..., 1] * shares[blue][..., 2]
            total += share[..., None] * colours.take(first + strides @ (red, green, blue), axis=0)
        return np.asarray(total // _STEP**3)

    return by_strips(pixels, 3, restore)
