"""Which split an input belongs to now, against the one that it was published in."""

from collections import Counter
from contextlib import suppress

import numpy as np

from recordsmith._dataset.manifest import Manifest
from recordsmith._engine.plan import Membership
from recordsmith._errors import Error
from recordsmith._storage import StoragePath

GONE = ""
"""No split has these inputs under their names. They may be in another under new ones."""


def moves(root: StoragePath, old: Manifest, split: str, now: Membership) -> Counter[str]:
    """Count a published split's records whose inputs are now in each other split, or `GONE`."""
    if not now.names:
        return Counter()
    from recordsmith._dataset.locate import listed_splits  # Few builds need a reader.
    from recordsmith._tfrecord.decode import decode

    parts = [np.empty(0, np.int64)]
    for file in listed_splits(root, old)[split]:
        with suppress(Error):  # --overwrite must also work on a damaged data set.
            for payloads in file.stream():
                if parsed := decode(payloads).get(now.key):
                    parts.append(parsed.strings.hashes())
    published = np.concatenate(parts)
    if split in now.names:
        published = published[~np.isin(published, now.names[split].hashes())]
    others = (name for name in now.names if name != split)
    counts = Counter({to: int(np.isin(published, now.names[to].hashes()).sum()) for to in others})
    counts[GONE] = len(published) - counts.total()
    return +counts
