"""What the PyTorch loop that reads a `Stream` will do with its records.

A `DataLoader`, accelerate and Lightning tell an iterable data set none of this, and have no call by
which it could ask. So they are looked for among its callers, once for each pass. Without it,
workers end in short batches that Lightning and `Trainer` drop, ranks are shared out twice, and a
resumed run repeats its first epoch.
"""

import inspect
from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

from recordsmith._loader.order import Place

_PACKAGES = ("torch", "accelerate", "lightning", "pytorch_lightning")
_DEALERS = ("DataLoaderDispatcher", "DataLoaderShard", "IterableDatasetShard")
"""These classes of accelerate share out among the ranks whatever they read."""


@dataclass(frozen=True)
class Consumer:
    """The defaults hold where no framework is found. Ranks then get equal shares for training."""

    in_loader: bool = False
    """Some `DataLoader` is among the callers."""
    direct: bool = False
    """That loader reads the stream itself, and not a data set that may drop or add records."""
    batch_size: int = 1
    """Each worker takes its records so many at a time."""
    drop_last: bool = False
    prefetch: int = 0
    """Each worker makes so many batches before the loop asks for them."""
    deals: bool = False
    """The loop itself shares the records out among the ranks, and so needs them all."""
    place: Place | None = None
    """Lightning's training goes on from here."""


def consumer_of(stream: object) -> Consumer:
    found = Consumer()
    for package, method, caller in _callers():
        kind = type(caller).__name__
        if package == "accelerate" and kind in _DEALERS and method in ("__iter__", "__len__"):
            found = replace(found, deals=True)
        elif package == "torch" and hasattr(caller, "batch_sampler") and not found.in_loader:
            source, size = caller.dataset, caller.batch_size or 1
            if type(source).__name__ in _DEALERS:
                source, size = source.dataset, size * source.num_processes
            found = replace(
                found,
                in_loader=True,
                direct=source is stream,
                batch_size=size,
                drop_last=caller.drop_last,
                prefetch=caller.prefetch_factor or 0,
            )
        elif "lightning" in package and hasattr(caller, "fit_loop"):
            found = replace(found, place=_place_of(caller, can_skip=found.direct))
    return found


def _place_of(trainer: Any, can_skip: bool) -> Place:
    """Read Lightning's counters. After a resume it starts a pass before it has settled them."""
    epochs, loop = trainer.fit_loop.epoch_progress.current, trainer.fit_loop.epoch_loop
    if loop.batch_progress.is_last_batch:
        return Place(epochs.started)
    resuming = can_skip and trainer.training and loop.restarting
    return Place(epochs.processed, loop.batch_progress.current.processed if resuming else 0)


def _callers() -> Iterator[tuple[str, str, Any]]:
    """Yield the package, the name and the object of each running method of those frameworks."""
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        package = frame.f_globals.get("__name__", "").partition(".")[0]
        if package in _PACKAGES:
            yield package, frame.f_code.co_name, frame.f_locals.get("self")
