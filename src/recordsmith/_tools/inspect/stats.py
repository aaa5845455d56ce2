"""The mean and standard deviation of all of a split's pixels, and the spread of its sizes."""

from collections import Counter
from functools import partial

import numpy as np

from recordsmith import _imaging
from recordsmith._arrays import Ints
from recordsmith._imaging.pixels import with_channels
from recordsmith._tools.inspect.result import PixelStats, Spread
from recordsmith._tools.inspect.walk import Batch, PictureWalk

Sizes = Counter[tuple[int, int] | None]
"""So many pictures have each width and height. None counts those that do not decode."""


def pixel_stats(walk: PictureWalk) -> PixelStats | None:
    counts, sizes = np.zeros((3, 256), np.int64), Sizes()
    for own, own_sizes in walk.map(partial(_count, walk.channels)) if walk.key else ():
        counts += own
        sizes += own_sizes
    unreadable = sizes.pop(None, 0)
    if not walk.key or not sizes:
        return None
    grey = walk.channels != 3 and (counts == counts[0]).all()
    shares, values = counts[: 1 if grey else 3] / counts[0].sum(), np.arange(256) / 255
    mean = shares @ values
    std = np.sqrt((shares * (values - mean[:, None]) ** 2).sum(axis=1))
    return PixelStats(
        key=walk.key,
        pictures=sizes.total(),
        unreadable=unreadable,
        mean=tuple(mean.tolist()),
        std=tuple(std.tolist()),
        width=_spread(sizes, 0),
        height=_spread(sizes, 1),
        commonest_sizes={f"{size[0]}×{size[1]}": n for size, n in sizes.most_common(5) if size},
    )


def _count(channels: int | None, batch: Batch) -> tuple[Ints, Sizes]:
    """Count how often each channel has each value, which gives exact sums."""
    from PIL import Image  # A plain `inspect` starts faster without it.

    counts, sizes = np.zeros((3, 256), np.int64), Sizes()
    for picture in batch.pictures:
        try:
            pixels = (
                _imaging.decode(picture, channels or 3) if isinstance(picture, bytes) else picture
            )
        except _imaging.BadPicture:
            pixels = None
        sizes[None if pixels is None else (pixels.shape[1], pixels.shape[0])] += 1
        if pixels is not None:
            image = Image.fromarray(with_channels(np.ascontiguousarray(pixels), 3))
            counts += np.array(image.histogram()).reshape(3, 256)
    return counts, sizes


def _spread(sizes: Sizes, axis: int) -> Spread:
    sides = np.repeat([size[axis] for size in sizes if size], list(sizes.values()))
    return int(sides.min()), float(np.median(sides)), int(sides.max())
