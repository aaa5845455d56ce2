"""Which row of a list is its header, and which column holds what."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from recordsmith._errors import Error
from recordsmith._sources.pictures.names import SPLITS, is_picture, raw, shown
from recordsmith._sources.pictures.resolver import PathResolver
from recordsmith._sources.pictures.survey import Notice
from recordsmith._sources.pictures.table import Row
from recordsmith._text import some

NO_LABELS = "none"
_PATH = re.compile(r"(image|img|picture|photo|file)(file)?(s|names?|paths?|id)?|paths?|id(code)?")
_LABEL = re.compile(r"(label|class|category|target)(s|es|name|id)?")
_SPLIT = re.compile(r"splits?|subset|partition")
_ROW_NUMBER = re.compile(r"|index|unnamed\d+")


@dataclass(frozen=True)
class ListOptions:
    """What the user says about a list. A column is given by its name, or its number from 1."""

    root: Path | None = None
    path_column: str | None = None
    label_column: str | None = None
    group_column: str | None = None
    keep_columns: Sequence[str] = ()
    paths_only: bool = False
    """If this is true, no column of labels or splits is looked for."""


@dataclass(frozen=True)
class ColumnRoles:
    header: Row | None
    first_line: int
    width: int
    path: int
    label: int | None
    split: int | None
    group: int | None
    kept: dict[str, int]


def find_columns(
    table: Path, sample: Sequence[Row], options: ListOptions, resolver: PathResolver, notice: Notice
) -> ColumnRoles:
    header, rows = _find_header(table, sample, options, resolver, notice)
    if not rows:
        raise Error(f"{shown(table)} lists no pictures")
    # The median, so that one row with a stray separator does not make a column.
    width = len(header.cells) if header else sorted(len(row.cells) for row in rows)[len(rows) // 2]
    chooser = _ColumnChooser(
        table, header.cells if header else [str(n + 1) for n in range(width)], rows
    )

    group = chooser.named(options.group_column, "--group-column") if options.group_column else None
    kept = {name: chooser.named(name, "--keep-columns") for name in options.keep_columns}
    label = None
    if options.label_column and options.label_column != NO_LABELS:
        label = chooser.named(options.label_column, "--label-column")
    if options.path_column:
        path = chooser.named(options.path_column, "--path-column")
    else:
        path = chooser.path_column(resolver, label)
    unused = range(0 if options.paths_only else width)
    others = [column for column in unused if column not in (path, label)]
    split = chooser.split_column(others, may_be_label=not header and not options.label_column)
    if not options.label_column:
        others = [column for column in others if column != split]
        label = chooser.label_column(others, {group, *kept.values()})
        if header and label is not None and not chooser.matches(label, _LABEL):
            notice(f"the labels are taken from the column {shown(chooser.titles[label])}")
    return ColumnRoles(header, rows[0].line, width, path, label, split, group, kept)


def _find_header(
    table: Path, sample: Sequence[Row], options: ListOptions, resolver: PathResolver, notice: Notice
) -> tuple[Row | None, Sequence[Row]]:
    given = (options.path_column, options.label_column)
    asked = {_plain(name) for name in given if name and not name.isdecimal()}

    def is_title(cell: str) -> bool:
        plain = _plain(cell)
        return plain in asked or bool(_PATH.fullmatch(plain) or _LABEL.fullmatch(plain))

    def names_picture(cell: str) -> bool:
        # A stray `image.png` must not turn the header `image` into an id.
        return is_picture(raw(cell)) or (not is_title(cell) and resolver.exists(cell))

    def filled(row: Row) -> int:
        return sum(map(bool, row.cells))

    listed = (at for at, row in enumerate(sample) if any(map(names_picture, row.cells)))
    first = next(listed, len(sample))
    if titled := [at for at, row in enumerate(sample[:first]) if any(map(is_title, row.cells))]:
        # On a tie the earliest, or a missing file with the label "photo" could pass for it.
        at = max(titled, key=lambda at: (filled(sample[at]), sum(map(is_title, sample[at].cells))))
        if first == len(sample) or filled(sample[at]) >= min(2, filled(sample[first])):
            if any(map(resolver.exists, sample[at].cells)):
                notice(f"{shown(table)}: line {sample[at].line} is taken as the header, not an id")
            return sample[at], sample[at + 1 :]
    if first in (0, len(sample)):
        return None, sample
    notice(
        f"{shown(table)}: the pictures start on line {sample[first].line}; what comes before is "
        "taken as a title or a header"
    )
    is_header = filled(sample[first - 1]) >= min(2, filled(sample[first]))
    return sample[first - 1] if is_header else None, sample[first:]


@dataclass(frozen=True)
class _ColumnChooser:
    table: Path
    titles: Sequence[str]
    rows: Sequence[Row]

    def values(self, column: int) -> set[str]:
        return {row.cell(column) for row in self.rows} - {""}

    def matches(self, column: int, pattern: re.Pattern[str]) -> bool:
        return bool(pattern.fullmatch(_plain(self.titles[column])))

    def named(self, name: str, flag: str) -> int:
        found = [at for at, title in enumerate(self.titles) if title == name] or [
            at for at, title in enumerate(self.titles) if _plain(title) == _plain(name)
        ]
        if len(found) == 1:
            return found[0]
        if not found and name.isdecimal() and 1 <= int(name) <= len(self.titles):
            return int(name) - 1
        raise Error(
            f"{flag}: {shown(self.table)} has {'more than one' if found else 'no'} column "
            f"{shown(name)}. Give a number from 1, or one of {some(self.titles, 20)}."
        )

    def path_column(self, resolver: PathResolver, label: int | None) -> int:
        def likelihood(column: int) -> tuple[bool, bool, bool, int]:
            values = self.values(column)
            found = sum(map(resolver.exists, values))
            pictures = any(is_picture(raw(value)) for value in values)
            return found > 0, self.matches(column, _PATH), pictures, found

        scores = {
            column: likelihood(column)
            for column in range(len(self.titles))
            if column != label and not self.matches(column, _LABEL)
        }
        # Row numbers can lead to files as well as ids do, so a few more hits decide nothing.
        top = max(scores.values(), default=(False, False, False, 0))
        best = [
            at for at, score in scores.items() if score[:3] == top[:3] and 2 * score[3] >= top[3]
        ]
        # Where nothing is found in any column, the fault lies with the root, not the header.
        if len(best) == 1 or (best and not scores[best[0]][0]):
            return best[0]
        raise self._unclear("paths", best, "--path-column.")

    def split_column(self, columns: Sequence[int], may_be_label: bool) -> int | None:
        def holds_splits(column: int) -> bool:
            values = {raw(value).lower() for value in self.values(column)}
            return bool(values) and values <= {*SPLITS} and not self.matches(column, _LABEL)

        if titled := [column for column in columns if self.matches(column, _SPLIT)]:
            return titled[0]
        if may_be_label and len(columns) == 1:
            return None
        return next(filter(holds_splits, reversed(columns)), None)

    def label_column(self, columns: Sequence[int], taken: set[int | None]) -> int | None:
        likely = [column for column in columns if self.matches(column, _LABEL)] or [
            column
            for column in columns
            if column not in taken
            and not self.matches(column, _PATH)
            and not self.matches(column, _ROW_NUMBER)
            and (self.values(column) or not self.titles[column].isdecimal())
        ]
        if len(likely) > 1:
            raise self._unclear("labels", likely, f"--label-column, or give it '{NO_LABELS}'.")
        return likely[0] if likely else None

    def _unclear(self, what: str, columns: Sequence[int], remedy: str) -> Error:
        titles = [self.titles[column] or str(column + 1) for column in columns] or self.titles
        return Error(
            f"{shown(self.table)}: it is unclear which column holds the {what}: "
            f"{some(titles, 20)}. Name it with {remedy}"
        )


def _plain(title: str) -> str:
    return "".join(filter(str.isalnum, title)).casefold()
