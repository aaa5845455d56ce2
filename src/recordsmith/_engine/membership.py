"""Which split an input belongs to now, against the one that it was published in."""

from collections import Counter
from contextlib import suppress

import numpy as np
import xxhash

from recordsmith._arrays import Ints, Spans
from recordsmith._dataset.manifest import Manifest
from recordsmith._engine.plan import Membership
from recordsmith._errors import Error
from recordsmith._storage import StoragePath


def moves(root: StoragePath, old: Manifest, split: str, now: Membership) -> Counter[str]:
    """Count the records of a published split whose inputs are now in each other split."""
    if not now.names:
        return Counter()
    from recordsmith._dataset.locate import listed_splits  # Few builds need a reader.
    from recordsmith._tfrecord.decode import decode

    parts = [np.empty(0, np.int64)]
    for file in listed_splits(root, old)[split]:
        with suppress(Error):  # --overwrite must also work on a damaged data set.
            for payloads in file.stream():
                if parsed := decode(payloads).get(now.key):
                    parts.append(_hashes(parsed.strings))
    published = np.concatenate(parts)
    if split in now.names:
        published = published[~np.isin(published, _hashes(now.names[split]))]
    others = (name for name in now.names if name != split)
    return +Counter({to: int(np.isin(published, _hashes(now.names[to])).sum()) for to in others})


def _hashes(names: Spans) -> Ints:
    hashes = map(xxhash.xxh3_64_intdigest, names.tolist())
    return np.fromiter(hashes, np.uint64, len(names)).view(np.int64)
