"""The frame around each record, and what can be wrong with it."""

import numpy as np

from recordsmith import _native
from recordsmith._arrays import Spans
from recordsmith._errors import Error

HEADER, FOOTER = 12, 4
LARGEST_PAYLOAD = 2**31 - 1


class DamageError(Error):
    """A record that cannot be trusted. In a compressed file, offsets count inflated bytes."""

    def __init__(self, file: str, record: int, offset: int, reason: str) -> None:
        super().__init__(file, record, offset, reason)
        self.file, self.record, self.offset, self.reason = file, record, offset, reason

    def __str__(self) -> str:
        return f"{self.file}: record {self.record}, at byte {self.offset}: {self.reason}"


def frame(payloads: Spans) -> Spans:
    """The same payloads, in a buffer that holds them in their frames."""
    try:
        return Spans(*_native.frame(payloads.buffer, payloads.starts, payloads.stops))
    except ValueError as error:
        raise Error(str(error)) from None


def starts_with_header(data: bytes) -> bool:
    """Whether the first bytes are a length with its right CRC."""
    head = np.frombuffer(data[:HEADER], np.uint8)
    return len(head) == HEADER and _native.scan(head)[3] == 0
