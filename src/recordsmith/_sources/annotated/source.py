"""Opening a source of objects for a recipe: its format, its splits, its classes and its ids."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count

import numpy as np

from recordsmith._arrays import Spans
from recordsmith._catalog import classes
from recordsmith._catalog.catalog import Catalog, KeptColumn, Pictures
from recordsmith._catalog.names import shown
from recordsmith._errors import Error
from recordsmith._sources.annotated.choice import (
    NothingFound,
    ObjectOptions,
    choose_format,
    format_and_origins,
    origins,
)
from recordsmith._sources.annotated.formats.yolo import YOLO
from recordsmith._sources.annotated.objects import Annotation, Entry, Project
from recordsmith._sources.annotated.splits import from_lists, settled, with_splits_of
from recordsmith._sources.annotated.table import collect, each_source, unannotated, with_class_sets
from recordsmith._sources.annotated.tree import Tree
from recordsmith._sources.pictures.context import Context
from recordsmith._sources.pictures.namesfile import read_names
from recordsmith._storage.remote import SourcePath
from recordsmith._text import counted

SOURCE_ID = "image/source_id"
MAX_SOURCE_ID = 1 << 24
"""EfficientDet parses the id as float32, which holds no larger one exactly."""


@dataclass(frozen=True)
class ObjectCatalog(Catalog):
    point_names: Sequence[str] = ()
    is_voc: bool = False
    has_captions: bool = False


def with_objects(options: ObjectOptions, context: Context) -> ObjectCatalog:
    """Read each picture's `Annotation`."""
    projects: list[Project] = []

    def read(path: SourcePath, context: Context) -> Catalog:
        tree = Tree.open(path, options.annotations, context)
        project, others = choose_format(tree, options)
        _check(project, options)
        projects.append(project)
        return _read_project(project, others, tree, options)

    source = each_source(read, context, keeps_unannotated=options.keep_unannotated)
    used = {name.decode() for part in source.splits.values() for name in part.present()}
    # YOLO's reader has applied --class-names itself, since its files have only numbers.
    only_yolo = all(project.format == YOLO for project in projects)
    if (given := context.options.class_names) and not only_yolo:
        numbers = classes.from_user(read_names(given, used, context.options.encoding), used)
    else:
        numberings = [each for project in projects for each in project.numberings]
        numbers = classes.from_source(numberings, used, context.notice)
    numbers = classes.without_gaps(numbers) if options.renumber else numbers
    point_names = list({name: None for project in projects for name in project.point_names})
    is_voc = any(project.has_flags for project in projects)
    has_captions = any(project.has_captions for project in projects)
    rules = ascii((point_names, is_voc, has_captions))
    splits = {
        name: replace(_numbered(part, numbers), rules=rules)
        for name, part in _with_source_ids(source, context).items()
    }
    source = replace(source, splits=splits, class_names=classes.by_number(numbers))
    return ObjectCatalog(
        **vars(source), point_names=point_names, is_voc=is_voc, has_captions=has_captions
    )


def _check(project: Project, options: ObjectOptions) -> None:
    where = format_and_origins(project)
    if options.outlines and not project.has_outlines:
        raise NothingFound(f"{where} has only boxes, and no polygons or RLE to make masks from")
    if options.points and not project.point_names:
        raise Error(f"--keypoints: {where} has none")


def _read_project(
    project: Project, others: Sequence[Project], tree: Tree, options: ObjectOptions
) -> Catalog:
    entries, notice = project.entries, tree.context.notice
    layout = format_and_origins(project)
    if left := unannotated(tree, [*entries, *(each for o in others for each in o.entries)]):
        if options.keep_unannotated:
            entries = entries + [Entry(name, b"").saying(Annotation([])) for name in left]
        else:
            project.notices.append(
                f"left out {counted(len(left), 'picture')} with no annotation, such as "
                f"{shown(left[0])}. If there is nothing to find in them, add --keep-unannotated"
            )
    if not any(entry.split for entry in entries):
        for lists in (
            from_lists(tree, project, options.voc_task),
            *(other.entries for other in others),
        ):
            if any(entry.split for entry in lists):
                entries = with_splits_of(entries, lists)
                layout += f", with the splits of {origins([each for each in lists if each.split])}"
                project.also_read |= {entry.origin for entry in lists}
                break
    for text in project.notices:
        notice(text)
    splits = settled([entry for entry in entries if tree.admits(entry.picture)], notice)
    return collect(splits, tree, project, layout, _complete)


def _complete(pictures: Pictures, entries: Sequence[Entry]) -> Pictures:
    labels = (tuple(sorted(name.encode() for name in entry.classes)) for entry in entries)
    ids = Spans.of_strings([(entry.id or "").encode() for entry in entries])
    return replace(
        pictures.with_labels(labels, several=True),
        annotations=np.array([entry.annotation for entry in entries], object),
        kept={SOURCE_ID: KeptColumn("bytes", ids)},
    )


def _numbered(pictures: Pictures, numbers: dict[str, int]) -> Pictures:
    final = {code: numbers[name.decode()] for code, name in pictures.classes.items()}
    sets = [frozenset(map(final.__getitem__, each)) for each in pictures.label_lists()]
    return with_class_sets(pictures, sets, {number: name for name, number in numbers.items()})


def _with_source_ids(source: Catalog, context: Context) -> dict[str, Pictures]:
    """Keep the source's ids if readers can take them all. Otherwise number the pictures."""
    stated = {name: part.kept[SOURCE_ID].cells.tolist() for name, part in source.splits.items()}
    ids = {
        name: [int(each) if re.fullmatch(rb"\d{1,20}", each) else -1 for each in own]
        for name, own in stated.items()
    }
    if not all(
        len(set(own)) == len(own) and min(own) >= 0 and max(own) <= MAX_SOURCE_ID
        for own in ids.values()
    ):
        numbers = count(1)
        ids = {name: [next(numbers) for _ in own] for name, own in ids.items()}
        if any(any(own) for own in stated.values()):
            context.notice(
                f"the pictures' ids are not all unique whole numbers up to {MAX_SOURCE_ID:,}, as "
                "readers need them, so the pictures are numbered from 1"
            )
    columns = {name: Spans.of_strings([b"%d" % each for each in own]) for name, own in ids.items()}
    return {
        name: replace(part, kept={SOURCE_ID: KeptColumn("bytes", columns[name])})
        for name, part in source.splits.items()
    }
