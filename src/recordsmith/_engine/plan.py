"""What a recipe tells the engine: its splits, their files, and how to make any slots of them."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Self

import numpy as np

from recordsmith._arrays import Bytes, Ints, Spans
from recordsmith._dataset.manifest import Skipped
from recordsmith._dataset.schema import Schema
from recordsmith._errors import Error
from recordsmith._storage import LocalPath, StoragePath
from recordsmith._text import some
from recordsmith._tfrecord.encode import Columns, encode_batch
from recordsmith._tfrecord.framing import HEADER

__all__ = [
    "Chunk",
    "Plan",
    "Request",
    "Series",
    "Skipped",
    "Split",
    "one_file",
    "sized_shards",
    "spread",
]

SHARD_BYTES = 128 << 20


@dataclass(frozen=True)
class Chunk:
    """What some slots give: each one a record, or an entry in `skipped`."""

    data: Bytes
    starts: Ints
    """Where in `data` each record begins."""
    skipped: Sequence[Skipped] = ()
    schema: Schema | None = None
    """Of these records, from a recipe that cannot know it when it plans."""

    @classmethod
    def of(cls, columns: Columns, skipped: Sequence[Skipped] = ()) -> Self:
        return cls.framed(encode_batch(columns), skipped)

    @classmethod
    def framed(cls, payloads: Spans, skipped: Sequence[Skipped] = ()) -> Self:
        """From payloads whose buffer holds them, in their frames, and nothing else."""
        return cls(payloads.buffer, payloads.starts - HEADER, skipped)


@dataclass(frozen=True)
class Series:
    """Files that are numbered together. Those left empty are dropped before they are named."""

    shards: Sequence[range]
    """The slots of each file."""
    name: Callable[[int, int, int], str]
    """From the file's number, the number of files and the file's record count."""


@dataclass(frozen=True)
class Split:
    """One split, planned."""

    files: Sequence[Series]
    """Together they cover the slots from 0, in order."""
    make: Callable[[Ints], Chunk]
    """Makes the given slots, in the given order. Pure, safe on many threads, and picklable."""
    schema: Schema | None
    """None if the files hold no Examples."""
    fingerprint: str | None
    """Of the source, wherever it lies. None if nothing can tell whether it has changed."""
    sizes: int | Ints
    """About how many bytes each slot writes."""
    loads: Ints | None = None
    """How many bytes each slot handles, where that can be far more than it writes."""
    stamp: Callable[[range], str] | None = None
    """Changes with anything that these slots are made from, modification times included.

    Finished work is kept while its stamp holds. Without one, the fingerprint serves.
    """
    skipped: Sequence[Skipped] = ()
    """Bad inputs that planning found, and that have no slot."""

    @property
    def slots(self) -> int:
        return sum(len(shard) for series in self.files for shard in series.shards)

    def slots_in(self, budget: int) -> int:
        """About how many slots handle so many bytes, and at least one."""
        load = np.mean(self.sizes if self.loads is None else self.loads) if self.slots else 1
        return max(int(budget / max(float(load), 1)), 1)


@dataclass(frozen=True)
class Plan:
    """The splits that were asked for, and what holds for all of them."""

    splits: Mapping[str, Split]
    class_names: Sequence[str] = ()
    """By label."""
    inputs: Sequence[Path] = ()
    """Absolute paths that `make` reads in, so a worker on another machine must see them."""
    ignored: Mapping[str, int] = field(default_factory=dict)
    """How many of the source's files are no input, by extension."""
    codecs: Mapping[str, str] = field(default_factory=dict)
    """The versions of the libraries that shape the bytes."""
    tfds: bool = False
    """Whether to describe the files to TensorFlow Datasets, where it can read them."""


@dataclass(frozen=True)
class Request:
    """What a recipe is asked to plan, and what it may use meanwhile."""

    splits: Sequence[str] | None
    shards: int | None
    root: StoragePath | None
    """The output folder: never to be read as input."""
    scratch: Callable[[], Path]
    """Gives a folder that lasts as long as the plan is in use."""
    notice: Callable[[str], None]
    """Tells the user something, once."""
    progress: Callable[[int], None]
    """Reports that so many more inputs were listed."""

    @property
    def out(self) -> Path | None:
        """The output folder, if it is local."""
        return Path(self.root.path) if isinstance(self.root, LocalPath) else None

    def choose(self, available: Iterable[str]) -> list[str]:
        """The splits to plan, of those that the source has."""
        names = list(available)
        if missing := [name for name in self.splits or () if name not in names]:
            raise Error(f"the source has no split {some(missing)}; it has {some(names, 20)}")
        return [name for name in names if self.splits is None or name in self.splits]


def spread(slots: range, shards: int) -> list[range]:
    """Cut into runs whose lengths differ by at most one, and none of which is empty."""
    shards = max(1, min(shards, len(slots)))
    bounds = (len(slots) * shard // shards for shard in range(shards + 1))
    return [slots[start:stop] for start, stop in pairwise(bounds)]


def one_file(name: str, slots: range, shards: int | None) -> Series:
    """The file `name`, or `name-00000-of-0000N` if the user asks for shards."""
    if shards is None:
        return Series([slots], lambda *_: name)
    return Series(spread(slots, shards), lambda shard, of, _: f"{name}-{shard:05}-of-{of:05}")


def sized_shards(split: str, count: int, sizes: int | Ints, shards: int | None) -> Series:
    """Files `split-00000-of-0000N.tfrecord`, of about `SHARD_BYTES` unless the user says."""
    total = int(np.broadcast_to(sizes, count).sum())
    return Series(
        spread(range(count), shards or round(total / SHARD_BYTES)),
        lambda shard, of, _: f"{split}-{shard:05}-of-{of:05}.tfrecord",
    )
