"""What a recipe tells the engine: its splits, their files, and how to make any part of them.

A split is a sequence of numbered *slots*. Each gives one record or, if its input is bad, none.
"""

import os
import shutil
import tempfile
import weakref
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from pathlib import Path
from typing import Any, Generic, NamedTuple, Protocol, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from recordsmith._arrays import Bytes, Ints, Spans
from recordsmith._dataset.manifest import Manifest, Skipped
from recordsmith._engine.report import Repairs
from recordsmith._errors import Error
from recordsmith._sample.objects import ClassDetails
from recordsmith._sample.origin import Origin
from recordsmith._sample.schema import Schema
from recordsmith._storage import StoragePath
from recordsmith._storage.remote import SourcePath
from recordsmith._text import some
from recordsmith._tfrecord.encode import Columns, encode_batch
from recordsmith._tfrecord.frames import Frames

AnyTable = TypeVar("AnyTable", bound="SlotTable")
SHARD_BYTES = 128 << 20
SideFiles = Mapping[str, Callable[[Manifest], bytes | None]]


@dataclass(frozen=True)
class Chunk:
    """What some slots give: each one a record, an entry in `skipped`, or nothing."""

    content: Columns | Frames | NDArray[Any]
    """The records as columns, as ready-made Examples, or as the rows of a bare array."""
    skipped: Sequence[Skipped] = ()
    schema: Schema | None = None
    """The schema of these records, if the recipe cannot know its schema when it plans."""
    converted: int = 0
    """How many inputs were encoded anew, and not copied."""
    turned: int = 0
    repairs: Repairs = field(default_factory=dict)
    dropped: int = 0
    """How many slots give nothing, because the user wants none of them or they are `spoiled`."""
    spoiled: Sequence[Skipped] = ()
    """The bad inputs that have several slots, of which only one lists them in `skipped`."""
    gaps: Sequence[int] = ()
    """The places, among the chunk's slots, of those that give no record for either reason."""

    def examples(self) -> Frames:
        assert not isinstance(self.content, np.ndarray)
        return encode_batch(self.content) if isinstance(self.content, Mapping) else self.content

    def encode(self) -> tuple[Bytes, Ints]:
        """Return the bytes to store, and where each record starts in them."""
        if isinstance(self.content, np.ndarray):
            rows = Spans.of_rows(self.content)
            return rows.buffer, rows.starts
        frames = self.examples()
        return frames.data, frames.starts


class SlotTable(Protocol):
    """The inputs of a split, with a row for each slot."""

    def __getitem__(self, rows: slice | Ints) -> Self: ...

    def fetching(self) -> Self:
        """Start reading what the rows refer to, if that has to be waited for."""

    def compact(self) -> Self:
        """Return a copy that pickles without the table that these rows were taken from."""


@dataclass(frozen=True)
class FromTable(Generic[AnyTable]):
    """A split's `make` that works from a table. A cluster's task is sent only its own rows."""

    convert: Callable[[AnyTable], Chunk]
    table: AnyTable
    first: int = 0
    """The slot of the table's first row."""

    def __call__(self, slots: Ints) -> Chunk:
        return self.begin(slots)()

    def begin(self, slots: Ints) -> Callable[[], Chunk]:
        """Start reading the inputs, and return the call that makes the chunk of them."""
        rows = self.table[slots - self.first].fetching()
        return lambda: self.convert(rows.fetching())  # By then the storage may have proved slow.


@dataclass(frozen=True)
class ShardSeries:
    """Files that are numbered together. Those left empty are dropped before they are named."""

    shards: Sequence[range]
    name: Callable[[int, int, int], str]
    """Names a file, given its number, the number of files and its count of records."""


@dataclass(frozen=True)
class Split:
    """The plan of one split."""

    files: Sequence[ShardSeries]
    """The series of files, which together cover the slots from 0, in order."""
    make: Callable[[Ints], Chunk]
    """Makes any slots in any order, and must be pure, thread-safe and picklable."""
    schema: Schema | None
    fingerprint: str | None
    """A hash of the source wherever it lies, or None if a change cannot be told."""
    sizes: int | Ints
    """About how many bytes each slot writes."""
    loads: Ints | None = None
    """How many bytes each slot handles, if that can be far more than it writes."""
    stamp: Callable[[range], str] | None = None
    """Sums up all that some slots are made from, modification times included.

    A finished file is reused while its stamp is the same. Without one, the fingerprint serves.
    """
    skipped: Sequence[Skipped] = ()
    """The bad inputs and copies that planning found, which have no slot."""
    decoded: Callable[[Ints], dict[str, Any]] | None = None
    """Gives the batch that a reader would decode from those slots, without encoding it."""
    widens_schema: bool = False
    """The `schema` is that of a sample, and each chunk brings its own."""
    input_stamps: Callable[[], Ints] | None = None
    """Gives hashes to keep beside the records, by which an update tells what has changed."""
    groups: Ints | None = None
    """Each slot's group, as `pack_groups` takes it. Chunks must then say where their `gaps` are."""
    origin: Origin = field(default_factory=Origin)

    @property
    def slots(self) -> int:
        return sum(len(shard) for series in self.files for shard in series.shards)

    def slots_in(self, budget: int) -> int:
        """Estimate how many slots handle `budget` bytes. The answer is at least one."""
        load = np.mean(self.sizes if self.loads is None else self.loads) if self.slots else 1
        return max(int(budget / max(float(load), 1)), 1)


