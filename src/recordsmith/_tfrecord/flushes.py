"""Reading from the middle of a compressed file of ours, without inflating all that comes before.

Its chunks were compressed apart. Each starts with a record and ends with the marker of a flush.
"""

import re
from contextlib import suppress

import numpy as np
from zlib_ng import zlib_ng as zlib

from recordsmith._arrays import Bytes, Spans
from recordsmith._tfrecord.frames import leading_frames, starts_with_header
from recordsmith._tfrecord.wire import FOOTER, HEADER


def records_after_flush(window: Bytes) -> tuple[int, Spans] | None:
    """Find the first chunk in some stored bytes, and return its start and its first records."""
    for marker in re.finditer(rb"\0\0\xff\xff", window.data):
        inflater = zlib.decompressobj(-zlib.MAX_WBITS)
        with suppress(zlib.error):  # This and the CRCs tell a true marker from a chance one.
            if starts_with_header(head := inflater.decompress(window[marker.end() :], HEADER)):
                wanted = max(int.from_bytes(head[:8], "little") + FOOTER, len(window) // 2)
                rest = inflater.decompress(inflater.unconsumed_tail, wanted)
                if frames := leading_frames(np.frombuffer(head + rest, np.uint8)):
                    return marker.end(), frames.payloads
    return None
