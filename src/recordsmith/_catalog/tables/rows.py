"""Reading the rows of one or more tables: their pictures, labels, splits and other cells."""

import posixpath
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from itertools import chain, islice

from recordsmith._catalog.catalog import Fault, Label
from recordsmith._catalog.context import Context
from recordsmith._catalog.names import raw, shown
from recordsmith._catalog.tables.columns import ColumnChooser, ColumnRoles
from recordsmith._catalog.tables.groups import group_name
from recordsmith._catalog.tables.header import find_header
from recordsmith._catalog.tables.labels import BadLabel
from recordsmith._catalog.tables.partners import bad_partner, mixed_pair, roles_of_pictures
from recordsmith._catalog.tables.splits import BadSplit
from recordsmith._catalog.tables.store import RowStore
from recordsmith._catalog.tables.suspects import refuse_pixels
from recordsmith._catalog.tables.table import SAMPLE_ROWS, FoundFile, Row, Table
from recordsmith._catalog.tables.text import not_utf8
from recordsmith._catalog.trees.resolver import PathResolver
from recordsmith._catalog.trees.selection import Selection
from recordsmith._errors import Error
from recordsmith._storage.files import Archive, FileLocation
from recordsmith._text import counted


class RowCollector(RowStore):
    """Fills the store from tables. A row that cannot be read becomes a fault."""

    def __init__(self, context: Context, root: bytes, archives: Sequence[Archive]) -> None:
        super().__init__(context, root, archives)
        self.left_out: list[bytes] = []
        """`--include` and `--exclude` have left out the rows of these files."""
        self._selection = Selection(context.options.include, context.options.exclude)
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
        rows: Iterator[Row] = chain(first_rows, table.rows)
        if resolver:
            resolver.searching = True
            resolver.found_in.clear()
            resolver.ambiguous = False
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
                self.left_out.append(name)
        for key, (column, kind) in roles.kept.items():
            self._kept.set_kind(key, kind or table.kinds.get(column), fixed=kind is not None)
        return [row.cell(roles.path) for row in first_rows]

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
            self.roles = roles_of_pictures(chooser, rows, resolver, self._context)
            self._context.columns.note(chooser.missing)
            if len(self.roles.labels.columns) == 1:
                self.label_column = chooser.given_as(self.roles.labels.columns[0])
        labels = self.roles.labels
        names = table.class_names.get(labels.columns[0], ()) if len(labels.columns) == 1 else ()
        return replace(self.roles, labels=replace(labels, names=names))

    def _paths_in(self, row: Row) -> list[tuple[str, str | None]]:
        assert self.roles
        split = self._own_split(row)
        return [(row.cell(column), split) for column in (self.roles.path, self.roles.partner)]

    def _own_split(self, row: Row) -> str | None:
        assert self.roles
        try:
            return self.roles.splits.read(row) if self.roles.splits else None
        except BadSplit:
            return None

    def _resolve(
        self, row: Row, column: int | None, resolver: PathResolver | None, folder: bytes
    ) -> FoundFile:
        if not resolver:
            raise mixed_pair(self._tables[-1].title)
        name, location = resolver.resolve(row.cell(column), self._own_split(row))
        return posixpath.normpath(folder + name) if folder and name else name, location

    def _add(
        self, row: Row, roles: ColumnRoles, name: bytes, location: FileLocation | str, split: bytes
    ) -> None:
        table = self._tables[-1]
        cells = "".join(map(row.cell, (roles.path, *roles.labels.columns)))
        if table.header is None and table.unit == "line" and ("\n" in cells or "\r" in cells):
            problem = 'a path or label runs over several lines; look for a stray "'
            raise Error(f"{table.title}, line {row.line}: {problem}")
        try:
            if roles.splits:
                self._split_cells.add(split := self._text(row, roles.splits.read(row)))
        except BadSplit as error:
            split, location = b"", str(error)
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
            location, label = f"more than {cells}; quote any that holds a separator", b""
        if isinstance(location, str):
            self._fault(
                len(self._tables) - 1, row.line, split, Fault(name, location, label or None)
            )
            return
        groups = {key: raw(group_name(row.cell(at))) for key, at in roles.groups.items()}
        kept = {key: self._text(row, row.cell(at)) for key, (at, _) in roles.kept.items()}
        self._append(name, location, row.line, split, label, groups, kept)
        self.partners.add(row.partner)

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
