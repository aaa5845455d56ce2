"""Which records a reader gets and in what order, by epoch, rank and worker."""

import sys
from collections.abc import Container, Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, pairwise
from numbers import Integral
from operator import index
from typing import Any, NamedTuple, TypeVar

import numpy as np

from recordsmith._arrays import Ints
from recordsmith._dataset.records import Part, Records
from recordsmith._errors import Error, UsageError
from recordsmith._random import key, permute
from recordsmith._text import brief, counted

T = TypeVar("T")

LONGEST_PEEK = 8
"""A pass that gives more batches is an epoch, also if a limit on steps ends it early."""
READS_A_WINDOW = 4
"""A window of records that are read singly is taken in so many parts."""


@dataclass(frozen=True)
class Sampler:
    """One order of all records, and the stretch of it that one worker of one rank reads.

    The order depends on the seed alone, so all ranks and workers agree on it without a word.
    """

    seed: object = None
    """Without a seed, the order is the stored one."""
    rank: int = 0
    world_size: int = 1
    even: bool = True
    """All ranks get the same number of records, so the last few of the order may be left out."""
    worker: int = 0
    workers: int = 1
    batch_size: int = 1
    """Workers get whole batches of this size, but for the one whose turn is the last."""
    skip: int = 0
    """The number of records at the start of the stretch that are passed over unread."""
    stretches: tuple[range, ...] | None = None
    """Positions that are read one after another, in place of the rank's and worker's stretch."""

    def positions(self, count: int) -> range:
        """Return this reader's stretch of an order of `count` records."""
        if self.even and 0 < count < self.world_size:
            raise Error(
                f"{self.world_size} ranks cannot share {counted(count, 'record')} evenly. "
                "Use fewer ranks, or even=False."
            )
        used = range(count - count % self.world_size if self.even else count)
        start, stop = (len(used) * rank // self.world_size for rank in (self.rank, self.rank + 1))
        start, stop = (
            start + self._before(worker, stop - start) for worker in (self.worker, self.worker + 1)
        )
        return used[start + self.skip : stop]

    def read(self, records: Records, bulk: bool = False) -> Iterator[Part]:
        """Read this reader's records. A bad number of ranks raises at once."""
        alone = self.world_size == self.workers == 1 and self.stretches is None
        if self.seed is None and alone and not self.skip:
            return _numbered(records, 0, None, bulk)
        stretches = self._unread(len(records))
        if self.seed is None:
            return (part for s in stretches for part in _numbered(records, s.start, s.stop, bulk))
        return (part for positions in stretches for part in self._shuffled(records, positions))

    def rows(self, records: Records) -> Iterator[Ints]:
        """Yield the numbers of the records that `read` gives, a window at a time."""
        stretches, step = self._unread(len(records)), records.granularity()[1]
        if self.seed is not None:
            windows = chain.from_iterable(self._mixed_windows(records, s) for s in stretches)
            return (rows[order] for rows, order in windows)
        return (np.arange(at, min(at + step, s.stop)) for s in stretches for at in s[::step])

    def _unread(self, count: int) -> list[range]:
        """List the stretches that are left after `skip`."""
        if self.stretches is None:
            return [self.positions(count)]
        skip, left = self.skip, []
        for positions in self.stretches:
            if skip < len(positions):
                left.append(positions[skip:])
            skip = max(skip - len(positions), 0)
        return left

    def _before(self, worker: int, count: int) -> int:
        """Count the records of the workers before one, if `count` go to them batch by batch."""
        rounds, rest = divmod(count, self.batch_size * self.workers)
        return rounds * self.batch_size * worker + min(rest, self.batch_size * worker)

    def _shuffled(self, records: Records, positions: range) -> Iterator[Part]:
        block, window = records.granularity()
        for rows, order in self._mixed_windows(records, positions):
            if block > 1 and len(order) == len(rows):
                # Reading is cheaper while neighbours are still together.
                yield rows[order], records.take(rows)[order]
                continue
            # Records that are read singly need not all be held at once.
            step = -(-window // READS_A_WINDOW) if block == 1 else window
            for at in range(0, len(order), step):
                some = rows[order[at : at + step]]
                yield some, records.take(some)

    def _mixed_windows(self, records: Records, positions: range) -> Iterator[tuple[Ints, Ints]]:
        """Take blocks of neighbours in random order, and mix the records of each large window.

        Yield each window's records, and the places among them that the positions stand for.
        """
        count, (block, window) = len(records), records.granularity()
        blocks, window = count // block, max(window // block, 1) * block
        for first, stop in _windows(count, block, window, positions):
            size = stop - first
            wanted = np.arange(max(first, positions.start), min(first + size, positions.stop))
            order = permute(key(self.seed, "window"), wanted - first, size, first)
            numbers = np.arange(first // block, -(-(first + size) // block))
            whole = numbers < blocks  # A last, short block keeps its position.
            numbers[whole] = permute(key(self.seed, "blocks"), numbers[whole], blocks)
            rows: Ints = (numbers[:, None] * block + np.arange(block)).reshape(-1)[:size]
            if len(order):
                yield rows, order


def _windows(count: int, block: int, window: int, positions: range) -> Iterator[tuple[int, int]]:
    """Yield the bounds of the windows that hold these positions.

    A small last window would have too few blocks to mix, so it shares evenly with the one before.
    """
    bounds = [*range(0, count, window), count]
    if len(bounds) > 2 and count - bounds[-2] < window // 2:
        bounds[-2] = (bounds[-3] + count) // 2 // block * block
    return ((a, b) for a, b in pairwise(bounds) if a < positions.stop and positions.start < b)


def _numbered(records: Records, first: int, stop: int | None, bulk: bool) -> Iterator[Part]:
    for payloads in records.stream(first, stop, bulk):
        yield range(first, first := first + len(payloads)), payloads


class EpochPosition(NamedTuple):
    """An epoch, and the number of its batches that are done."""

    epoch: int
    batch: int = 0


@dataclass(frozen=True)
class WorkerPass:
    """One worker's part in a pass over the records."""

    start: EpochPosition
    move: int
    """How often the order had been moved. A later move makes this pass count for nothing."""
    worker: int
    workers: int
    token: int
    """All workers of one pass have the same token."""


def progress_table_shape(most_workers: int) -> tuple[int, int]:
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
        self.shuffle, self.seed = bool(shuffle), checked_integer("seed", seed, None)
        self._given_rank, self._last_rank = _checked_rank(rank, world_size), (0, 1)
        self.table: Any = np.zeros(progress_table_shape(1), np.int64) if table is None else table

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), "_last_rank": self.rank()}  # A spawned worker is in no group.

    def rank(self) -> tuple[int, int]:
        """Give the rank and the world size as they are now, since a group may start late."""
        return self._given_rank or _rank_in_group() or self._last_rank

    def sampler(self, epoch: int, even: bool) -> Sampler:
        seed = key(self.seed, "epoch", epoch) if self.shuffle else None
        return Sampler(seed, *self.rank(), even)

    def upcoming(self) -> EpochPosition:
        """Tell where the next pass starts."""
        (move, *place), finished = self._rows[0].tolist(), self._rows[2:].copy()
        epochs = np.where(finished[:, 0] == move, finished[:, 1], 0)
        epoch = int(epochs.min())
        # Workers that got to their ends in different passes have not finished one together.
        if (epochs == epoch).all() and (finished[:, 2] != finished[0, 2]).any():
            epoch -= 1
        return EpochPosition(epoch) if epoch > place[0] else EpochPosition(*place)

    def newest(self) -> EpochPosition:
        """Tell where the newest pass started, or where the order was moved to since."""
        return EpochPosition(*self._rows[1, 1:].tolist())

    def set_epoch(self, epoch: int) -> None:
        """Make the next pass that epoch. A place within it that was resumed at still holds."""
        epoch, upcoming = checked_integer("epoch", epoch), self.upcoming()
        self.move_to(upcoming if upcoming.epoch == epoch else EpochPosition(epoch))

    def move_to(self, place: EpochPosition) -> None:
        self._rows[:2] = self._rows[0, 0] + 1, *place

    def begin(
        self, least: EpochPosition | None = None, worker: int = 0, workers: int = 1, token: int = 0
    ) -> WorkerPass:
        """Start a worker's part in the next pass, which is to start no earlier than `least`."""
        move, start = int(self._rows[0, 0]), max(self.upcoming(), least or EpochPosition(0))
        if worker == 0:
            self._rows[1, 1:] = start
        return WorkerPass(start, move, worker, workers, token)

    def is_current(self, begun: WorkerPass) -> bool:
        return bool(begun.move == self._rows[0, 0])

    def finishing(self, items: Iterable[T], begun: WorkerPass, count: int) -> Iterator[T]:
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

    def restore(
        self, state: Mapping[str, Any], facts: Mapping[str, int], length: int | None = None
    ) -> None:
        """Move to a state's place. Within an epoch, the state must have these same `facts`.

        `length` counts the batches of the state's epoch, if its facts alone do not tell.
        """
        saved = saved_numbers(state, [*EpochPosition._fields, *facts])
        place = EpochPosition(saved["epoch"], saved["batch"])
        length = _batches_in_epoch(saved) if length is None else length
        if place.epoch < 0 or not 0 <= place.batch <= length:
            raise UsageError(
                f"the state is at batch {place.batch:,} of epoch {place.epoch:,}, but an "
                f"epoch has {counted(length, 'batch', 'batches')}"
            )
        if 0 < place.batch == length:
            place = EpochPosition(place.epoch + 1)
        if changes := [
            "the weights differ"
            if name == "weights"
            else f"{name} is {saved[name]:,} there and {value:,} here"
            for name, value in facts.items()
            if saved[name] != value and place.batch
        ]:
            raise Error(
                f"this state is of another loader: {', '.join(changes)}. Going on would repeat "
                "some records and lose others. To start an epoch anew, call set_epoch instead."
            )
        self.move_to(place)

    def _finish(self, begun: WorkerPass) -> None:
        if self.is_current(begun) and begun.start.epoch >= self.upcoming().epoch:
            own = self._rows[2 + begun.worker :: begun.workers]
            own[:] = begun.move, begun.start.epoch + 1, begun.token

    @property
    def _rows(self) -> Ints:
        return np.asarray(self.table)


def checked_integer(name: str, value: Any, least: int | None = 0) -> int:
    """Check a seed, an epoch or a size as a user gave it."""
    if not isinstance(value, Integral) or (least is not None and int(value) < least):
        bound = "" if least is None else f" of {least} or more"
        raise UsageError(f"{name} must be a whole number{bound}, not {brief(value)}")
    return int(value)


def saved_numbers(
    state: Any, names: Iterable[str], optional: Container[str] = ()
) -> dict[str, int]:
    """Read whole numbers from what a user gave as a state. An `optional` one is 0 if absent."""
    try:
        return {n: 0 if n in optional and n not in state else index(state[n]) for n in names}
    except (KeyError, IndexError, TypeError):
        raise UsageError(f"expected a saved state, got {brief(state)}") from None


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
