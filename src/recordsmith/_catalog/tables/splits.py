"""Which split a row of a table is in, by its columns or by its path."""

import re
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field

from recordsmith._catalog.doubts import Doubt
from recordsmith._catalog.names import raw, shown
from recordsmith._catalog.splits import (
    UNLISTED,
    is_fold,
    is_split_word,
    name_splits,
    plain_splits,
    rank,
    split_in,
    split_named,
    train_and_others,
)
from recordsmith._catalog.tables.header import LABEL, plain
from recordsmith._catalog.tables.labels import is_flag, is_yes
from recordsmith._catalog.tables.numbers import is_no_value, without_point
from recordsmith._catalog.tables.table import Row

NO_SPLITS = "none"
_TITLE = re.compile(r"(data(set)?)?splits?(name|id)?|subset|partition")
_LIKELY_TITLE = re.compile(r"(data|image)?set(id|name|type)?|usage|use|phase|stage|mode|.*split.*")
_NUMBERED_TITLE = re.compile(r"set|usage")
_QUESTION = re.compile(r"^(is|in|for)")
_NAME = re.compile(r"[a-z0-9]([a-z0-9_. -]{0,62}[a-z0-9])?")
_MOST_SPLITS = 6


class BadSplit(Exception):
    """The message says why the row cannot be used."""


@dataclass(frozen=True)
class SplitReader:
    columns: Sequence[int]
    flags: Mapping[int, str] = field(default_factory=dict)
    """If each column says yes or no to one split, these are their names."""
    prefix: str = ""
    """This goes before a number."""

    def read(self, row: Row) -> str:
        """Return the row's own word for its split. `name_splits` turns all those into splits."""
        if not self.flags:
            cell = without_point(row.cell(self.columns[0]).lower())
            if not cell or is_no_value(cell):
                raise BadSplit("no split")
            if not _NAME.fullmatch(cell):
                raise BadSplit(f"'{shown(cell)}' cannot name a split; use a-z, 0-9, - and _")
            return self.prefix + cell if cell.isdecimal() else cell
        if odd := [cell for cell in map(row.cell, self.flags) if not is_flag(cell)]:
            raise BadSplit(f"expected true or false for the split, found '{shown(odd[0])}'")
        if own := [split for column, split in self.flags.items() if is_yes(row.cell(column))]:
            return max(own, key=rank)
        if "train" not in self.flags.values():
            return "train"
        return "test" if len(self.flags) == 1 else UNLISTED


def named_splits(titles: Sequence[str], rows: Sequence[Row], column: int) -> SplitReader:
    """Read the column that the user has named, given some of the table's rows."""
    if split := _flagged_split(titles[column], _values(rows, column)):
        return SplitReader([column], {column: split})
    return SplitReader([column], prefix="fold" if is_fold_title(titles[column]) else "")


def is_fold_title(title: str) -> bool:
    return is_fold(plain(title).removeprefix("k") + "0")


def find_splits(
    titles: Sequence[str], rows: Sequence[Row], spare: Sequence[int]
) -> SplitReader | None:
    """Look among the `spare` columns, which have no other role, given some of the table's rows."""
    values = {at: _values(rows, at) for at in spare if not LABEL.fullmatch(plain(titles[at]))}
    if titled := [at for at in values if _TITLE.fullmatch(plain(titles[at]))]:
        return SplitReader([max(titled, key=lambda at: _holds_splits(titles[at], values[at]))])
    if worded := [at for at in values if _holds_splits(titles[at], values[at])]:
        return SplitReader(worded[-1:])
    flags = {at: split for at in values if (split := _flagged_split(titles[at], values[at]))}
    others = [at for at in values if at not in flags and values[at]]
    if len(flags) == 1 and sum(all(map(is_flag, values[at])) for at in others) > 1:
        # Among other columns of 0 and 1, a bare `train` is a class of vehicle.
        flags = {at: split for at, split in flags.items() if _is_question(titles[at])}
    for column, split in flags.items() if len(flags) == 1 else ():
        mostly = 2 * sum(is_yes(row.cell(column)) for row in rows) > len(rows)
        if not _is_question(titles[column]) and (len(spare) == 1 or (mostly and split != "train")):
            raise Doubt(
                f"it is unclear whether the column {shown(titles[column])} marks a split",
                f"If it marks the rows of {split}",
                {"split_column": titles[column]},
            ).otherwise("If it does not", {"split_column": NO_SPLITS})
    return SplitReader(list(flags), flags) if flags else None


def splits_of_folders(folders: Iterable[bytes]) -> dict[bytes, str]:
    """Give folders their splits, if at some depth their names are those of several splits.

    A folder that ends above that depth gets none.
    """
    paths = {folder: folder.lower().split(b"/")[:-1] for folder in set(folders)}
    for depth in range(max(map(len, paths.values()), default=0)):
        names = {path[depth] for path in paths.values() if len(path) > depth}
        if _are_splits(names):
            splits = name_splits(names)
            return {each: splits[path[depth]] for each, path in paths.items() if len(path) > depth}
    return {}


def _are_splits(names: Collection[bytes]) -> bool:
    sure = plain_splits(names)
    if train_and_others(names):
        return 2 * len(sure) >= len(names)
    return 1 < len(sure) == len(names) and any(map(is_split_word, names))


def _holds_splits(title: str, values: Collection[str]) -> bool:
    names = list(map(raw, values))
    if not names:
        return False
    if all(map(is_split_word, names)):
        return True
    if _NUMBERED_TITLE.fullmatch(plain(title)) and set(values) <= {"0", "1", "2", "3"}:
        return True
    if _LIKELY_TITLE.fullmatch(plain(title)):
        return any(map(split_named, names)) or any(map(split_in, plain_splits(names)))
    are_names = all(_NAME.fullmatch(value.lower()) for value in values)
    return are_names and len(names) <= _MOST_SPLITS and _are_splits(names)


def _flagged_split(title: str, values: Collection[str]) -> str | None:
    """Return the split that a column such as `is_valid` says yes or no to."""
    if not values or not all(map(is_flag, values)):
        return None
    return split_named(raw(_QUESTION.sub("", plain(title))))


def _is_question(title: str) -> bool:
    return bool(_QUESTION.match(plain(title)))


def _values(rows: Sequence[Row], column: int) -> set[str]:
    return {row.cell(column) for row in rows} - {""}
