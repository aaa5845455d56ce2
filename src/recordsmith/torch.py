"""Data sets for PyTorch's `DataLoader`, over files or over a recipe's `open`."""

import inspect
import operator
import warnings
from collections.abc import Callable, Iterator, Sequence, Sized
from dataclasses import replace
from typing import Any

import numpy as np
import torch
from torch import distributed
from torch.utils import data as torch_data

from recordsmith._dataset import dataset
from recordsmith._dataset.sampler import Sampler, epoch_seed, whole_number
from recordsmith._random import permute

__all__ = ["Dataset", "Stream"]

_MOST_WORKERS = 1024
_SAMPLER_WARNING = (
    "a sampler chooses the order, and with shuffle=True each index is another record in each "
    "epoch. If the sampler keeps some indices apart, such as for validation, drop shuffle=True."
)


def _shared(*shape: int) -> torch.Tensor:
    """Make numbers that workers see too. Persistent ones never get a new copy of a data set."""
    numbers = torch.zeros(shape, dtype=torch.int64)
    numbers.share_memory_()  # type: ignore[no-untyped-call]
    return numbers


class _Epochs:
    """Records, their transform, and an order for each epoch."""

    def __init__(
        self,
        data: dataset.Dataset,
        transform: Callable[[Any], Any] | None = None,
        *,
        shuffle: bool = False,
        seed: int = 0,
    ) -> None:
        dataset.require_dataset(data)
        self._data, self._transform, self._shuffle, self._seed = data, transform, shuffle, seed
        self._count = len(data)  # may scan the files, which no worker then has to repeat
        self._epoch = _shared()

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        for value in state.values():
            if isinstance(value, torch.Tensor):
                value.share_memory_()  # type: ignore[no-untyped-call]

    def set_epoch(self, epoch: int) -> None:
        """With `shuffle=True`, choose that epoch's order. Call it before the epoch's loop."""
        self._epoch.fill_(operator.index(epoch))

    def _transformed(self, records: Iterator[Any]) -> Iterator[Any]:
        # Not `map`, which would take a transform's StopIteration for the end of the records.
        return records if self._transform is None else (self._transform(one) for one in records)


class Dataset(_Epochs, torch_data.Dataset[Any]):
    """A map-style data set, whose item `i` is `transform(data[i])`.

    With `shuffle=True` the items are in a random order that follows from `seed` and the epoch.
    Unlike a sampler's, that order takes no memory. Under a `Subset`, as from `random_split`, the
    order stays that of epoch 0, so that the subset keeps its records.
    """

    def __len__(self) -> int:
        return self._count

    def __getitem__(self, index: int) -> Any:
        return (self._items([index]) if self._overridden() else self.__getitems__([index]))[0]

    def __getitems__(self, indices: Sequence[int]) -> list[Any]:
        if self._overridden() and not any(caller is self for caller in _callers("__getitem__")):
            return [self[index] for index in indices]
        return self._items(indices)

    def _overridden(self) -> bool:
        """Tell whether a subclass has its own `__getitem__`, which a `DataLoader` would bypass."""
        own = type(self)
        return (
            own.__getitem__ is not Dataset.__getitem__ and own.__getitems__ is Dataset.__getitems__
        )

    def _items(self, indices: Sequence[int]) -> list[Any]:
        if self._shuffle and self._count:
            rows = np.array([operator.index(index) for index in indices], np.int64)
            epoch = int(self._epoch)
            if epoch and any(map(self._is_subset, _callers("__getitem__", "__getitems__"))):
                epoch = 0
            elif epoch and (np.diff(rows) < 0).sum() > 1:
                warnings.warn(_SAMPLER_WARNING, stacklevel=1)
            inside = (-self._count <= rows) & (rows < self._count)  # `_take` refuses the others.
            order = epoch_seed(self._seed, epoch)
            rows[inside] = permute(order, rows[inside] % self._count, self._count)
            indices = rows.tolist()
        return list(self._transformed(iter(self._data._take(indices))))

    def _is_subset(self, wrapper: Any) -> bool:
        smaller = isinstance(wrapper, Sized) and len(wrapper) < self._count
        return smaller or isinstance(wrapper, torch_data.Subset)


