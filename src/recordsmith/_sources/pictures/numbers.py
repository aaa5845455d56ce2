"""Whether a column of a list holds numbers, however a spreadsheet has formatted them."""

import re
from collections.abc import Sequence
from dataclasses import replace

from recordsmith._arrays import Spans
from recordsmith._sources.pictures.collection import KeptColumn
from recordsmith._sources.pictures.names import shown
from recordsmith._sources.pictures.survey import Notice

_INTEGER = re.compile(rb"[-+]?\d+")
_NUMBER = re.compile(rb"[-+]?((\d+\.?\d*|\.\d+)(e[-+]?\d+)?|inf|nan)", re.IGNORECASE)
_GAP = rb"\.| |\xc2\xa0|\xe2\x80\xaf"
_WITH_POINT = re.compile(rb"[-+]?(\d+|[1-9]\d{0,2}(,\d{3})+)(\.\d+)?")
_WITH_COMMA = re.compile(rb"[-+]?(\d+|[1-9]\d{0,2}((%s)\d{3})+)(,\d+)?([eE][-+]?\d+)?" % _GAP)


def plain_numbers(cells: list[bytes], decimal_comma: bool) -> list[bytes]:
    """Rewrite 1,250.5 or 1.250,5 as 1250.5, if the whole column has only one reading."""
    values = set(cells) - {b""}
    with_point = all(map(_WITH_POINT.fullmatch, values))
    if with_point and any(b"," in value and b"." in value for value in values):
        return [cell.replace(b",", b"") for cell in cells]
    has_comma = decimal_comma and any(b"," in value for value in values)
    if has_comma and not with_point and all(map(_WITH_COMMA.fullmatch, values)):
        return [re.sub(_GAP, b"", cell).replace(b",", b".") for cell in cells]
    return cells


def typed_column(key: str, cells: Sequence[bytes], notice: Notice) -> KeptColumn:
    values = set(cells) - {b""}
    kept = KeptColumn("bytes", b"" in cells, Spans.of_strings(cells))
    if all(map(_INTEGER.fullmatch, values)):
        if all(len(value) < 100 and -(1 << 63) <= int(value) < 1 << 63 for value in values):
            return replace(kept, kind="int64")
        notice(f"the column {shown(key)} is stored as text, since it does not fit in 64 bits")
    elif not (odd := [value for value in values if not _NUMBER.fullmatch(value)]):
        return replace(kept, kind="float")
    elif any(_NUMBER.fullmatch(value.replace(b",", b".")) for value in values):
        notice(f"the column {shown(key)} is stored as text, since {shown(min(odd))} is no number")
    return kept
