"""Lists that can be read, but probably do not mean what they seem to."""

import re
from collections.abc import Sequence

from recordsmith._catalog.catalog import Label
from recordsmith._catalog.doubts import Doubt
from recordsmith._catalog.names import shown
from recordsmith._errors import Error
from recordsmith._sources.pictures.context import NO_LABELS, Context
from recordsmith._sources.pictures.tables.table import Row, Table
from recordsmith._text import shell_word

_FEW = 20
_DECIMAL = re.compile(rb"[-+]?\d*[.,]\d*[1-9]\d*(e[-+]?\d+)?", re.IGNORECASE)
_NUMBER = re.compile(rb"[-+]?[\d.,]+(e[-+]?\d+)?", re.IGNORECASE)
_PIXEL_TITLE = re.compile(r"pixel[ _]?\d+|\d+x\d+", re.IGNORECASE)
_PIXELS_IN_A_CELL = re.compile(r"(\d{1,3} ){255,}\d{1,3}")


def refuse_pixels(table: Table, sample: Sequence[Row]) -> None:
    """Raise if the rows hold the pictures themselves, as numbers."""
    if not sample:
        return
    titles, last = table.header or sample[0].cells, sample[-1].cells
    titled = sum(bool(_PIXEL_TITLE.fullmatch(title)) for title in titles) >= 16
    if titled or (len(last) > 256 and all(cell.isdecimal() for cell in last)):
        raise Error(
            f"the rows of {table.title} hold pixels, not the paths of pictures. The recipes for "
            f"digits read such a file:\n"
            f"  recordsmith build classwise {shell_word(table.title)} -o OUT"
        )
    if any(map(_PIXELS_IN_A_CELL.fullmatch, last)):
        raise Error(
            f"the rows of {table.title} hold pixels, not the paths of pictures. In Python, "
            "recordsmith.recipes.Custom with pictures= can store them."
        )


def mention_odd_labels(labels: Sequence[Label], title: str, context: Context) -> None:
    """Give a hint if the labels of the column `title` look like measurements, ids or lists."""
    names = {label for label in labels if isinstance(label, bytes) and label}
    kept = [*context.options.keep_columns, title]
    decimals = sum(bool(_DECIMAL.fullmatch(name)) for name in names)
    if decimals > _FEW and all(map(_NUMBER.fullmatch, names)):
        problem = f"the {len(names):,} different labels look like measurements, not classes"
        changes = {"label_column": NO_LABELS, "keep_columns": kept}
        context.hint(Doubt(problem, "To store them as numbers", changes))
    elif len(labels) == len(names) > _FEW:
        problem = "no two pictures have the same label"
        context.hint(Doubt(problem, "If those are not classes", {"label_column": NO_LABELS}))
    elif not context.options.label_separator and (separator := _separator_in(names)):
        example = min(name for name in names if separator in name)
        problem = f"each label is taken as one class, even '{shown(example)}'"
        changes = {"label_separator": separator.decode()}
        context.hint(Doubt(problem, "If a picture has several labels", changes))


def _separator_in(names: set[bytes]) -> bytes | None:
    """Find a sign that joins labels which also occur alone, or in many combinations."""
    for separator in (b"|", b";", b",", b"+", b" "):
        if joined := [name.split(separator) for name in names if separator in name]:
            parts = {part.strip(b" []'\"") for each in joined for part in each}
            alone = {name.strip(b" []'\"") for name in names if separator not in name}
            if separator == b" " and sum(map(len, joined)) > 4 * len(joined):
                continue  # Those are sentences.
            if separator == b"|" or len(parts) < len(joined) or 2 * len(parts & alone) > len(parts):
                return separator
    return None
