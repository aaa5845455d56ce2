"""Pascal VOC's XML, as LabelImg saves it too: one file for each picture."""

import re
from xml.etree.ElementTree import Element

from recordsmith._catalog.annotated.documents import (
    MAX_SIDECAR_BYTES,
    Broken,
    content,
    has_decimal_commas,
    in_turn,
    is_set,
    number,
    parse_xml,
)
from recordsmith._catalog.annotated.predictions import Scores, without_predictions
from recordsmith._catalog.annotated.project import (
    CROWD_FLAGS,
    Annotation,
    Entry,
    Object,
    Project,
    around_turned,
)
from recordsmith._catalog.annotated.sidecars import SidecarPairs
from recordsmith._catalog.annotated.tree import Tree
from recordsmith._catalog.names import normalize, shown

_EDGES = ("xmin", "ymin", "xmax", "ymax")
_SCORE = re.compile(rb"<(?:score|conf|confidence)>\s*(\d*\.?\d+)")


def read_voc(tree: Tree) -> Project:
    project = Project("Pascal VOC XML", has_flags=True)
    files = without_predictions(tree.documents(b".xml"), _scores, tree, project)
    sidecars = SidecarPairs(files, tree)
    for name, file in in_turn(files):
        entry, data = Entry(name, name), b""
        try:
            root = parse_xml(data := content(file, MAX_SIDECAR_BYTES), tree.encoding)
            if root.tag != "annotation" and root.find("object") is None:
                if sidecars.is_paired(name):
                    raise Broken(f"its root is <{shown(root.tag)}>, and not VOC's <annotation>")
                continue
            entry = entry.saying(_annotation(root))
            picture = sidecars.picture(name, _text(root, "filename"))
            project.entries.append(entry._replace(picture=picture))
        except Broken as error:
            if sidecars.is_paired(name) or re.search(rb"<annotation[\s>]", data):
                project.entries.append(sidecars.bad(entry, error))
    return project


def _scores(data: bytes) -> Scores:
    matches = map(_SCORE.search, data.split(b"<object>")[1:])
    return [float(match[1]) if match else None for match in matches]


def _annotation(root: Element) -> Annotation:
    try:
        size = number(_text(root, "size/width"), ""), number(_text(root, "size/height"), "")
    except Broken:
        size = 0, 0
    objects = root.findall("object") + root.findall("objects/object")
    # Some tools leave one empty <object> in the file of a picture that has none.
    filled = [each for each in objects if "".join(each.itertext()).strip()]
    commas = has_decimal_commas(text.strip() for text in root.itertext() if "," in text)
    return Annotation([_object(each, at, commas) for at, each in enumerate(filled, 1)], size)


def _object(element: Element, at: int, commas: bool) -> Object:
    if not (name := normalize(_text(element, "name"))):
        raise Broken(f"object {at} has no name")
    if (edges := element.find("bndbox")) is None:
        raise Broken(f"object {at} has no <bndbox>")
    xmin, ymin, xmax, ymax = (
        number(_text(edges, edge), f"{edge} of object {at}", decimal_commas=commas)
        for edge in _EDGES
    )
    box = xmin, ymin, xmax, ymax
    values = {child.tag: child.text for child in element}
    for each in element.iter("attribute"):  # CVAT writes these.
        values[_text(each, "name").lower()] = _text(each, "value")
    # The box of an outline was measured when that had been turned.
    if (turn := values.get("rotation")) and "polygon" not in values:
        box = around_turned(box, number(turn, f"the rotation of object {at}"))
    return Object(
        name,
        box,
        crowd=any(is_set(values[flag]) for flag in values.keys() & CROWD_FLAGS),
        difficult=is_set(values.get("difficult")),
        truncated=is_set(values.get("truncated")),
        view=_text(element, "pose") or "Unspecified",
    )


def _text(element: Element, path: str) -> str:
    return (element.findtext(path) or "").strip()
