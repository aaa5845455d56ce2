"""Reading every picture of a split, and the statistics of their pixels."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from recordsmith._engine.report import Progress
from recordsmith._errors import Error
from recordsmith._imaging.depth import MixedKindsError, kind_of_values
from recordsmith._imaging.pixels import with_channels
from recordsmith._sample.codecs import codec_of
from recordsmith._sample.pictures import ANY_PICTURE
from recordsmith._sample.sample import Sample, stored_picture
from recordsmith._sample.schema import Feature
from recordsmith._storage.system import available_cores
from recordsmith._threads import ordered_map
from recordsmith._tools.inspect.moments import Moments
from recordsmith._tools.inspect.result import MinMedianMax, PixelStats
from recordsmith._tools.spread import RecordSpread

T = TypeVar("T")
_SizeCounts = Counter[tuple[int, int]]
"""The number of pictures of each width and height."""
_Form = tuple[str, int] | None
"""The type and bands of a deep picture, or None for 8-bit grey and RGB."""
_MOST_IN_A_BATCH = 256
LEAST_FOR_BAR = 1000


def map_batches(
    function: Callable[[list[Sample]], T], split: RecordSpread, most: int | None = None
) -> Iterator[T]:
    """Go through all records of a split, or its first `most`, on all cores and with a bar."""
    blocks = split.records.stream(0, most, bulk=True)
    batches = (
        block[at : at + _MOST_IN_A_BATCH]
        for block in blocks
        for at in range(0, len(block), _MOST_IN_A_BATCH)
    )
    results = ordered_map(
        lambda batch: (function(split.samples(batch)), len(batch)), batches, available_cores()
    )
    total = split.count if most is None else min(split.count, most)
    with Progress(quiet=total < LEAST_FOR_BAR) as progress:
        progress.start("reading", total)
        for result, count in results:
            progress.advance(count, reused=False)
            yield result


def pixel_stats(split: RecordSpread) -> PixelStats | None:
    """Describe the pictures of the commonest type and bands. Others count as unreadable."""
    if not (key := split.layout.picture):
        return None
    forms, records = defaultdict[_Form, _Values](_Values), 0
    read_as = split.layout.picture_feature(key)
    count_values = partial(_count_values, read_as if read_as.encoding == "image" else ANY_PICTURE)
    for of_batch, count in map_batches(count_values, split):
        records += count
        for form, values in of_batch.items():
            forms[form].join(values)
    if not forms:
        return None
    form = max(forms, key=lambda form: forms[form].sizes.total())
    sizes, (mean, std) = forms[form].sizes, forms[form].moments.mean_and_deviation()
    if form is None:
        feature = split.layout.schema[key]
        declared = feature.shape[-1] if feature.encoding == "image" else None
        grey = declared != 3 and (mean == mean[0]).all() and (std == std[0]).all()
        mean, std = (each[: 1 if grey else 3] / 255 for each in (mean, std))
    return PixelStats(
        key=key,
        pictures=sizes.total(),
        unreadable=records - sizes.total(),
        mean=tuple(mean.tolist()),
        std=tuple(std.tolist()),
        width=_sides(sizes, 0),
        height=_sides(sizes, 1),
        commonest_sizes={f"{size[0]}×{size[1]}": n for size, n in sizes.most_common(5)},
        dtype=form and form[0],
        not_finite=forms[form].moments.left_out,
    )


@dataclass
class _Values:
    """What is known of some pictures of one form."""

    moments: Moments = field(default_factory=Moments)
    sizes: _SizeCounts = field(default_factory=_SizeCounts)

    def join(self, other: "_Values") -> None:
        self.moments.join(other.moments)
        self.sizes += other.sizes


def _count_values(feature: Feature, samples: list[Sample]) -> tuple[dict[_Form, _Values], int]:
    from PIL import Image  # A plain `inspect` starts faster without it.

    forms, counts = defaultdict[_Form, _Values](_Values), np.zeros((3, 256), np.int64)
    for values in (_values(sample, feature) for sample in samples):
        if values is None:
            continue
        form = kind if (kind := kind_of_values(values)).deep else None
        forms[form].sizes[values.shape[1], values.shape[0]] += 1
        if form:
            forms[form].moments.add_values(values)
        else:
            image = Image.fromarray(with_channels(np.ascontiguousarray(values), 3))
            counts += np.array(image.histogram()).reshape(3, 256)
    if None in forms:
        forms[None].moments.add_histograms(counts)
    return forms, len(samples)


def _values(sample: Sample, feature: Feature) -> NDArray[Any] | None:
    """Decode the main picture as readers do, or give None if that fails."""
    if not isinstance(picture := stored_picture(sample), bytes):
        return picture
    try:
        return codec_of(feature).decode(picture)
    except MixedKindsError as error:
        raise Error(f"cannot measure {sample.layout.picture!r}: {error}") from None
    except Error:
        return None


def _sides(sizes: _SizeCounts, axis: int) -> MinMedianMax:
    sides = np.repeat([size[axis] for size in sizes], list(sizes.values()))
    return int(sides.min()), float(np.median(sides)), int(sides.max())