def _callers(*methods: str) -> Iterator[Any]:
    """Yield the objects on the stack that are within one of these methods.

    A `Subset` holds bare indices and never tells its data set, so nothing else shows it.
    """
    frame = inspect.currentframe()
    while frame := frame and frame.f_back:
        if frame.f_code.co_name in methods:
            yield frame.f_locals.get("self")


class Stream(_Epochs, torch_data.IterableDataset[Any]):
    """An iterable data set, of which each rank and each of its workers reads its own part.

    With `even=True` all ranks get the same number of records, and so of batches; up to
    `world_size - 1` records are then left out of an epoch. `rank` and `world_size` are those of
    `torch.distributed` unless both are given. `shuffle` mixes as `batches` does, by `seed` and
    the epoch, which must be the same on all ranks.
    """

    def __init__(
        self,
        data: dataset.Dataset,
        transform: Callable[[Any], Any] | None = None,
        *,
        shuffle: bool = False,
        seed: int = 0,
        even: bool = True,
        rank: int | None = None,
        world_size: int | None = None,
    ) -> None:
        self._given = rank is not None or world_size is not None
        given = Sampler.for_rank(rank, world_size)
        super().__init__(data, transform, shuffle=shuffle, seed=seed)
        self._even, self._known_rank = even, (given.rank, given.world_size)
        # The next pass goes on after so many batches, of this size, with or without short ones.
        self._resume = _shared(3)
        self._yet_to_resume = _shared(_MOST_WORKERS)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_known_rank": self._rank()}  # a spawned worker is in no group

    def __len__(self) -> int:
        """Count the records that this rank gets."""
        return len(self._sampler().positions(self._count))

    def set_epoch(self, epoch: int) -> None:
        """With `shuffle=True`, choose that epoch's order. A `resume` of that epoch still holds."""
        if epoch != int(self._epoch):
            self._yet_to_resume.zero_()
        super().set_epoch(epoch)

    def resume(self, epoch: int, batches: int, *, batch_size: int, drop_last: bool = False) -> None:
        """Make the next pass go on with that epoch, after so many batches. They are not read.

        `batch_size` and `drop_last` are the `DataLoader`'s. They, its `num_workers` and the number
        of ranks must be as they were.
        """
        place = whole_number("batches", batches), whole_number("batch_size", batch_size, 1)
        self._epoch.fill_(whole_number("epoch", epoch))
        self._resume.copy_(torch.tensor([*place, bool(drop_last)]))
        self._yet_to_resume.fill_(1)

    def __iter__(self) -> Iterator[Any]:
        sampler = self._sampler()
        if worker := torch_data.get_worker_info():
            sampler = replace(sampler, worker=worker.id, workers=worker.num_workers)
        if self._yet_to_resume[own := sampler.worker % _MOST_WORKERS]:
            self._yet_to_resume[own] = self._yet_to_resume[sampler.workers :] = 0
            sampler = self._resumed(sampler)
        return self._transformed(self._data._decoded(sampler.read(self._data._records)))

    def _resumed(self, sampler: Sampler) -> Sampler:
        """A `DataLoader` asks its workers in turn, and always starts with the first.

        So that one takes over the share of the worker whose turn it was, and so on.
        """
        batches, size, drop_last = self._resume.tolist()
        shares = [replace(sampler, worker=worker) for worker in range(sampler.workers)]
        lengths = [len(share.positions(self._count)) for share in shares]
        counts = [length // size if drop_last else -(-length // size) for length in lengths]
        rounds = min(batches // len(shares), *counts)
        unfinished = [worker for worker, count in enumerate(counts) if count > rounds]
        served = unfinished[: batches - rounds * len(shares)]
        worker = (sampler.worker + (served[-1] + 1 if served else 0)) % len(shares)
        return replace(shares[worker], skip=size * (rounds + (worker in served)))

    def _rank(self) -> tuple[int, int]:
        """Ask as late as possible, since the process group may start after this object is made."""
        if not self._given and distributed.is_available() and distributed.is_initialized():
            return distributed.get_rank(), distributed.get_world_size()
        return self._known_rank

    def _sampler(self) -> Sampler:
        seed = epoch_seed(self._seed, int(self._epoch)) if self._shuffle else None
        return Sampler(seed, *self._rank(), self._even)
