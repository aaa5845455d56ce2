"""YOLO's text files: one for each picture, with a line of fractions for each object."""

import re
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from functools import partial

from recordsmith._catalog.annotated.documents import (
    MAX_SIDECAR_BYTES,
    Broken,
    content,
    decoded,
    in_turn,
)
from recordsmith._catalog.annotated.predictions import Scores, without_predictions
from recordsmith._catalog.annotated.project import Annotation, Entry, Project
from recordsmith._catalog.annotated.sidecars import SidecarPairs
from recordsmith._catalog.annotated.tree import Tree
from recordsmith._catalog.doubts import Doubt
from recordsmith._catalog.names import parent, shown, stem
from recordsmith._formats.yolo.lines import (
    is_box_with_landmarks,
    is_oriented_box,
    numbers_of,
    read_line,
    score_place,
)
from recordsmith._formats.yolo.settings import PointShape, Settings
from recordsmith._storage.files import Files
from recordsmith._text import counted

YOLO = "YOLO text"

_LINE = re.compile(rb"\s*\d+(\.0*)?(\s+-?([01]|[01]?[.,]\d+|[\d.]+e-\d+)(?!\S)){4}")
_LINES_TO_JUDGE = 200
_MOSTLY = 0.6


def read_yolo(tree: Tree, *, points: bool) -> Project:
    project, files = Project(YOLO, box_form="centre and size"), tree.documents(b".txt")
    named = tree.documents(b".yaml", b".yml") if len(tree.chosen) == 1 else {}
    if named:
        files = tree.side_files(b".txt")
    files = {name: file for name, file in files.items() if stem(name).lower() != b"classes"}
    if not any(map(tree.finder.has_stem, files)):
        return project
    settings = Settings(tree, named, project)
    files = without_predictions(files, partial(_scores, settings.shape), tree, project)
    labels = _Labels(tree, settings, points)
    project.entries = list(labels.entries(files))
    project.has_outlines = bool(labels.lengths)
    project.remarks += labels.remarks()
    if not tree.context.options.trust_shapes:
        labels.refuse_landmarks()
    if points:
        settings.give_points()
    project.listed = [
        Entry(picture, b"", split) for picture, own in settings.splits().items() for split in own
    ]
    if tree.is_partly_chosen and not named:  # The user may have passed over a whole split.
        folders = {parent(entry.picture) for entry in project.entries}
        project.listed = [entry for entry in project.listed if parent(entry.picture) in folders]
        project.faults.clear()
    settings.give_numberings()
    return project


def _scores(shape: PointShape, data: bytes) -> Scores:
    try:
        lines = [numbers_of(words) for _, words in _lines(data.decode(errors="replace"))]
    except Broken:
        return []  # Such a file names the classes, or says something else.
    return [None if (at := score_place(line, shape)) is None else line[at] for line in lines]


def _lines(text: str) -> Iterator[tuple[int, list[str]]]:
    for at, line in enumerate(text.splitlines(), 1):
        if (words := line.split()) and not words[0].startswith("#"):
            yield at, words


class _Labels:
    """Reads label files, and keeps what their lines show only when they are taken together."""

    def __init__(self, tree: Tree, settings: Settings, points: bool) -> None:
        self._tree, self._settings, self._points = tree, settings, points
        self._repeated = 0
        self._polygons: list[tuple[bytes, Sequence[float]]] = []
        """The first lines that were read as polygons, with their files."""
        self.lengths: Counter[int] = Counter()
        """How many polygons there are of each length."""

    def entries(self, files: Mapping[bytes, Files]) -> Iterator[Entry]:
        sidecars, texts = SidecarPairs(files, self._tree), {}
        for name, file in in_turn({n: file for n, file in files.items() if sidecars.is_paired(n)}):
            entry = Entry(sidecars.picture(name), name)
            try:
                data = content(file, MAX_SIDECAR_BYTES)
                texts[entry.picture] = hash(tuple(data.split()))
                yield entry.saying(self._annotation(decoded(data, self._tree.encoding), name))
            except Broken as error:
                yield sidecars.bad(entry, error)
        others = {n: file for n, file in files.items() if not sidecars.is_paired(n)}
        for name, file in in_turn(others):
            if file.sizes[0] > MAX_SIDECAR_BYTES or not _LINE.match(data := next(file.read())):
                continue
            with suppress(Broken):  # A second copy of a picture's labels adds nothing.
                twin = self._tree.finder.find(stem(name), parent(name))
                if texts.get(twin) == hash(tuple(data.split())):
                    continue
            try:
                sidecars.picture(name)
            except Broken as error:
                yield Entry(name, name).bad(error)

    def _annotation(self, text: str, name: bytes) -> Annotation:
        names, shape, objects = self._settings.names_for(name), self._settings.shape, {}
        for at, words in _lines(text):
            try:
                line = numbers_of(words)
                line = line[: score_place(line, shape)] if self._tree.reads_predictions else line
                if line in objects:
                    self._repeated += 1
                    continue
                objects[line] = found = read_line(line, names, shape, self._points)
            except Broken as error:
                raise Broken(f"line {at}: {error}") from None
            if found.outline:
                self.lengths[len(line)] += 1
                if len(self._polygons) < _LINES_TO_JUDGE:
                    self._polygons.append((name, line))
        return Annotation(list(objects.values()), fractions=True)

    def remarks(self) -> Iterator[str]:
        if self._repeated:
            yield f"Left out {counted(self._repeated, 'line')} that a label file has twice"
        if self.lengths:
            oriented = all(is_oriented_box(line) for _, line in self._polygons)
            kind = "oriented boxes" if oriented and len(self.lengths) == 1 else "polygons"
            count = counted(self.lengths.total(), "line")
            yield f"Read {count} as {kind}, and not as upright boxes"

    def refuse_landmarks(self) -> None:
        """Raise if lines of one length seem to be boxes with landmarks."""
        if len(self.lengths) != 1:
            return
        marked = [name for name, line in self._polygons if is_box_with_landmarks(line)]
        if len(marked) > _MOSTLY * len(self._polygons):
            (length,) = self.lengths
            count = (length - 5) // 2
            doubt = Doubt(
                f"the lines of {shown(marked[0])} and others have {length} numbers, which look "
                f"like a box with {counted(count, 'landmark')} or keypoints of two numbers each, "
                f"but no YAML file says kpt_shape: [{count}, 2]",
                "If they are boxes with landmarks",
                {"landmarks": count},
            )
            if not any(-1 in line for _, line in self._polygons):
                doubt.otherwise("If they are polygons", {"trust_shapes": True})
            raise doubt
