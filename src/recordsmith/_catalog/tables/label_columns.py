"""Which columns of a list hold the labels, if the user has not said."""

import re
from collections.abc import Sequence

from recordsmith._catalog.context import NO_LABELS, Context
from recordsmith._catalog.doubts import Changes, Doubt, doubt_of
from recordsmith._catalog.groups import is_group_title
from recordsmith._catalog.names import is_picture, parent, raw, shown
from recordsmith._catalog.tables.header import (
    LABEL,
    LIKE_A_LABEL,
    PATH,
    ROW_NUMBER,
    is_id_title,
    plain,
)
from recordsmith._catalog.tables.labels import is_flag, is_yes
from recordsmith._catalog.tables.splits import is_fold_title
from recordsmith._catalog.tables.table import Row, Table
from recordsmith._text import some

_SIZE = re.compile(r"width|height|size")
_NUMBER = re.compile(r"-?[\d.,]+")
_MEASURE = re.compile(r"-?\d*[.,]\d*[1-9]\d*")
_PATIENT = re.compile(r"patient|participant")
MOST_OFFERED = 3


class LabelChooser:
    """Judges a table's columns by their titles and by some rows."""

    def __init__(
        self, table: Table, header: Sequence[str] | None, rows: Sequence[Row], context: Context
    ) -> None:
        self._table, self._rows, self._context = table, rows, context
        # The median, so that one row with a stray separator does not make a column.
        width = sorted(len(row.cells) for row in rows)[len(rows) // 2]
        self.title, self._titled = table.title, header is not None
        self.titles = [str(n + 1) for n in range(width)] if header is None else header

    def _label_columns(
        self, columns: Sequence[int], taken: set[int | None], path: int | None, *, has_purpose: bool
    ) -> list[int]:
        """With `has_purpose`, the rows have captions or pairs, and so need no labels."""
        table = self._table
        titled = [at for at in columns if self._matches(at, LABEL)]
        declared = [at for at in columns if at in table.class_names]
        if likely := [at for at in titled if at in declared] or declared or titled:
            if len(likely) > 1:
                raise self._unclear_labels(likely)
            return likely
        spare = [at for at in columns if at not in taken and self._may_be_guessed(at)]
        if flags := self._columns_of_classes(spare):
            return flags
        groups = [at for at in spare if self._seems_to_number_groups(at)]
        likely = [at for at in spare if at not in groups] or groups
        is_clear = len(likely) == 1 and likely != groups
        if table.by_convention:
            likely = list(filter(self._could_hold_classes, likely))
            is_clear = is_clear and not table.labelled
            if not is_clear and (has_purpose or table.labelled):
                likely = [at for at in likely if self._is_like_a_label(at)]
            if table.labelled:
                likely = [at for at in likely if self._varies_within_a_folder(at, path)]
        if likely and not is_clear:
            raise self._unclear_labels(likely)
        if likely and self._titled:
            self._context.remark(f"The labels are from the column {self._name(likely[0])}")
        return likely

    def _may_be_guessed(self, column: int) -> bool:
        """Tell whether a column with no telling title could be that of the labels."""
        title, values = self.titles[column], self._values(column)
        if title.isdecimal():
            return bool(values)
        is_person = self._matches(column, _PATIENT)
        return not (
            self._matches(column, PATH)
            or self._matches(column, ROW_NUMBER)
            or is_fold_title(title)
            or (is_group_title(title) and (is_person or plain(title).endswith("id")))
            or title in self._context.columns.passed_over
            or (values and all(is_picture(raw(value)) for value in values))
        )

    def _seems_to_number_groups(self, column: int) -> bool:
        """A `lesion` may be `L17` or `nevus`."""
        numbered = all(any(map(str.isdecimal, value)) for value in self._values(column))
        return numbered and is_group_title(self.titles[column])

    def _varies_within_a_folder(self, column: int, path: int | None) -> bool:
        pairs = {
            (parent(row.picture[0] if row.picture else raw(row.cell(path))), row.cell(column))
            for row in self._rows
        }
        return len(pairs) > len({folder for folder, _ in pairs})

    def _columns_of_classes(self, spare: Sequence[int]) -> list[int]:
        """Return the columns that each stand for a class, if all are of 0 and 1."""
        spare = [
            at for at in spare if self._holds_flags(at) or not self._seems_to_number_groups(at)
        ]
        if not self._titled or len(spare) < 2 or not all(map(self._holds_flags, spare)):
            return []
        ones = {sum(is_yes(row.cell(column)) for column in spare) for row in self._rows}
        if ones != {1} and (len(spare) == 2 or self._table.labelled):
            return []
        self._context.remark(f"Each of the columns {some(self._names(spare))} is a class")
        return spare

    def _unclear_labels(self, columns: Sequence[int]) -> Doubt:
        problem = (
            f"{self.title}: it is unclear which column holds the labels: "
            f"{some(self._names(columns), 20)}. Name it with --label-column"
        )
        readings: dict[str, Changes] = {}
        flags = [at for at in columns if self._holds_flags(at) and self._values(at)]
        titled = any(self._matches(at, LABEL) for at in columns)
        if self._titled and not titled and len(flags) > max(2, len(columns) / 2):
            each = list(map(self.given_as, flags))
            readings["If each column of 0 and 1 is a class"] = {"label_column": each}
            columns = [at for at in columns if at not in flags]
        measures = list(filter(self._holds_measures, columns))
        likely = [at for at in columns if at not in measures and not self._holds_ids(at)]
        for at in sorted(likely, key=self._unlikeliness)[:MOST_OFFERED]:
            readings[f"If the labels are in {self._name(at)}"] = {"label_column": self.given_as(at)}
        for at in measures[:MOST_OFFERED]:
            changes = {"target_column": self.given_as(at), "label_column": NO_LABELS}
            readings[f"If {self._name(at)} is a number to predict"] = changes
        if self._table.labelled:
            readings["If the folders are the classes"] = {"label_from": "top"}
        else:
            readings["If there are no labels"] = {"label_column": NO_LABELS}
        return doubt_of(problem, readings, guess=True)

    def _unlikeliness(self, column: int) -> tuple[bool, bool, bool]:
        named = self._is_like_a_label(column)
        return not named, not self._could_hold_classes(column), len(self._values(column)) < 2

    def _is_like_a_label(self, column: int) -> bool:
        return bool(LIKE_A_LABEL.search(plain(self.titles[column])))

    def _could_hold_classes(self, column: int) -> bool:
        values, title = self._values(column), plain(self.titles[column])
        if not values or _SIZE.search(title) or self._holds_measures(column):
            return False
        return 1 < len(values) < len(self._rows) or self._is_like_a_label(column)

    def _holds_measures(self, column: int) -> bool:
        return any(map(_MEASURE.fullmatch, self._values(column)))

    def _holds_ids(self, column: int) -> bool:
        cells = [cell for row in self._rows if (cell := row.cell(column))]
        if self._is_like_a_label(column):
            return False
        return is_id_title(self.titles[column]) or len(set(cells)) > max(5, 0.9 * len(cells))

    def _holds_flags(self, column: int) -> bool:
        """A stray text among them makes a bad row, but another number makes another meaning."""
        odd = [cell for row in self._rows if not is_flag(cell := row.cell(column))]
        return 4 * len(odd) < len(self._rows) and not any(map(_NUMBER.fullmatch, odd))

    def _values(self, column: int) -> set[str]:
        return {row.cell(column) for row in self._rows} - {""}

    def _matches(self, column: int, pattern: re.Pattern[str]) -> bool:
        return bool(pattern.fullmatch(plain(self.titles[column])))

    def _name(self, column: int) -> str:
        return shown(self.titles[column] or column + 1)

    def _names(self, columns: Sequence[int]) -> list[str]:
        return list(map(self._name, columns))

    def given_as(self, column: int) -> str:
        """Spell a column as the user would name it in an option."""
        title = self.titles[column]
        usable = title and title != NO_LABELS and list(self.titles).count(title) == 1
        return title if usable else str(column + 1)
