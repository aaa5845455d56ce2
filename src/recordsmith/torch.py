"""Data sets for PyTorch's `DataLoader`, over files or over a recipe's `open`."""

import inspect
import operator
import warnings
from collections.abc import Callable, Iterator, Sequence, Sized
from dataclasses import replace
from numbers import Integral
from typing import Any

import numpy as np
import torch
from torch import distributed
from torch.utils import data as torch_data

from recordsmith._dataset import dataset
from recordsmith._dataset.sampler import Sampler, epoch_seed
from recordsmith._errors import UsageError
from recordsmith._random import permute

__all__ = ["Dataset", "Stream"]

_SAMPLER_WARNING = (
    "a sampler chooses the order, and with shuffle=True each index is another record in each "
    "epoch. If the sampler keeps some indices apart, such as for validation, drop shuffle=True."
)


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
        if not isinstance(data, dataset.Dataset):
            raise UsageError(
                f"expected what recordsmith.open or a recipe's open returns, got a "
                f"{type(data).__name__}. For files, pass recordsmith.open(path, split=...)."
            )
        self._data, self._transform, self._shuffle, self._seed = data, transform, shuffle, seed
        self._count = len(data)  # may scan the files, which no worker then has to repeat
        # In shared memory, since persistent workers never get a new copy of this object.
        self._epoch = torch.zeros((), dtype=torch.int64)
        self._epoch.share_memory_()  # type: ignore[no-untyped-call]

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._epoch.share_memory_()  # type: ignore[no-untyped-call]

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
        if self._given and not (
            isinstance(rank, Integral)
            and isinstance(world_size, Integral)
            and 0 <= int(rank) < int(world_size)
        ):
            raise UsageError(
                f"got rank={rank} and world_size={world_size}. "
                "Give both, with 0 <= rank < world_size, or neither."
            )
        super().__init__(data, transform, shuffle=shuffle, seed=seed)
        self._even, self._known_rank = even, (rank or 0, world_size or 1)

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_known_rank": self._rank()}  # a spawned worker is in no group

    def __len__(self) -> int:
        """Count the records that this rank gets."""
        return len(self._sampler().positions(self._count))

    def __iter__(self) -> Iterator[Any]:
        sampler = self._sampler()
        if worker := torch_data.get_worker_info():
            sampler = replace(sampler, worker=worker.id, workers=worker.num_workers)
        return self._transformed(self._data._decoded(sampler.read(self._data._records)))

    def _rank(self) -> tuple[int, int]:
        """Ask as late as possible, since the process group may start after this object is made."""
        if not self._given and distributed.is_available() and distributed.is_initialized():
            return distributed.get_rank(), distributed.get_world_size()
        return self._known_rank

    def _sampler(self) -> Sampler:
        seed = epoch_seed(self._seed, int(self._epoch)) if self._shuffle else None
        return Sampler(seed, *self._rank(), self._even)
