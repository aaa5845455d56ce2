"""Finding out which format a source is in, and choosing where it is in several."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace

from recordsmith._catalog.annotated.passed_over import doubt_other_format, doubt_unread
from recordsmith._catalog.annotated.project import Entry, Project
from recordsmith._catalog.annotated.splits import with_file_splits
from recordsmith._catalog.annotated.tree import Tree
from recordsmith._catalog.doubts import Doubt
from recordsmith._catalog.names import parent, shown
from recordsmith._catalog.trees.listing import count_suffixes
from recordsmith._errors import Error
from recordsmith._formats.box_csv import read_box_csv
from recordsmith._formats.coco import read_coco
from recordsmith._formats.labelme import read_labelme
from recordsmith._formats.voc import read_voc
from recordsmith._formats.yolo import read_yolo
from recordsmith._storage.remote import SourcePath, without_dots
from recordsmith._text import some

_TOP_FOLDER = "the top folder"
_FORMATS = "COCO JSON, VOC XML, YOLO label files, LabelMe JSON or CSV of boxes"
_EXPORT = "Export the project as COCO, and give that."
_OTHER_TOOLS = {
    f"CVAT's own XML. {_EXPORT}": re.compile(rb"<annotations>\s*<(version|meta|image|track)"),
    f"Label Studio's own JSON. {_EXPORT}": re.compile(rb'"from_name"|"original_width"'),
    "dlib's own XML. Convert it to a CSV of file,left,top,width,height,label, and give that.": (
        re.compile(rb"<images>\s*<image\s[^<>]*\bfile=")
    ),
}


class NothingFound(Error):
    """The source holds no annotations of the kind that is wanted."""


@dataclass(frozen=True, kw_only=True)
class ObjectOptions:
    """What a recipe wants of a source's objects."""

    renumber: bool
    boxes: bool
    outlines: bool


def choose_format(tree: Tree, options: ObjectOptions) -> tuple[Project, list[Project]]:
    """Return the format that has what is wanted for most pictures, and the others."""
    projects, points = _read_formats(tree, options), tree.context.options.keypoints
    predictions = [name for project in projects for name in project.predictions]
    if predictions and not any(map(_good, projects)):
        if not tree.is_named:
            raise Doubt(
                f"{_titles(predictions[:1])} holds a model's predictions: each box has a score or "
                "confidence, and perhaps a track's id, or they lie in Ultralytics' runs/",
                "To take them as the truth",
                tree.naming(predictions[0]),
            )
        projects, predictions = _read_formats(replace(tree, reads_predictions=True), options), []

    def worth(project: Project) -> tuple[bool, bool, bool]:
        has_objects = any(entry.classes for entry in project.entries)
        has_outlines, has_points = project.has_outlines, bool(project.point_names)
        return has_objects, options.outlines and has_outlines, points and has_points

    usable = sorted(filter(_good, projects), key=lambda p: (worth(p), len(_good(p))), reverse=True)
    if not usable:
        raise _nothing_found(tree, projects)
    best = usable[0]
    for project in projects:
        doubt_unread(project.unread, best, tree)
    for other in usable[1:]:
        if worth(other) == worth(best):
            doubt_other_format(best, other, tree)
            best.remarks.append(f"Passed over {format_and_origins(other)}, which adds no object")
    if predictions:
        best.predictions = predictions
        best.remarks.append(f"Passed over the predictions in {_titles(predictions)}")
    return best, [project for project in projects if project is not best]


def _read_formats(tree: Tree, options: ObjectOptions) -> list[Project]:
    outlines, points = options.outlines, tree.context.options.keypoints
    projects = [
        read_coco(tree, outlines=outlines, points=points),
        read_voc(tree),
        read_yolo(tree, points=points),
        read_labelme(tree, points=points),
        read_box_csv(tree),
    ]
    for project in projects:
        if not project.per_picture:
            project.entries = with_file_splits(project.entries)
    return projects


def _titles(names: Sequence[bytes]) -> str:
    return some([shown(name) or _TOP_FOLDER for name in names], 3)


def origins(entries: Sequence[Entry], *, folders: bool = False) -> str:
    """Name the files that these entries are from, or their folders if they are many."""
    names = sorted({entry.origin for entry in entries} - {b""})
    if folders or len(names) > 3 or 1 < len(names) == len(entries):
        names = sorted(set(map(parent, names)))
    return _titles(names)


def format_and_origins(project: Project) -> str:
    where = origins(project.entries)
    return project.format if where == _TOP_FOLDER else f"{project.format} ({where})"


def _good(project: Project) -> set[bytes]:
    return {entry.picture for entry in project.entries if entry.origin and not entry.fault}


def _nothing_found(tree: Tree, projects: list[Project]) -> Error:
    unread = [each for project in projects for each in project.unread]
    of_tables = [each.problem for each in unread if each.objects is not None]
    for name, file in list(tree.documents(b".xml", b".json").items())[:20]:
        start = next(file.read())[:1_000_000]
        for tool, mark in _OTHER_TOOLS.items():
            if mark.search(start):
                return Error("\n".join([f"{shown(name)} is {tool}", *of_tables[:1]]))
    faults = [entry for project in projects for entry in project.entries if entry.fault]
    path = tree.listing.path
    if faults:
        lines = [f"\n  {shown(entry.picture)}  {entry.fault}" for entry in faults[:5]]
        problem = f"no annotation can be used:{''.join(lines)}"
        if not any("no such picture" in str(entry.fault) for entry in faults):
            return Error(problem)
    elif of_tables:
        return Error(of_tables[0])
    elif unread:
        problem = unread[0].problem
    elif not len(tree.listing.pictures):
        problem = f"{shown(path)} holds no pictures"
    elif tree.is_partly_chosen and len(tree.chosen) == 1:
        return NothingFound(f"{shown(tree.chosen.names.tolist()[0])} is none of {_FORMATS}")
    else:
        kinds = [f"{n:,} {kind}" for kind, n in count_suffixes(tree.chosen).most_common() if kind]
        problem = f"found no {_FORMATS} for the pictures in {shown(path)}"
        problem += f", only {some(kinds)}" if kinds else ""
    if len(tree.listing.pictures) or tree.context.options.root:
        kind = Error if faults or unread else NothingFound
        return kind(f"{problem}\nIf they lie apart, add --annotations PATH or --root DIR.")
    above = [without_dots(path / up) for up in ("..", "../..")]
    roots = [{"root": str(each)} for each in above if _has_pictures_folder(each)]
    return Doubt(f"{problem}\nSay where the pictures are, with --root DIR", "To do so", *roots)


def _has_pictures_folder(folder: SourcePath) -> bool:
    """Only such a folder is tried out, since listing another may take as long as a whole disk."""
    return any((folder / name).is_dir() for name in ("images", "JPEGImages", "img", "Images"))
