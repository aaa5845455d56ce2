"""A CSV or TSV list of pictures as a source."""

import os
import re
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from itertools import chain, compress, groupby, islice
from pathlib import Path

import numpy as np

from recordsmith._errors import Error, os_errors
from recordsmith._sources.pictures.classes import WHOLE_NUMBER
from recordsmith._sources.pictures.collection import Collection, Pictures, labelled
from recordsmith._sources.pictures.columns import ColumnRoles, ListOptions, find_columns
from recordsmith._sources.pictures.names import normalize, raw, shown
from recordsmith._sources.pictures.numbers import plain_numbers, typed_column
from recordsmith._sources.pictures.resolver import PathResolver
from recordsmith._sources.pictures.survey import Context, Fault, ListingBuilder
from recordsmith._sources.pictures.table import SAMPLE_ROWS, Row, read_rows, separator_of
from recordsmith._text import counted, some

_FEW_ROWS = 20
_SPLIT_NAME = re.compile(rb"[a-z0-9][a-z0-9_-]{0,63}")


def is_list(path: Path) -> bool:
    return path.suffix.lower() in (".csv", ".tsv", ".txt") and not path.is_dir()


def read_list(table: Path, options: ListOptions, context: Context) -> Collection:
    root = options.root or table.parent
    if archive := next(filter(os.path.isfile, (*table.parents, root)), None):
        raise Error(f"{shown(archive)} is not a folder. To use a list, unpack the archive first.")
    separator = separator_of(table)
    rows = read_rows(table, separator)
    sample = list(islice(rows, SAMPLE_ROWS))
    if not root.is_dir():
        raise Error(f"--root {shown(root)} is not a folder")
    resolver = PathResolver(os.path.join(os.fsencode(root.absolute()), b""))
    columns = find_columns(table, sample, options, resolver, context.notice)

    entries = _ListRows(table, columns, ListingBuilder(context))
    header = columns.header and columns.header.cells
    for row in chain(sample, rows):
        # Lists that were joined end to end repeat their header.
        if row.line >= columns.first_line and row.cells != header:
            entries.add(row, resolver)
    entries.builder.finish()
    cells = [row.cell(columns.path) for row in sample if row.line >= columns.first_line]
    if not entries.lines and not any(map(resolver.exists, cells)):
        raise _nothing_found(table, root, cells, entries.faults[0][2])
    folder = resolver.root
    del resolver  # Its index of ids can be large.
    return entries.collect(folder, decimal_comma=separator == ";")


