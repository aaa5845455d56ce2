"""Building from a folder of `export`, which notes the options that give its records again."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import fields, replace
from functools import partial
from typing import Any, TypeVar

from recordsmith._arrays import Spans
from recordsmith._catalog.catalog import Catalog, KeptColumn, Pictures, label_text
from recordsmith._catalog.context import Context
from recordsmith._catalog.names import normalize, parent, raw, shown, text
from recordsmith._catalog.tables.roles import kept_column
from recordsmith._catalog.tables.store import UnmatchedFault
from recordsmith._catalog.trees.selection import Selection
from recordsmith._engine.plan import Plan
from recordsmith._engine.recipe import Recipe
from recordsmith._errors import Error
from recordsmith._formats.export.notes import NAMES, OPTIONS
from recordsmith._formats.pictures import number_classes, unnumbered, with_pairs
from recordsmith._sample.keys import FILENAME
from recordsmith._storage import storage_path
from recordsmith._storage.notes import load_note
from recordsmith._storage.remote import source_path
from recordsmith._text import counted, from_cell, some

AnyRecipe = TypeVar("AnyRecipe", bound=Recipe)
METADATA = "metadata.csv"
_OF_LABELS = ("label_column", "label_separator", "label_from")
_OF_COLUMNS = ("keep_columns", "path_column", "picture_column", "split_column")
_OF_PIXELS = ("background", "keep_profile")


def export_note(source: Any) -> dict[str, Any]:
    is_path = isinstance(source, str | os.PathLike)
    return load_note(storage_path(source) / OPTIONS) if is_path else {}


def with_noted_options(recipe: AnyRecipe, note: Mapping[str, Any]) -> AnyRecipe:
    """The user's own options come first."""
    given = {field.name: getattr(recipe, field.name) for field in fields(recipe)}
    names: tuple[str, ...] = ()
    if recipe._name == "images":  # The others have no columns of an export.
        chose_labels = any(given[name] for name in _OF_LABELS)
        names = _OF_COLUMNS if chose_labels else (*_OF_COLUMNS, *_OF_LABELS, "class_names")
    changes = {name: note[name] for name in names if note.get(name) and not given[name]}
    if isinstance(changes.get("class_names", []), str):
        del changes["class_names"]  # It would be a path, and no note may lead outside its folder.
    defaults = {field.name: field.default for field in fields(recipe)}
    dealt = given.get("holdout") or given.get("folds")
    for name in _OF_PIXELS if dealt else (*_OF_PIXELS, "group_copies"):
        if name in note and name in given and given[name] == defaults[name]:
            changes[name] = note[name]
    if note.get("splits"):  # The user may have renamed or added one since.
        folders = storage_path(given["source"]).children()
        splits = sorted(name for name, size in folders.items() if size is None and name[0] != ".")
        changes["source"] = {name: str(source_path(given["source"]) / name) for name in splits}
        sources = changes["source"].values()
        if note.get("guarded") and not any(_has_table(each, given["exclude"]) for each in sources):
            changes = {key: changes[key] for key in changes.keys() - {*_OF_COLUMNS, *_OF_LABELS}}
    return replace(recipe, **changes) if changes else recipe


def with_export_layout(plan: Plan, note: Mapping[str, Any]) -> Plan:
    """The user gave one folder, even though each split's is read as a source of its own."""
    return replace(plan, layout="an exported data set") if note.get("splits") else plan


def read_folder_export(note: Mapping[str, Any], context: Context) -> Catalog:
    """A split's `metadata.csv` gives its labels. Once that is deleted, its folders do."""
    return _unguarded(with_pairs(context, partial(_with_classes, note)))


def _has_table(folder: str, exclude: Sequence[str]) -> bool:
    excluded = Selection((), exclude).excludes(METADATA.encode())
    return not excluded and (storage_path(folder) / METADATA).size() is not None


