"""Float32 TensorProtos, as `tf.io.serialize_tensor` writes them."""

import math
import re
from collections.abc import Sequence

from recordsmith._tfrecord.wire import sized, varint

_START = re.compile(rb"\x08\x01\x12[\x00-\x7f]((?:\x12[\x02-\x06]\x08[\x80-\xff]*[\x00-\x7f])*)")


def tensor_header(shape: Sequence[int]) -> bytes:
    """Encode what precedes the numbers: dtype DT_FLOAT, the shape, and the content's length."""
    axes = b"".join(sized(2, b"\x08" + varint(size)) for size in shape)
    return b"\x08\x01" + sized(2, axes) + sized(4, b"", 4 * math.prod(shape))


def tensor_shape(data: bytes) -> tuple[int, ...] | None:
    """Return the shape if `data` is a whole tensor of that form."""
    if not (start := _START.match(data)):
        return None
    shape = tuple(
        sum((byte & 0x7F) << 7 * place for place, byte in enumerate(size))
        for size in re.findall(rb"\x12.\x08([\x80-\xff]*[\x00-\x7f])", start[1], re.DOTALL)
    )
    header = tensor_header(shape)
    whole = data.startswith(header) and len(data) == len(header) + 4 * math.prod(shape)
    return shape if whole else None
