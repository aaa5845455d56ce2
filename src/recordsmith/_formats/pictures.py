"""Opening a source for a recipe: choosing its layout, and numbering its classes."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

from recordsmith._catalog.catalog import Catalog, Pictures
from recordsmith._catalog.class_names import read_names
from recordsmith._catalog.context import NO_LABELS, Context
from recordsmith._catalog.doubts import Doubt
from recordsmith._catalog.doubts.classes import (
    refuse_false_classes,
    refuse_labels_in_names,
    refuse_unseen,
)
from recordsmith._catalog.joining import agreed, joined
from recordsmith._catalog.names import shown, suffix
from recordsmith._catalog.numbering import number_pictures, number_synsets
from recordsmith._catalog.path_labels import labelled_by_path
from recordsmith._catalog.trees.code_pages import refuse_unknown_encoding
from recordsmith._catalog.trees.listing import (
    CONTAINERS,
    Listing,
    count_suffixes,
    list_files,
    list_whole,
)
from recordsmith._catalog.trees.selection import RANGE, Selection, without_ranges
from recordsmith._catalog.trees.strays import refuse_packed_pictures, with_oddly_named
from recordsmith._catalog.trials import Reader
from recordsmith._errors import Error, UsageError
from recordsmith._formats.folders import read_folders
from recordsmith._formats.folders.nearby import with_nearby_lists
from recordsmith._formats.folders.siblings import refuse_other_numbers
from recordsmith._formats.frames import read_frame
from recordsmith._formats.imagefolder import read_metadata
from recordsmith._formats.imagenet import as_imagenet, read_imagenet
from recordsmith._formats.lists import is_list, read_list
from recordsmith._formats.parquet import count_pictures, is_hub_shard, read_hub
from recordsmith._formats.sidecars import SIDECAR_SUFFIXES, read_sidecars
from recordsmith._formats.stylegan import read_stylegan
from recordsmith._formats.webdataset import holds_shards, read_shards, tars_to_open
from recordsmith._frames import is_frame
from recordsmith._storage.remote import SourcePath, source_path
from recordsmith._storage.system import path_text
from recordsmith._text import counted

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
_MOST_ILLUSTRATIONS = 10


def with_classes(context: Context) -> Catalog:
    """Read the source's own splits, with labels if it has classes."""
    return number_classes(unnumbered(context), context)


def number_classes(source: Catalog, context: Context) -> Catalog:
    options = context.options
    given = partial(read_names, options.class_names, encoding=options.encoding)
    numbered = number_pictures(source, given if options.class_names else None, context.remark)
    if not (options.own_classes or options.class_names or source.class_names):
        refuse_unseen(numbered)
    return numbered


def unnumbered(context: Context) -> Catalog:
    """Read as `with_classes` does, but leave each split its own labels."""
    source = context.options.source
    if isinstance(source, Mapping):
        parts: dict[str, Catalog] = {}
        for name in sorted(source, key=lambda name: name != "train"):
            classes = frozenset().union(*(part.declared_classes for part in parts.values()))
            parts[name] = _open(source[name], replace(context, split=name, classes=classes))
        found = joined(parts, context)
    else:
        found = _open(source, context)
    _check_columns(context)
    return agreed(found, context)


def with_pairs(context: Context, read: Reader = with_classes) -> Catalog:
    """Read as `with_classes` does, for a recipe that can also store a second picture."""
    found = read(replace(context, takes_pairs=True))
    for name, pictures in found.splits.items() if context.options.picture_column else ():
        if pictures.partners is None:
            context.remark(f"{name} has no column of second pictures, so it has only the first")
    return found


def with_synsets(
    labels: SourcePath | None, wanted: Sequence[str] | None, context: Context
) -> Catalog:
    """Read ImageNet's splits `train` and `validation`, labelled from 1."""
    path = source_path(context.options.source)
    if is_list(path):
        found = as_imagenet(_open(path, replace(context, path_order=True)), shown(path))
        _check_columns(context)
    else:
        _check_columns(context)
        found = read_imagenet(list_files(path, context), labels, wanted, context)
    return number_synsets(found, context.remark)


def without_labels(context: Context) -> Catalog:
    """Read all the pictures as the one split `train`."""
    found = _open(context.options.source, replace(context, paths_only=True))
    _check_columns(context)
    return found


