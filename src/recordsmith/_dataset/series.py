"""Series of numbered shards: those that lack a file, and those that were written twice."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from recordsmith._dataset.file import RecordFile
from recordsmith._errors import Error
from recordsmith._storage import StoragePath
from recordsmith._text import counted, printable

_SHARD = re.compile(r"(.*?)(\d+)-of-(\d{1,7})(?:[-_](?:[\da-f]{6,}|\d+))?(\D.*|)", re.DOTALL)
"""After the total may come a shard's own count or hash."""
_PACKAGING = re.compile(r"[-_.]?\d+-of-\d+|\.(gz|z)$")


class Flaw(NamedTuple):
    """A reason why some files are not all of their split, or are more than that."""

    name: str
    reason: str
    files: Sequence[RecordFile]
    """The flaw concerns whoever reads one of these."""


def gaps(files: Sequence[RecordFile]) -> Iterator[Flaw]:
    """Name the first shard that each `-of-` series lacks. One that is only left out is no gap."""
    series: dict[tuple[str, ...], dict[StoragePath, dict[str, RecordFile]]] = defaultdict(dict)
    for file in files:
        if match := _SHARD.fullmatch(file.path.name):
            series[match.group(1, 3, 4)].setdefault(file.path.parent, {})[match[2]] = file
    for form, folders in series.items():
        numbers = [int(number) for shards in folders.values() for number in shards]
        if not len(numbers) == len(set(numbers)) == int(form[1]):  # Each writer may have a folder.
            for folder, shards in folders.items():
                yield from _gap(folder, form, shards)


def _gap(
    folder: StoragePath, form: tuple[str, ...], shards: Mapping[str, RecordFile]
) -> Iterator[Flaw]:
    start, total, end = form
    present = set(map(int, shards))
    if len(present) == int(total):
        return
    try:
        matches = filter(None, map(_SHARD.fullmatch, folder.children()))
    except Error:  # The reader may have no right to list.
        return
    present |= {int(match[2]) for match in matches if match.group(1, 3, 4) == form}
    first = int(int(total) in present and 0 not in present)  # Some writers count from 1.
    if absent := [n for n in range(first, first + int(total)) if n not in present]:
        name = f"{start}{absent[0]:0{min(map(len, shards))}}-of-{total}{end}"
        more = f", as are {counted(len(absent) - 1, 'more shard')}" if absent[1:] else ""
        yield Flaw(name, f"the shard is missing{more}", list(shards.values()))


def doubles(files: Sequence[RecordFile]) -> Iterator[Flaw]:
    """Find files of one name that come in two numbers of shards, or plain and compressed."""
    forms: dict[tuple[StoragePath, str], dict[str, list[RecordFile]]] = defaultdict(dict)
    for file in files:
        name = file.path.name
        pattern = re.sub(r"\d+(?=-of-\d)", "*", name)
        forms[file.path.parent, _PACKAGING.sub("", name)].setdefault(pattern, []).append(file)
    for (folder, _), series in forms.items():
        if len(series) > 1:
            one, other, *_ = series
            reason = (
                f"{printable(other)} is another series of the same name, so records would come "
                "twice; delete one of them, or choose one with its pattern"
            )
            yield Flaw(str(folder / one), reason, [f for each in series.values() for f in each])
