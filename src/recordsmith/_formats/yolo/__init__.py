"""YOLO's text files: one for each picture, with a line of fractions for each object."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

from recordsmith._catalog.annotated.documents import (
    Broken,
    decoded,
)
from recordsmith._catalog.annotated.project import Annotation, Project
from recordsmith._catalog.annotated.reading import (
    Scores,
    Sidecar,
    read_sidecars,
)
from recordsmith._catalog.annotated.tree import Tree
from recordsmith._catalog.doubts import Doubt
from recordsmith._catalog.names import parent, shown, stem
from recordsmith._formats.format import AnnotationFormat, Format
from recordsmith._formats.yolo.data_yaml import read_splits
from recordsmith._formats.yolo.lines import (
    is_box_with_landmarks,
    is_oriented_box,
    numbers_of,
    read_line,
    score_place,
)
from recordsmith._formats.yolo.settings import YoloSettings
from recordsmith._text import counted

_LINE = re.compile(rb"\A\s*\d+(\.0*)?(\s+-?([01]|[01]?[.,]\d+|[\d.]+e-\d+)(?!\S)){4}")
_LINES_TO_JUDGE = 200
_MOSTLY = 0.6


def _detect(tree: Tree) -> bool:
    return tree.has_sidecar(b".txt") or tree.has(b".yaml", b".yml")


def _read(tree: Tree) -> Project | None:
    named = tree.documents(b".yaml", b".yml") if len(tree.chosen) == 1 else {}
    files = tree.side_files(b".txt") if named else tree.documents(b".txt")
    files = {name: file for name, file in files.items() if stem(name).lower() != b"classes"}
    if not any(map(tree.finder.has_stem, files)):
        return None
    project = Project(
        FORMAT.name,
        annotation_noun="label file",
        omission_rule="As in YOLO, a picture with no label file has no objects",
        applies_class_names=True,
        box_form="centre and size",
    )
    settings = YoloSettings(tree, named, project)
    labels = _LabelReader(tree, settings)
    read_sidecars(project, files, tree, labels.parse, mark=_LINE, scores=labels.scores)
    project.has_outlines = bool(labels.lengths)
    project.remarks += labels.remarks()
    if not tree.options.trust_shapes:
        labels.doubt_landmarks()
    if tree.options.keypoints:
        settings.give_points()
    project.listed = read_splits(settings.yamls.values(), project)
    if tree.is_partly_chosen and not named:  # The user may have passed over a whole split.
        folders = {parent(entry.picture) for entry in project.entries}
        project.listed = [entry for entry in project.listed if parent(entry.picture) in folders]
        project.faults.clear()
    settings.give_numberings()
    return project


def _lines(text: str) -> Iterator[tuple[int, list[str]]]:
    for at, line in enumerate(text.splitlines(), 1):
        if (words := line.split()) and not words[0].startswith("#"):
            yield at, words


class _LabelReader:
    """Reads label files, and keeps what their lines show only when they are taken together."""

    def __init__(self, tree: Tree, settings: YoloSettings) -> None:
        self._tree, self._settings = tree, settings
        self._words: dict[bytes, int] = {}
        """A hash of the words of each picture's file."""
        self._repeated = 0
        self._polygons: list[tuple[bytes, Sequence[float]]] = []
        """The first lines that were read as polygons, with their files."""
        self.lengths: Counter[int] = Counter()
        """How many polygons there are of each length."""

    def scores(self, data: bytes) -> Scores:
        lines = [numbers_of(words) for _, words in _lines(data.decode(errors="replace"))]
        places = (score_place(line, self._settings.shape) for line in lines)
        return [None if at is None else line[at] for line, at in zip(lines, places, strict=True)]

    def parse(self, file: Sidecar) -> Annotation | None:
        words = hash(tuple(file.data.split()))
        if file.picture:
            self._words[file.picture] = words
            return self._annotation(decoded(file.data, file.encoding), file.name)
        with suppress(Broken):  # A second copy of a picture's labels adds nothing.
            if self._words.get(self._tree.finder.find(stem(file.name), parent(file.name))) == words:
                return None
        return Annotation([]) if _LINE.match(file.data) else None  # Its picture is missing.

    def _annotation(self, text: str, name: bytes) -> Annotation:
        names, shape, objects = self._settings.names_for(name), self._settings.shape, {}
        points = self._tree.options.keypoints
        for at, words in _lines(text):
            try:
                line = numbers_of(words)
                line = line[: score_place(line, shape)] if self._tree.reads_predictions else line
                if line in objects:
                    self._repeated += 1
                    continue
                objects[line] = found = read_line(line, names, shape, points=points)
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

    def doubt_landmarks(self) -> None:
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


FORMAT: AnnotationFormat = Format(name="YOLO text", detect=_detect, read=_read)