@dataclass
class _ListRows:
    """The rows of a list, gathered column by column, and the faults of the unusable ones."""

    table: Path
    columns: ColumnRoles
    builder: ListingBuilder
    lines: list[int] = field(default_factory=list)
    labels: list[bytes] = field(default_factory=list)
    splits: list[bytes] = field(default_factory=list)
    groups: list[bytes] = field(default_factory=list)
    kept: dict[str, list[bytes]] = field(default_factory=dict)
    faults: list[tuple[int, bytes, Fault]] = field(default_factory=list)
    """Each fault comes after its line number and its split."""
    _texts: dict[str, bytes] = field(default_factory=dict)

    def add(self, row: Row, resolver: PathResolver) -> None:
        columns = self.columns
        path, label = row.cell(columns.path), row.cell(columns.label)
        if "\n" in path + label or "\r" in path + label:
            raise self._error(row, 'a path or label runs over several lines; look for a stray "')
        split = b"train"
        if columns.split is not None:
            split = self._text(row, row.cell(columns.split).lower())
        name, location = resolver.resolve(path)
        if any(row.cells[columns.width :]):
            cells = counted(columns.width, "cell")
            location = f"more than {cells}; quote any that holds a separator"
        elif not split:
            location = "no split"
        elif not _SPLIT_NAME.fullmatch(split):
            location = f"'{shown(split)}' cannot name a split; use a-z, 0-9, - and _"
        if isinstance(location, str):
            self._fault(row.line, split, name, location)
            return
        self.builder.add(name, location)
        self.lines.append(row.line)
        self.labels.append(self._text(row, normalize(label)))
        self.splits.append(split)
        if columns.group is not None:
            self.groups.append(self._text(row, normalize(row.cell(columns.group))))
        for key, column in columns.kept.items():
            self.kept.setdefault(key, []).append(self._text(row, row.cell(column)))

    def collect(self, root: bytes, decimal_comma: bool) -> Collection:
        notice = self.builder.context.notice
        labels = plain_numbers(self.labels, decimal_comma)
        if all(map(WHOLE_NUMBER.fullmatch, set(labels) - {b""})):
            self.labels = labels
        with_labels = set(compress(self.splits, self.labels))
        if self.columns.label is not None and not with_labels:
            notice(f"{shown(self.table)}: the column of labels is empty, so there are none")
        by_split: dict[bytes, list[int]] = {}
        for row in self._usable_rows(with_labels):
            by_split.setdefault(self.splits[row], []).append(row)
        if not by_split:
            _, _, (name, reason) = min(self.faults)
            raise Error(f"no row of {shown(self.table)} can be used ({shown(name)}, {reason})")

        if len(self.labels) == len(set(self.labels)) > _FEW_ROWS:
            notice("no two pictures have the same label. If those are ids, add --label-column none")
        everything = replace(
            labelled(self.builder.files(root), self.labels),
            kept={
                key: typed_column(key, plain_numbers(cells, decimal_comma), notice)
                for key, cells in self.kept.items()
            },
        )
        splits: dict[str, Pictures] = {}
        for split in sorted(by_split, key=lambda split: (split != b"train", split)):
            rows = by_split[split]
            pictures = everything[np.array(rows, np.int64)]
            if split not in with_labels:
                pictures = replace(pictures, labels=None, classes={})
            if self.groups:
                # A row with no group is a group of its own.
                seen: dict[bytes | int, int] = {}
                codes = [seen.setdefault(self.groups[row] or row, len(seen)) for row in rows]
                pictures = replace(pictures, groups=np.array(codes, np.int64))
            splits[split.decode()] = pictures
        faults: dict[str, list[Fault]] = {split: [] for split in splits}
        for _, split, fault in sorted(self.faults):
            faults[split.decode() if split in by_split else next(iter(splits))].append(fault)
        return Collection(splits, faults)

    def _usable_rows(self, with_labels: set[bytes]) -> list[int]:
        """Return the rows in path order, without those whose label is missing or disputed."""
        name_of = self.builder.names.__getitem__
        lines, labels, splits = self.lines, self.labels, self.splits
        usable, repeated = [], []
        for name, same in groupby(sorted(range(len(self.lines)), key=name_of), name_of):
            rows = []
            for row in same:
                if not labels[row] and splits[row] in with_labels:
                    self._fault(lines[row], splits[row], name, "the label is empty")
                else:
                    rows.append(row)
            if len(rows) > 1:
                claims = {_label_value(labels[row]): row for row in rows if labels[row]}
                if len(claims) > 1:
                    said = [f"{shown(labels[row])} on line {lines[row]}" for row in claims.values()]
                    for row in rows:
                        self._fault(lines[row], splits[row], name, f"labelled {some(said)}")
                    continue
                repeated.append((name, [str(lines[row]) for row in rows]))
            usable += rows
        if repeated:
            name, numbers = repeated[0]
            self.builder.context.notice(
                f"{shown(self.table)} lists {counted(len(repeated), 'file')} more than once, such "
                f"as {shown(name)} on lines {some(numbers)}; every row becomes a record"
            )
        return usable

    def _text(self, row: Row, cell: str) -> bytes:
        """Encode a cell. Equal cells share one object, to save memory."""
        if cell not in self._texts:
            try:
                self._texts[cell] = cell.encode()
            except UnicodeEncodeError:
                problem = f"{shown(raw(cell))} is not UTF-8. Save the list as CSV in UTF-8."
                raise self._error(row, problem) from None
        return self._texts[cell]

    def _fault(self, line: int, split: bytes, name: bytes, reason: str) -> None:
        fault = Fault(name or os.fsencode(self.table.name), f"line {line}: {reason}")
        self.faults.append((line, split, fault))

    def _error(self, row: Row, problem: str) -> Error:
        return Error(f"{shown(self.table)}, line {row.line}: {problem}")


def _label_value(label: bytes) -> bytes | int:
    return int(match[1]) if (match := WHOLE_NUMBER.fullmatch(label)) else label


def _nothing_found(table: Path, root: Path, cells: Sequence[str], first: Fault) -> Error:
    remedy = "Give the pictures' folder with --root, or their column with --path-column."
    with os_errors(f"list {shown(root)}"):
        below = (sorted(root.glob(depth), reverse=True) for depth in ("*/", "*/*/"))
        for folder in chain([table.parent], chain.from_iterable(below)):
            if any(map(PathResolver(os.fsencode(folder.absolute()) + b"/").exists, cells[:5])):
                remedy = f"Try --root {shown(shlex.quote(str(folder)))}"
                break
    return Error(
        f"no row of {shown(table)} leads to a file in {shown(root)} "
        f"({shown(first.name)}, {first.reason}). {remedy}"
    )
