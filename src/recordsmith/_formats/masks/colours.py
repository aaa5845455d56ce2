"""Tables that say which colour stands for which class, and the files that name classes."""

import re
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

from recordsmith._catalog.annotated.documents import MAX_YAML_BYTES, Broken, content, decoded
from recordsmith._catalog.annotated.tree import Tree
from recordsmith._catalog.class_names import names_in
from recordsmith._catalog.classes import IGNORED, MAX_ID, ClassNames
from recordsmith._catalog.names import base, normalize, shown
from recordsmith._errors import Error, os_errors
from recordsmith._storage.remote import source_path

_COLOUR = re.compile(
    r"(?<![\w.])(\d{1,3})[\s,;]+(\d{1,3})[\s,;]+(\d{1,3})(?![\w.])(?![\s,;]+\d+(?!\w))"
    r"|#([0-9a-fA-F]{6})\b"
)
_TABLE_FILE = re.compile(rb"colou?r|class|label|palette", re.IGNORECASE)
_NAMES_FILE = re.compile(rb"_?(class(es|_?names)|labels|label_?map)\.(txt|csv)", re.IGNORECASE)
_BLUE_FIRST = re.compile(r"\bb(lue)?\W+g(reen)?\W+r(ed)?\b", re.IGNORECASE)
_ID_COLUMN = re.compile(r"""^\d+[\s,;:"']+""")
_AROUND_NAME = " \t,;:|()[]\"'"


class ColourTable(NamedTuple):
    title: str
    colours: list[int]
    """Each is the number 0xRRGGBB. Its place in the list is its class number."""
    names: list[str]


def given_table(path: str, encoding: str | None) -> ColourTable:
    with os_errors(f"read --colors {shown(path)}"):
        data = source_path(path).read_bytes()
    try:
        return _table(decoded(data, encoding), shown(path))
    except Broken as error:
        raise Error(f"{shown(path)}: {error}") from None


def found_table(trees: Sequence[Tree], read: set[bytes], problems: list[str]) -> ColourTable | None:
    """Find tables such as CamVid's `label_colors.txt` or CVAT's, and unite them if they agree."""
    tables = []
    for name, title, data in _small_files(trees, _TABLE_FILE):
        try:
            tables.append((base(name), _table(decoded(data, trees[0].encoding), title)))
            read.add(name)
        except Broken as error:
            problems.append(f"{title}: {error}")
    if not tables:
        return None
    (kind, first), *others = tables
    for other in (table for name, table in others if name == kind or len(trees) > 1):
        for pair in zip(other.colours, other.names, strict=True):
            if pair[0] not in first.colours and pair[1] not in first.names:
                first.colours.append(pair[0])
                first.names.append(pair[1])
            elif pair not in zip(first.colours, first.names, strict=True):
                raise _disagreement(first.title, other.title, pair[1])
    return first


def found_names(trees: Sequence[Tree], values: Collection[int], read: set[bytes]) -> dict[int, str]:
    """Find lists such as `class_names.txt` that agree, and have a name for each of these values."""
    names: dict[int, str] = {}
    first, remark = "", trees[0].context.remark
    for name, title, data in _small_files(trees, _NAMES_FILE):
        try:
            own = by_value(names_in(data, title, list(map(str, values)), trees[0].encoding))
        except Error as error:
            remark(f"The file {title} names no classes, since {error}")
            continue
        if first and len(trees) == 1 and not first.endswith(shown(base(name))):
            continue
        if others := [each for value, each in own.items() if names.setdefault(value, each) != each]:
            raise _disagreement(first, title, others[0])
        first = first or title
        read.add(name)
    if names and not names.keys() >= set(values):
        return {}
    return names


def _disagreement(one: str, other: str, name: str) -> Error:
    return Error(
        f"{one} and {other} disagree on the class {shown(name)}, so their masks cannot be read "
        "together. Build each part alone, with one table or with --map."
    )


def by_value(given: ClassNames) -> dict[int, str]:
    """Lines count from 0, after LabelMe's `__ignore__`, unless a table gives the numbers."""
    if given.keys and all(key.isdecimal() and int(key) <= MAX_ID for key in given.keys):
        return dict(zip(map(int, given.keys), given.names, strict=True))
    return dict(enumerate(name for name in given.names if name != IGNORED))


def spelled(colour: int) -> str:
    return " ".join(map(str, colour.to_bytes(3)))


def _small_files(
    trees: Sequence[Tree], pattern: re.Pattern[bytes]
) -> Iterator[tuple[bytes, str, bytes]]:
    """Yield each file's name, its title for messages, and its content."""
    for tree in trees:
        files = tree.side_files(b".txt", b".csv", b".tsv")
        for name in sorted(files, key=lambda name: (name.count(b"/"), name)):
            if pattern.search(base(name)) and files[name].sizes[0] <= MAX_YAML_BYTES:
                title = shown(tree.listing.path_of(name) if len(trees) > 1 else name)
                yield name, title, content(files[name], MAX_YAML_BYTES)


def _table(text: str, title: str) -> ColourTable:
    """A line has red, green and blue, or #RRGGBB, before or after the name."""
    table, text = ColourTable(title, [], []), text.replace('"', "")
    blue_first = _BLUE_FIRST.search(text.partition("\n")[0][:1000])
    for at, line in enumerate(map(str.strip, text.splitlines()), 1):
        match = _COLOUR.search(line[:1000])
        if not line or (line.startswith("#") and not (match and match.start() == 0)):
            continue
        if not match and at == 1:
            continue  # It is the header.
        if not match or max(int(each or 0) for each in match.groups()[:3]) > 255:
            raise Broken(f"line {at} has no colour, as in '128 64 128 road'")
        colour = int(match[4], 16) if match[4] else int.from_bytes(map(int, match.groups()[:3]))
        colour = int.from_bytes(colour.to_bytes(3)[::-1]) if blue_first else colour
        if colour in table.colours:
            raise Broken(f"line {at} repeats the colour {spelled(colour)}")
        if len(table.colours) > 255:
            raise Broken("it has more than 256 colours")
        sides = [side.strip(_AROUND_NAME) for side in (line[: match.start()], line[match.end() :])]
        name = next((side for side in sides if not side.isdecimal() and side), "")
        table.names.append(normalize(name) or str(len(table.colours)))
        table.colours.append(colour)
    if not table.colours:
        raise Broken("it has no colours")
    if all(map(_ID_COLUMN.match, table.names)):
        table.names[:] = [_ID_COLUMN.sub("", name) for name in table.names]
    return table
