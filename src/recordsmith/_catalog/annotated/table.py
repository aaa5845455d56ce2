"""Turning the entries of an annotated source into the table of pictures that recipes take."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from recordsmith._arrays import Spans
from recordsmith._catalog.annotated.project import COLUMN_OPTIONS, Entry, Project
from recordsmith._catalog.annotated.tree import Tree
from recordsmith._catalog.catalog import Catalog, Fault, Pictures
from recordsmith._catalog.context import NO_LABELS, Context
from recordsmith._catalog.doubts import Doubt
from recordsmith._catalog.groups import places_of
from recordsmith._catalog.joining import joined
from recordsmith._catalog.names import raw, shown, stem
from recordsmith._catalog.trees.listing import count_suffixes
from recordsmith._errors import Error
from recordsmith._storage.remote import SourcePath, source_path

Splits = Mapping[str, Sequence[Entry]]


def each_source(read: Callable[[SourcePath, Context], Catalog], context: Context) -> Catalog:
    """Read the one source, or that of each split."""
    source = context.options.source
    if not isinstance(source, Mapping):
        return read(source_path(source), context)
    order = sorted(source, key=lambda name: name != "train")
    parts = {name: read(source_path(source[name]), replace(context, split=name)) for name in order}
    if context.options.keep_unannotated:
        places = [set(places_of(p.files)) for part in parts.values() for p in part.splits.values()]
        if sum(map(len, places)) > len(set().union(*places)):
            raise Doubt(
                "the splits' sources share their pictures, so --keep-unannotated would store those "
                "of one split in another, as having no objects",
                "To take each split's annotated pictures",
                {"keep_unannotated": False},
            )
    return joined(parts, context)


def collect(
    splits: Splits,
    tree: Tree,
    project: Project,
    layout: str,
    complete: Callable[[Pictures, Sequence[Entry]], Pictures],
) -> Catalog:
    """Make the table of each split's good entries, to which `complete` adds its own columns."""
    for option in () if project.has_columns else COLUMN_OPTIONS:
        if getattr(tree.context.options, option) not in (None, NO_LABELS):
            flag = "--" + option.replace("_", "-")
            raise Error(f"{flag} is for a table of boxes, and the source was read as {layout}")
    for remark in project.remarks:
        tree.context.remark(remark)
    unreadable = {fault.name: fault.reason for fault in tree.whole.faults}
    tables, faults, stray = {}, {}, []
    for split, entries in splits.items():
        reasons = [entry.fault or unreadable.get(entry.picture) for entry in entries]
        pairs = list(zip(entries, reasons, strict=True))
        bad = [_fault(entry, reason) for entry, reason in pairs if reason]
        if good := [entry for entry, reason in pairs if not reason]:
            tables[split], faults[split] = complete(_table(good, tree, project), good), bad
        else:
            stray += bad
    if not tables:
        lines = [f"\n  {shown(name)}  {reason}" for name, reason, _ in stray[:5]]
        raise Error(f"no annotated picture is left in {shown(tree.listing.path)}{''.join(lines)}")
    faults[next(iter(faults))] += stray
    # A missing picture is named once, however many lists and files are about it.
    named = {stem(fault.name) for own in faults.values() for fault in own}
    for entry in {entry.picture: entry for entry in project.faults}.values():
        if stem(entry.picture) not in named and not tree.excludes(entry.picture):
            split = entry.split if entry.split in faults else next(iter(faults))
            faults[split].append(_fault(entry, str(entry.fault)))
    read = {entry.origin for entry in project.entries} | project.also_read
    ignored = count_suffixes(tree.listing.without(read).others)
    return Catalog(tables, faults, layout, ignored, group_column=project.group_column)


def _fault(entry: Entry, reason: str) -> Fault:
    return Fault(entry.picture, reason, tuple(sorted(map(raw, entry.classes))) or None)


def _table(entries: Sequence[Entry], tree: Tree, project: Project) -> Pictures:
    names, listed = [entry.picture for entry in entries], tree.whole.pictures
    rows = {name: row for row, name in enumerate(listed.names.tolist())}
    locations = np.array([project.embedded.get(n) or listed.locations[rows[n]] for n in names])
    archives = [*listed.archives, project.archive] if project.archive else listed.archives
    files = replace(listed, archives=archives, names=Spans.of_strings(names), locations=locations)
    groups = (
        Spans.of_strings([project.groups.get(n, b"") for n in names]) if project.groups else None
    )
    return Pictures(files, groups=groups)


def with_class_sets(
    pictures: Pictures, classes: Sequence[frozenset[int]], names: Mapping[int, str]
) -> Pictures:
    """Give each picture the set of its classes, by which holdouts and folds are balanced."""
    codes: dict[frozenset[int], int] = {}
    labels = np.array([codes.setdefault(each, len(codes)) for each in classes], np.int64)
    texts = {number: name.encode() for number, name in names.items()}
    sets = [tuple(sorted(each)) for each in codes]
    return replace(pictures, labels=labels, classes=texts, label_sets=sets)
