"""`recordsmith.diff`: whether two data sets hold the same records."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from recordsmith._dataset.fileset import FileSet
from recordsmith._dataset.locate import locate
from recordsmith._dataset.records import Records
from recordsmith._dataset.stored import StoredRecords
from recordsmith._loader.dataset import Dataset
from recordsmith._text import counted, printable, some
from recordsmith._tools.diff.content import contents, first_difference
from recordsmith._tools.diff.search import first_unlike, unmatched
from recordsmith._tools.subject import Source


@dataclass(frozen=True)
class Diff:
    same: bool
    reason: str
    split: str | None = None
    record: int | None = None
    """This is the first record that differs, counted from 0 within the split."""
    feature: str | None = None
    a: str | None = None
    b: str | None = None
    """These say where that record is, on each side that has it."""

    def __str__(self) -> str:
        if self.same:
            return f"Same: {self.reason}"
        places = {"split": self.split, "record": self.record, "feature": self.feature}
        where = ", ".join(f"{word} {at}" for word, at in places.items() if at is not None)
        lines = [f"Different at {where}: {self.reason}" if where else f"Different: {self.reason}"]
        lines += [f"  {side}  {at}" for side, at in (("A", self.a), ("B", self.b)) if at]
        return "\n".join(map(printable, lines))


def diff(a: Source, b: Source, *, unordered: bool = False) -> Diff:
    """Find the first record and feature that differ, or with `unordered` the first with no match.

    Examples are compared by their features. Sharding, compression and the order of keys do not
    count.
    """
    left, right = (each if isinstance(each, Dataset) else locate(each) for each in (a, b))
    ours, theirs = _splits(left), _splits(right)
    if ours.keys() != theirs.keys():
        ours, theirs = _splits(left, joined=True), _splits(right, joined=True)
    if len(ours) == len(theirs) == 1:
        pairs = [(*ours, *theirs)]
    elif ours.keys() == theirs.keys():
        pairs = [(name, name) for name in ours]
    else:
        reason = f"A has the splits {some([*ours], 20)}, and B has {some([*theirs], 20)}"
        return Diff(same=False, reason=reason)
    total = 0
    for one, other in pairs:
        first, second = ours[one](), theirs[other]()
        examples = first.schema is not None and second.schema is not None
        if found := (_unordered if unordered else _ordered)(first, second, examples):
            return replace(found, split=one if one == other else None)
        total += len(first)
    order = ", apart from their order" if unordered else ""
    return Diff(same=True, reason=counted(total, "record") + order)


def _splits(source: Dataset | FileSet, joined: bool = False) -> dict[str, Callable[[], Records]]:
    """With `joined`, files that the user picked count as one split."""
    if isinstance(source, Dataset):
        return {source._records.split: lambda: source._records}
    as_one = joined and source.picked
    splits = {"train": source.only("train", source.files)} if as_one else source.each()
    return {name: partial(StoredRecords, files) for name, files in splits.items()}


def _ordered(a: Records, b: Records, examples: bool) -> Diff | None:
    row = first_unlike(a, b, examples)
    ours, theirs = (side.describe(row) if row < len(side) else None for side in (a, b))
    if ours and theirs:
        one, other = (contents(side.take(np.array([row])), examples)[0] for side in (a, b))
        feature, reason = first_difference(one, other)
        return Diff(same=False, reason=reason, record=row, feature=feature, a=ours, b=theirs)
    if ours or theirs:
        reason = f"A has {counted(len(a), 'record')}, B has {len(b):,}"
        return Diff(same=False, reason=reason, record=row, a=ours, b=theirs)
    return None


def _unordered(a: Records, b: Records, examples: bool) -> Diff | None:
    only_a, only_b = unmatched(a, b, examples)
    if not len(only_a) and not len(only_b):
        return None
    reason = f"{counted(len(only_a), 'record')} only in A, {len(only_b):,} only in B"
    ours = a.describe(int(only_a[0])) if len(only_a) else None
    theirs = b.describe(int(only_b[0])) if len(only_b) else None
    row = int((only_a if ours else only_b)[0])
    return Diff(same=False, reason=reason, record=row, a=ours, b=theirs)
