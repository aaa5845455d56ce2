"""A table with a row for each box, such as `filename,width,height,class,xmin,ymin,xmax,ymax`."""

import re
from collections import defaultdict
from collections.abc import Iterator
from itertools import chain, islice

from recordsmith._catalog.names import is_picture, is_utf8, normalize, raw, shown
from recordsmith._sources.annotated.documents import Broken, number
from recordsmith._sources.annotated.objects import Annotation, Entry, Object, Project
from recordsmith._sources.annotated.splits import split_of_cell, split_of_file
from recordsmith._sources.annotated.tree import Tree
from recordsmith._sources.pictures.tables.formats import read_table
from recordsmith._sources.pictures.tables.table import Row, listed_table
from recordsmith._sources.pictures.tables.text import not_utf8
from recordsmith._sources.pictures.trees.lookup import ListedTree
from recordsmith._sources.pictures.trees.resolver import PathResolver
from recordsmith._text import some

_EDGES = ("xmin", "ymin", "xmax", "ymax")
_CORNER_AND_SIZE = ("xmin", "ymin", "w", "h")
_MORE_CORNERS = ("x3", "y3", "x4", "y4")
_TITLES = {
    "path": "filename file imagepath imgpath filepath path imagename imagenames imgname "
    "image img imageid frame id",
    "class": "class classname label labelname category categoryname name classid categoryid "
    "type celltype",
    "width": "width imagewidth imgwidth",
    "height": "height imageheight imgheight",
    "split": "split set subset",
    "xmin": "xmin x1 left",
    "ymin": "ymin y1 top",
    "xmax": "xmax x2 right",
    "ymax": "ymax y2 bottom",
    "x": "x cx xc xcenter xcentre centerx centrex",
    **{name: name for name in _MORE_CORNERS},
}
"""Of several titles for one column, the first that a table has counts."""
_RETINANET = {"path": 0, "xmin": 1, "ymin": 2, "xmax": 3, "ymax": 4, "class": 5}
_USUAL = {name: at for at, name in enumerate(["path", "width", "height", "class", *_EDGES])}
_NOTHING = ("", "-1", "-1.0", "nan")
_ONLY_CLASS = "object"
_SIZES = {"w": "w", "width": "w", "h": "h", "height": "h"}
_HOW_TO_MEND = (
    ". A box needs its corners, or xmin,ymin,w,h in that order. If x and y are its top left "
    "corner, rename them xmin and ymin; if they are its centre, xmin is x - w/2 and ymin is y - h/2"
)
BOX_TABLE = "a table of boxes"


def read_box_csv(tree: Tree) -> Project:
    project, resolver = Project(BOX_TABLE), PathResolver(ListedTree(tree.listing, b""))
    for name, file in tree.documents(b".csv", b".tsv", b".xlsx").items():
        if name.lower().endswith(b".xlsx") and len(tree.chosen) > 1:
            continue  # A workbook needs an extra, so it is read only if the user names it.
        rows = read_table(listed_table(file, shown(name)), tree.context, resolver).rows
        columns, rows = _columns(rows)
        if missing := [each for each in ("path", *_box_keys(columns)) if each not in columns]:
            if columns.keys() > {"path"} or "xmin" in columns:
                how = _HOW_TO_MEND if missing != ["path"] and columns.keys() & {"x", "xmin"} else ""
                project.notices.append(f"{shown(name)} has no column {some(missing)}{how}")
            continue
        by_picture: dict[tuple[str, str], list[Row]] = defaultdict(list)
        for row in rows:
            by_picture[row.cell(columns["path"]), row.cell(columns.get("split"))].append(row)
        if _sizes_are_of_boxes(chain.from_iterable(by_picture.values()), columns):
            columns = {key: at for key, at in columns.items() if key not in ("width", "height")}
        _add(project, name, columns, by_picture, tree)
    return project


