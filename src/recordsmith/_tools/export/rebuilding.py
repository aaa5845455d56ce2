"""The options with which `images` gives an export's records again."""

from typing import Any

from recordsmith._sample import keys
from recordsmith._tools.export.columns import Columns


def kept_columns(columns: Columns, with_name: bool) -> list[str]:
    """A typed column fills its empty cells, so one that some records lack gets no type."""
    kept = [
        field.column if field.optional else f"{field.column}:{field.kind}"
        for field in columns.fields.values()
        if not field.is_list and field.kind != "bytes" and field.column.isprintable()
        if field.column not in (keys.LABEL, keys.TEXT)
    ]
    return [*kept, f"{keys.FILENAME}:text"] if with_name and columns.name else kept


def second_picture(columns: Columns) -> str | None:
    """Return the key of a pair's second picture, if that is all that there is beside the first."""
    masks = map(keys.roles(columns.schema).get, (keys.MASK, keys.CLASS_MAP))
    others = list(columns.pictures)[1:]
    if len(others) != 1 or others[0] in masks or any(k.several for k in columns.pictures.values()):
        return None
    return others[0]


def column_options(columns: Columns, class_names: list[str]) -> dict[str, Any]:
    """A field that looks like a column of splits must not divide the exported splits again."""
    options = {"split_column": "none"} if columns.fields else {}
    if not columns.label:
        return {**options, "label_column": "none"}
    return {**options, "label_column": "label", "class_names": class_names or None}
