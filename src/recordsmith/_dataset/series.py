"""Series of shards that lack a file, were written twice, or have files left from another run."""

import posixpath
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping, Sequence
from typing import NamedTuple

from recordsmith._dataset.file import RecordFile
from recordsmith._errors import Error
from recordsmith._storage import StoragePath
from recordsmith._storage.shard_names import (
    ShardName,
    is_own_shard,
    series_of,
    without_record_ending,
)
from recordsmith._text import counted, printable

LEFTOVER = (
    "the manifest does not list it, but a pattern for the data set's files matches it too; "
    "if an earlier build left it, delete it"
)


class Flaw(NamedTuple):
    """A reason why some files are not all of their split, or are more than that."""

    name: str
    reason: str
    files: Sequence[RecordFile]
    """The flaw concerns whoever reads one of these."""


def find_gaps(files: Sequence[RecordFile]) -> Iterator[Flaw]:
    """Name the first shard that each `-of-` series lacks. One that is only left out is no gap."""
    found: dict[ShardName, dict[StoragePath, dict[str, RecordFile]]] = defaultdict(dict)
    for file in files:
        if name := ShardName.parse(file.path.name):
            found[name.series].setdefault(file.path.parent, {})[name.number] = file
    for series, folders in found.items():
        numbers = [int(number) for shards in folders.values() for number in shards]
        if len(set(numbers)) < len(numbers) or series.missing_numbers(set(numbers)):
            # Otherwise the series is whole, perhaps with a folder for each of its writers.
            for folder, shards in folders.items():
                yield from _gap(folder, series, shards)


def _gap(
    folder: StoragePath, series: ShardName, shards: Mapping[str, RecordFile]
) -> Iterator[Flaw]:
    present = set(map(int, shards))
    if not series.missing_numbers(present):
        return
    try:
        names = filter(None, map(ShardName.parse, folder.children()))
    except Error:  # The reader may have no right to list.
        return
    present |= {int(name.number) for name in names if name.series == series}
    if absent := series.missing_numbers(present):
        first = series._replace(number=f"{absent[0]:0{min(map(len, shards))}}")
        more = f", as are {counted(len(absent) - 1, 'more shard')}" if absent[1:] else ""
        yield Flaw(str(first), f"the shard is missing{more}", list(shards.values()))


def find_doubles(files: Sequence[RecordFile]) -> Iterator[Flaw]:
    """Find files of one name that come in two numbers of shards, or plain and compressed."""
    forms: dict[tuple[StoragePath, str], dict[str, list[RecordFile]]] = defaultdict(dict)
    for file in files:
        name = pattern = file.path.name
        if shard := ShardName.parse(name):
            pattern = str(shard._replace(number="*", own=shard.own and "*"))
            name = shard.start.rstrip("-_.") + shard.end
        forms[file.path.parent, without_record_ending(name)].setdefault(pattern, []).append(file)
    for (folder, _), series in forms.items():
        if len(series) > 1:
            one, other, *_ = series
            reason = (
                f"{printable(other)} is another series of the same name, so records would come "
                "twice; delete one of them, or choose one with its pattern"
            )
            yield Flaw(str(folder / one), reason, [f for each in series.values() for f in each])


def unlisted_files(folder: StoragePath, names: Collection[str]) -> Iterator[tuple[str, int]]:
    """Yield each other visible file in the folders that hold these, with its size."""
    for parent in sorted({posixpath.dirname(name) for name in names}):
        for child, size in sorted((folder / parent if parent else folder).children().items()):
            name = posixpath.join(parent, child)
            if size is not None and name not in names and not child.startswith("."):
                yield name, size


def find_leftovers(
    folder: StoragePath, names: Collection[str], *, any_shard: bool = False
) -> list[str]:
    """List the unlisted files that a pattern for these would match too, or `any_shard`."""
    series = set(map(series_of, names))
    others = (name for name, _ in unlisted_files(folder, names))
    return [
        name for name in others if series_of(name) in series or (any_shard and is_own_shard(name))
    ]
