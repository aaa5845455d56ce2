"""The groups of records that have the same picture, in one split or across several."""

from collections import defaultdict
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np
import xxhash

from recordsmith._arrays import Ints, Spans
from recordsmith._catalog.groups import group_leaders
from recordsmith._catalog.names import text
from recordsmith._imaging.exif import Pixels
from recordsmith._imaging.likeness import similar_pairs, thumbnails
from recordsmith._tools.inspect.result import Copy, DuplicateGroup, Duplicates
from recordsmith._tools.inspect.walk import Batch, PictureWalk


class _Seen(NamedTuple):
    """What is kept of some records."""

    hashes: Ints
    small: Pixels
    decoded: np.ndarray
    names: Spans
    labels: list[tuple[int, ...]]


def find_duplicates(walks: Mapping[str, PictureWalk], class_names: Sequence[str]) -> Duplicates:
    parts = {name: list(walk.map(_look)) if walk.key else [] for name, walk in walks.items()}
    firsts = np.cumsum([0, *(sum(len(each.hashes) for each in own) for own in parts.values())])
    if not (seen := [each for own in parts.values() for each in own]):
        return Duplicates(0, 0, ())
    parts.clear()
    hashes = np.concatenate([each.hashes for each in seen])
    decoded = np.concatenate([each.decoded for each in seen])
    names = Spans.join([each.names for each in seen])
    labels = [own for each in seen for own in each.labels]
    rows = np.flatnonzero(decoded)
    _, first_of_kind, kinds = np.unique(hashes[rows], return_index=True, return_inverse=True)
    owners = _owners(_take_thumbnails(seen, rows[first_of_kind]))[kinds]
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

    groups = [_group(list(map(copy, own)), len(set(hashes[own])) == 1) for own in members.values()]
    groups.sort(key=lambda each: (not each.across_splits, not each.different_labels))
    return Duplicates(len(rows), len(decoded) - len(rows), tuple(groups))


def _look(batch: Batch) -> _Seen:
    files = (
        each.tobytes() if isinstance(each, np.ndarray) else each or b"" for each in batch.pictures
    )
    hashes = np.fromiter(map(xxhash.xxh3_64_intdigest, files), np.uint64).view(np.int64)
    shared = {labels: labels for labels in batch.labels}  # Equal tuples are kept only once.
    labels = list(map(shared.__getitem__, batch.labels))
    return _Seen(hashes, *thumbnails(batch.pictures), Spans.of_strings(batch.names), labels)


def _take_thumbnails(seen: list[_Seen], rows: Ints) -> Pixels:
    """Gather those of some rows, and empty `seen` meanwhile, so that they are not held twice."""
    stop = sum(len(each.small) for each in seen)
    small, places = np.empty((len(rows), seen[0].small.shape[1]), np.uint8), np.full(stop, -1)
    places[rows] = np.arange(len(rows))
    while seen:
        part = seen.pop().small
        own, stop = places[stop - len(part) : stop], stop - len(part)
        small[own[own >= 0]] = part[own >= 0]
    return small


def _owners(small: Pixels) -> Ints:
    """Give all thumbnails that show the same one number."""
    pairs = (
        pair
        for first, second in similar_pairs(small)
        for pair in zip(first.tolist(), second.tolist(), strict=True)
    )
    return np.array(group_leaders(len(small), pairs), np.int64)


def _group(copies: list[Copy], equal: bool) -> DuplicateGroup:
    return DuplicateGroup(
        copies=tuple(copies),
        equal=equal,
        across_splits=len({each.split for each in copies}) > 1,
        different_labels=len({each.classes for each in copies if each.classes}) > 1,
    )
