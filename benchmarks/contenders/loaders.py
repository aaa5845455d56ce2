"""recordsmith's decoded batches. Each reader gets one batch to warm up, and then starts anew."""

from collections.abc import Callable, Iterable
from itertools import islice

import recordsmith as rs
from benchmarks.contenders import CORES, start_clock
from benchmarks.contenders.data import BATCH

AUGMENT = {"size": 224, "fit": "random", "flip": True, "shuffle": True}


def _count(start: Callable[[], Iterable[dict]], key: str, passes: int = 1) -> int:
    next(iter(start()))
    start_clock()
    return sum(len(batch[key]) for _ in range(passes) for batch in start())


def photographs(source: str, order: str) -> int:
    data = rs.open(source)
    return _count(lambda: data.batches(BATCH, shuffle=order == "shuffled"), "image/encoded", 2)


def _overlays(data: rs.Dataset, shuffle: bool) -> int:
    return _count(lambda: islice(data.batches(BATCH, shuffle=shuffle), 16_000), "image")


def overlays(source: str, order: str) -> int:
    return _overlays(rs.open(source), order == "shuffled")


def made_overlays(mnist: str) -> int:
    return _overlays(rs.recipes.MultiMNIST(mnist).open("test"), shuffle=False)


def augmented(source: str, workers: int | str = CORES) -> int:
    loader = rs.Loader(rs.open(source), BATCH, workers=int(workers), **AUGMENT)
    return _count(lambda: loader, "image/encoded")


def epoch(source: str) -> int:
    """From opening the data set to the last batch, with no warming up."""
    start_clock()
    return sum(
        len(batch["image/encoded"]) for batch in rs.Loader(rs.open(source), BATCH, **AUGMENT)
    )


def first_batch(source: str) -> int:
    start_clock()
    return len(next(iter(rs.Loader(rs.open(source), 32, **AUGMENT)))["image/encoded"])


def normalized(source: str) -> int:
    floats = {"mean": (0.485, 0.456, 0.406), "std": (0.229, 0.224, 0.225), "channels_first": True}
    loader = rs.Loader(rs.open(source), BATCH, **AUGMENT, **floats)
    return _count(lambda: loader, "image/encoded")


def many(source: str, times: str) -> int:
    """One long epoch, over the same files many times."""
    loader = rs.Loader(rs.open(source, ["train"] * int(times)), BATCH, **AUGMENT)
    return _count(lambda: loader, "image/encoded")
