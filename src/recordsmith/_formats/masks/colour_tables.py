"""Tables that give each class of the masks a colour, as CamVid, CVAT and ITK-SNAP write them."""

import csv
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from recordsmith._catalog.annotated.documents import Broken
from recordsmith._catalog.names import normalize, shown
from recordsmith._errors import Error
from recordsmith._imaging.masks import MAX_VALUES
from recordsmith._sample.keys import IGNORE

_COLOUR = re.compile(
    r"(?<![\w.])(?P<numbers>\d{1,5}(?:[\s,;]+\d{1,5}){2,})(?![\w.])"
    r"([\s,;]+[01]?\.\d+(?:\s+[01]\s+[01]\b)?)?"
    r"|#(?P<hex>[0-9a-fA-F]{6})(?:[0-9a-fA-F]{2})?\b"
)
"""A row of three or more numbers, perhaps with an alpha as a fraction, or else #RRGGBB."""
_EXPONENT = re.compile(r"(?<![\w.#])\d(\.\d+)?[eE][-+]\d\d\b")
_HEADER = re.compile(r"(?!#).*\b(g|green\W+(red|blue)|rgb|hex|colou?r)\b", re.IGNORECASE)
_NO_CLASS = re.compile(r"#|[,;]*$|total[,;\t]", re.IGNORECASE)
_AFTER_COLOUR = re.compile(r"\b(b|blue|r|red)\W+(a|alpha|opacity|id|index)\b", re.IGNORECASE)
_BLUE_FIRST = re.compile(r"\bb(lue)?\W+g(reen)?\W+r(ed)?\b", re.IGNORECASE)
_ID_COLUMN = re.compile(r"""^(\d{1,9})[\s,;:"']+""")
_DELIMITER = re.compile(r"[,;\t]")
_ID_TITLE = re.compile(
    r"(?i:class|label|(class|label|train|pixel)?[ _]?(ids?|idx|index|key|value|number)|.*[ _]id)"
    r"|.*[a-z]Id"
)
_NAME_TITLE = re.compile(r"(class|label)([ _]?name)?|name", re.IGNORECASE)
_WHOLE_NUMBER = re.compile(r"-?\d{1,9}")
_AROUND_NAME = " \t,;:|()[]\"'"
_LONGEST_LINE = 1000


class Disagreement(Error):
    """Two files of the source or sources give its masks' values or colours other classes."""

    def __init__(self, one: str, other: str, what: str) -> None:
        super().__init__(
            f"{one} and {other} disagree on {what}, so their masks cannot be read together. Give "
            "each part as a source of its own, as in train=DIR val=DIR, with a name for each of "
            "its classes and no --map. Or build each alone."
        )


@dataclass(frozen=True)
class ColourTable:
    """The classes of masks that hold either their colours or their ids."""

    title: str
    classes: Mapping[int, tuple[int, str]]
    """Each class number's colour, as 0xRRGGBB, and its name. Classes may share a colour."""
    id_names: Mapping[int, str]
    """The name of each value, for masks that hold ids."""
    disputed: Mapping[int, str] = field(default_factory=dict)
    """The ids that another table gives to another class, with that table's title."""

    @cached_property
    def numbers(self) -> dict[int, list[int]]:
        """The numbers of the classes that have each colour."""
        numbers: dict[int, list[int]] = {}
        for number, (colour, _) in sorted(self.classes.items()):
            numbers.setdefault(colour, []).append(number)
        return numbers

    @cached_property
    def names(self) -> dict[int, str]:
        return {number: name for number, (_, name) in sorted(self.classes.items())}

    def with_classes_of(self, other: "ColourTable") -> "ColourTable":
        """Append the classes that only the other table has, or raise if it contradicts this one."""
        classes = dict(self.classes)
        for _, (colour, name) in sorted(other.classes.items()):
            if colour not in self.numbers and name not in self.names.values():
                classes[max(classes) + 1] = colour, name
            elif (colour, name) not in self.classes.values():
                raise Disagreement(self.title, other.title, f"the class {shown(name)}")
        id_names = {**other.id_names, **self.id_names}
        disputed = {n: other.title for n, name in other.id_names.items() if id_names[n] != name}
        return ColourTable(self.title, classes, id_names, {**disputed, **self.disputed})


