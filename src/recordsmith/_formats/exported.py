"""A folder that `export` wrote, as a source. Its note says what other sources leave to a guess."""

import base64
import os
from collections.abc import Sequence
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any, TypeVar

from msgspec import structs

from recordsmith._arrays import Spans
from recordsmith._catalog.catalog import Catalog, KeptColumn, Pictures
from recordsmith._catalog.joining import join_splits
from recordsmith._catalog.names import shown, text
from recordsmith._catalog.splits import SPLIT_NAME
from recordsmith._errors import Error
from recordsmith._formats.export.classes import (
    exported_classes,
    present_classes,
    with_exported_classes,
)
from recordsmith._formats.export.notes import ExportNote, is_export_of_version_1, load_export_note
from recordsmith._formats.folder_export import has_exported_table, read_exported_folder
from recordsmith._formats.format import Format, RowFormat
from recordsmith._formats.hub import STOP_FILE, STOP_FOLDER
from recordsmith._formats.parquet import read_parquet_files
from recordsmith._formats.pictures import PictureSource
from recordsmith._formats.webdataset import read_exported_shards
from recordsmith._storage import StoragePath, storage_path
from recordsmith._storage.remote import source_path

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

AnyRecipe = TypeVar("AnyRecipe", bound="DataclassInstance")
AS_EXPORTED = "an exported data set"
"""How the summary of a build says that its source was read."""
EXPORTED_COLOURS = ("background", "keep_profile")
_OF_LABELS = ("label_column", "label_separator")
_OF_COLUMNS = ("keep_columns", "path_column", "picture_column")


def with_export_options(recipe: AnyRecipe, *, columns: bool = False) -> AnyRecipe:
    """Give a recipe the options that its source has noted, where the user has set none.

    `columns` is for a recipe that reads an export's labels and further columns.
    """
    given = vars(recipe)
    note = load_export_note(given["source"])
    if is_export_of_version_1(given["source"], note):  # Its builds changed no colours unasked.
        note = structs.replace(note, background="none", keep_profile=True)
    names = [*EXPORTED_COLOURS, *given.keys() & {"drawn_on"}]
    if not (given["holdout"] or given["folds"]):
        names.append("group_copies")
    if columns and note.guarded:
        folders = exported_splits(given["source"]).values()
        columns = any(has_exported_table(folder, given["exclude"]) for folder in folders)
    if columns:
        chose_labels = any(given[name] for name in (*_OF_LABELS, "label_from"))
        names += _OF_COLUMNS if chose_labels else (*_OF_COLUMNS, *_OF_LABELS)
    return _with_noted(recipe, note, names)


def with_exported_colours(recipe: AnyRecipe, notes: Sequence[ExportNote]) -> AnyRecipe:
    """Leave the colours that were left before, also if the source is not the top of an export."""
    for note in notes:
        recipe = _with_noted(recipe, note, EXPORTED_COLOURS)
    return recipe


def _with_noted(recipe: AnyRecipe, note: ExportNote, names: Sequence[str]) -> AnyRecipe:
    given = vars(recipe)
    defaults = {field.name: field.default for field in fields(recipe)}
    changes = {name: getattr(note, name) for name in names if given[name] == defaults[name]}
    changes = {name: value for name, value in changes.items() if value not in (None, given[name])}
    return replace(recipe, **changes) if changes else recipe


def exported_splits(source: Any) -> dict[str, str]:
    """Give the folder of each split, if the source is an export that has such folders."""
    if not load_export_note(source).splits:
        return {}
    splits: dict[str, str] = {}
    for name, size in sorted(storage_path(source).children().items()):
        # The user may have renamed or added a split since.
        if size is None and name[0] != "." and not _only_stops(storage_path(source) / name):
            if name.lower() in splits or not SPLIT_NAME.fullmatch(os.fsencode(name.lower())):
                raise Error(
                    f"the folder {shown(name)} of the export cannot name a split of its own; use "
                    "a-z, 0-9, - and _"
                )
            splits[name.lower()] = str(source_path(source) / name)
    if not splits:
        raise Error(f"the export {shown(source)} has no folder of a split. Export it again.")
    return splits


def _only_stops(folder: StoragePath) -> bool:
    """Tell whether a folder is no split, and was made only to stop Hugging Face's imagefolder."""
    return folder.name == STOP_FOLDER and all(
        name == STOP_FILE or name[0] == "." for name in folder.children()
    )


def _is_export(source: PictureSource) -> bool:
    """Tell whether the whole source is an export with a row for each record."""
    if source.context.paths_only or source.context.split:
        return False
    return load_export_note(source.given).label_column is not None


def _read_export(source: PictureSource) -> Catalog | None:
    note, context = load_export_note(source.given), source.context
    options = context.options
    names = exported_classes(note, options)
    options = replace(
        options,
        class_names=options.class_names or tuple(names) or None,
        # Among the recipe's own options, this would also turn off an added file of splits.
        split_column=options.split_column or note.split_column,
    )
    if note.picture_title and options.picture_column == note.picture_column:
        options = replace(options, picture_column=note.picture_title)
    context = replace(context, options=options)
    read = _read_splits if note.splits else read_parquet_files
    if not (catalog := read(PictureSource(source.given, context), note)):
        return None
    splits = {name: _with_noted_keys(pictures, note) for name, pictures in catalog.splits.items()}
    folders = present_classes(catalog).intersection(map(text, catalog.declared_classes))
    new = sorted(folders.difference(names))
    return with_exported_classes(replace(catalog, splits=splits), names, note, new, context)


def _read_splits(source: PictureSource, note: ExportNote) -> Catalog:
    folders, context = exported_splits(source.given), source.context
    read = read_exported_folder if note.guarded else read_exported_shards
    context = replace(context, options=replace(context.options, source=folders))
    parts = {
        split: read(PictureSource(folders[split], replace(context, split=split)), note)
        for split in sorted(folders, key=lambda split: split != "train")
    }
    return replace(join_splits(parts, context), layout=AS_EXPORTED)


def _with_noted_keys(pictures: Pictures, note: ExportNote) -> Pictures:
    """Give the further columns the keys and the bytes that they had in the records."""
    kept = {}
    for title, column in pictures.kept.items():
        if (noted := note.columns.get(title)) and noted.kind == "bytes":
            column = _from_base64(column, title)
        kept[noted.key if noted else title] = column
    return replace(pictures, kept=kept)


def _from_base64(column: KeptColumn, title: str) -> KeptColumn:
    try:
        cells = [base64.b64decode(cell, validate=True) for cell in column.cells.tolist()]
    except ValueError:
        raise Error(f"a cell in the export's column {shown(title)} is no longer Base64") from None
    return replace(column, kind="bytes", cells=Spans.of_strings(cells))


FORMAT: RowFormat = Format(name=AS_EXPORTED, detect=_is_export, read=_read_export)
