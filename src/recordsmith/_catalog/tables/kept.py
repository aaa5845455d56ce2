"""The further columns that are stored in the records, gathered row by row."""

from collections.abc import Mapping

from recordsmith._arrays import Spans
from recordsmith._catalog.catalog import KeptColumn
from recordsmith._catalog.names import shown
from recordsmith._catalog.tables.numbers import as_kind, plain_numbers
from recordsmith._tfrecord.decode import Kind


class KeptCells:
    """A row has an empty cell under any key that its own table lacks."""

    def __init__(self) -> None:
        self._rows = 0
        self.cells: dict[str, list[bytes]] = {}
        self._kinds: dict[str, tuple[Kind | None, bool]] = {}

    def append(self, row: Mapping[str, bytes]) -> None:
        for key in row.keys() - self.cells.keys():
            self.cells[key] = [b""] * self._rows
        for key, cells in self.cells.items():
            cells.append(row.get(key, b""))
        self._rows += 1

    def set_kind(self, key: str, kind: Kind | None, *, fixed: bool) -> None:
        """A `fixed` kind is the user's choice, and any other is what one table states.

        Where tables differ, text goes before floats, and both before a column that says nothing.
        """
        earlier, _ = self._kinds.get(key, (None, False))
        if not fixed and (earlier == "bytes" or kind is None):
            kind = earlier
        self._kinds[key] = kind, fixed

    def columns(self, decimal_comma: bool) -> tuple[dict[str, KeptColumn], dict[int, str]]:
        """Return the columns, and the reason for each row whose cell is not of its fixed type."""
        columns, mistyped = {}, {}
        for key, cells in self.cells.items():
            kind, fixed = self._kinds[key]
            if kind != "bytes":
                cells = plain_numbers(cells, decimal_comma)
            if fixed and kind and kind != "bytes":
                typed = {cell: as_kind(cell, kind) for cell in set(cells)}
                wanted = "a whole number" if kind == "int64" else "a number"
                for row in (row for row, cell in enumerate(cells) if typed[cell] is None):
                    mistyped[row] = f"{shown(key)} is '{shown(cells[row])}', which is not {wanted}"
                cells = [typed[cell] or b"" for cell in cells]
            columns[key] = KeptColumn(kind, Spans.of_strings(cells), filled=fixed)
        return columns, mistyped
