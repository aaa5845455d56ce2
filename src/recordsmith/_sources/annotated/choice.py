"""Finding out which format a source is in, and choosing where it is in several."""

import re
from collections.abc import Sequence
from dataclasses import dataclass

from recordsmith._catalog.doubts import Doubt
from recordsmith._catalog.names import parent, shown
from recordsmith._errors import Error
from recordsmith._sources.annotated.formats.box_csv import BOX_TABLE, read_box_csv
from recordsmith._sources.annotated.formats.coco import read_coco
from recordsmith._sources.annotated.formats.labelme import read_labelme
from recordsmith._sources.annotated.formats.voc import read_voc
from recordsmith._sources.annotated.formats.yolo import read_yolo
from recordsmith._sources.annotated.objects import Entry, Project
from recordsmith._sources.annotated.tree import Tree
from recordsmith._sources.pictures.trees.listing import count_suffixes
from recordsmith._storage.remote import SourcePath, without_dots
from recordsmith._text import counted, some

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

    annotations: str | None
    renumber: bool
    keep_unannotated: bool
    voc_task: bytes
    """Of VOC's `ImageSets`, the lists in this folder come first."""
    outlines: bool
    points: bool = False


def choose_format(tree: Tree, options: ObjectOptions) -> tuple[Project, list[Project]]:
    """Return the format that has what is wanted for most pictures, and the others."""
    projects = [
        read_coco(tree, outlines=options.outlines, points=options.points),
        read_voc(tree),
        read_yolo(tree, points=options.points),
        read_labelme(tree, points=options.points),
        read_box_csv(tree),
    ]

    def worth(project: Project) -> tuple[bool, bool, int]:
        has_outlines, has_points = project.has_outlines, bool(project.point_names)
        return options.outlines and has_outlines, options.points and has_points, len(_good(project))

    if not (usable := sorted(filter(_good, projects), key=worth, reverse=True)):
        raise _nothing_found(tree, projects)
    best, *others = usable
    elsewhere = set().union(*map(_good, others))
    best.entries = [each for each in best.entries if each.origin or each.picture not in elsewhere]
    if bare := sorted({each.picture for each in best.entries if not each.origin}):
        best.notices.append(
            f"there is no label file for {counted(len(bare), 'picture')}, such as "
            f"{shown(bare[0])}. As in YOLO, such a picture has no objects"
        )
    for other in others:
        more = len(_good(other) - _good(best))
        extra = f", for {counted(more, 'picture')} left out here" if more else ""
        best.notices.append(
            f"the source has {other.format} too ({origins(other.entries)}){extra}. Only its "
            f"{best.format} is read; --annotations PATH chooses"
        )
    return best, others


def origins(entries: Sequence[Entry], *, folders: bool = False) -> str:
    """Name the files that these entries are from, or their folders if they are many."""
    names = sorted({entry.origin for entry in entries} - {b""})
    if folders or len(names) > 3 or 1 < len(names) == len(entries):
        names = sorted(set(map(parent, names)))
    return some([shown(name) or _TOP_FOLDER for name in names], 3)


def format_and_origins(project: Project) -> str:
    where = origins(project.entries)
    return project.format if where == _TOP_FOLDER else f"{project.format} ({where})"


def _good(project: Project) -> set[bytes]:
    return {entry.picture for entry in project.entries if entry.origin and not entry.fault}


def _nothing_found(tree: Tree, projects: list[Project]) -> Error:
    of_tables = [text for each in projects if each.format == BOX_TABLE for text in each.notices]
    for name, file in list(tree.documents(b".xml", b".json").items())[:20]:
        start = next(file.read())[:1_000_000]
        for tool, mark in _OTHER_TOOLS.items():
            if mark.search(start):
                return Error("\n".join([f"{shown(name)} is {tool}", *of_tables[:1]]))
    faults = [entry for project in projects for entry in project.entries if entry.fault]
    notices = [notice for project in projects for notice in project.notices]
    path = tree.listing.path
    if faults:
        lines = [f"\n  {shown(entry.picture)}  {entry.fault}" for entry in faults[:5]]
        problem = f"no annotation can be used:{''.join(lines)}"
        if not any("no such picture" in str(entry.fault) for entry in faults):
            return Error(problem)
    elif notices and notices[0] in of_tables:
        return Error(notices[0])
    elif notices:
        problem = notices[0].removeprefix("left out ")
    elif not len(tree.listing.pictures):
        problem = f"{shown(path)} holds no pictures"
    elif tree.is_partly_chosen and len(tree.chosen) == 1:
        return NothingFound(f"{shown(tree.chosen.names.tolist()[0])} is none of {_FORMATS}")
    else:
        kinds = [f"{n:,} {kind}" for kind, n in count_suffixes(tree.chosen).most_common() if kind]
        problem = f"found no {_FORMATS} for the pictures in {shown(path)}"
        problem += f", only {some(kinds)}" if kinds else ""
    if len(tree.listing.pictures) or tree.context.options.root:
        kind = Error if faults or notices else NothingFound
        return kind(f"{problem}\nIf they lie apart, add --annotations PATH or --root DIR.")
    above = [without_dots(path / up) for up in ("..", "../..")]
    roots = [{"root": str(each)} for each in above if _has_pictures_folder(each)]
    return Doubt(f"{problem}\nSay where the pictures are, with --root DIR", "To do so", *roots)


def _has_pictures_folder(folder: SourcePath) -> bool:
    """Only such a folder is tried out, since listing another may take as long as a whole disk."""
    return any((folder / name).is_dir() for name in ("images", "JPEGImages", "img", "Images"))