def _columns(rows: Iterator[Row]) -> tuple[dict[str, int], Iterator[Row]]:
    """Find the columns that a table of boxes can have. Return the rows of data too."""
    first = next(rows, Row(0, []))
    titles = [re.sub(r"[\W_]|bbox|box", "", cell.lower()) for cell in first.cells]
    columns = _titled(titles)
    if columns.keys() & _EDGES == {"xmin", "ymin"}:
        # A width elsewhere in the row may well be the picture's.
        after = max(columns["xmin"], columns["ymin"]) + 1
        sizes = {
            _SIZES.get(title, ""): at for at, title in enumerate(titles[after : after + 2], after)
        }
        if sizes.keys() == {"w", "h"}:
            columns = _titled([*titles[:after], "", "", *titles[after + 2 :]]) | sizes
    if columns.keys() >= {"path", *_box_keys(columns)}:
        return columns, rows
    for usual in _RETINANET, _USUAL:
        if len(first.cells) == len(usual) and is_picture(raw(first.cells[0])):
            numbers = [first.cells[at] for key, at in usual.items() if key in _EDGES]
            if all(re.fullmatch(r"[-+\d.e]*", cell) for cell in numbers):
                return usual, chain([first], rows)
    return columns, rows


def _titled(titles: list[str]) -> dict[str, int]:
    return {
        column: titles.index(found)
        for column, names in _TITLES.items()
        if (found := next((name for name in names.split() if name in titles), None))
    }


def _box_keys(columns: dict[str, int]) -> tuple[str, ...]:
    return _CORNER_AND_SIZE if "w" in columns else _EDGES


def _sizes_are_of_boxes(rows: Iterator[Row], columns: dict[str, int]) -> bool:
    def fits(row: Row) -> bool:
        keys = "width", "xmin", "xmax"
        width, left, right = (number(row.cell(columns.get(key)), key) for key in keys)
        return abs(right - left - width) <= 1

    try:
        return all(map(fits, islice(rows, 100)))
    except Broken:
        return False


def _add(
    project: Project,
    name: bytes,
    columns: dict[str, int],
    by_picture: dict[tuple[str, str], list[Row]],
    tree: Tree,
) -> None:
    found: dict[Entry, list[Row]] = defaultdict(list)  # One picture may be spelled in two ways.
    for (typed, part), rows in by_picture.items():
        entry = Entry(raw(typed), name, split_of_cell(part) or split_of_file(name))
        try:
            found[entry._replace(picture=tree.finder.find(raw(typed), name))] += rows
        except Broken as error:
            project.entries.append(entry.bad(f"{shown(name)}: line {rows[0].line}: {error}"))
    annotations = {}
    for entry, rows in found.items():
        try:
            annotations[entry] = _annotation(rows, columns, shown(name))
        except Broken as error:
            project.entries.append(entry.bad(f"{shown(name)}: {error}"))
    corners = [max(one.box) for each in annotations.values() for one in each.objects if one.box]
    fractions = bool(corners) and max(corners) < 1.5 and any(value % 1 for value in corners)
    for entry, annotation in annotations.items():
        annotation.fractions = fractions
        project.entries.append(entry.saying(annotation))
    if corners and "class" not in columns:
        project.notices.append(f"{shown(name)} has no column class, so all are '{_ONLY_CLASS}'")


def _annotation(rows: list[Row], columns: dict[str, int], title: str) -> Annotation:
    objects, sizes, keys = [], set(), _box_keys(columns)
    for row in rows:
        sides = [row.cell(columns.get(side)) or "0" for side in ("width", "height")]
        sizes.add(tuple(number(side, f"line {row.line}: the size") for side in sides))
        label = row.cell(columns["class"]) if "class" in columns else _ONLY_CLASS
        if not is_utf8(raw(label)):
            raise not_utf8(f"{title}, line {row.line}")
        if all(row.cell(columns[key]).lower() in _NOTHING for key in keys):
            continue
        box = [number(row.cell(columns[key]), f"line {row.line}: {key}") for key in keys]
        if keys is _CORNER_AND_SIZE:
            box[2:] = box[0] + box[2], box[1] + box[3]
        if all(key in columns for key in _MORE_CORNERS):
            box += [number(row.cell(columns[k]), f"line {row.line}: {k}") for k in _MORE_CORNERS]
            box = [min(box[::2]), min(box[1::2]), max(box[::2]), max(box[1::2])]
        if label.lower() in _NOTHING:
            if any(box):
                raise Broken(f"line {row.line}: a box has no class")
            continue
        objects.append(Object(normalize(label), (box[0], box[1], box[2], box[3])))
    if len(sizes) > 1:
        raise Broken(f"the rows from line {rows[0].line} on give it several sizes")
    width, height = sizes.pop()
    return Annotation(objects, (width, height) if "width" in columns else None)
