"""The numbers of exported classes, which a build from an export or a part of it keeps."""

from collections.abc import Sequence
from dataclasses import replace

from recordsmith._catalog.catalog import Catalog
from recordsmith._catalog.classes import ClassNames, class_key
from recordsmith._catalog.context import Context, SourceOptions
from recordsmith._catalog.names import normalize, text
from recordsmith._formats.export.notes import ExportNote, stored_notes
from recordsmith._text import from_cell, some


def exported_classes(note: ExportNote, options: SourceOptions) -> list[str]:
    """Name the noted classes, unless the options ask for other labels or other numbers."""
    if options.class_names or options.label_from or not note.labels_are_read(options.label_column):
        return []
    return [normalize(from_cell(name) if note.guarded else name) for name in note.class_names or ()]


def with_exported_classes(
    catalog: Catalog, names: Sequence[str], note: ExportNote, new: Sequence[str], context: Context
) -> Catalog:
    """List the exported classes with the gaps between them, and then the `new` ones."""
    listed = None
    if names and (present := present_classes(catalog)):
        if new:
            context.remark(f"New classes come after the exported ones: {some(new)}")
        fillers = {name for label, name in enumerate(names) if label in note.gaps} - present
        names = ["" if name in fillers else name for name in names]
        listed = ClassNames("the export's list of classes", [*names, *new])
    # Folders that are named by numbers stand for those labels, as cells do, so none is declared.
    return replace(catalog, listed_classes=listed, declared_classes=frozenset())


def with_classes_of_parts(catalog: Catalog, context: Context) -> Catalog:
    """Keep the exported numbers in a source that has notes, but is not the top of an export."""
    notes = [each.options() for each in stored_notes(context.export_notes)]
    notes = [note for note in notes if note.class_names is not None]
    numberings = {tuple(exported_classes(note, context.options)) for note in notes}
    if catalog.listed_classes or len(numberings) != 1:
        return catalog
    names, present = numberings.pop(), present_classes(catalog)
    known = set(map(class_key, names))
    new = sorted(name for name in present if class_key(name) not in known)
    if names:  # Other classes altogether, or numbers such as a tar's, are not the exported names.
        fits = len(new) < len(present) and not any(map(str.isdecimal, new))
    else:
        fits = not notes[0].class_names and all(map(str.isdecimal, present))
    return with_exported_classes(catalog, names, notes[0], new, context) if fits else catalog


def present_classes(catalog: Catalog) -> set[str]:
    return {normalize(text(name)) for each in catalog.splits.values() for name in each.present()}
