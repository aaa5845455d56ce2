"""What a cell of a table holds: a number, a yes or no, or a mark for no value."""

import re

import numpy as np

from recordsmith._text import whole_number
from recordsmith._tfrecord.decode import Kind

_ERROR = re.compile(r"#(N/?[ADVB]|[A-ZÀ-Ý¡¿/0]{3,}[!?])")
_NO_VALUE = frozenset(["na", "n/a", "n.a.", "<na>", "nan", "null", "none", "?", "-", "\\n"])
_YES = re.compile(r"1([.,]0+)?(e\+?0+)?|true|yes", re.IGNORECASE)
_NO = re.compile(r"(0|-1)([.,]0+)?(e\+?0+)?|false|no|", re.IGNORECASE)
_POINT = re.compile(r"(-?\d+)\.0")
_INTEGER = re.compile(rb"[-+]?\d+")
_NUMBER = re.compile(rb"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|nan)", re.IGNORECASE)
_FORMATTED_NUMBER = re.compile(rb"[-+]?[.,]?\d[\d.,]*(e[-+]?\d+)?", re.IGNORECASE)
_FRACTION = re.compile(rb"[-+]?\d*[.,]\d*[1-9]\d*(e[-+]?\d+)?|[-+]?[\d.]+e-\d+", re.IGNORECASE)
_PADDED = re.compile(rb"0\d")
_GAP = rb"\.| |\xc2\xa0|\xe2\x80\xaf"
_WITH_POINT = re.compile(rb"[-+]?(\d+|[1-9]\d{0,2}(,\d{3})+)(\.\d+)?")
_WITH_COMMA = re.compile(rb"[-+]?(\d+|[1-9]\d{0,2}((%s)\d{3})+)(,\d+)?([eE][-+]?\d+)?" % _GAP)
_LARGEST_FLOAT = float(np.finfo(np.float32).max)
_LEAST_DISTINCT = 0.95


def is_error(cell: str) -> bool:
    """Tell whether a spreadsheet's formula has failed, as in #N/A and #VALUE!, in any language."""
    return cell[:1] == "#" and bool(_ERROR.fullmatch(cell))


def is_no_value(cell: str) -> bool:
    """Tell whether a cell has what programs and people write where they have no value."""
    return cell.lower() in _NO_VALUE or is_error(cell)


def is_yes(cell: str) -> bool:
    return bool(_YES.fullmatch(cell))


def is_flag(cell: str) -> bool:
    return bool(_YES.fullmatch(cell) or _NO.fullmatch(cell))


def is_number(cell: bytes) -> bool:
    """Tell whether `float` can read a cell."""
    return bool(_NUMBER.fullmatch(cell))


def is_finite(cell: bytes) -> bool:
    """Tell whether a cell is a number that a float32 can hold."""
    return is_number(cell) and abs(float(cell)) <= _LARGEST_FLOAT


def looks_numeric(cell: bytes) -> bool:
    """Tell whether a cell is a number in some country's format, such as 1.250,5."""
    return bool(_FORMATTED_NUMBER.fullmatch(cell))


def has_fraction(cell: bytes) -> bool:
    """Tell whether a cell is a number that is not whole, with a decimal point or comma."""
    return bool(_FRACTION.fullmatch(cell))


def without_point(cell: str) -> str:
    """Take 3.0 for 3."""
    return cell[:-2] if _POINT.fullmatch(cell) else cell


def plain_numbers(cells: list[bytes], *, decimal_comma: bool) -> list[bytes]:
    """Rewrite 1,250.5 or 1.250,5 as 1250.5, if the whole column has only one reading."""
    values = {cell for cell in set(cells) if cell and not is_no_value(cell.decode())}
    with_point = all(map(_WITH_POINT.fullmatch, values))
    if with_point and any(b"," in value and b"." in value for value in values):
        return [cell.replace(b",", b"") for cell in cells]
    has_comma = decimal_comma and any(b"," in value for value in values)
    if has_comma and not with_point and all(map(_WITH_COMMA.fullmatch, values)):
        return [re.sub(_GAP, b"", cell).replace(b",", b".") for cell in cells]
    return cells


def as_kind(cell: bytes, kind: Kind) -> bytes | None:
    """Spell a cell as a number of this kind. Return None if it is none, and b"" for no value."""
    if not cell or is_no_value(cell.decode()):
        return b""
    if kind == "float":
        return cell if is_number(cell) else None
    size = whole_number(cell[1:] if cell[:1] in b"+-" else cell)
    fits = size is not None and size < (1 << 63) + cell.startswith(b"-")
    return cell.partition(b".")[0] if fits else None


def kind_of(values: set[bytes], *, floats: bool) -> Kind:
    """Choose the narrowest kind in which a column's values stay distinct.

    With `floats`, the table says that even whole numbers are such.
    """
    if not all(map(is_number, values)) or any(map(_PADDED.match, values)):
        return "bytes"
    whole = [as_kind(value, "int64") for value in values]
    if all(map(_INTEGER.fullmatch, values)) and not (floats and values):
        return "int64" if all(whole) else "bytes"
    exact = np.unique(np.array(list(map(float, values))))
    with np.errstate(over="ignore"):
        stored = exact.astype(np.float32)
    if all(whole):
        return "float" if np.array_equal(stored, exact) else "int64"
    # Among many measurements, a few always round to the same float32.
    return "float" if len(np.unique(stored)) >= _LEAST_DISTINCT * len(exact) else "bytes"
