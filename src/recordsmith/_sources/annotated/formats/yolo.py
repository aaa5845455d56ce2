"""YOLO's text files: one for each picture, with a line of fractions for each object."""

import re

from recordsmith._catalog.names import parent, stem
from recordsmith._sources.annotated.documents import (
    MAX_SIDECAR_BYTES,
    Broken,
    content,
    decoded,
    in_turn,
    number,
)
from recordsmith._sources.annotated.formats.yolo_settings import Names, Settings
from recordsmith._sources.annotated.objects import Annotation, Entry, Object, Project, as_outline
from recordsmith._sources.annotated.sidecars import SidecarPairs
from recordsmith._sources.annotated.tree import Tree
from recordsmith._text import counted

YOLO = "YOLO text"

_LINE = re.compile(rb"\s*\d+(\.0*)?(\s+-?[\d.,]+(e-?\d+)?){4}")
_MOST_PAST_EDGE = 2


def read_yolo(tree: Tree, *, points: bool) -> Project:
    project, files = Project(YOLO), tree.documents(b".txt")
    named = tree.documents(b".yaml", b".yml") if len(tree.chosen) == 1 else {}
    if named:
        files = tree.side_files(b".txt")
    files = {name: file for name, file in files.items() if stem(name).lower() != b"classes"}
    sidecars = SidecarPairs(files, tree)
    folders = {parent(name) for name in files if sidecars.is_paired(name)}
    if not folders:
        return project
    settings = Settings(tree, named, project)
    for name, file in in_turn(files):
        entry, data = Entry(name, name), b""
        try:
            if parent(name) in folders:
                data = content(file, MAX_SIDECAR_BYTES)
            entry = Entry(sidecars.picture(name), name)
            annotation = _annotation(decoded(data, tree.encoding), name, settings, points)
            project.has_outlines |= any(each.outline for each in annotation.objects)
            project.entries.append(entry.saying(annotation))
        except Broken as error:
            if sidecars.is_paired(name) or _LINE.match(data):
                project.entries.append(sidecars.bad(entry, error))
    if points:
        project.name_points(settings.point_names)
        if settings.unnamed_pairs:
            project.notices.append(
                "flip_idx is not stored. For the loader to swap points in a flip, give them names "
                "with left and right in the YAML's kpt_names"
            )
    _add_unlabelled(project, settings.splits(), tree, is_part=tree.is_partly_chosen and not named)
    settings.finish()
    return project


def _add_unlabelled(
    project: Project, splits: dict[bytes, list[str]], tree: Tree, *, is_part: bool
) -> None:
    """Give each picture its splits. One with no label file has no objects, if it belongs here."""
    entries = {entry.picture: entry for entry in project.entries}
    folders = {parent(name) for name, entry in entries.items() if not entry.fault}
    pictures = tree.listing.pictures.names.tolist() if folders else []
    listed = {} if is_part else splits  # The user may have passed over a whole split's labels.
    bare = [n for n in pictures if n not in entries and (n in listed or parent(n) in folders)]
    entries |= {name: Entry(name, b"").saying(Annotation([])) for name in bare}
    project.entries = [entry for name, entry in entries.items() if name not in splits]
    project.entries += [e._replace(split=s) for n, e in entries.items() for s in splits.get(n, ())]


def _annotation(text: str, name: bytes, settings: Settings, points: bool) -> Annotation:
    names, objects = settings.names_for(name), []
    for at, line in enumerate(text.splitlines(), 1):
        if (words := line.split()) and not words[0].startswith("#"):
            try:
                objects.append(_object(words, names, settings, points))
            except Broken as error:
                raise Broken(f"line {at}: {error}") from None
    return Annotation(objects, fractions=True)


def _is_pose(values: list[float]) -> bool:
    """Tell a box with keypoints from a polygon by the points' visibilities."""
    seen = values[6::3] if len(values) % 3 == 1 else []
    return {*seen} <= {0, 1, 2} and (2 in seen or len(seen) > 3)


def _object(words: list[str], names: Names, settings: Settings, points: bool) -> Object:
    label, *values = (number(word, "a word") for word in words)
    found, each = Object(names.of(label)), settings.numbers_a_point
    corners = values[:4]
    if len(values) in (4, 4 + each * len(settings.point_names)):
        x, y, width, height = corners
        found.box = x - width / 2, y - height / 2, x + width / 2, y + height / 2
    elif (
        len(values) >= 6 and len(values) % 2 == 0 and not (settings.point_names or _is_pose(values))
    ):
        across, down, corners = values[::2], values[1::2], values
        found.box = min(across), min(down), max(across), max(down)
        found.outline = as_outline([values])
    else:
        raise Broken(
            f"it has {counted(len(words), 'number')}; a box has 5, a polygon 7, 9, 11 or more, and "
            "keypoints need the YAML's kpt_shape"
        )
    if max(map(abs, corners)) > _MOST_PAST_EDGE:
        raise Broken(f"{max(corners, key=abs):g} is no fraction of the picture; is it in pixels?")
    if points and not found.outline:
        found.points = {}
        for point, at in zip(settings.point_names, range(4, len(values), each), strict=False):
            x, y, *seen = values[at : at + each]
            if (seen[0] > 0) if seen else (x > 0 or y > 0) and min(x, y) >= 0:
                found.points[point] = x, y, 1 if seen == [1] else 2
    return found
