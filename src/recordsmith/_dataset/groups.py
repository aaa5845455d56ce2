"""The groups of a split's records, as the manifest holds them.

Each record has a 32-bit number. Records with the same one must stay on one side of any division,
unless it is 0. It is a hash of the group's name, so that it holds across data sets too.
"""

import base64

import numpy as np
from zlib_ng import zlib_ng

from recordsmith._arrays import Ints
from recordsmith._errors import Error


def pack_groups(groups: Ints) -> str:
    """The text is empty if every record stands alone."""
    if not groups.any():
        return ""
    return base64.b64encode(zlib_ng.compress(groups.astype("<u4").tobytes())).decode()


def unpack_groups(packed: str | None, records: int) -> Ints:
    if not packed:
        return np.zeros(records, np.int64)
    try:
        data = zlib_ng.decompressobj().decompress(base64.b64decode(packed), 4 * records + 1)
        return np.frombuffer(data, "<u4").reshape(records).astype(np.int64)
    except (ValueError, zlib_ng.error):
        raise Error("the groups in a manifest are damaged. Build again with --overwrite.") from None
