"""recordsmith's decoded batches. Each reader gets one batch to warm up, and then starts anew."""

from collections.abc import Callable, Iterable
from itertools import islice

import recordsmith as rs
from benchmarks.contenders import CORES, data, serial, start_clock
from benchmarks.contenders.data import BATCH
from recordsmith import transforms as T

AUGMENT = {"size": 224, "fit": "random", "flip": True, "shuffle": True}
POOLS = {"recordsmith-decode", "recordsmith-fetch"}
"""The names of the threads whose number grows with the cores."""
FLOATS = {"mean": data.MEAN, "std": data.STD, "channels_first": True}


def _count(start: Callable[[], Iterable[dict]], key: str, passes: int = 1) -> int:
    next(iter(start()))
    start_clock()
    return sum(len(batch[key]) for _ in range(passes) for batch in start())


def photographs(source: str, order: str) -> int:
    records = rs.open(source)
    return _count(lambda: records.batches(BATCH, shuffle=order == "shuffled"), "image/encoded", 2)


def _overlays(records: rs.Dataset, shuffle: bool) -> int:
    return _count(lambda: islice(records.batches(BATCH, shuffle=shuffle), 16_000), "image")


def overlays(source: str, order: str) -> int:
    return _overlays(rs.open(source), order == "shuffled")


def made_overlays(mnist: str) -> int:
    return _overlays(rs.recipes.MultiMNIST(mnist).open("test"), shuffle=False)


def epoch(source: str) -> int:
    """From opening the data set to the last batch, with no warming up."""
    start_clock()
    return sum(
        len(batch["image/encoded"]) for batch in rs.Loader(rs.open(source), BATCH, **AUGMENT)
    )


def first_batch(source: str) -> int:
    start_clock()
    return len(next(iter(rs.Loader(rs.open(source), 32, **AUGMENT)))["image/encoded"])


def _epoch(loader: rs.Loader, form: data.Form, key: str = "image/encoded") -> int:
    return data.counted((batch[key] for batch in loader), form)


def _warm_epoch(loader: rs.Loader, form: data.Form) -> int:
    next(iter(loader))
    start_clock()
    return _epoch(loader, form)


def _cropping(records: rs.Dataset, *more: object, **options: object) -> rs.Loader:
    steps = [T.RandomResizedCrop(224), T.RandomHorizontalFlip(), *more]
    return rs.Loader(records, BATCH, shuffle=True, transform=steps, **options)


def _randaugmenting(records: rs.Dataset) -> rs.Loader:
    return _cropping(records, T.RandAugment(2, 9), T.RandomErasing(data.ERASING), **FLOATS)


def crops(source: str, workers: int | str = CORES) -> int:
    return _warm_epoch(_cropping(rs.open(source), workers=int(workers)), data.CROPS)


def normalized(source: str) -> int:
    return _warm_epoch(_cropping(rs.open(source), **FLOATS), data.NORMALIZED)


def randaugment(source: str, times: int | str = 1) -> int:
    """One epoch, over the same files so many times."""
    return _warm_epoch(_randaugmenting(rs.open(source, ["train"] * int(times))), data.NORMALIZED)


def boxes(source: str) -> int:
    options = {"size": 640, "fit": "pad", "flip": True, "transform": [T.ColorJitter(*data.JITTER)]}
    loader = rs.Loader(rs.open(source), data.DETECTION_BATCH, shuffle=True, **options)
    return _warm_epoch(loader, data.PADDED)


def tiny(source: str, epochs: str, key: str = "image/encoded") -> int:
    """So many epochs after the first. With none, the first is timed, from the opening on."""
    steps = [T.RandomCrop(32, padding=4), T.RandomHorizontalFlip()]
    loader = rs.Loader(rs.open(source), BATCH, shuffle=True, transform=steps)
    first = _epoch(loader, data.TINY, key)
    if not int(epochs):
        return first
    start_clock()
    return sum(_epoch(loader, data.TINY, key) for _ in range(int(epochs)))


def _in_python(sample: object, _: object) -> object:
    sum(range(10_000))
    return sample


def serial_share(source: str, recipe: str) -> dict[str, float]:
    make, form = {
        "randaugment": (_randaugmenting, data.NORMALIZED),
        "crops": (_cropping, data.CROPS),
        "python": (lambda records: _cropping(records, _in_python), data.CROPS),
    }[recipe]
    next(iter(loader := make(rs.open(source))))
    with serial.Sampler(workers=POOLS) as sampler:
        start_clock()
        count = _epoch(loader, form)
    return {"count": count, "serial": sampler.share()}


def deep_crops(source: str) -> int:
    steps = [T.RandomCrop(data.DEEP_CROPS[0][0])]
    loader = rs.Loader(rs.open(source), data.DEEP_BATCH, shuffle=True, transform=steps)
    return _warm_epoch(loader, data.DEEP_CROPS)
