"""What `split=` asks for: splits or slices of them, and whether a percentage is a fair share."""

import re
from collections import Counter
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from itertools import pairwise
from math import lgamma, log, sqrt
from typing import Any

import numpy as np

from recordsmith._arrays import Ints
from recordsmith._catalog.deal import Shares
from recordsmith._catalog.groups import is_group_title
from recordsmith._catalog.names import shown
from recordsmith._dataset.file import RecordFile
from recordsmith._dataset.manifest import Manifest
from recordsmith._dataset.records import Joined, Records, View, layout_of
from recordsmith._errors import Error, UsageError
from recordsmith._random import draw, key
from recordsmith._sample.codecs import BadValueError
from recordsmith._sample.known import MULTIMNIST
from recordsmith._sample.layout import Layout
from recordsmith._sample.schema import Schema, has_sequences
from recordsmith._text import brief, counted, printable
from recordsmith._tfrecord.decode import NoExampleError, decode

Splits = str | Sequence[str]

_BOUND = r"\s*(-?\d+(?:_\d+)*|-?\d*\.?\d+\s*%|)\s*"
_SLICED = re.compile(rf"(.*)\[{_BOUND}:{_BOUND}\]")
_EXPECTED = 'expected a split such as "train", "train[:50000]" or "train[:10%]+val"'
_SAMPLE_BYTES, _LEAST_SAMPLE, _MOST_SAMPLE = 16 << 20, 64, 256
_MOST_IMBALANCE = 0.2
_BY_CHANCE = 0.03
"""An order counts as sorted if a shuffle would give it less often than this."""
_MOST_SEARCHED, _MOST_SEARCHED_BYTES = 100_000, 4_000_000_000
"""Opening a larger split would take minutes, only to find that it has copies."""


@dataclass(frozen=True)
class SplitSlice:
    """A split or a slice of one, such as `train[:10%]`."""

    name: str | None
    start: str = ""
    stop: str = ""
    """A bound as it was typed: a record's number, a percentage, or nothing."""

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
    return [
        _parse_slice(each.strip(), text) for text in map(str, texts) for each in text.split("+")
    ]


def one_after_another(views: Sequence[View]) -> Records:
    return views[0] if len(views) == 1 else Joined(views)


def _parse_slice(text: str, given: str) -> SplitSlice:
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


def require_fair_share(
    part: SplitSlice,
    records: Records,
    options: Sequence[Mapping[str, Any]],
    manifests: Sequence[Manifest] = (),
) -> None:
    """Raise if a percentage cuts groups, or takes from records that are sorted by class.

    `options` are those of each recipe that has made some of the records.
    """
    rows = part.rows(len(records))
    if not part.in_percent or len(rows) in (0, len(records)):
        return
    if (groups := records.groups()) is not None and not groups.any():
        groups = None
    layout = layout_of(records)
    named = [each.group_column for each in manifests if each.group_column is not None]
    group = None if groups is not None else find_group_key(layout.schema, named)
    label = layout.label or layout.class_by_name
    problem = None
    if groups is not None:
        if cut := np.count_nonzero(_cut_groups(groups, rows)):
            problem = f"would cut {counted(int(cut), 'group')} of records that belong together"
    elif not group and any(each.was_grouped for each in manifests):
        problem = "could cut the groups that it was built with, which it does not hold"
    # Every division has a slice that starts later. A first slice alone is merely less data.
    try:
        if not problem and (group or label):
            problem = _sampled_problem(records, rows, group, label)
        if not problem and rows.start:
            problem = _searched_problem(records, layout, rows, options)
    except (Error, NoExampleError, BadValueError) as error:
        cause = str(error).rstrip(".") if isinstance(error, Error) else "a record cannot be decoded"
        problem = f"cannot be checked: {cause}" if rows.start else None
    if problem:
        split = printable(records.split)
        raise Error(
            f"{split}[{part.start}:{part.stop}] {problem}. Take a share with --holdout, in the "
            "build or in recordsmith build repack. For just these records, give their numbers: "
            f"{split}[{rows.start}:{rows.stop}]."
        )


def knows_groups(files: Sequence[RecordFile]) -> set[bool]:
    """Tell of each file whether its build has looked for groups."""
    return {bool(file.listed and file.listed.split.groups is not None) for file in files}


def groups_in(files: Sequence[RecordFile], counts: Sequence[int]) -> Ints:
    """Return each record's group. A file whose count is not its manifest's gives only zeros."""
    by_file: dict[int, Ints] = {}
    for split in {id(f.listed.split): f.listed.split for f in files if f.listed}.values():
        stops = np.cumsum([entry.records for entry in split.files])
        parts = np.split(split.unpack_groups(), stops[:-1])
        by_file |= dict(zip(map(id, split.files), parts, strict=True))
    return np.concatenate(
        [
            by_file[id(file.listed.entry)]
            if file.listed and file.listed.entry.records == count
            else np.zeros(count, np.int64)
            for file, count in zip(files, counts, strict=True)
        ]
    )


