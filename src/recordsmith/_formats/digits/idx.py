"""IDX, the format of MNIST: two zeros, a type, a count of axes, their lengths, the values."""

import math
import struct
from collections.abc import Iterator
from contextlib import contextmanager
from io import BufferedIOBase
from pathlib import Path

import numpy as np
from zlib_ng import gzip_ng, zlib_ng

from recordsmith._arrays import Bytes, Ints
from recordsmith._errors import Error, os_errors
from recordsmith._imaging import describe
from recordsmith._text import counted, printable

_UNSIGNED_BYTE = 8
_PIECE = 1 << 20


def read_labels(path: Path) -> Ints:
    with _opened(path) as file:
        shape = _shape(path, file, "labels", axes=1)
        return _values(path, file, shape, shape[0]).astype(np.int64)


def read_pixels(path: Path, labels: Path, expected: int, count: int) -> Bytes:
    """Read the first `count` pictures. The file must hold `expected`, as `labels` does."""
    with _opened(path) as file:
        shape = _shape(path, file, "images", axes=3)
        if shape[0] != expected:
            raise Error(
                f"{printable(str(path))} lists {counted(shape[0], 'image')}, but "
                f"{printable(labels.name)} holds {counted(expected, 'label')}. "
                "Take both files from the same data set and split."
            )
        return _values(path, file, shape, count)


@contextmanager
def _opened(path: Path) -> Iterator[BufferedIOBase]:
    with os_errors(f"read {printable(str(path))}"), path.open("rb") as file:
        try:
            # Browsers unpack these files and leave the name as it was.
            yield gzip_ng.open(file) if file.peek(2).startswith(b"\x1f\x8b") else file
        except EOFError as error:
            raise _damaged(path, f"ends early, after {counted(file.tell(), 'byte')}") from error
        except (gzip_ng.BadGzipFile, zlib_ng.error) as error:
            raise _damaged(path, f"is a damaged gzip file ({error})") from error


def _shape(path: Path, file: BufferedIOBase, kind: str, axes: int) -> tuple[int, ...]:
    header = file.read(4 + 4 * axes)
    if not header.startswith(b"\0\0"):
        raise _damaged(path, f"is {describe(header + file.read(512))}, not an IDX file")
    if len(header) < 4 + 4 * axes:
        raise _damaged(path, "ends within its header")
    _, value_type, found, *shape = struct.unpack(f">HBB{axes}I", header)
    if (value_type, found) != (_UNSIGNED_BYTE, axes):
        raise _damaged(
            path,
            f"holds no {kind}: expected {counted(axes, 'axis', 'axes')} of bytes (type 8), "
            f"found {found} of type {value_type}",
        )
    if 0 in shape:
        raise _damaged(path, f"holds no {kind}: its shape is {shape}")
    return tuple(shape)


def _values(path: Path, file: BufferedIOBase, shape: tuple[int, ...], count: int) -> Bytes:
    # Memory follows what the file really holds, not what its header claims.
    values, wanted = bytearray(), count * math.prod(shape[1:])
    while piece := file.read(min(_PIECE, wanted - len(values))):
        values += piece
    claim = f"its header claims {counted(math.prod(shape), 'byte')} of values"
    if len(values) < wanted:
        raise _damaged(path, f"ends early: {claim}, and it holds {len(values):,}")
    # Reading past the end also makes gzip check its CRC.
    if count == shape[0] and file.read(1):
        raise _damaged(path, f"is too long: {claim}, and more follow")
    return np.frombuffer(values, np.uint8).reshape(count, *shape[1:])


def _damaged(path: Path, fault: str) -> Error:
    return Error(f"{printable(str(path))} {fault}. Download or copy it again.")
