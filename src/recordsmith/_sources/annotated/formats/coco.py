"""COCO's JSON: one file for each split, perhaps with captions and keypoints in two more."""

import math
import re
from collections import Counter, defaultdict
from typing import Any

import msgspec

from recordsmith._catalog.classes import is_background
from recordsmith._catalog.names import base, normalize, parent, raw, shown
from recordsmith._errors import Error
from recordsmith._sources.annotated.documents import Broken, content, json_bytes, number, parse_json
from recordsmith._sources.annotated.objects import NO_OUTLINE, Annotation, Entry, Object, Project
from recordsmith._sources.annotated.splits import split_of_cell, split_of_file
from recordsmith._sources.annotated.tree import Tree
from recordsmith._storage.files import Files
from recordsmith._text import counted

MAX_BYTES = 16_000_000_000
Id = int | float | str | None
_FLAGS = ("difficult", "truncated")
_KIND = re.compile(rb"instances|person_keypoints|captions")
_WITHOUT_OBJECTS = re.compile(rb"image_info|panoptic_|stuff_")
_LOOKS_LIKE_ONE = re.compile(rb'"(?:images|categories)"\s*:')
_NAMED_LIKE_ONE = re.compile(rb"annot|coco|instances", re.IGNORECASE)


class _Picture(msgspec.Struct, gc=False):
    id: Id
    file_name: str | None = None
    filename: str | None = None
    coco_url: str | None = None
    width: Id = None
    height: Id = None


class _Category(msgspec.Struct):
    id: Id
    name: Id = None
    supercategory: Any = None
    keypoints: list[Id] | None = None


class _Document(msgspec.Struct):
    images: list[_Picture]
    annotations: list[msgspec.Raw] | None = None
    categories: list[_Category] | None = None
    info: Any = None


class _Owner(msgspec.Struct, gc=False):
    image_id: Id


class _Item(msgspec.Struct, gc=False):
    id: Id = None
    category_id: Id = None
    bbox: list[float] | None = None
    segmentation: msgspec.Raw = NO_OUTLINE
    area: float | None = None
    iscrowd: bool | None = None
    keypoints: list[float] | None = None
    caption: str | None = None
    attributes: Any = None


def read_coco(tree: Tree, *, outlines: bool, points: bool) -> Project:
    project, beside = Project("COCO JSON"), tree.side_files(b".json")
    files = tree.documents(b".json")
    for name in sorted(files, key=lambda name: (not base(name).startswith(b"instances"), name)):
        kind = _KIND.match(base(name))
        kinds = [b"instances", b"person_keypoints", b"captions"] if kind else []
        family = [parent(name) + _KIND.sub(each, base(name), 1) for each in kinds]
        at = family.index(name) if family else 0
        if not files.keys().isdisjoint(family[:at]):
            continue  # It is read with that file, if at all.
        if _WITHOUT_OBJECTS.match(base(name)) and len(files) > 1:
            continue
        if not (main := _File.open(name, files[name], tree)):
            continue
        wanted = [each for each in family[at + 1 :] if points or each != family[1]]
        others = [_File.open(each, beside[each], tree) for each in wanted if each in beside]
        _add(project, main, list(filter(None, others)), tree, outlines, points)
    return project


