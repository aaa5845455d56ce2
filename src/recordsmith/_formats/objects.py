"""Opening a source of objects for a recipe: its format, its splits, its classes and its ids."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from itertools import count, islice
from typing import cast

import numpy as np

from recordsmith._arrays import Spans
from recordsmith._catalog import classes
from recordsmith._catalog.annotated.misread import doubt_crowds, refuse_misread
from recordsmith._catalog.annotated.points import Points, joined_points
from recordsmith._catalog.annotated.project import Annotation, Entry, Project
from recordsmith._catalog.annotated.splits import from_lists, into_splits, with_splits_of
from recordsmith._catalog.annotated.table import collect, each_source, with_class_sets
from recordsmith._catalog.annotated.tree import Tree
from recordsmith._catalog.annotated.unannotated import ask_about, few_among_labelled, unannotated
from recordsmith._catalog.catalog import Catalog, Fault, KeptColumn, Pictures
from recordsmith._catalog.class_names import read_names
from recordsmith._catalog.context import Context
from recordsmith._catalog.doubts.classes import refuse_unseen
from recordsmith._catalog.names import shown, text
from recordsmith._catalog.splits import rank, split_in
from recordsmith._errors import Error
from recordsmith._formats.choice import (
    NothingFound,
    ObjectOptions,
    choose_format,
    format_and_origins,
    origins,
)
from recordsmith._formats.coco import COCO
from recordsmith._formats.yolo import YOLO
from recordsmith._storage.remote import SourcePath
from recordsmith._text import some

SOURCE_ID = "image/source_id"
MAX_SOURCE_ID = 1 << 24
"""EfficientDet parses the id as float32, which holds no larger one exactly."""


@dataclass(frozen=True)
class ObjectCatalog(Catalog):
    points: Points = field(default_factory=Points)
    is_voc: bool = False
    has_captions: bool = False


def with_objects(options: ObjectOptions, context: Context) -> ObjectCatalog:
    """Read each picture's `Annotation`."""
    projects: list[Project] = []

    def read(path: SourcePath, context: Context) -> Catalog:
        tree = Tree.open(path, context.options.annotations, context)
        project, others = choose_format(tree, options)
        if options.outlines and not project.has_outlines:
            problem = "has only boxes, and no polygons or RLE to make masks from"
            raise NothingFound(f"{_title(project, context)} {problem}")
        if context.options.keypoints and not project.point_names:
            raise Error(f"--keypoints: {_title(project, context)} has none")
        projects.append(project)
        return _read_project(project, others, tree, options)

    source = each_source(read, context)
    for error in (context.columns.missing or {}).values():
        raise error
    is_voc = any(project.has_flags for project in projects)
    has_captions = any(project.has_captions for project in projects)
    if not has_captions and not any(part.present() for part in source.splits.values()):
        raise Error(
            f"no picture has an object in {source.layout}, so no model could learn from it. For "
            "labels of whole pictures, use `recordsmith build images`."
        )
    if context.options.crowds == "auto":
        doubt_crowds(source)
    points = joined_points(projects)
    source = _numbered(_with_source_ids(source, context), projects, options, context)
    rules = ascii((list(points.names), is_voc, has_captions))
    rules += ascii(points) if points.mirrored or points.titles else ""
    splits = {name: replace(part, rules=rules) for name, part in source.splits.items()}
    return ObjectCatalog(
        **vars(replace(source, splits=splits)),
        points=points,
        is_voc=is_voc,
        has_captions=has_captions,
    )


def _title(project: Project, context: Context) -> str:
    return format_and_origins(project) + (f" of {context.split}" if context.split else "")


def _read_project(
    project: Project, others: Sequence[Project], tree: Tree, options: ObjectOptions
) -> Catalog:
    entries, lists, layout = project.entries, project.listed, format_and_origins(project)
    splitting = lists
    if not lists and not any(entry.split for entry in entries):
        lists = from_lists(tree, project, b"Main/" if options.boxes else b"Segmentation/")
        every = ([entry for entry in own if entry.split] for own in (p.entries for p in others))
        if splitting := lists or next(filter(None, every), []):
            layout += f", with the splits of {origins(splitting)}"
            project.also_read |= {entry.origin for entry in splitting}
    blank = [
        Entry(name, b"").saying(Annotation([])) for name in _blank(project, others, lists, tree)
    ]
    splits = into_splits(with_splits_of(entries + blank, splitting), tree)
    scored = [shown(name) for name in project.predictions if split_in(name) == "train"]
    if scored and "train" not in splits:
        raise Error(
            f"only {some(scored)} could be the split train, and its boxes have scores, as a "
            "model's predictions do. To train on them, give train=SOURCE and one for each other "
            "split."
        )
    source = collect(splits, tree, project, layout, _complete)
    if not tree.context.options.trust_shapes:
        form = project.box_form if options.boxes else None
        for split, pictures in source.splits.items():
            refuse_misread(pictures, tree.context.split or split, form)
    return source


