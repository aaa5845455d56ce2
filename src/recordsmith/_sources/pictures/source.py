"""Opening a folder, an archive or a list for a recipe."""

from collections.abc import Sequence
from dataclasses import fields, replace
from pathlib import Path

from recordsmith._errors import UsageError
from recordsmith._sources.pictures.classes import number_classes, number_synsets
from recordsmith._sources.pictures.collection import Collection, Pictures
from recordsmith._sources.pictures.columns import ListOptions
from recordsmith._sources.pictures.imagenet import as_imagenet, read_imagenet
from recordsmith._sources.pictures.layout import read_layout
from recordsmith._sources.pictures.listing import Listing, count_suffixes, list_files
from recordsmith._sources.pictures.lists import is_list, read_list
from recordsmith._sources.pictures.names import shown
from recordsmith._sources.pictures.survey import Context


def with_classes(
    source: Path, options: ListOptions, class_names: Path | None, context: Context
) -> Collection:
    """Read the source's own splits, with labels if it has classes."""
    if is_list(source):
        found = read_list(source, options, context)
    else:
        found = read_layout(_listing(source, options, context), context.notice)
    return number_classes(found, class_names, context.notice)


def with_synsets(
    source: Path,
    options: ListOptions,
    validation_labels: Path | None,
    wanted: Sequence[str] | None,
    context: Context,
) -> Collection:
    """Read ImageNet's splits `train` and `validation`, labelled from 1."""
    if is_list(source):
        found = as_imagenet(read_list(source, options, context), source)
    else:
        listing = _listing(source, options, context)
        found = read_imagenet(listing, validation_labels, wanted, context)
    return number_synsets(found, context.notice)


def without_labels(source: Path, options: ListOptions, context: Context) -> Collection:
    if is_list(source):
        return read_list(source, replace(options, paths_only=True), context)
    listing = _listing(source, options, context)
    listing.require_pictures()
    splits = {"train": Pictures(listing.pictures)}
    return Collection(splits, {"train": listing.faults}, count_suffixes(listing.others))


def _listing(source: Path, options: ListOptions, context: Context) -> Listing:
    for option in fields(options):
        if getattr(options, option.name):
            raise UsageError(
                f"--{option.name.replace('_', '-')} is for a CSV or TSV list, and {shown(source)} "
                "is none"
            )
    return list_files(source, context)
