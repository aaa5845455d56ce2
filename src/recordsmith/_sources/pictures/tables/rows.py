"""Gathering the rows of one or more tables into a `Catalog`."""

import os
import posixpath
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, compress, groupby, islice
from pathlib import Path
from typing import NamedTuple

import numpy as np

from recordsmith._arrays import Spans
from recordsmith._catalog.catalog import (
    Catalog,
    Fault,
    Label,
    Pictures,
    label_text,
)
from recordsmith._catalog.names import normalize, raw, shown
from recordsmith._catalog.splits import SPLIT_NAME
from recordsmith._errors import Error
from recordsmith._sources.pictures.context import Context
from recordsmith._sources.pictures.tables.columns import ColumnChooser, ColumnRoles
from recordsmith._sources.pictures.tables.header import find_header
from recordsmith._sources.pictures.tables.kept import KeptCells
from recordsmith._sources.pictures.tables.labels import BadLabel
from recordsmith._sources.pictures.tables.numbers import WHOLE_NUMBER, plain_numbers
from recordsmith._sources.pictures.tables.partners import (
    Partners,
    bad_partner,
    mixed_pair,
    roles_with_advice,
)
from recordsmith._sources.pictures.tables.suspects import mention_odd_labels, refuse_pixels
from recordsmith._sources.pictures.tables.table import SAMPLE_ROWS, FoundFile, Row, Table
from recordsmith._sources.pictures.tables.text import not_utf8
from recordsmith._sources.pictures.trees.builder import ListingBuilder
from recordsmith._sources.pictures.trees.resolver import PathResolver
from recordsmith._sources.pictures.trees.selection import Selection
from recordsmith._storage.files import Archive, FileLocation
from recordsmith._text import counted, some

UNLISTED = "no row lists it"


class BadRow(NamedTuple):
    line: int
    split: bytes
    fault: Fault