class TitledColumns(NamedTuple):
    """A table's column of names, and each of its columns of ids by its title."""

    names: Sequence[str]
    ids: Mapping[str, Sequence[int]]

    def names_by(self, title: str) -> dict[int, str]:
        """Name the ids of one column. Classes with one id share their names."""
        shared: dict[int, list[str]] = {}
        for number, name in zip(self.ids[title], self.names, strict=True):
            shared.setdefault(number, []).append(name)
        return {n: " + ".join(names) for n, names in shared.items() if n >= 0 and n != IGNORE}


def titled_columns(text: str) -> TitledColumns:
    """Find the names and ids of a CSV or TSV table by the titles in its first line, if any."""
    lines = [line[:_LONGEST_LINE] for line in text.splitlines() if line.strip()]
    if not (lines and (delimiter := _DELIMITER.search(lines[0]))):
        return TitledColumns((), {})
    titles, *rows = (
        next(csv.reader([line], delimiter=delimiter[0], skipinitialspace=True)) for line in lines
    )
    if any(len(row) != len(titles) for row in rows):
        return TitledColumns((), {})
    ids, texts = {}, {}
    for title, cells in zip(map(normalize, titles), zip(*rows, strict=True), strict=False):
        if not all(_WHOLE_NUMBER.fullmatch(cell.strip()) for cell in cells):
            texts[title] = list(map(normalize, cells))
        elif _ID_TITLE.fullmatch(title):
            ids[title] = list(map(int, cells))
    names = next((texts[title] for title in texts if _NAME_TITLE.fullmatch(title)), None)
    return TitledColumns(names, ids) if names and ids else TitledColumns((), {})


def spell_colour(colour: int) -> str:
    return " ".join(map(str, colour.to_bytes(3)))


def parse_colour_table(text: str, title: str) -> ColourTable:
    """Parse a table whose lines have red, green and blue, or #RRGGBB, before or after the name."""
    header, lines = _header_and_lines(text)
    rows = [re.findall(r"\d+", match["numbers"] or "") for match in lines.values()]
    if all(re.match(r"\d+\W+[^\W\d]", match.string[: match.start()]) for match in lines.values()):
        header += " b,a" * (len(rows[0]) == 4)  # The id comes before the name, as in 3D Slicer.
    is_first = _is_colour_first(header, next(iter(lines.values())))
    start, ids = _columns([list(map(int, row)) for row in rows], header, is_first=is_first)
    colours, names = [], []
    for (at, match), row in zip(lines.items(), rows, strict=True):
        levels = list(bytes.fromhex(match["hex"]) if match["hex"] else map(int, row[start:][:3]))
        if max(levels) > 255:
            raise _no_colour(at)
        colours.append(int.from_bytes(levels, "little" if _BLUE_FIRST.search(header) else "big"))
        names.append(_name_beside(match, row[:start]))
    if all(leading := list(map(_ID_COLUMN.match, names))):
        ids = [int(match[1]) for match in leading if match]
        names = [_ID_COLUMN.sub("", name) for name in names]
    if len((titled := titled_columns(text)).names) == len(colours):
        distinct = (own for own in titled.ids.values() if len(set(own)) == len(own))
        names, ids = list(titled.names), next((own for own in distinct if min(own) >= 0), ids)
    return _numbered(title, colours, names, ids)


def _numbered(title: str, colours: list[int], names: list[str], ids: Sequence[int]) -> ColourTable:
    """Number the classes by the `ids` if a class map can hold those, and else by their lines."""
    has_ids = len(set(ids)) == len(names)
    # The long tables of 3D Slicer and FreeSurfer start with black for 0. Other long files are data.
    if len(names) > IGNORE + 1 and not (has_ids and ids[0] == colours[0] == 0):
        raise Broken(f"it has more than {IGNORE + 1} colours")
    lines = range(len(names))
    numbers = ids if has_ids and max(ids) <= IGNORE else lines
    classes = {
        number: (colour, name or str(number))
        for number, colour, name in zip(numbers, colours, names, strict=True)
    }
    # Lines stand for ids only if nothing speaks against it: other ids, or a repeated colour.
    if not has_ids and (ids or len(set(colours)) < len(colours)):
        return ColourTable(title, classes, {})
    id_names = {n: name or str(n) for n, name in zip(ids or lines, names, strict=True)}
    return ColourTable(title, classes, id_names)


