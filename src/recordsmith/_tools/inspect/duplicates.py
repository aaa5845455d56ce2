"""The groups of records that have the same picture, in one split or across several."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from recordsmith._arrays import Ints, Spans
from recordsmith._catalog.names import text
from recordsmith._catalog.originals import find_originals
from recordsmith._imaging.limits import MAX_PIXELS
from recordsmith._imaging.sketches import Content, Sketches, sketches_of
from recordsmith._storage.system import available_cores
from recordsmith._tools.inspect.result import Copy, DuplicateGroup, Duplicates
from recordsmith._tools.inspect.walk import Batch, PictureWalk


class _Seen(NamedTuple):
    """What is kept of some records."""

    sketches: Sketches
    names: Spans
    labels: list[tuple[int, ...]]


def find_duplicates(walks: Mapping[str, PictureWalk], class_names: Sequence[str]) -> Duplicates:
    parts = {name: list(walk.map(_look)) if walk.key else [] for name, walk in walks.items()}
    firsts = np.cumsum([0, *(sum(len(each.labels) for each in own) for own in parts.values())])
    if not (seen := [each for own in parts.values() for each in own]):
        return Duplicates(0, 0, ())
    sketches = np.concatenate([each.sketches for each in seen])
    names = Spans.join([each.names for each in seen])
    labels = [own for each in seen for own in each.labels]
    del parts, seen

    def read(rows: Ints) -> list[Content]:
        return [
            content
            for walk, (start, stop) in zip(walks.values(), pairwise(firsts.tolist()), strict=True)
            if len(own := rows[(start <= rows) & (rows < stop)] - start)
            for content in _contents(walk.take(own))
        ]

    originals, _ = find_originals(sketches, read, available_cores())
    rows = np.flatnonzero(originals)
    owners = np.unique(originals[rows], return_inverse=True)[1]
    members = defaultdict(list)
    repeated = np.bincount(owners)[owners] > 1
    for row, owner in zip(rows[repeated].tolist(), owners[repeated].tolist(), strict=True):
        members[owner].append(row)
    splits = list(walks)

    def copy(row: int) -> Copy:
        at = int(np.searchsorted(firsts, row, side="right")) - 1
        classes = (class_names[n] if 0 <= n < len(class_names) else str(n) for n in labels[row])
        name = text(names[row : row + 1].tolist()[0])
        return Copy(splits[at], row - int(firsts[at]), name, tuple(classes))

    hashes, decoded = sketches["content"], int(np.count_nonzero(sketches["colours"]))
    groups = [_group(list(map(copy, own)), len(set(hashes[own])) == 1) for own in members.values()]
    groups.sort(key=lambda each: (not each.across_splits, not each.different_labels))
    return Duplicates(decoded, len(sketches) - decoded, tuple(groups))


def _look(batch: Batch) -> _Seen:
    shared = {labels: labels for labels in batch.labels}  # Equal tuples are kept only once.
    labels = list(map(shared.__getitem__, batch.labels))
    sketches, _ = sketches_of(_contents(batch), MAX_PIXELS)
    return _Seen(sketches, Spans.of_strings(batch.names), labels)


def _contents(batch: Batch) -> list[Content]:
    return [b"" if each is None else each for each in batch.pictures]


def _group(copies: list[Copy], equal: bool) -> DuplicateGroup:
    return DuplicateGroup(
        copies=tuple(copies),
        equal=equal,
        across_splits=len({each.split for each in copies}) > 1,
        different_labels=len({each.classes for each in copies if each.classes}) > 1,
    )