@dataclass(frozen=True)
class Membership:
    """What each split of the source holds, planned or not. No input may be in two splits."""

    unchanged: Callable[[str, str | None], bool] = lambda split, fingerprint: True
    """Tells whether the source still has a split with that fingerprint."""
    pool: Collection[str] = ()
    """The splits that are dealt out of the same inputs, and so are kept or rebuilt together."""
    names: Mapping[str, Spans] = field(default_factory=dict)
    """The names of each split's inputs, as the feature `key` has them."""
    key: str = ""


class Summary(NamedTuple):
    """How a split's source was understood."""

    classes: tuple[str, ...]
    example: str
    """One input with its label."""


@dataclass(frozen=True)
class Plan:
    """The splits that were asked for, and what holds for all of them."""

    splits: Mapping[str, Split]
    class_names: Sequence[str] = ()
    class_details: Mapping[str, ClassDetails] = field(default_factory=dict, kw_only=True)
    inherited: Mapping[str, Any] = field(default_factory=dict, kw_only=True)
    """The options that the source may have set, with the values that take effect."""
    inputs: Sequence[SourcePath] = ()
    """The absolute paths under which `make` reads, which a cluster's workers must see."""
    ignored: Mapping[str, int] = field(default_factory=dict)
    codecs: Callable[[], Mapping[str, str]] = dict
    """Gives the versions of the libraries that shape the bytes, on whichever machine asks."""
    side_files: SideFiles = field(default_factory=dict)
    """For each small file, what makes it from the finished manifest, or returns None."""
    membership: Membership = field(default_factory=Membership)
    layout: str = ""
    """How the source was understood, in words for the user."""
    summaries: Mapping[str, Summary] = field(default_factory=dict)
    remarks: Sequence[str] = ()
    """The last lines of the report."""
    changes: Mapping[str, tuple[str, ...]] = field(default_factory=dict)
    """The inputs that an update adds, removes and so on."""
    explain: Callable[[Error], None] = lambda _: None
    """May raise a better error than the one that making records gave, from all that was planned."""
    save_findings: Callable[[], None] = lambda: None
    """Keeps what planning found out for the next run, once nothing refuses the build."""
    check_gaps: Callable[[Mapping[str, Sequence[int]]], None] = lambda _: None
    """Raises if too much would be lost, given each split's slots that gave no record."""
    most_workers: int | None = None
    """A limit on the threads, where the chunks of more would take too much memory."""


@dataclass(frozen=True, kw_only=True)
class Request:
    """What a recipe is asked to plan, and what it may use meanwhile."""

    splits: Sequence[str] | None
    shards: int | None = None
    workers: int = 1
    root: StoragePath | None = None
    """The output folder, which must never be read as input."""
    scratch: Callable[[], Path]
    """Gives a folder that lasts as long as the plan is in use."""
    notice: Callable[[str], None]
    remark: Callable[[str], None] = lambda _: None
    """Adds a line to the summary, about a decision that was clearly right."""
    progress: Callable[[int], None] = lambda _: None
    """Is called with the number of inputs listed since the last call."""
    writes: bool = False
    """Whether all slots will be made in order, which it can pay to prepare for."""
    skips: bool = False
    """Whether bad inputs are left out. Otherwise they stop the build."""
    rerun: Manifest | None = None
    """The data set of this recipe that is in the output, unless it is updated or overwritten."""
    published: Manifest | None = None
    """The data set that the build updates, whose files in `root` last until the commit."""
    flags: Sequence[str] = ()
    """The options of the build that a printed command repeats."""

    def choose(self, available: Iterable[str]) -> list[str]:
        """Return those of the source's splits that are to be planned."""
        names = list(available)
        if missing := [name for name in self.splits or () if name not in names]:
            raise Error(f"the source has no split {some(missing)}; it has {some(names, 20)}")
        return [name for name in names if self.splits is None or name in self.splits]


def spread(slots: range, shards: int) -> list[range]:
    """Cut into runs whose lengths differ by at most one, and none of which is empty."""
    shards = max(1, min(shards, len(slots)))
    bounds = (len(slots) * shard // shards for shard in range(shards + 1))
    return [slots[start:stop] for start, stop in pairwise(bounds)]


def one_file(name: str, slots: range, shards: int | None) -> ShardSeries:
    """Plan the file `name`, or `name-00000-of-0000N` if the user asks for shards."""
    if shards is None:
        return ShardSeries([slots], lambda *_: name)
    return ShardSeries(spread(slots, shards), lambda shard, of, _: f"{name}-{shard:05}-of-{of:05}")


def sized_shards(split: str, count: int, sizes: int | Ints, shards: int | None) -> ShardSeries:
    """Plan files `split-00000-of-0000N.tfrecord`, of about `SHARD_BYTES` by default."""
    total = int(np.broadcast_to(sizes, count).sum())
    return ShardSeries(
        spread(range(count), shards or round(total / SHARD_BYTES)),
        lambda shard, of, _: f"{split}-{shard:05}-of-{of:05}.tfrecord",
    )


class TemporaryFolder:
    """A `Request.scratch` for a plan that has no local output folder.

    The first call makes the folder, which is deleted with this object, or by `remove`.
    """

    def __init__(self) -> None:
        self._path: Path | None = None
        self.remove: Callable[[], Any] = lambda: None

    def __call__(self) -> Path:
        if not self._path:
            self._path = Path(tempfile.mkdtemp(prefix="recordsmith-"))
            self.remove = weakref.finalize(self, _remove, self._path, os.getpid())
        return self._path

    def __reduce__(self) -> tuple[Any, ...]:
        return TemporaryFolder, ()  # a copy does not own the folder


def _remove(path: Path, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(path, ignore_errors=True)