class RowCollector:
    """Holds the usable rows column by column, and the faults of the others."""

    def __init__(self, context: Context, root: bytes, archives: Sequence[Archive]) -> None:
        self._context, self._root = context, root
        self.files = ListingBuilder(context, archives=list(archives))
        self.partners = Partners(context, archives)
        self.roles: ColumnRoles | None = None
        """These are the roles in the table that was read last."""
        self.faults: list[BadRow] = []
        self.left_out = 0
        """`--include` and `--exclude` have left out this many rows."""
        self._selection = Selection(context.options.include, context.options.exclude)
        self._tables: list[Table] = []
        self._origins: list[int] = []
        self._lines: list[int] = []
        self._labels: list[Label] = []
        self._splits: list[bytes] = []
        self._groups: list[bytes] = []
        self._kept = KeptCells()
        self._classes: dict[str, None] = {}
        self._flags: set[str] = set()
        self._texts: dict[object, Label] = {}

    def read(
        self,
        table: Table,
        resolver: PathResolver | None,
        split: bytes | Callable[[bytes], bytes],
        folder: bytes = b"",
    ) -> list[str]:
        """Add a table whose paths start from `folder`, and return the first of those paths.

        `split` is that of all rows, or gives a row's from its picture's name. A column of splits
        overrules it. Without a `resolver`, the rows come with their pictures.
        """
        header, first_rows = self._header_and_first_rows(table, resolver)
        roles = self._choose_roles(table, header, first_rows, resolver)
        self._tables.append(table)
        self._classes |= dict.fromkeys(roles.labels.names)
        self._flags.update(roles.labels.flags)
        is_trial = self._context.trial and not table.by_convention
        rows: Iterator[Row] = chain(first_rows, () if is_trial else table.rows)
        if resolver:
            resolver.searching = True
            resolver.found_in.clear()
            rows = resolver.looking_ahead(rows, self._paths_in)
        for row in rows:
            if header and not row.picture and row.cells == header.cells:
                continue  # Joined lists repeat their header.
            name, location = row.picture or self._resolve(row, roles.path, resolver, folder)
            if roles.partner is not None and not row.partner:
                partner = self._resolve(row, roles.partner, resolver, folder)
                self.partners.named.add(partner[0])
                row = row._replace(partner=partner)
            if not self._selection or row.picture or self._selection.admits(name):
                self._add(row, roles, name, location, split(name) if callable(split) else split)
            else:
                self.left_out += 1
        for key, (column, kind) in roles.kept.items():
            self._kept.set_kind(key, kind or table.kinds.get(column), fixed=kind is not None)
        return [row.cell(roles.path) for row in first_rows]

    def add_unlisted(self, name: bytes, location: FileLocation, split: bytes) -> None:
        """Add a picture that no table has a row for."""
        self._append(name, location, 0, split, b"", b"", {})
        self.partners.add(None)

    def collect(self, layout: str) -> Catalog:
        self.files.finish()
        comma = any(table.decimal_comma for table in self._tables)
        self._plain_labels(comma)
        labelled = set(compress(self._splits, self._labels))
        if self.roles and self.roles.labels.columns and self._lines and not labelled:
            self._context.notice(f"{self._title}: the column of labels is empty, so there are none")
        kept, mistyped = self._kept.columns(comma)
        by_split: dict[bytes, list[int]] = {}
        for row in self._usable_rows(labelled, mistyped):
            by_split.setdefault(self._splits[row], []).append(row)
        if not by_split and not self.faults:
            raise Error(f"--include and --exclude leave no row of {self._title}")
        if not by_split:
            name, reason, _ = min(self.faults).fault
            raise Error(f"no row of {self._title} can be used ({shown(name)}, {reason})")
        if self.roles and len(self.roles.labels.columns) == 1:
            title = self.roles.titles[self.roles.labels.columns[0]]
            mention_odd_labels(self._labels, title, self._context)

        groups = Spans.of_strings(self._groups) if self._context.options.group_column else None
        table = Pictures(self.files.files(self._root), kept=kept, groups=groups)
        table = table.with_labels(self._labels)
        splits, partners = {}, self.partners.files.files(self._root)
        for split in sorted(by_split, key=lambda split: (split != b"train", split)):
            paired = replace(table, partners=partners if split in self.partners.splits else None)
            pictures = paired[np.array(by_split[split], np.int64)]
            splits[split.decode()] = pictures if split in labelled else pictures.with_labels(None)
        faults: dict[str, list[Fault]] = {split: [] for split in splits}
        for _, split, fault in sorted(self.faults):
            faults[split.decode() if split in by_split else next(iter(splits))].append(fault)
        return Catalog(
            splits,
            faults,
            layout,
            declared_classes=frozenset(map(raw, self._flags)),
            class_names=list(self._classes),
            one_hot=bool(self.roles and self.roles.one_hot),
        )

    @property
    def _title(self) -> str:
        return some([table.title for table in self._tables], 1)

    def _header_and_first_rows(
        self, table: Table, resolver: PathResolver | None
    ) -> tuple[Row | None, Sequence[Row]]:
        sample = list(islice(table.rows, SAMPLE_ROWS))
        if resolver:
            refuse_pixels(table, sample)
            # If no cell leads straight to a file, this sets the resolver searching.
            resolver.finds_any(cell for row in sample for cell in row.cells)
        if table.header is not None:
            return Row(0, list(table.header)), sample
        return find_header(table, sample, self._context, resolver) if resolver else (None, sample)

    def _choose_roles(
        self, table: Table, header: Row | None, rows: Sequence[Row], resolver: PathResolver | None
    ) -> ColumnRoles:
        """Shards with the same titles share their roles, but each has its own class names."""
        if not rows:
            raise Error(f"{table.title} lists no pictures")
        if resolver or not (self.roles and header and self.roles.titles == header.cells):
            chooser = ColumnChooser(table, header and header.cells, rows, self._context)
            self.roles = roles_with_advice(chooser, rows, resolver, self._context)
            self._context.columns.note(chooser.missing)
        labels = self.roles.labels
        names = table.class_names.get(labels.columns[0], ()) if len(labels.columns) == 1 else ()
        return replace(self.roles, labels=replace(labels, names=names))

    def _paths_in(self, row: Row) -> list[tuple[str, str | None]]:
        assert self.roles
        split = row.cell(self.roles.split).lower() or None
        return [(row.cell(column), split) for column in (self.roles.path, self.roles.partner)]

    def _resolve(
        self, row: Row, column: int | None, resolver: PathResolver | None, folder: bytes
    ) -> FoundFile:
        assert self.roles
        if not resolver:
            raise mixed_pair(self._tables[-1].title)
        split = row.cell(self.roles.split).lower() or None
        name, location = resolver.resolve(row.cell(column), split)
        return posixpath.normpath(folder + name) if folder and name else name, location

    def _add(
        self, row: Row, roles: ColumnRoles, name: bytes, location: FileLocation | str, split: bytes
    ) -> None:
        table = self._tables[-1]
        cells = "".join(map(row.cell, (roles.path, *roles.labels.columns)))
        if table.header is None and table.unit == "line" and ("\n" in cells or "\r" in cells):
            problem = 'a path or label runs over several lines; look for a stray "'
            raise Error(f"{table.title}, line {row.line}: {problem}")
        if roles.split is not None:
            split = self._text(row, row.cell(roles.split).lower())
        if row.partner:
            self.partners.splits.add(split)
            if isinstance(row.partner[1], str) and not isinstance(location, str):
                location = bad_partner(*row.partner)
        label: Label = b""
        try:
            label = self._label(row, roles.labels.read(row))
        except BadLabel as error:
            location = location if isinstance(location, str) else str(error)
        if any(row.cells[len(roles.titles) :]):
            cells = counted(len(roles.titles), "cell")
            location = f"more than {cells}; quote any that holds a separator"
        elif not split:
            location = "no split"
        elif not SPLIT_NAME.fullmatch(split):
            location = f"'{shown(split)}' cannot name a split; use a-z, 0-9, - and _"
        if isinstance(location, str):
            self._fault(len(self._tables) - 1, row.line, split, name, location)
            return
        group = self._text(row, normalize(row.cell(roles.group)))
        kept = {key: self._text(row, row.cell(at)) for key, (at, _) in roles.kept.items()}
        self._append(name, location, row.line, split, label, group, kept)
        self.partners.add(row.partner)

    def _append(
        self,
        name: bytes,
        location: FileLocation,
        line: int,
        split: bytes,
        label: Label,
        group: bytes,
        kept: dict[str, bytes],
    ) -> None:
        self._kept.append(kept)
        self.files.add(name, location)
        self._origins.append(len(self._tables) - 1)
        self._lines.append(line)
        self._splits.append(split)
        self._labels.append(label)
        self._groups.append(group)

    def _plain_labels(self, decimal_comma: bool) -> None:
        """Take 3,0 for 3, if all labels are then whole numbers."""
        single = [label for label in self._labels if isinstance(label, bytes)]
        if len(single) == len(self._labels):
            numbers = plain_numbers(single, decimal_comma)
            if all(map(WHOLE_NUMBER.fullmatch, set(numbers) - {b""})):
                self._labels = list(numbers)

    def _usable_rows(self, labelled: set[bytes], mistyped: dict[int, str]) -> list[int]:
        """Return the rows without those whose label is missing or disputed."""

        def is_whole(row: int) -> bool:
            if row in mistyped:
                self._row_fault(row, mistyped[row])
            elif self._labels[row] == b"" and self._splits[row] in labelled:
                reason = "the label is empty" if self._lines[row] else UNLISTED
                self._row_fault(row, reason)
            elif self._splits[row] in self.partners.splits and not self.partners.name(row):
                reason = "no second picture" if self._lines[row] else UNLISTED
                self._row_fault(row, reason)
            else:
                return True
            return False

        if self.roles and self.roles.path is None:  # Names of embedded pictures may well repeat.
            return list(filter(is_whole, range(len(self._lines))))
        name_of = self.files.names.__getitem__
        # One picture may be the first of several pairs, each with a label of its own.
        key = (
            (lambda row: (name_of(row), self.partners.name(row)))
            if self.partners.splits
            else name_of
        )
        usable, repeated = [], []
        for _, same in groupby(sorted(range(len(self._lines)), key=key), key):
            rows = list(filter(is_whole, same))
            if len(rows) > 1:
                if self._disputed(rows):
                    continue
                repeated.append(rows)
            usable += rows
        if repeated:
            self._mention_repeats(repeated)
        return usable

    def _mention_repeats(self, repeated: Sequence[Sequence[int]]) -> None:
        """Each item of `repeated` has the rows that list one file, or one pair."""
        name = shown(self.files.names[repeated[0][0]])
        lines = some([str(self._lines[row]) for row in repeated[0]])
        what = "pair" if self.partners.splits else "file"
        leaks = sum(len({self._splits[row] for row in rows}) > 1 for rows in repeated)
        self._context.notice(
            f"{self._title} lists {counted(len(repeated), what)} more than once, such as {name} on "
            f"{self._tables[0].unit}s {lines}; every row becomes a record"
            + (f", which puts {leaks:,} in two splits" if leaks else "")
        )

    def _disputed(self, rows: Sequence[int]) -> bool:
        """Tell whether the rows of one file give it different labels, which makes all bad."""
        claims = {_label_value(self._labels[row]): row for row in rows if self._labels[row]}
        if len(claims) < 2:
            return False
        unit = self._tables[0].unit
        said = [
            f"{shown(label_text(self._labels[row]))} on {unit} {self._lines[row]}"
            for row in claims.values()
        ]
        for row in rows:
            self._row_fault(row, f"labelled {some(said)}")
        return True

    def _label(self, row: Row, label: str | tuple[str, ...]) -> Label:
        if isinstance(label, str):
            return self._text(row, label)
        if label not in self._texts:
            self._texts[label] = tuple(self._text(row, name) for name in label)
        return self._texts[label]

    def _text(self, row: Row, cell: str) -> bytes:
        """Encode a cell. Cells that are alike share one object, which saves memory."""
        if not isinstance(known := self._texts.get(cell), bytes):
            try:
                known = self._texts[cell] = cell.encode()
            except UnicodeEncodeError:
                table = self._tables[-1]
                said = shown(cell.encode(errors="replace"))
                raise not_utf8(f"{table.title}, {table.unit} {row.line}: '{said}'") from None
        return known

    def _row_fault(self, row: int, reason: str) -> None:
        name = self.files.names[row]
        self._fault(self._origins[row], self._lines[row], self._splits[row], name, reason)

    def _fault(self, origin: int, line: int, split: bytes, name: bytes, reason: str) -> None:
        table = self._tables[origin]
        place = f"{table.unit} {line}" + (f" of {table.name}" if table.name else "")
        said = f"{place}: {reason}" if line and table.unit else reason
        name = name or os.fsencode(Path(table.title).name)
        self.faults.append(BadRow(line, split, Fault(name, said)))


def _label_value(label: Label) -> Label | int:
    match = isinstance(label, bytes) and WHOLE_NUMBER.fullmatch(label)
    return int(match[1]) if match else label
