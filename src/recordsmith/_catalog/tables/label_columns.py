"""Which columns of a table hold the labels, if the user has not said."""

from collections.abc import Collection, Sequence

from recordsmith._catalog.context import NO_LABELS, Context
from recordsmith._catalog.doubts import Changes, Doubt, doubt_of
from recordsmith._catalog.groups import is_group_title
from recordsmith._catalog.names import is_picture, parent, raw
from recordsmith._catalog.tables.cells import is_yes
from recordsmith._catalog.tables.columns import TableColumn, TableStart, some_names
from recordsmith._catalog.tables.titles import (
    hints_at_labels,
    hints_at_sizes,
    is_fold_title,
    is_id_title,
    is_label_title,
    is_path_title,
    is_patient_title,
    is_row_number_title,
    plain,
)

MOST_OFFERED = 3


def find_label_columns(
    start: TableStart,
    columns: Sequence[TableColumn],
    context: Context,
    *,
    taken: Collection[TableColumn | None],
    path: int | None,
    has_purpose: bool,
) -> list[TableColumn]:
    """Choose among `columns`, of which those `taken` for other uses need a telling title.

    With `has_purpose`, the rows have captions or pairs, and so need no labels.
    """
    table = start.table
    titled = [each for each in columns if is_label_title(each.title)]
    declared = [each for each in columns if each.index in table.class_names]
    if likely := [each for each in titled if each in declared] or declared or titled:
        if len(likely) > 1:
            raise _unclear_labels(start, likely)
        return likely
    spare = [each for each in columns if each not in taken and _may_be_guessed(each, context)]
    if flags := _columns_of_classes(start, spare):
        context.remark(f"Each of the columns {some_names(flags)} is a class")
        return flags
    groups = list(filter(_seems_to_number_groups, spare))
    likely = [each for each in spare if each not in groups] or groups
    is_clear = len(likely) == 1 and likely != groups
    if table.by_convention:
        likely = list(filter(_could_hold_classes, likely))
        is_clear = is_clear and not table.labelled
        if not is_clear and (has_purpose or table.labelled):
            likely = [each for each in likely if hints_at_labels(each.title)]
        if table.labelled:
            folders = [parent(r.picture[0] if r.picture else raw(r.cell(path))) for r in start.rows]
            likely = [each for each in likely if _varies_within(each, folders)]
    if likely and not is_clear:
        raise _unclear_labels(start, likely)
    if likely and start.header is not None:
        context.remark(f"The labels are from the column {likely[0].name}")
    return likely


def _may_be_guessed(column: TableColumn, context: Context) -> bool:
    """Tell whether a column with no telling title could be that of the labels."""
    title, values = column.title, column.values
    if title.isdecimal():
        return bool(values)
    return not (
        is_path_title(title)
        or is_row_number_title(title)
        or is_fold_title(title)
        or (is_group_title(title) and (is_patient_title(title) or plain(title).endswith("id")))
        or title in context.columns.passed_over
        or (values and all(is_picture(raw(value)) for value in values))
    )


def _seems_to_number_groups(column: TableColumn) -> bool:
    """A `lesion` may be `L17` or `nevus`."""
    numbered = all(any(map(str.isdecimal, value)) for value in column.values)
    return numbered and is_group_title(column.title)


def _varies_within(column: TableColumn, folders: Sequence[bytes]) -> bool:
    return len(set(zip(folders, column.cells, strict=True))) > len(set(folders))


def _could_hold_classes(column: TableColumn) -> bool:
    if not column.values or hints_at_sizes(column.title) or column.holds_measures():
        return False
    return 1 < len(column.values) < len(column.cells) or hints_at_labels(column.title)


def _holds_ids(column: TableColumn) -> bool:
    nearly_unique = len(column.values) > max(5, 0.9 * sum(map(bool, column.cells)))
    return not hints_at_labels(column.title) and (is_id_title(column.title) or nearly_unique)


def _columns_of_classes(start: TableStart, spare: Sequence[TableColumn]) -> list[TableColumn]:
    """Return the columns that each stand for a class, if all are of 0 and 1."""
    spare = [each for each in spare if each.holds_flags() or not _seems_to_number_groups(each)]
    if start.header is None or len(spare) < 2 or not all(each.holds_flags() for each in spare):
        return []
    ones = {sum(is_yes(row.cell(each.index)) for each in spare) for row in start.rows}
    return [] if ones != {1} and (len(spare) == 2 or start.table.labelled) else spare


def _unclear_labels(start: TableStart, columns: Sequence[TableColumn]) -> Doubt:
    def unlikeliness(column: TableColumn) -> tuple[bool, bool, bool]:
        hinted = hints_at_labels(column.title)
        return not hinted, not _could_hold_classes(column), len(column.values) < 2

    problem = (
        f"{start.table.title}: it is unclear which column holds the labels: "
        f"{some_names(columns, 20)}. Name it with --label-column"
    )
    readings: dict[str, Changes] = {}
    flags = [each for each in columns if each.holds_flags() and each.values]
    titled = any(is_label_title(each.title) for each in columns)
    if start.header is not None and not titled and len(flags) > max(2, len(columns) / 2):
        readings["If each column of 0 and 1 is a class"] = {
            "label_column": [each.option for each in flags]
        }
        columns = [each for each in columns if each not in flags]
    measures = [each for each in columns if each.holds_measures()]
    likely = [each for each in columns if each not in measures and not _holds_ids(each)]
    for each in sorted(likely, key=unlikeliness)[:MOST_OFFERED]:
        readings[f"If the labels are in {each.name}"] = {"label_column": each.option}
    for each in measures[:MOST_OFFERED]:
        changes = {"target_column": each.option, "label_column": NO_LABELS}
        readings[f"If {each.name} is a number to predict"] = changes
    if start.table.labelled:
        readings["If the folders are the classes"] = {"label_from": "top"}
    else:
        readings["If there are no labels"] = {"label_column": NO_LABELS}
    return doubt_of(problem, readings, guess=True)
