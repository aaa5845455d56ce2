"""Which epoch a pass over the records is, and which rank reads it."""

import sys
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from numbers import Integral
from operator import index
from typing import Any, NamedTuple, TypeVar

import numpy as np

from recordsmith._arrays import Ints
from recordsmith._dataset.records import Records
from recordsmith._errors import Error, UsageError
from recordsmith._loader.sampler import Sampler
from recordsmith._random import key
from recordsmith._text import brief, counted

T = TypeVar("T")

LONGEST_PEEK = 8
"""A pass that gives more batches is an epoch, also if a limit on steps ends it early."""


class Place(NamedTuple):
    """An epoch, and the number of its batches that lie behind."""

    epoch: int
    batch: int = 0


@dataclass(frozen=True)
class Pass:
    """One worker's part in a pass over the records."""

    start: Place
    move: int
    """The order had been moved so many times. A later move makes this pass count for nothing."""
    worker: int
    workers: int
    token: int
    """All workers of one pass have the same."""


def table_shape(most_workers: int) -> tuple[int, int]:
    """Give the shape of the zeros in which an `Order` keeps its place."""
    return 2 + most_workers, 3


class Order:
    """The order of a reader's epochs, and its rank.

    A pass after a finished one is the next epoch, and a peek moves nothing.

    All that changes is in `table`, so that worker processes agree if that is in shared memory. Its
    first row has the number of moves and the place of the last one, and the second says where the
    newest pass began. Each further row is written by one worker, as it finishes a pass.
    """

    def __init__(
        self,
        shuffle: bool,
        seed: int = 0,
        rank: int | None = None,
        world_size: int | None = None,
        table: Any = None,
    ) -> None:
        self.shuffle, self.seed = bool(shuffle), whole_number("seed", seed, None)
        self._given_rank, self._last_rank = _checked_rank(rank, world_size), (0, 1)
        self.table: Any = np.zeros(table_shape(1), np.int64) if table is None else table

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_last_rank": self.rank()}  # A spawned worker is in no group.

    def rank(self) -> tuple[int, int]:
        """Give the rank and the world size as they are now, since a group may start late."""
        return self._given_rank or _rank_in_group() or self._last_rank

    def sampler(self, epoch: int, even: bool) -> Sampler:
        seed = key(self.seed, "epoch", epoch) if self.shuffle else None
        return Sampler(seed, *self.rank(), even)

    def upcoming(self) -> Place:
        """Tell where the next pass starts."""
        (move, *place), finished = self._rows[0].tolist(), self._rows[2:].copy()
        epochs = np.where(finished[:, 0] == move, finished[:, 1], 0)
        epoch = int(epochs.min())
        # Workers that got to their ends in different passes have not finished one together.
        if (epochs == epoch).all() and (finished[:, 2] != finished[0, 2]).any():
            epoch -= 1
        return Place(epoch) if epoch > place[0] else Place(*place)

    def newest(self) -> Place:
        """Tell where the newest pass started, or where the order was moved to since."""
        return Place(*self._rows[1, 1:].tolist())

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass that epoch. A place within it that was resumed at still holds."""
        epoch, upcoming = whole_number("epoch", epoch), self.upcoming()
        self.move_to(upcoming if upcoming.epoch == epoch else Place(epoch))

    def move_to(self, place: Place) -> None:
        self._rows[:2] = self._rows[0, 0] + 1, *place

    def begin(
        self, least: Place | None = None, worker: int = 0, workers: int = 1, token: int = 0
    ) -> Pass:
        """Start a worker's part in the next pass, which is to start no earlier than `least`."""
        move, start = int(self._rows[0, 0]), max(self.upcoming(), least or Place(0))
        if worker == 0:
            self._rows[1, 1:] = start
        return Pass(start, move, worker, workers, token)

    def is_current(self, begun: Pass) -> bool:
        return bool(begun.move == self._rows[0, 0])

    def finishing(self, items: Iterable[T], begun: Pass, count: int) -> Iterator[T]:
        """Yield a worker's items. With the first `count` of them, its part counts as finished."""
        if not count:
            self._finish(begun)
        for item in items:
            if not (count := count - 1):
                self._finish(begun)
            yield item
            del item  # It may be large, and must not live on while the next is made.

    def facts(self, records: Records) -> dict[str, int]:
        """List what decides, beside the batch size, which records a place in an epoch has left."""
        # The size of the records and their compression set the window, and so the order.
        window = records.granularity()[1] if self.shuffle and len(records) else 0
        return {
            "records": len(records),
            "world_size": self.rank()[1],
            "shuffle": int(self.shuffle),
            "shuffle_window": window,
            "seed": self.seed,
        }

    def restore(self, state: Mapping[str, Any], facts: Mapping[str, int]) -> None:
        """Move to a state's place. Within an epoch, the state must have these same `facts`."""
        try:
            saved = {name: index(state[name]) for name in (*Place._fields, *facts)}
        except (KeyError, IndexError, TypeError):
            raise UsageError(f"expected a saved state, got {brief(state)}") from None
        place, length = Place(saved["epoch"], saved["batch"]), _batches_in_epoch(saved)
        if place.epoch < 0 or not 0 <= place.batch <= length:
            raise UsageError(
                f"the state is at batch {place.batch:,} of epoch {place.epoch:,}, but an "
                f"epoch has {counted(length, 'batch', 'batches')}"
            )
        if 0 < place.batch == length:
            place = Place(place.epoch + 1)
        if changes := [
            f"{name} is {saved[name]:,} there and {value:,} here"
            for name, value in facts.items()
            if saved[name] != value and place.batch
        ]:
            raise Error(
                f"this state is of another loader: {', '.join(changes)}. Going on would repeat "
                "some records and lose others. To start an epoch anew, call set_epoch instead."
            )
        self.move_to(place)

    def _finish(self, begun: Pass) -> None:
        if self.is_current(begun) and begun.start.epoch >= self.upcoming().epoch:
            own = self._rows[2 + begun.worker :: begun.workers]
            own[:] = begun.move, begun.start.epoch + 1, begun.token

    @property
    def _rows(self) -> Ints:
        return np.asarray(self.table)


