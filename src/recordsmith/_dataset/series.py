"""Series of numbered shards: those that lack a file, and those that were written twice."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from recordsmith._dataset.file import RecordFile
from recordsmith._dataset.file_splits import RECORD_ENDING
from recordsmith._errors import Error
from recordsmith._storage import StoragePath
from recordsmith._text import counted, printable

_SHARD = re.compile(
    r"(?P<start>.*?)(?P<number>\d+)(?P<of>[-_]of[-_])(?P<total>\d{1,7})"
    r"(?P<own>[-_](?:[\da-f]{6,}|\d+))?(?P<end>\D.*|)",
    re.DOTALL | re.IGNORECASE,
)
"""After the total may come a shard's own count or hash."""
_FORM = "start", "of", "total", "end"
"""All shards of a series have these parts in common."""
_COMPRESSION = re.compile(r"\.(gz|z)$")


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
            series[match.group(*_FORM)].setdefault(file.path.parent, {})[match["number"]] = file
    for form, folders in series.items():
        numbers = [int(number) for shards in folders.values() for number in shards]
        if len(set(numbers)) < len(numbers) or _absent(set(numbers), int(form[2])):
            # Otherwise the series is whole, perhaps with a folder for each of its writers.
            for folder, shards in folders.items():
                yield from _gap(folder, form, shards)


def _gap(
    folder: StoragePath, form: tuple[str, ...], shards: Mapping[str, RecordFile]
) -> Iterator[Flaw]:
    start, of, total, end = form
    present = set(map(int, shards))
    if not _absent(present, int(total)):
        return
    try:
        matches = filter(None, map(_SHARD.fullmatch, folder.children()))
    except Error:  # The reader may have no right to list.
        return
    present |= {int(match["number"]) for match in matches if match.group(*_FORM) == form}
    if absent := _absent(present, int(total)):
        name = f"{start}{absent[0]:0{min(map(len, shards))}}{of}{total}{end}"
        more = f", as are {counted(len(absent) - 1, 'more shard')}" if absent[1:] else ""
        yield Flaw(name, f"the shard is missing{more}", list(shards.values()))


def _absent(present: set[int], total: int) -> list[int]:
    first = int(total in present and 0 not in present)  # Some writers count from 1.
    return [number for number in range(first, first + total) if number not in present]


def doubles(files: Sequence[RecordFile]) -> Iterator[Flaw]:
    """Find files of one name that come in two numbers of shards, or plain and compressed."""
    forms: dict[tuple[StoragePath, str], dict[str, list[RecordFile]]] = defaultdict(dict)
    for file in files:
        name = pattern = file.path.name
        if match := _SHARD.fullmatch(name):
            start, of, total, end = match.group(*_FORM)
            pattern = f"{start}*{of}{total}{'*' if match['own'] else ''}{end}"
            name = start.rstrip("-_.") + end
        name = RECORD_ENDING.sub("", _COMPRESSION.sub("", name))
        forms[file.path.parent, name].setdefault(pattern, []).append(file)
    for (folder, _), series in forms.items():
        if len(series) > 1:
            one, other, *_ = series
            reason = (
                f"{printable(other)} is another series of the same name, so records would come "
                "twice; delete one of them, or choose one with its pattern"
            )
            yield Flaw(str(folder / one), reason, [f for each in series.values() for f in each])