def _with_classes(note: Mapping[str, Any], context: Context) -> Catalog:
    options = context.options
    bare = [name for name, path in options.source.items() if not _has_table(path, options.exclude)]
    if bare:
        _check_without_tables(bare, note, context)
    source = unnumbered(context)
    for split, faults in source.faults.items():
        if any(isinstance(fault, UnmatchedFault) for fault in faults):
            context.notice(
                f"{split}/{METADATA} does not match the files in {split}/. If you have sorted them "
                "by hand, delete it, and the folders give the labels. To keep its other columns, "
                "mend the rows' paths and labels instead"
            )
    if options.label_from or options.label_column not in (None, note.get("label_column")):
        return number_classes(source, context)

    splits, sorted_into = dict(source.splits), set()
    for split, pictures in source.splits.items():
        if split in bare:
            folders = _classes_of(list(map(label_text, pictures.class_texts())), note)
            splits[split] = pictures.with_labels(folders or None)
        else:
            names = pictures.files.names.tolist()
            folders = _classes_of([parent(name).partition(b"/")[0] for name in names], note)
            _check_folders(split, pictures, folders, context)
        sorted_into.update(folders)
    # Folders that are named by numbers stand for those labels, as the cells do.
    source = replace(source, splits=splits, declared_classes=frozenset())
    if (noted := note.get("class_names")) and options.class_names == tuple(noted):
        used = sorted_into & {name for each in splits.values() for name in each.present()}
        if new := sorted(set(map(text, used)) - set(map(normalize, noted))):
            context.remark(f"New folders become classes, after the exported ones: {some(new)}")
            context = replace(context, options=replace(options, class_names=(*noted, *new)))
    return number_classes(source, context)


def _check_without_tables(splits: Sequence[str], note: Mapping[str, Any], context: Context) -> None:
    problem = f"no {METADATA} is read for {some(splits)}"
    if note.get("picture_column"):
        raise Error(f"{problem}, and only that says which pictures are pairs. Export them again.")
    if note.get("label_separator") and context.options.label_column != "none":
        raise Error(
            f"{problem}, and only that has their lists of labels. Export them again, or add "
            "--label-column none to do without."
        )
    kept = [name for name, _ in map(kept_column, note.get("keep_columns", ())) if name != FILENAME]
    if kept:
        context.remark(f"With no {METADATA}, the records of {some(splits)} have no {some(kept)}")


def _classes_of(folders: Sequence[bytes], note: Mapping[str, Any]) -> list[bytes]:
    """A class such as `cat/kitten` has a folder of another name, which the note knows."""
    known = {normalize(folder): cell for folder, cell in note.get("class_folders", {}).items()}
    plain = {folder: normalize(text(folder)) for folder in set(folders)}
    classes = {folder: raw(normalize(known.get(name, name))) for folder, name in plain.items()}
    return [classes[folder] for folder in folders]


def _check_folders(
    split: str, pictures: Pictures, folders: Sequence[bytes], context: Context
) -> None:
    """Let an edited label count, but raise if a picture was moved and kept its label."""
    labels = list(map(label_text, pictures.class_texts())) or [b""] * len(pictures)
    if not (rows := [n for n, folder in enumerate(folders) if folder and folder != labels[n]]):
        return
    root, names = storage_path(context.options.source[split]).parent, pictures.files.names.tolist()
    written = {name.partition(b"/")[2] for name in ((root / NAMES).load() or b"").split(b"\0")}
    for row in (row for row in rows if names[row] not in written):
        got = f"the label {shown(labels[row])}" if labels[row] else "no label"
        raise Error(
            f"{split}/{shown(names[row])} lies in the folder of {shown(folders[row])}, but "
            f"{split}/{METADATA} gives it {got}. Mend its label there, or delete that file to go "
            "by the folders."
        )
    edited = counted(len(rows), "picture")
    context.remark(f"{split}/{METADATA} gives {edited} another label than the folder, and counts")


def _unguarded(source: Catalog) -> Catalog:
    """Take off the marks that keep a spreadsheet from running the cells of `metadata.csv`."""

    def plain(cell: bytes) -> bytes:
        return raw(from_cell(cell.decode(errors="surrogateescape"))) if cell[:1] == b"'" else cell

    def column(kept: KeptColumn) -> KeptColumn:
        return replace(kept, cells=Spans.of_strings(list(map(plain, kept.cells.tolist()))))

    def table(pictures: Pictures) -> Pictures:
        classes = {label: plain(name) for label, name in pictures.classes.items()}
        kept = {key: column(each) for key, each in pictures.kept.items()}
        if FILENAME in kept:  # A row that the user has added has no earlier name.
            pairs = zip(kept[FILENAME].cells.tolist(), pictures.files.names.tolist(), strict=True)
            kept[FILENAME] = replace(
                kept[FILENAME], cells=Spans.of_strings([a or b for a, b in pairs])
            )
        return replace(pictures, classes=classes, kept=kept)

    splits = {name: table(pictures) for name, pictures in source.splits.items()}
    return replace(source, splits=splits, class_names=list(map(from_cell, source.class_names)))
