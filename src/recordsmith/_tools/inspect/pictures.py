"""What only reading every picture tells: the statistics of the pixels, and the duplicates."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from itertools import pairwise
from typing import NamedTuple, TypeVar

import numpy as np

from recordsmith import _imaging
from recordsmith._arrays import Ints, Spans
from recordsmith._catalog.names import text
from recordsmith._catalog.originals import find_originals
from recordsmith._errors import Error
from recordsmith._imaging.limits import MAX_PIXELS
from recordsmith._imaging.pixels import with_channels
from recordsmith._imaging.sketches import Content, Sketches, sketches_of
from recordsmith._sample.codecs import BadValueError
from recordsmith._sample.layout import Layout
from recordsmith._sample.objects import name_of
from recordsmith._sample.pictures import files_in
from recordsmith._sample.sample import Sample, labels_in
from recordsmith._storage.system import available_cores
from recordsmith._threads import ordered_map
from recordsmith._tools.inspect.result import (
    Copy,
    DuplicateGroup,
    Duplicates,
    MinMedianMax,
    PixelStats,
)
from recordsmith._tools.spread import RecordSpread

T = TypeVar("T")
_SizeCounts = Counter[tuple[int, int] | None]
"""The number of pictures of each width and height. None counts those that do not decode."""
_MOST_IN_A_BATCH = 256


def _map_batches(function: Callable[[list[Sample]], T], split: RecordSpread) -> Iterator[T]:
    """Go through all records of a split that has pictures, on all cores."""
    blocks = split.records.stream(0, None, bulk=True) if split.layout.picture else ()
    batches = (
        block[at : at + _MOST_IN_A_BATCH]
        for block in blocks
        for at in range(0, len(block), _MOST_IN_A_BATCH)
    )
    return ordered_map(lambda batch: function(split.samples(batch)), batches, available_cores())


def _main_picture(sample: Sample) -> Content:
    """Give the file or the pixels, of a video the last frame's. A record with none gives b""."""
    layout = sample.layout
    if (key := layout.picture) not in sample.record:
        return b""
    with suppress(BadValueError, Error, IndexError):
        if layout.pictures[key].encoded:
            return [*files_in(sample.record[key])][-1]
        return layout.raster(key, sample.record).frames()[-1]
    return b""


def pixel_stats(split: RecordSpread) -> PixelStats | None:
    counts, sizes = np.zeros((3, 256), np.int64), _SizeCounts()
    for own, own_sizes in _map_batches(_count_values, split):
        counts += own
        sizes += own_sizes
    unreadable = sizes.pop(None, 0)
    if not (key := split.layout.picture) or not sizes:
        return None
    grey = _declared_channels(split.layout) != 3 and (counts == counts[0]).all()
    shares, values = counts[: 1 if grey else 3] / counts[0].sum(), np.arange(256) / 255
    mean = shares @ values
    std = np.sqrt((shares * (values - mean[:, None]) ** 2).sum(axis=1))
    return PixelStats(
        key=key,
        pictures=sizes.total(),
        unreadable=unreadable,
        mean=tuple(mean.tolist()),
        std=tuple(std.tolist()),
        width=_sides(sizes, 0),
        height=_sides(sizes, 1),
        commonest_sizes={f"{size[0]}×{size[1]}": n for size, n in sizes.most_common(5) if size},
    )


def _declared_channels(layout: Layout) -> int | None:
    """Tell how many channels readers give the main picture, if the schema says."""
    feature = layout.schema[layout.picture or ""]
    return feature.shape[-1] if feature.encoding == "image" else None


def _count_values(samples: list[Sample]) -> tuple[Ints, _SizeCounts]:
    """Count how often each channel has each value, which gives exact sums."""
    from PIL import Image  # A plain `inspect` starts faster without it.

    counts, sizes = np.zeros((3, 256), np.int64), _SizeCounts()
    channels = _declared_channels(samples[0].layout) or 3
    for picture in map(_main_picture, samples):
        try:
            pixels = _imaging.decode(picture, channels) if isinstance(picture, bytes) else picture
        except _imaging.BadPicture:
            sizes[None] += 1
            continue
        image = Image.fromarray(with_channels(np.ascontiguousarray(pixels), 3))
        sizes[image.size] += 1
        counts += np.array(image.histogram()).reshape(3, 256)
    return counts, sizes


def _sides(sizes: _SizeCounts, axis: int) -> MinMedianMax:
    sides = np.repeat([size[axis] for size in sizes if size], list(sizes.values()))
    return int(sides.min()), float(np.median(sides)), int(sides.max())


class _Sketched(NamedTuple):
    """What the search for duplicates keeps of a batch of records."""

    sketches: Sketches
    names: Spans
    labels: list[tuple[int, ...]]


def find_duplicates(splits: Mapping[str, RecordSpread], class_names: Sequence[str]) -> Duplicates:
    """Find the groups of records that have the same picture, in one split or across several."""
    parts = [list(_map_batches(_sketch, split)) for split in splits.values()]
    firsts = np.cumsum([0, *(sum(len(each.labels) for each in own) for own in parts)])
    if not (seen := [each for own in parts for each in own]):
        return Duplicates(0, 0, ())
    sketches = np.concatenate([each.sketches for each in seen])
    names = Spans.join([each.names for each in seen])
    labels = [own for each in seen for own in each.labels]
    del parts, seen

    def read(rows: Ints) -> list[Content]:
        return [
            _main_picture(sample)
            for split, (start, stop) in zip(splits.values(), pairwise(firsts.tolist()), strict=True)
            if len(own := rows[(start <= rows) & (rows < stop)] - start)
            for sample in split.samples(split.records.take(own))
        ]

    originals, _ = find_originals(sketches, read, available_cores())
    rows = np.flatnonzero(originals)
    owners = np.unique(originals[rows], return_inverse=True)[1]
    members = defaultdict(list)
    repeated = np.bincount(owners)[owners] > 1
    for row, owner in zip(rows[repeated].tolist(), owners[repeated].tolist(), strict=True):
        members[owner].append(row)

    def copy(row: int) -> Copy:
        at = int(np.searchsorted(firsts, row, side="right")) - 1
        classes = (name_of(n, class_names) or str(n) for n in labels[row])
        name = text(names[row : row + 1].tolist()[0])
        return Copy(list(splits)[at], row - int(firsts[at]), name, tuple(classes))

    hashes, decoded = sketches["content"], int(np.count_nonzero(sketches["colours"]))
    groups = [_group(list(map(copy, own)), len(set(hashes[own])) == 1) for own in members.values()]
    groups.sort(key=lambda each: (not each.across_splits, not each.different_labels))
    return Duplicates(decoded, len(sketches) - decoded, tuple(groups))


def _sketch(samples: list[Sample]) -> _Sketched:
    layout = samples[0].layout
    labels: list[tuple[int, ...]] = [()] * len(samples)
    if key := layout.label:
        listed = (labels_in(each.record.get(key), layout.schema[key]) for each in samples)
        shared: dict[tuple[int, ...], tuple[int, ...]] = {}  # Equal tuples are kept only once.
        labels = [shared.setdefault(own := tuple(sorted(set(each))), own) for each in listed]
    sketches, _ = sketches_of(list(map(_main_picture, samples)), MAX_PIXELS)
    return _Sketched(sketches, Spans.of_strings([each.name for each in samples]), labels)


def _group(copies: list[Copy], equal: bool) -> DuplicateGroup:
    return DuplicateGroup(
        copies=tuple(copies),
        equal=equal,
        across_splits=len({each.split for each in copies}) > 1,
        different_labels=len({each.classes for each in copies if each.classes}) > 1,
    )
