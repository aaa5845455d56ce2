"""The rows that have been read from tables, and the `Catalog` that the usable ones make."""

import os
from collections.abc import Iterable, Iterator, Sequence, Set
from dataclasses import replace
from itertools import chain, compress, groupby
from pathlib import Path
from typing import NamedTuple

import numpy as np

from recordsmith._arrays import Spans
from recordsmith._catalog.catalog import TARGET, Catalog, Fault, Label, Pictures, label_text
from recordsmith._catalog.classes import WHOLE_NUMBER
from recordsmith._catalog.context import Context
from recordsmith._catalog.names import parent, raw, shown
from recordsmith._catalog.splits import name_splits, rank, split_in
from recordsmith._catalog.tables.columns import ColumnRoles
from recordsmith._catalog.tables.groups import Groups, find_groups
from recordsmith._catalog.tables.kept import KeptCells
from recordsmith._catalog.tables.label_cells import LabelMeanings, label_meanings
from recordsmith._catalog.tables.numbers import is_finite
from recordsmith._catalog.tables.partners import Partners
from recordsmith._catalog.tables.splits import splits_of_folders
from recordsmith._catalog.tables.table import Table
from recordsmith._catalog.trees.builder import ListingBuilder
from recordsmith._errors import Error
from recordsmith._storage.files import Archive, FileLocation
from recordsmith._text import counted, some

UNLISTED = "no row lists it"


class BadRow(NamedTuple):
    line: int
    split: bytes
    fault: Fault


