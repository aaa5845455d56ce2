"""Opening a source of pictures for a recipe: asking the formats, and numbering the classes."""

from collections.abc import Mapping
from dataclasses import replace
from functools import partial
from typing import Any

from recordsmith._catalog.catalog import Catalog, Pictures
from recordsmith._catalog.class_names import read_names
from recordsmith._catalog.context import NO_LABELS, Context
from recordsmith._catalog.doubts.classes import (
    refuse_false_classes,
    refuse_labels_in_names,
    refuse_unseen,
)
from recordsmith._catalog.doubts.folders import refuse_other_numbers
from recordsmith._catalog.joining import join_splits, unify_columns
from recordsmith._catalog.names import shown
from recordsmith._catalog.numbering import number_pictures
from recordsmith._catalog.path_labels import labelled_by_path
from recordsmith._catalog.trees.listing import count_suffixes, refuse_unknown_encoding
from recordsmith._errors import UsageError
from recordsmith._formats.registry import folder_formats, row_formats
from recordsmith._formats.source import PictureSource

_FOR_TABLES = (
    "root",
    "path_column",
    "picture_column",
    "label_column",
    "label_separator",
    "group_column",
    "keep_columns",
    "split_column",
    "target_column",
)


def with_pairs(context: Context) -> Catalog:
    """Read the source's own splits, with its labels and second pictures if it has any."""
    found = _number_classes(_read_splits(replace(context, takes_pairs=True)), context)
    for name, pictures in found.splits.items() if context.options.picture_column else ():
        if pictures.partners is None:
            context.remark(f"{name} has no column of second pictures, so it has only the first")
    return found


def without_labels(context: Context) -> Catalog:
    """Read all the pictures as the one split `train`."""
    found = read_source(context.options.source, replace(context, paths_only=True))
    check_named_columns(context)
    return found


def _read_splits(context: Context) -> Catalog:
    """Read every split, and leave each its own labels."""
    source = context.options.source
    if isinstance(source, Mapping):
        parts: dict[str, Catalog] = {}
        for name in sorted(source, key=lambda name: name != "train"):
            classes = frozenset().union(*(part.declared_classes for part in parts.values()))
            parts[name] = read_source(source[name], replace(context, split=name, classes=classes))
        found = join_splits(parts, context)
    else:
        found = read_source(source, context)
    check_named_columns(context)
    return unify_columns(found, context)


def _number_classes(source: Catalog, context: Context) -> Catalog:
    options, listed = context.options, source.listed_classes
    given = (lambda _: listed) if listed else None
    if options.class_names:
        given = partial(read_names, options.class_names, encoding=options.encoding)
    numbered = number_pictures(source, given, context.remark)
    if not (options.own_classes or given or source.class_names):
        refuse_unseen(numbered)
    return numbered


def read_source(given: Any, context: Context) -> Catalog:
    """Read a path or a frame in the first format of the registry that it fits."""
    source, rule = PictureSource(given, context), context.options.label_from
    for format in row_formats():
        if found := format.read_if_detected(source):
            return labelled_by_path(found, rule) if rule else found
    listing = source.loose_pictures
    if context.paths_only:
        splits, ignored = {"train": Pictures(listing.pictures)}, count_suffixes(listing.others)
        return Catalog(splits, {"train": listing.faults}, "all pictures", ignored)
    refuse_unknown_encoding(listing, context)
    # The last of these formats takes any listing.
    readings = (format.read_if_detected(listing, context) for format in folder_formats())
    found = next(filter(None, readings))
    _doubt_folders(found, source)
    return found


def _doubt_folders(found: Catalog, source: PictureSource) -> None:
    """Raise if pictures that lie in folders may have other labels, or other class numbers."""
    options = source.context.options
    if not (options.label_from or options.label_column):
        refuse_false_classes(found)
        refuse_labels_in_names(found)
    with_train = isinstance(options.source, Mapping) and "train" in options.source
    if not (options.own_classes or options.class_names or with_train):
        refuse_other_numbers(found, source.path, source.context)


def check_named_columns(context: Context) -> None:
    """Raise if the user named a column that no table has."""
    if context.columns.missing:
        raise next(iter(context.columns.missing.values()))
    given = [
        name for name in _FOR_TABLES if getattr(context.options, name) not in (None, (), NO_LABELS)
    ]
    if context.columns.missing is None and given:
        source = context.options.source
        which = "no source is one" if isinstance(source, Mapping) else f"{shown(source)} is none"
        raise UsageError(f"--{given[0].replace('_', '-')} is for a list or table, and {which}")
