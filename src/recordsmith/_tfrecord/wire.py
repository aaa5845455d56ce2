"""The little of protobuf's wire format that is written in Python."""


def varint(value: int) -> bytes:
    return bytes([value]) if value < 0x80 else bytes([value & 0x7F | 0x80]) + varint(value >> 7)


def sized(field: int, content: bytes, more: int = 0) -> bytes:
    """A field with a length, which also counts `more` bytes that are still to follow."""
    return bytes([field << 3 | 2]) + varint(len(content) + more) + content
