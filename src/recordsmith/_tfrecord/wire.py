"""The byte layout of a frame, and the little of protobuf's that is written in Python."""

HEADER, FOOTER = 12, 4
LARGEST_PAYLOAD = 2**31 - 1


def varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + varint(value >> 7)


def sized(field: int, content: bytes, more: int = 0) -> bytes:
    """Encode a field whose length also counts `more` bytes that are still to follow."""
    return bytes([field << 3 | 2]) + varint(len(content) + more) + content