def _blank(
    project: Project, others: Sequence[Project], lists: Sequence[Entry], tree: Tree
) -> list[bytes]:
    """Return the pictures with no annotation that are stored, as having no objects."""
    covered = {entry.picture for entry in project.entries}
    listed = {entry.picture for entry in lists}
    left = {*unannotated(tree, project.entries), *(entry.picture for entry in project.listed)}
    pictures, few = sorted(filter(tree.admits, left - covered)), []
    options = tree.context.options
    if not covered & listed or not (covered <= listed or any(e.split == "train" for e in lists)):
        lists = []  # They only hold some pictures out, and say nothing of the rest.
    if project.format == YOLO and not (options.keep_unannotated or options.drop_unannotated):
        elsewhere = {entry.picture for other in others for entry in other.entries}
        few = few_among_labelled([n for n in pictures if n not in elsewhere], covered, lists)
        if few:
            project.remarks.append(
                f"As in YOLO, a picture with no label file has no objects: "
                f"{some(list(map(shown, few)), 3)}"
            )
    # COCO's files list their pictures, and so does a table that is named as one split's.
    is_of_splits = tree.is_named and all(entry.split for entry in project.entries)
    if not lists:
        lists = [e for each in (project, *others) if each.format == COCO for e in each.entries]
    if not lists and is_of_splits:
        lists = project.entries
    lacking = "label file" if project.format == YOLO else "annotation"
    return few + ask_about(tree, sorted(set(pictures) - set(few)), lists, lacking=lacking)


def _complete(pictures: Pictures, entries: Sequence[Entry]) -> Pictures:
    labels = (tuple(sorted(name.encode() for name in entry.classes)) for entry in entries)
    ids = Spans.of_strings([(entry.id or "").encode() for entry in entries])
    return replace(
        pictures.with_labels(labels, several=True),
        annotations=np.array([entry.annotation for entry in entries], object),
        kept={SOURCE_ID: KeptColumn("bytes", ids)},
    )


def _numbered(
    source: Catalog, projects: Sequence[Project], options: ObjectOptions, context: Context
) -> Catalog:
    used = {name.decode() for part in source.splits.values() for name in part.present()}
    # YOLO's reader has applied --class-names itself, since its files have only numbers.
    only_yolo = all(project.format == YOLO for project in projects)
    numberings = [each for project in projects for each in project.numberings]
    if (given := context.options.class_names) and not only_yolo:
        numbers = classes.from_user(read_names(given, used, context.options.encoding), used)
    else:
        numbers = classes.from_source(numberings, used, context.remark)
    numbers = classes.without_gaps(numbers) if options.renumber else numbers
    names, splits = {number: name for name, number in numbers.items()}, {}
    for split, pictures in source.splits.items():
        final = {code: numbers[name.decode()] for code, name in pictures.classes.items()}
        sets = [frozenset(map(final.__getitem__, each)) for each in pictures.label_lists()]
        splits[split] = with_class_sets(pictures, sets, names)
    spellings = {classes.class_key(name): name.encode() for name in numbers}

    def respelled(fault: Fault) -> Fault:
        own = (
            spellings.get(classes.class_key(text(n)), n)
            for n in cast(tuple[bytes, ...], fault.label or ())
        )
        return fault._replace(label=tuple(own) or None)

    faults = {split: list(map(respelled, own)) for split, own in source.faults.items()}
    source = replace(source, splits=splits, faults=faults, class_names=classes.by_number(numbers))
    # One list of all classes shows that no split has other names for them.
    if not (context.options.own_classes or given or any(used <= own.keys() for own in numberings)):
        refuse_unseen(source)
    return source


def _with_source_ids(source: Catalog, context: Context) -> Catalog:
    """Keep the source's ids if readers can take them all. Otherwise number the pictures."""
    stated = {name: part.kept[SOURCE_ID].cells.tolist() for name, part in source.splits.items()}
    ids = {
        name: [int(each) if re.fullmatch(rb"\d{1,20}", each) else -1 for each in own]
        for name, own in stated.items()
    }
    lost = [
        name
        for name, own in ids.items()
        if len(set(own)) < len(own) or min(own) < 0 or max(own) > MAX_SOURCE_ID
    ]
    taken: set[int] = set()
    if not isinstance(context.options.source, Mapping):
        lost = list(ids) if lost else []
    else:  # Scores are taken against the held-out splits' own files, so those come first.
        for name in sorted(ids.keys() - lost, key=rank, reverse=True):
            if taken.isdisjoint(ids[name]):
                taken.update(ids[name])
            else:
                lost.append(name)
    free = (number for number in count(1) if number not in taken)
    ids |= {name: list(islice(free, len(ids[name]))) for name in ids if name in lost}
    if renumbered := [name for name in lost if any(stated[name])]:
        context.remark(
            f"The pictures of {some(renumbered)} have new ids, since readers need unique whole "
            f"numbers up to {MAX_SOURCE_ID:,}"
        )
    columns = {name: Spans.of_strings([b"%d" % each for each in own]) for name, own in ids.items()}
    splits = {
        name: replace(part, kept={SOURCE_ID: KeptColumn("bytes", columns[name])})
        for name, part in source.splits.items()
    }
    return replace(source, splits=splits)