class RowStore:
    """Holds the usable rows column by column, and the faults of the others."""

    def __init__(self, context: Context, root: bytes, archives: Sequence[Archive]) -> None:
        self._context, self._root = context, root
        self.files = ListingBuilder(context, archives=list(archives))
        self.partners = Partners(context, archives)
        self.roles: ColumnRoles | None = None
        """These are the roles in the table that was read last."""
        self.faults: list[BadRow] = []
        self.label_column: str | None = None
        """The labels are from this one column, spelled as the user would name it."""
        self._tables: list[Table] = []
        self._origins: list[int] = []
        self._lines: list[int] = []
        self._labels: list[Label] = []
        self._splits: list[bytes] = []
        self._split_cells: set[bytes] = set()
        self._groups = KeptCells()
        self._kept = KeptCells()
        self._classes: dict[str, None] = {}
        self._flags: set[str] = set()

    def add_unlisted(self, name: bytes, location: FileLocation, split: bytes) -> None:
        """Add a picture that no table has a row for."""
        self._append(name, location, 0, split, b"", {}, {})
        self.partners.add(None)

    def split_by_folders(self) -> list[str]:
        """Put the rows into the splits that their folders name, if they name any. Return those."""
        names = self.files.names
        folders = map(parent, chain(names, (bad.fault.name for bad in self.faults)))
        splits = {folder: raw(own) for folder, own in splits_of_folders(folders).items()}
        in_own_class = (
            b"/%s/" % n in b"/" + name for name, n in self._single_labels() if split_in(n)
        )
        if not splits or any(in_own_class):
            return []
        self._splits = [splits.get(parent(name), b"") for name in names]
        self.faults = [
            bad._replace(split=splits.get(parent(bad.fault.name), bad.split)) for bad in self.faults
        ]
        self.partners.splits = set(self._splits) if self.partners.splits else set()
        return sorted({split.decode() for split in splits.values()}, key=rank)

    def collect(self, layout: str) -> Catalog:
        self.files.finish()
        flaws = self._settle_labels()
        labelled = set(compress(self._splits, self._labels))
        if self.roles and self.roles.labels.columns and self._lines and not labelled:
            self._context.remark(f"The column of labels is empty in {self._title}")
        kept, mistyped = self._kept.columns(any(table.decimal_comma for table in self._tables))
        targets = kept[TARGET].cells.tolist() if TARGET in kept else []
        targeted = set(compress(self._splits, targets))
        if self._context.options.target_column:
            flaws |= self._bad_targets(targets, targeted)
        by_split: dict[bytes, list[int]] = {}
        for row in self._usable_rows(labelled, flaws | mistyped):
            by_split.setdefault(self._splits[row], []).append(row)
        self._refuse_empty_splits(by_split.keys())

        groups = self._find_groups()
        table = Pictures(self.files.files(self._root), kept=kept)
        table = replace(table, groups=groups.names if groups else None).with_labels(self._labels)
        names, partners = self._split_names(by_split), self.partners.files.files(self._root)
        splits = {}
        for split in sorted(by_split, key=lambda split: rank(names[split])):
            rows = by_split[split] if self._in_path_order(names[split]) else sorted(by_split[split])
            own = replace(
                table,
                partners=partners if split in self.partners.splits else None,
                kept={
                    key: each for key, each in kept.items() if key != TARGET or split in targeted
                },
            )[np.array(rows, np.int64)]
            splits[names[split]] = own if split in labelled else own.with_labels(None)
        faults: dict[str, list[Fault]] = {split: [] for split in splits}
        for _, split, fault in sorted(self.faults, key=_place):
            faults[names.get(split) or next(iter(splits))].append(fault)
        return Catalog(
            splits,
            faults,
            layout,
            declared_classes=frozenset(map(raw, self._flags)),
            class_names=list(self._classes),
            one_hot=bool(self.roles and self.roles.one_hot),
            group_column=groups.title if groups else None,
        )

    def _refuse_empty_splits(self, filled: Set[bytes]) -> None:
        if not filled and not self.faults:
            raise Error(f"--include and --exclude leave no row of {self._title}")
        lost = [
            b for b in self.faults if not filled or (b.split not in filled and split_in(b.split))
        ]
        if lost:
            _, split, (name, reason, _) = min(lost, key=_place)
            rows = f"no row of {self._title}" + (f" for {shown(split)}" if filled else "")
            raise Error(f"{rows} can be used ({shown(name)}, {reason})")

    def _in_path_order(self, split: str) -> bool:
        """The shuffle and the holdouts of train must not depend on the order of a list."""
        context = self._context
        return context.paths_only or context.path_order or (context.split or split) == "train"

    def _split_names(self, splits: Iterable[bytes]) -> dict[bytes, str]:
        return {
            split: name if split in self._split_cells else split.decode()
            for split, name in name_splits(splits).items()
        }

    def _find_groups(self) -> Groups | None:
        if not self._context.options.group_column:
            return find_groups(self._groups.cells, self._labels)
        named = (Groups(title, Spans.of_strings(own)) for title, own in self._groups.cells.items())
        return next(named, None)

    def _single_labels(self) -> Iterator[tuple[bytes, bytes]]:
        pairs = zip(self.files.names, self._labels, strict=True)
        return ((name, label) for name, label in pairs if isinstance(label, bytes))

    def _settle_labels(self) -> dict[int, str]:
        """Give the cells of labels their meaning. Return why some rows' cells are no labels."""
        meanings = LabelMeanings({}, {})
        if self.label_column and not self._classes:
            table = next((each for each in self._tables if each.decimal_comma), self._tables[0])
            meanings = label_meanings(self._labels, self.label_column, table, self._context)
        cells = self._labels
        labelled = {
            split
            for split, cell in zip(self._splits, cells, strict=True)
            if meanings.labels.get(cell, cell)
        }
        self._labels = [
            meanings.labels.get(cell, cell) if line and split in labelled else b""
            for cell, line, split in zip(cells, self._lines, self._splits, strict=True)
        ]
        for at, bad in enumerate(self.faults):
            if label := bad.fault.label:
                fault = bad.fault._replace(label=meanings.labels.get(label, label) or None)
                self.faults[at] = bad._replace(fault=fault)
        return {
            row: meanings.slips[cell]
            for row, cell in enumerate(cells)
            if cell in meanings.slips and self._splits[row] in labelled
        }

    def _bad_targets(self, targets: Sequence[bytes], targeted: set[bytes]) -> dict[int, str]:
        return {
            row: "the number to predict is " + (shown(cell) or "missing")
            if self._lines[row]
            else UNLISTED
            for row, cell in enumerate(targets)
            if self._splits[row] in targeted and not is_finite(cell)
        }

    @property
    def _title(self) -> str:
        return some([table.title for table in self._tables], 1)

    def _append(
        self,
        name: bytes,
        location: FileLocation,
        line: int,
        split: bytes,
        label: Label,
        groups: dict[str, bytes],
        kept: dict[str, bytes],
    ) -> None:
        self._kept.append(kept)
        self.files.add(name, location)
        self._origins.append(len(self._tables) - 1)
        self._lines.append(line)
        self._splits.append(split)
        self._labels.append(label)
        self._groups.append(groups)

    def _usable_rows(self, labelled: set[bytes], flaws: dict[int, str]) -> list[int]:
        """Return the rows in path order, without those that have `flaws` or lack something."""

        def is_whole(row: int) -> bool:
            if row in flaws:
                self._row_fault(row, flaws[row])
            elif not self._splits[row]:
                self._row_fault(row, "it lies in no split's folder")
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
                if len({self._splits[row] for row in rows}) < len(rows):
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
        self._context.remark(
            f"Every row is a record, although {self._title} lists {counted(len(repeated), what)} "
            f"more than once, such as {name} on {self._tables[0].unit}s {lines}"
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
            self._labels[row] = b""
            self._row_fault(row, f"labelled {some(said)}")
        return True

    def _row_fault(self, row: int, reason: str) -> None:
        fault = Fault(self.files.names[row], reason, self._labels[row] or None)
        self._fault(self._origins[row], self._lines[row], self._splits[row], fault)

    def _fault(self, origin: int, line: int, split: bytes, fault: Fault) -> None:
        table = self._tables[origin]
        place = f"{table.unit} {line}" + (f" of {table.name}" if table.name else "")
        said = f"{place}: {fault.reason}" if line and table.unit else fault.reason
        name = fault.name or os.fsencode(Path(table.title).name)
        self.faults.append(BadRow(line, split, Fault(name, said, fault.label)))


def _place(bad: BadRow) -> tuple[int, bytes, bytes]:
    return bad.line, bad.split, bad.fault.name


def _label_value(label: Label) -> Label | int:
    match = isinstance(label, bytes) and WHOLE_NUMBER.fullmatch(label)
    return int(match[1]) if match else label
