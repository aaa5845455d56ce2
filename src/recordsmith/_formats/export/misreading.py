"""Stopping a build that would misread an export, because its source is not the export's top folder.

An archive of an export, a part of it or a folder around it is read like any other source. That is
mostly right, and the export's notes tell where it is not.
"""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from recordsmith._catalog.catalog import Catalog
from recordsmith._catalog.context import Context, SourceOptions
from recordsmith._catalog.names import parent, raw, shown
from recordsmith._catalog.split_files import with_split_files
from recordsmith._errors import Error
from recordsmith._formats.export.notes import ExportNote, load_export_note
from recordsmith._text import from_cell, some

_ADVICE = "Give the top folder of the export, unpacked"


def refuse_misread_exports(
    catalog: Catalog,
    notes: Sequence[ExportNote],
    read: Callable[[Context], Catalog],
    context: Context,
    *,
    drawn_on: str | None,
) -> None:
    """Raise if `read` gave other boxes, classes or splits than the noted exports have."""
    options = context.options
    if not notes or load_export_note(options.source) != ExportNote():
        return
    if drawn_on == "auto" and any(note.drawn_on for note in notes):
        raise Error(
            "the source is of an export whose pictures have kept their EXIF turns, and are "
            f"annotated as their pixels lie. {_ADVICE}, or add --drawn-on stored."
        )
    if not (options.class_names or options.label_from):
        _refuse_altered_classes(catalog, notes, options)
        _refuse_other_separator(catalog, notes, options)
    if catalog.class_names and not (options.label_column or options.label_from):
        _refuse_clashing_numbers(notes)
    if not (options.split_column or isinstance(options.source, Mapping)):
        _refuse_merged_splits(catalog, notes)
    if not options.split_column and any(note.columns for note in notes):
        _refuse_column_as_splits(catalog, read, context)


def _refuse_altered_classes(
    catalog: Catalog, notes: Sequence[ExportNote], options: SourceOptions
) -> None:
    """Raise if a class is called after its safe folder, its guarded cell or a tar's `.cls`."""
    true_names: dict[str, str] = {}
    for note in notes:
        if note.guarded:
            cells = {cell: cell for cell in note.class_names or ()} | note.class_folders
            true_names |= {written: from_cell(cell) for written, cell in cells.items()}
        elif note.splits and not options.label_column:
            true_names |= note.misleading_numbers()
    for name in catalog.class_names:
        if true_names.get(name, name) != name:
            raise Error(
                f"the exported class {shown(true_names[name])} would be called {shown(name)}. "
                f"{_ADVICE}, or name the classes with --class-names."
            )


def _refuse_clashing_numbers(notes: Sequence[ExportNote]) -> None:
    """Raise if the `.cls` in the tars of several exports has one number for two classes."""
    names: dict[int, str] = {}
    for note in (note for note in notes if note.is_part and note.splits and not note.guarded):
        for label, name in enumerate(note.class_names or ()):
            if name != str(label) and names.setdefault(label, name) != name:
                raise Error(
                    f"the label {label} is {shown(names[label])} in some tars and {shown(name)} "
                    "in others. To go by the classes' names, add --label-column label."
                )


def _refuse_other_separator(
    catalog: Catalog, notes: Sequence[ExportNote], options: SourceOptions
) -> None:
    """Raise if lists of labels would be cut at `|`, which the export avoided as a class has it."""
    unusual = {note.label_separator or "|" for note in notes} - {"|"}
    if unusual and catalog.class_names and not options.label_separator:
        raise Error(
            f"the exported lists of labels would be cut in the wrong places. {_ADVICE}, or add "
            f'--label-separator "{min(unusual)}".'
        )


def _refuse_merged_splits(catalog: Catalog, notes: Sequence[ExportNote]) -> None:
    """Raise if one split has pictures from the folders of several exported ones."""
    if not (exported := {raw(name) for note in notes if note.splits for name in note.split_names}):
        return
    for pictures in catalog.splits.values():
        paths = (folder.split(b"/") for folder in set(map(parent, pictures.files.names.tolist())))
        merged = {next(filter(exported.__contains__, path), b"") for path in paths} - {b""}
        if len(merged) > 1:
            names = some(sorted(map(shown, merged)))
            raise Error(f"the exported splits {names} would be merged. {_ADVICE}.")


def _refuse_column_as_splits(
    catalog: Catalog, read: Callable[[Context], Catalog], context: Context
) -> None:
    """Raise if an exported column such as `is_valid` has divided the exported splits again."""
    quiet = context.for_trial({"split_column": "none"})
    exported = catalog
    with suppress(Error):
        exported = with_split_files(read(quiet), context.for_trial({}))
    if _sizes(exported) != _sizes(catalog):
        raise Error(
            f"an exported column would divide the export into {some(list(catalog.splits))}. "
            f"{_ADVICE}, or add --split-column with that column or with none."
        )


def _sizes(catalog: Catalog) -> dict[str, int]:
    return {split: len(pictures) for split, pictures in catalog.splits.items()}