def find_group_key(schema: Schema, named: Sequence[object] = ()) -> str | None:
    """Find the key of single values that builds have `named`, or else one titled like groups."""
    plain = (name for name, feature in schema.items() if not (feature.shape or feature.encoding))
    return next((n for n in plain if (n in named if named else is_group_title(n))), None)


def _cut_groups(groups: Ints, rows: range) -> Ints:
    inside = slice(rows.start, rows.stop)
    return np.intersect1d(groups[inside], np.delete(groups, inside))


def _searched_problem(
    records: Records, layout: Layout, rows: range, options: Sequence[Mapping[str, Any]]
) -> str | None:
    """Look for the copies and clips that a build groups only in a split that it divides."""
    undivided = [
        own
        for own in options
        if own.get("group_copies")
        and records.split not in Shares(own.get("holdout", ()), own.get("folds")).names
    ]
    keys = [key for key in layout.pictures if not layout.is_annotation(key)][:2]
    if not (undivided and keys) or layout.schema == MULTIMNIST:  # Its pictures are alike by design.
        return None
    if (
        len(records) > _MOST_SEARCHED
        or records.take(_spread(records)).lengths.mean() * len(records) > _MOST_SEARCHED_BYTES
    ):
        return "could separate copies of a picture, and the split is too large to search now"
    from recordsmith._dataset.alike import find_alike  # Other readers start faster without it.

    clips = all(own.get("group_from") is None for own in undivided)
    if not len(cut := _cut_groups(find_alike(records, layout, keys, clips=clips), rows)):
        return None
    (name,) = (sample.name for sample in layout.decode(records.take(cut[:1])))
    example = shown(name) or f"record {cut[0]}"
    return f"would cut {counted(len(cut), 'group')} of copies or like frames, such as {example}"


def _sampled_problem(
    records: Records, rows: range, group: str | None, label: str | None
) -> str | None:
    spread = _spread(records)
    edges = np.array([rows.start - 1, rows.start, rows.stop - 1, rows.stop])
    numbers = np.union1d(spread, edges.clip(0, len(records) - 1))
    features = decode(records.take(numbers), has_sequences(records.schema or {}))
    inside = [number in rows for number in numbers.tolist()]

    def sample(name: str | None) -> list[tuple[Hashable, bool]]:
        """Give each sampled record's first value, if it has one, and whether it is in the slice."""
        if name not in features or features[name].sequence:
            return []
        values = zip(features[name].lists(len(numbers)), inside, strict=True)
        return [(own[0], side) for own, side in values if own is not None and len(own)]

    named = {(name, side) for name, side in sample(group) if name != b""}
    if len(dict(named)) > 1 and len(dict(named)) < len(named):
        return f"would put records with the same {printable(group or '')} on both sides"
    labels = sample(label)
    order = [each for each, _ in labels]
    if _is_sorted(order) or (_comes_in_runs(order) and _imbalance(labels) > _MOST_IMBALANCE):
        return "is no fair sample, since the records are sorted by class"
    return None


def _spread(records: Records) -> Ints:
    """Pick a record from each equal stretch. Even steps could follow a period in the labels."""
    size = int(records.take(np.zeros(1, np.int64)).lengths[0]) + 1
    count = min(max(_SAMPLE_BYTES // size, _LEAST_SAMPLE), _MOST_SAMPLE, len(records))
    bounds = np.arange(count + 1) * len(records) // count
    return bounds[:-1] + draw(key("share"), bounds[:-1], np.diff(bounds))


def _is_sorted(labels: Sequence[Any]) -> bool:
    """Tell whether each class is in one piece, beyond what chance explains."""
    sizes = Counter(labels).values()
    if len(labels) - max(sizes, default=0) < 2:
        return False
    if sum(a != b for a, b in pairwise(labels)) >= len(sizes):
        return False
    rising = isinstance(labels[0], np.integer) and list(labels) == sorted(labels)
    orders = log(2) if rising else lgamma(len(sizes) + 1)
    chance = orders + sum(lgamma(size + 1) for size in sizes) - lgamma(len(labels) + 1)
    return chance < log(_BY_CHANCE)


def _comes_in_runs(labels: Sequence[Hashable]) -> bool:
    """Tell whether neighbours share a class far more often than after a shuffle."""
    count = max(len(labels), 1)
    expected = sum(size * (size - 1) for size in Counter(labels).values()) / count
    excess = sum(a == b for a, b in pairwise(labels)) - expected
    return excess > max(5 * sqrt(expected * (1 - expected / count)), 8)


def _imbalance(labels: Sequence[tuple[Hashable, bool]]) -> float:
    """Return the total variation distance between the classes inside and outside of the slice."""
    one, other = (Counter(each for each, side in labels if side == own) for own in (True, False))
    totals = max(one.total(), 1), max(other.total(), 1)
    return sum(abs(one[each] / totals[0] - other[each] / totals[1]) for each in one | other) / 2
