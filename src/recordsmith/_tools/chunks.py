"""Records from the middle of a compressed file of ours, without inflating all that comes before.

Its chunks were compressed apart. Each starts with a record and ends with the marker of a flush.
"""

import re

import numpy as np
from zlib_ng import zlib_ng as zlib

from recordsmith import _native
from recordsmith._arrays import Spans
from recordsmith._dataset.file import RecordFile
from recordsmith._engine.tasks import CHUNK_BYTES
from recordsmith._tfrecord.framing import FOOTER, HEADER

WINDOW = 2 * CHUNK_BYTES

_FLUSH = re.compile(rb"\0\0\xff\xff")


def chunk_after(file: RecordFile, offset: int) -> tuple[int, Spans] | None:
    """Where the next chunk starts, and its first records. Their numbers cannot be known."""
    window = file.path.read([(offset, min(offset + WINDOW, file.size))]).data
    for marker in _FLUSH.finditer(window):  # the CRCs tell a true marker from a chance one
        inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        try:
            head = inflater.decompress(window[marker.end() :], HEADER)
            *_, fault, length = _native.scan(np.frombuffer(head, np.uint8))
            if fault:
                continue
            rest = inflater.decompress(inflater.unconsumed_tail, max(length + FOOTER, CHUNK_BYTES))
        except zlib.error:
            continue
        buffer = np.frombuffer(head + rest, np.uint8)
        starts, stops, *_ = _native.scan(buffer)
        if len(starts):
            return offset + marker.end(), Spans(buffer, starts, stops)
    return None
