"""What `split=` asks for: one or more splits, each whole or a slice of it."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from recordsmith._dataset.records import Joined, Records, View
from recordsmith._errors import UsageError
from recordsmith._text import brief

Splits = str | Sequence[str]

_BOUND = r"\s*(-?\d+(?:_\d+)*|-?\d*\.?\d+\s*%|)\s*"
_SLICED = re.compile(rf"(.*)\[{_BOUND}:{_BOUND}\]")
_EXPECTED = 'expected a split such as "train", "train[:50000]" or "train[:10%]+val"'


@dataclass(frozen=True)
class SplitSlice:
    """One part of what was asked for."""

    name: str | None
    start: str = ""
    stop: str = ""
    """Each bound is as it was typed: a record's number, a percentage, or nothing."""

    @property
    def whole(self) -> bool:
        return not (self.start or self.stop)

    @property
    def in_percent(self) -> bool:
        return "%" in self.start + self.stop

    def rows(self, count: int) -> range:
        """Return the part's records, in a split that has `count`."""
        return range(count)[_row(self.start, count) : _row(self.stop, count)]


def parse_split(split: Splits | None) -> list[SplitSlice]:
    """Return the parts in order. There is at least one."""
    if split is None or (isinstance(split, str) and not {"[", "+"} & set(split)):
        return [SplitSlice(split)]
    texts = split if isinstance(split, list | tuple) and split else [split]
    if wrong := [text for text in texts if not isinstance(text, str)]:
        raise UsageError(f"{_EXPECTED}, got {brief(wrong[0])}")
    return [_part(each.strip(), text) for text in map(str, texts) for each in text.split("+")]


def one_after_another(views: Sequence[View]) -> Records:
    return views[0] if len(views) == 1 else Joined(views)


def _part(text: str, given: str) -> SplitSlice:
    if text and "[" not in text:
        return SplitSlice(text)
    if not (match := _SLICED.fullmatch(text)):
        raise UsageError(f"{_EXPECTED}, got {given!r}")
    if any(bound.endswith("%") and abs(float(bound[:-1])) > 100 for bound in match.group(2, 3)):
        raise UsageError(f"a percentage lies between -100 and 100, unlike that in {given!r}")
    return SplitSlice(match[1] or None, match[2], match[3])


def _row(bound: str, count: int) -> int | None:
    if not bound.endswith("%"):
        return int(bound) if bound else None
    percent = float(bound[:-1])
    row = round(percent * count / 100)  # TensorFlow Datasets also rounds a half to the even number.
    return count + row if percent < 0 else row
