"""Telling from its first bytes what a file is."""

import re
import struct

from recordsmith._errors import Error
from recordsmith._storage import StoragePath
from recordsmith._tfrecord.deflate import Compression
from recordsmith._tfrecord.frames import starts_with_header
from recordsmith._tfrecord.inflate import Inflater
from recordsmith._tfrecord.wire import HEADER

_OTHER_KINDS = {
    rb"version https://git-lfs": "a Git LFS pointer; fetch the file with `git lfs pull`",
    rb"(?i)\s*<(!doctype html|html|head)": "an HTML page",
    rb"PK\x03\x04": "a zip archive",
    rb"(?s).{257}ustar": "a tar archive",
    rb"\xff\xd8\xff": "a JPEG picture",
    rb"\x89PNG": "a PNG picture",
    rb"PAR1": "a Parquet file",
    rb"\x93NUMPY": "a NumPy array",
    rb"\x89HDF": "an HDF5 file",
    rb"%PDF": "a PDF document",
    rb"\x28\xb5\x2f\xfd|BZh\d1AY|\xfd7zXZ": "compressed in a way that TensorFlow does not read",
    rb"\0\0\x08[\x01\x03]\0[\s\S]{2}[^\0]": "an IDX file of digits",
    rb"[^\0-\x08\x0e-\x1f]+\Z": "text",
}


class NotRecordsError(Error):
    """The file is plainly of another kind."""


def sniff(path: StoragePath, size: int) -> tuple[Compression, bool]:
    """Return the compression, and whether the file starts as undamaged records do."""
    head = path.read([(0, min(size, 512))]).tobytes()
    compression: Compression = "none"
    if not head or starts_with_header(head):
        return compression, True
    if not _has_second_header(path, size, head):
        if head.startswith(b"\x1f\x8b\x08"):
            compression = "gzip"
        elif len(head) > 1 and head[0] & 0x8F == 8 and int.from_bytes(head[:2]) % 31 == 0:
            compression = "zlib"
    if compression != "none":
        inflater = Inflater(path, size)
        inner = inflater.read(0, 512).tobytes()
        if starts_with_header(inner) or not (inner or inflater.fault):
            return compression, True
        head = inner if inner and not inflater.fault else head
    for pattern, kind in _OTHER_KINDS.items():
        if len(head) > HEADER and re.match(pattern, head):
            raise NotRecordsError(f"{path} is not a TFRecord file: it is {kind}")
    return compression, False


def _has_second_header(path: StoragePath, size: int, head: bytes) -> bool:
    """A plain file whose first CRC is damaged may begin with what looks like a zlib header."""
    second = struct.unpack_from("<Q", head.ljust(8))[0] + 16
    if second + HEADER > size:
        return bool(second == size)
    return starts_with_header(path.read([(second, second + HEADER)]).tobytes())
