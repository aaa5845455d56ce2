"""Pascal VOC's XML, as LabelImg saves it too: one file for each picture."""

import re
from xml.etree.ElementTree import Element

from recordsmith._catalog.names import normalize, shown
from recordsmith._sources.annotated.documents import (
    MAX_SIDECAR_BYTES,
    Broken,
    content,
    in_turn,
    number,
    parse_xml,
)
from recordsmith._sources.annotated.objects import Annotation, Entry, Object, Project
from recordsmith._sources.annotated.sidecars import SidecarPairs
from recordsmith._sources.annotated.tree import Tree

_EDGES = ("xmin", "ymin", "xmax", "ymax")
_YES = ("1", "1.0", "true", "yes")


def read_voc(tree: Tree) -> Project:
    project, files = Project("Pascal VOC XML", has_flags=True), tree.documents(b".xml")
    sidecars = SidecarPairs(files, tree)
    for name, file in in_turn(files):
        entry, data = Entry(name, name), b""
        try:
            root = parse_xml(data := content(file, MAX_SIDECAR_BYTES), tree.encoding)
            if root.tag != "annotation" and root.find("object") is None:
                if sidecars.is_paired(name):
                    raise Broken(f"its root is <{shown(root.tag)}>, and not VOC's <annotation>")
                continue
            entry = Entry(sidecars.picture(name, _text(root, "filename")), name)
            project.entries.append(entry.saying(_annotation(root)))
        except Broken as error:
            if sidecars.is_paired(name) or re.search(rb"<annotation[\s>]", data):
                project.entries.append(sidecars.bad(entry, error))
    return project


def _annotation(root: Element) -> Annotation:
    try:
        size = number(_text(root, "size/width"), ""), number(_text(root, "size/height"), "")
    except Broken:
        size = 0, 0
    objects = root.findall("object") + root.findall("objects/object")
    # Some tools leave one empty <object> in the file of a picture that has none.
    filled = [each for each in objects if "".join(each.itertext()).strip()]
    return Annotation([_object(each, at) for at, each in enumerate(filled, 1)], size)


def _object(element: Element, at: int) -> Object:
    if not (name := normalize(_text(element, "name"))):
        raise Broken(f"object {at} has no name")
    if (box := element.find("bndbox")) is None:
        raise Broken(f"object {at} has no <bndbox>")
    xmin, ymin, xmax, ymax = (number(_text(box, e), f"{e} of object {at}") for e in _EDGES)
    return Object(
        name,
        (xmin, ymin, xmax, ymax),
        difficult=_text(element, "difficult").lower() in _YES,
        truncated=_text(element, "truncated").lower() in _YES,
        view=_text(element, "pose") or "Unspecified",
    )


def _text(element: Element, path: str) -> str:
    return (element.findtext(path) or "").strip()