def _open(source: Any, context: Context) -> Catalog:
    if is_frame(source):
        return _relabelled(read_frame(source, context), context)
    _refuse_pattern(path := source_path(source), context)
    if is_list(path):
        found = read_hub({path.name: path}, context) or read_list(path, context)
        return _relabelled(found, context)
    listing = list_files(path, context)
    if _is_packed(listing):
        outer = listing
        if tars := tars_to_open(listing, context):
            listing = list_files(path, context, tars)
        elif packed := read_hub(_parquet_files(listing, context), context):
            _refuse_loose_pictures(outer, ["*.parquet"], context)
            return _relabelled(packed, context)
        if tars and holds_shards(listing, context.options.picture_column):
            _refuse_loose_pictures(outer, sorted({f"*{shown(suffix(n))}" for n in tars}), context)
    if not context.paths_only:
        listing = with_oddly_named(listing, context)
    if holds_shards(listing, context.options.picture_column):
        return _relabelled(read_shards(listing, context), context)
    listing.require_pictures()
    refuse_packed_pictures(listing, context)
    _refuse_unread_parquet(listing, context)
    if context.paths_only:
        splits, ignored = {"train": Pictures(listing.pictures)}, count_suffixes(listing.others)
        return Catalog(splits, {"train": listing.faults}, "all pictures", ignored)
    return _read_tree(listing, path, context)


def _read_tree(listing: Listing, path: SourcePath, context: Context) -> Catalog:
    """Read pictures that lie in folders, and raise if their labels or splits may be others."""
    options, whole = context.options, None
    refuse_unknown_encoding(listing, context)
    if options.picture_column:  # The globs choose rows by their first pictures alone.
        whole = list_files(path, replace(context, options=replace(options, include=(), exclude=())))
    found = read_metadata(listing, context, whole)
    if not found and (found := read_sidecars(listing, context)):
        beside = (n for n in listing.others.names.tolist() if suffix(n) in SIDECAR_SUFFIXES)
        found = with_nearby_lists(found, listing.without(beside), context)
    if not (found := found or read_stylegan(listing, context)):
        found = with_nearby_lists(read_folders(listing, context), listing, context)
    if not (options.label_from or options.label_column):
        refuse_false_classes(found)
        refuse_labels_in_names(found)
    with_train = isinstance(options.source, Mapping) and "train" in options.source
    if not (options.own_classes or options.class_names or with_train):
        refuse_other_numbers(found, path, context)
    return found


def _refuse_loose_pictures(listing: Listing, globs: list[str], context: Context) -> None:
    """Beside shards, only a README has a use for pictures. `globs` match the shards."""
    if not len(listing.pictures):
        return
    if not listing.find(b"README.md"):
        raise _shards_or_loose(listing, globs, context)
    context.remark(f"Left out as the README's: {_loose(listing)}")


def _refuse_unread_parquet(listing: Listing, context: Context) -> None:
    """Raise if Parquet files hold pictures too. As many loose ones were unpacked from them."""
    rows = count_pictures(_parquet_files(listing, context), context) if listing.path.is_dir() else 0
    if rows and rows != len(list_whole(listing.path, context).pictures):
        raise _shards_or_loose(listing, ["*.parquet"], context)


def _shards_or_loose(listing: Listing, globs: list[str], context: Context) -> Doubt:
    return Doubt(
        f"the source has {_loose(listing)}", "To read only the shards", {"include": globs}
    ).otherwise("To read only the loose pictures", context.excluding(*globs))


def _loose(listing: Listing) -> str:
    first = shown(listing.pictures.names[:1].tolist()[0])
    return f"{counted(len(listing.pictures), 'picture')} beside the shards, such as {first}"


def _refuse_pattern(path: SourcePath, context: Context) -> None:
    """Other tools take `train-*.parquet` or `{000..009}.tar`. Here those are a folder's files."""
    is_pattern = "*" in path.name or RANGE.search(path.name)
    if is_pattern and not path.exists() and path.parent.is_dir():
        globs = list(without_ranges("/" + path.name))
        changes = {**context.instead(str(path.parent)), "include": globs}
        raise Doubt(
            f"{shown(path)} is a pattern, and not a path", "To read what it matches", changes
        )


def _is_packed(listing: Listing) -> bool:
    """Tell whether the pictures are in Parquet files or tars, but for a README's few."""
    if len(listing.pictures) > _MOST_ILLUSTRATIONS:
        return False
    others = zip(listing.others.names.tolist(), listing.others.sizes.tolist(), strict=True)
    packed = sum(size for name, size in others if name.endswith(CONTAINERS))
    named = any(map(is_hub_shard, listing.others.names.tolist()))
    return named or packed > 100 * int(listing.pictures.sizes.sum())


def _parquet_files(listing: Listing, context: Context) -> dict[str, SourcePath]:
    names = [name for name in listing.others.names.tolist() if suffix(name) == b".parquet"]
    if names and not listing.path.is_dir():
        raise Error(f"{shown(listing.path)} holds Parquet files. Unpack it and give the folder.")
    chosen = list(filter(Selection(context.options.include, ()).includes, names))
    if names and not chosen and not len(listing.pictures):
        raise Error(f"--include matches none of the Parquet files, such as {shown(names[0])}")
    return {name: listing.path / name for name in map(path_text, chosen)}


def _relabelled(source: Catalog, context: Context) -> Catalog:
    rule = context.options.label_from
    return labelled_by_path(source, rule) if rule else source


def _check_columns(context: Context) -> None:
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
