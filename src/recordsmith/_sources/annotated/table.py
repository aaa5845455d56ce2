"""Turning the entries of an annotated source into the table of pictures that recipes take."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from recordsmith._arrays import Spans
from recordsmith._catalog.catalog import Catalog, Fault, Pictures
from recordsmith._catalog.groups import places_of
from recordsmith._catalog.names import ROBOFLOW_ENDING, parent, shown
from recordsmith._errors import Error
from recordsmith._sources.annotated.finder import is_drawing
from recordsmith._sources.annotated.objects import Entry, Project
from recordsmith._sources.annotated.splits import rank
from recordsmith._sources.annotated.tree import Tree
from recordsmith._sources.pictures.context import Context
from recordsmith._sources.pictures.joining import joined
from recordsmith._sources.pictures.trees.listing import count_suffixes
from recordsmith._storage.remote import SourcePath, source_path
from recordsmith._text import counted

Splits = Mapping[str, Sequence[Entry]]


def each_source(
    read: Callable[[SourcePath, Context], Catalog],
    context: Context,
    *,
    keeps_unannotated: bool = False,
) -> Catalog:
    """Read the one source, or that of each split."""
    source = context.options.source
    if not isinstance(source, Mapping):
        return read(source_path(source), context)
    order = sorted(source, key=lambda name: name != "train")
    parts = {name: read(source_path(source[name]), replace(context, split=name)) for name in order}
    owners: dict[int, str] = {}
    for name in sorted(parts, key=rank, reverse=True):
        for own, pictures in parts[name].splits.items():
            holders = [owners.setdefault(place, name) for place in places_of(pictures.files)]
            if shared := [row for row, holder in enumerate(holders) if holder != name]:
                other, first = holders[shared[0]], pictures.files.names[shared[0] :].tolist()[0]
                problem = f"{other} and {name} share {counted(len(shared), 'picture')}"
                if keeps_unannotated or len(shared) == len(pictures):
                    cause = "; leave out --keep-unannotated" if keeps_unannotated else ""
                    raise Error(f"{problem}, such as {shown(first)}{cause}")
                context.notice(f"{problem}, such as {shown(first)}; only {other} counts for these")
                rest = pictures[np.delete(np.arange(len(pictures)), shared)]
                parts[name] = replace(parts[name], splits={**parts[name].splits, own: rest})
    return joined(parts, context)


def unannotated(tree: Tree, entries: Sequence[Entry]) -> list[bytes]:
    """Return the pictures that no entry is about, but for masks and the like."""
    known = {name for entry in entries for name in (entry.picture, entry.origin)}
    folders = {parent(entry.picture) for entry in entries if not entry.fault}
    names = [name for name in tree.listing.pictures.names.tolist() if name not in known]
    if not tree.is_partly_chosen:
        folders |= {folder for folder in set(map(parent, names)) if not is_drawing(folder)}
    return [name for name in names if parent(name) in folders]


def collect(
    splits: Splits,
    tree: Tree,
    project: Project,
    layout: str,
    complete: Callable[[Pictures, Sequence[Entry]], Pictures],
) -> Catalog:
    """Make the table of each split's good entries, to which `complete` adds its own columns."""
    unreadable = {fault.name: fault.reason for fault in tree.whole.faults}
    tables, faults, stray = {}, {}, []
    for split, entries in splits.items():
        reasons = [entry.fault or unreadable.get(entry.picture) for entry in entries]
        pairs = list(zip(entries, reasons, strict=True))
        bad = [Fault(entry.picture, reason) for entry, reason in pairs if reason]
        if good := [entry for entry, reason in pairs if not reason]:
            tables[split], faults[split] = complete(_table(good, tree, project), good), bad
        else:
            stray += bad
    if not tables:
        lines = [f"\n  {shown(name)}  {reason}" for name, reason, _ in stray[:5]]
        raise Error(f"no annotated picture is left in {shown(tree.listing.path)}{''.join(lines)}")
    faults[next(iter(faults))] += stray
    read = {entry.origin for entry in project.entries} | project.also_read
    return Catalog(tables, faults, layout, count_suffixes(tree.listing.without(read).others))


def _table(entries: Sequence[Entry], tree: Tree, project: Project) -> Pictures:
    names, listed = [entry.picture for entry in entries], tree.whole.pictures
    rows = {name: row for row, name in enumerate(listed.names.tolist())}
    locations = np.array([project.embedded.get(n) or listed.locations[rows[n]] for n in names])
    archives = [*listed.archives, project.archive] if project.archive else listed.archives
    files = replace(listed, archives=archives, names=Spans.of_strings(names), locations=locations)
    # Roboflow's augmented copies of one photograph must not end up on both sides of a holdout.
    originals = [n[: end.start()] if (end := ROBOFLOW_ENDING.search(n)) else b"" for n in names]
    copied = len(set(originals) - {b""}) < len(originals) - originals.count(b"")
    return Pictures(files, groups=Spans.of_strings(originals) if copied else None)


def with_class_sets(
    pictures: Pictures, classes: Sequence[frozenset[int]], names: Mapping[int, str]
) -> Pictures:
    """Give each picture the set of its classes, by which holdouts and folds are balanced."""
    codes: dict[frozenset[int], int] = {}
    labels = np.array([codes.setdefault(each, len(codes)) for each in classes], np.int64)
    texts = {number: name.encode() for number, name in names.items()}
    sets = [tuple(sorted(each)) for each in codes]
    return replace(pictures, labels=labels, classes=texts, label_sets=sets)