def _header_and_lines(text: str) -> tuple[str, dict[int, re.Match[str]]]:
    """Return the line that titles the columns, and each class's colour by its line's number."""
    header, lines = "", dict[int, re.Match[str]]()
    for at, line in enumerate(map(str.strip, text.replace('"', "").splitlines()), 1):
        line = _EXPONENT.sub(lambda number: f"{float(number[0]):g}", line[:_LONGEST_LINE])
        match = _COLOUR.search(line)
        if not (match or lines) and (at == 1 or _HEADER.match(line)):
            header = line
        elif not _NO_CLASS.match(line) or (line[:1] == "#" and match and match.start() == 0):
            if not match:
                raise _no_colour(at)
            if len(lines) >= MAX_VALUES:
                raise Broken(f"it has more than {IGNORE + 1} colours")
            lines[at] = match
    if not lines:
        raise Broken("it has no colours")
    return header, lines


def _no_colour(line: int) -> Broken:
    return Broken(f"line {line} has no colour, as in '128 64 128 road'")


def _name_beside(colour: re.Match[str], numbers_before: Sequence[str]) -> str:
    """Give the text before a line's colour or else after it, unless that is only a number."""
    before, after = colour.string[: colour.start()], colour.string[colour.end() :]
    if re.search(r"\w $", before):  # As in `class 1`.
        before += " ".join(numbers_before)
    sides = (side.strip(_AROUND_NAME) for side in (before, after))
    return normalize(next((side for side in sides if side and not side.isdecimal()), ""))


def _is_colour_first(header: str, numbers: re.Match[str]) -> bool:
    """Tell whether a line's first three numbers stand under the titles of red, green and blue."""
    before = numbers.string[: numbers.start()]
    if re.search(r"[^\s,;] *$", before):  # The first number ends a name, as in `class 1`.
        return False
    column = len(_DELIMITER.findall(before))
    titles = [title.strip().lower() for title in _DELIMITER.split(header)[column:][:3]]
    return sorted(titles) in (["b", "g", "r"], ["blue", "green", "red"])


def _columns(
    rows: Sequence[Sequence[int]], header: str, *, is_first: bool
) -> tuple[int, Sequence[int]]:
    """Find where the colour starts in rows of numbers, and their ids if they have any."""
    lengths, is_after = set(map(len, rows)), _AFTER_COLOUR.search(header)
    if lengths in ({7}, {4, 7}):  # ITK-SNAP has an id, and then an alpha and two flags.
        return 1, [row[0] for row in rows]
    if len(lengths) > 1 or min(lengths) < 4:
        return 0 if is_after else -3, []
    first, _, _, fourth, *more = zip(*rows, strict=True)

    def are_ids(column: Sequence[int]) -> bool:
        small = set(column) - {IGNORE}
        return len(set(column)) == len(rows) and any(small) and max(small) <= 4 * len(rows)

    def is_alpha(column: Sequence[int]) -> bool:
        return set(column) <= {0, 255} or len(set(column[len(rows) > 2 :])) == 1

    if re.search(r"\b(id|idx|index)\W+(r|red)\b", header, re.IGNORECASE):
        return 1, first
    if is_first and (more or not is_after):
        # Numbers of unknown meaning may be what grey masks hold, so the lines are then no ids.
        later = [fourth, *more]
        unknown = [] if all(map(is_alpha, later)) else [IGNORE] * len(rows)
        return 0, next(filter(are_ids, later), unknown)
    if more:
        return (1, first) if is_alpha(more[0]) else (-3, [])
    if not is_after and are_ids(first):
        return 1, first
    if are_ids(fourth) or (is_after and is_after[2].lower() in ("id", "index")):
        return 0, fourth
    if is_after or is_alpha(fourth):
        return 0, []
    if list(first) == sorted(set(first)):
        return 1, first
    raise Broken("its lines have four numbers; add a first line such as 'id,r,g,b' or 'r,g,b,a'")