def whole_number(name: str, value: Any, least: int | None = 0) -> int:
    """Check a seed, an epoch or a size as a user gave it."""
    if not isinstance(value, Integral) or (least is not None and int(value) < least):
        bound = "" if least is None else f" of {least} or more"
        raise UsageError(f"{name} must be a whole number{bound}, not {brief(value)}")
    return int(value)


def _batches_in_epoch(state: Mapping[str, int]) -> int:
    """Count the batches of the rank that has most."""
    step = max(state["batch_size"] * state["world_size"], 1)
    return state["records"] // step if state["drop_remainder"] else -(-state["records"] // step)


def _checked_rank(rank: Any, world_size: Any) -> tuple[int, int] | None:
    if rank is None and world_size is None:
        return None
    numbers = isinstance(rank, Integral) and isinstance(world_size, Integral)
    if not numbers or not 0 <= index(rank) < index(world_size):
        raise UsageError(
            f"got rank={rank} and world_size={world_size}. "
            "Give both, with 0 <= rank < world_size, or neither."
        )
    return index(rank), index(world_size)


def _rank_in_group() -> tuple[int, int] | None:
    """Ask PyTorch and JAX for their process group. One that is not imported cannot have any."""
    torch, jax = sys.modules.get("torch.distributed"), sys.modules.get("jax")
    if torch and torch.is_available() and torch.is_initialized():
        return torch.get_rank(), torch.get_world_size()
    if jax and getattr(jax.distributed, "is_initialized", bool)():  # JAX 0.4 cannot tell.
        return jax.process_index(), jax.process_count()
    return None