class _File:
    def __init__(self, name: bytes, document: _Document) -> None:
        self.name, self.pictures, self.info = name, document.images, document.info
        self.categories = {_text(each.id): each for each in document.categories or ()}
        self.names = {
            key: normalize(_text(each.name)) or key for key, each in self.categories.items()
        }
        self.used: set[str] = set()
        self.has_flags = False
        self._items: dict[str, list[msgspec.Raw]] = defaultdict(list)
        decode = msgspec.json.Decoder(_Owner).decode
        for at, item in enumerate(document.annotations or ()):
            try:
                self._items[_text(decode(item).image_id)].append(item)
            except (msgspec.ValidationError, UnicodeDecodeError) as error:
                raise Broken(f"annotations[{at}]: {shown(error)}") from None

    @classmethod
    def open(cls, name: bytes, file: Files, tree: Tree) -> "_File | None":
        """Return None for JSON of another kind."""
        data = b""
        try:
            data = json_bytes(data := content(file, MAX_BYTES), tree.encoding)
            if b'"annotations"' in data and _LOOKS_LIKE_ONE.search(data):
                return cls(name, parse_json(data, _Document))
            if _NAMED_LIKE_ONE.search(base(name)) or _LOOKS_LIKE_ONE.search(data):
                parse_json(data, msgspec.Raw)
        except Broken as error:
            if not data or _NAMED_LIKE_ONE.search(base(name)) or _LOOKS_LIKE_ONE.search(data):
                raise Error(f"{shown(name)}: {error}") from None
        return None

    def take(self, picture: _Picture) -> list[_Item]:
        items = self._items.pop(_text(picture.id), ())
        try:
            return parse_json(b"[%s]" % b",".join(items), list[_Item])
        except Broken as error:
            raise Broken(f"the annotations with image_id {shown(picture.id)}: {error}") from None

    def discard(self, picture: _Picture) -> None:
        self._items.pop(_text(picture.id), None)

    def left_over(self) -> int:
        return sum(map(len, self._items.values()))

    def object(self, item: _Item, outlines: bool, points: bool) -> Object:
        self.used.add(key := _text(item.category_id))
        if not key or (self.names and key not in self.names):
            raise Broken(f"an object has the category {shown(key or None)}, which is not listed")
        area = item.area if item.area and item.area > 0 else None
        found = Object(self.names.get(key, key), area=area, crowd=bool(item.iscrowd))
        attributes = item.attributes if isinstance(item.attributes, dict) else {}
        if "difficult" in attributes:
            self.has_flags = True
            found.difficult, found.truncated = (attributes.get(k) in (1, "true") for k in _FLAGS)
            found.view = str(attributes.get("pose") or found.view)
        if item.bbox:
            if len(item.bbox) != 4:
                raise Broken(f"a bbox has {len(item.bbox)} numbers, not 4")
            x, y, width, height = item.bbox
            found.box = x, y, x + width, y + height
            if turn := attributes.get("rotation"):
                found.box = _around_turned(x, y, width, height, number(turn, "a rotation"))
        if (outlines or not area or not item.bbox) and len(item.segmentation) > len("null"):
            found.outline = item.segmentation
        found.points = self.points(item) if points else None
        return found

    def points(self, item: _Item) -> dict[str, tuple[float, float, int]]:
        values = item.keypoints or []
        names = self.point_names(_text(item.category_id), len(values) // 3)
        if values and len(values) != 3 * len(names):
            raise Broken(f"an object has {len(values)} numbers for {len(names)} keypoints")
        triples = zip(names, values[::3], values[1::3], values[2::3], strict=False)
        return {name: (x, y, 1 if seen == 1 else 2) for name, x, y, seen in triples if seen > 0}

    def point_names(self, key: str, count: int) -> list[str]:
        category = self.categories.setdefault(key, _Category(key))
        category.keypoints = category.keypoints or [*range(count)]
        names = list(map(_text, category.keypoints))
        return names if len(set(names)) == len(names) else [f"{n} {i}" for i, n in enumerate(names)]

    def numbering(self) -> dict[str, int]:
        """Leave out an unused background or Roboflow's parent at 0, and all that is no number."""
        names = dict(self.names or {key: key for key in sorted(self.used)})
        if "0" in names and "0" not in self.used:
            others = (each for key, each in self.categories.items() if key != "0")
            parents = {normalize(str(each.supercategory)) for each in others}
            if is_background(names["0"]) or names["0"] in parents:
                del names["0"]
        numbers: dict[str, int] = {}
        for key in sorted(names, key=lambda key: key not in self.used):
            numbers.setdefault(names[key], int(key) if re.fullmatch(r"\d{1,18}", key) else -1)
        return numbers


def _add(
    project: Project, main: _File, others: list[_File], tree: Tree, outlines: bool, points: bool
) -> None:
    title, entries, info = shown(main.name), [], main.info if isinstance(main.info, dict) else {}
    split = split_of_file(main.name) or split_of_cell(str(info.get("split") or ""))
    misleads = info.get("contributor") == "Label Studio"
    pictures = {(_text(p.id), p.file_name or p.filename or p.coco_url): p for p in main.pictures}
    uses, found = Counter(id for id, _ in pictures), 0
    for (id, typed), picture in pictures.items():
        entry = Entry(raw(typed or f"picture {id}"), main.name, split, id=id)
        try:
            entry = entry._replace(picture=tree.finder.find(entry.picture, main.name))
            found += 1
            items, more = main.take(picture), [(each, each.take(picture)) for each in others]
            if uses[id] > 1:
                raise Broken(f"another picture has the id {shown(id)} too")
            boxed = [item for item in items if item.caption is None or item.bbox]
            objects = [main.object(item, outlines, points) for item in boxed]
            for file, extra in more:
                _join_points(file, extra, boxed, objects)
                items += extra
            captions = [item.caption for item in items if item.caption is not None]
            project.has_outlines |= any(each.outline for each in objects)
            project.has_captions |= bool(captions)
            size = _size(picture)
            entry = entry.saying(
                Annotation(objects, size, size_misleads=misleads, captions=captions)
            )
        except Broken as error:
            main.discard(picture)
            entry = entry.bad(f"{title}: {error}")
        entries.append(entry)
    if not found:
        if entries:
            first = shown(entries[0].picture)
            project.notices.append(f"left out {title}: none of its pictures is here, as {first}")
        return
    if orphans := main.left_over():
        count = counted(orphans, "annotation")
        project.notices.append(f"left out {count} of {title}, whose image_id it does not list")
    numbers = main.numbering()
    ids_by_name = Counter(map(main.names.get, main.used))
    if twice := [name for name, ids in ids_by_name.items() if name and ids > 1]:
        project.notices.append(f"{title} has several ids for {shown(twice[0])}; they become one")
    project.entries += entries
    project.has_flags |= main.has_flags
    project.numberings.append(numbers)
    for file in main, *others:
        project.also_read.add(file.name)
        project.name_points(
            n for key in file.categories if points for n in file.point_names(key, 0)
        )


def _join_points(
    file: _File, extra: list[_Item], items: list[_Item], objects: list[Object]
) -> None:
    """Give each object the points of its twin in the file of keypoints. Ids alone may repeat."""
    for twin in (each for each in extra if each.keypoints):
        likeness = [(item.bbox == twin.bbox, _text(item.id) == _text(twin.id)) for item in items]
        if not any(best := max(likeness, default=(False, False))):
            raise Broken(f"{shown(file.name)} has keypoints for an object that is not here")
        objects[likeness.index(best)].points = file.points(twin)


def _around_turned(
    x: float, y: float, width: float, height: float, degrees: float
) -> tuple[float, float, float, float]:
    """CVAT gives a rotated box as it was before it was turned about its centre."""
    # Rounded, since the last bit of a sine differs between machines.
    cos, sin = (round(abs(f(math.radians(degrees))), 9) for f in (math.cos, math.sin))
    across, down = (width * cos + height * sin) / 2, (width * sin + height * cos) / 2
    x, y = x + width / 2, y + height / 2
    return x - across, y - down, x + across, y + down


def _size(picture: _Picture) -> tuple[float, float]:
    sides = _text(picture.width), _text(picture.height)
    width, height = (float(s) if re.fullmatch(r"\d{1,12}(\.\d*)?", s) else 0.0 for s in sides)
    return width, height


def _text(value: Id) -> str:
    """Give 7, 7.0 and "7" one spelling."""
    if isinstance(value, float) and value.is_integer():
        return str(int(value))
    return "" if value is None else str(value)
