"""Opening a source of pictures for a recipe: asking the formats, and numbering the classes."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property, partial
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
from recordsmith._catalog.doubts.folders import refuse_other_numbers
from recordsmith._catalog.joining import join_splits, unify_columns
from recordsmith._catalog.names import shown
from recordsmith._catalog.numbering import number_pictures
from recordsmith._catalog.path_labels import labelled_by_path
from recordsmith._catalog.tables.files import is_list
from recordsmith._catalog.trees.builder import TARS
from recordsmith._catalog.trees.listing import (
    CONTAINERS,
    Listing,
    count_suffixes,
    list_files,
    refuse_unknown_encoding,
)
from recordsmith._catalog.trees.selection import RANGE, Selection, without_ranges
from recordsmith._catalog.trees.strays import refuse_packed_pictures, with_oddly_named
from recordsmith._errors import Error, UsageError
from recordsmith._formats.export.classes import with_classes_of_parts
from recordsmith._formats.format import folder_formats, row_formats
from recordsmith._formats.hub import is_hub_shard
from recordsmith._storage.remote import SourcePath, source_path
from recordsmith._text import counted

_MOST_ILLUSTRATIONS = 10
_PACKED_PER_LOOSE_BYTE = 100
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


@dataclass(frozen=True)
class PictureSource:
    """What the user gave for one split, or for all. Each fact is worked out when it is needed."""

    given: Any
    """A path or a data frame."""
    context: Context

    @cached_property
    def path(self) -> SourcePath:
        """Return the path. A pattern such as `train-*.parquet` or `{0..9}.tar` raises a doubt."""
        path = source_path(self.given)
        is_pattern = "*" in path.name or RANGE.search(path.name)
        if is_pattern and not path.exists() and path.parent.is_dir():
            globs = list(without_ranges("/" + path.name))
            changes = {**self.context.instead(str(path.parent)), "include": globs}
            problem = f"{shown(path)} is a pattern, and not a path"
            raise Doubt(problem, "To read what it matches", changes)
        return path

    @cached_property
    def is_table(self) -> bool:
        """Tell whether the path is that of one table, and not of a folder or an archive."""
        return is_list(self.path)

    @cached_property
    def listing(self) -> Listing:
        return list_files(self.path, self.context)

    @cached_property
    def is_packed(self) -> bool:
        """Tell whether the pictures are inside other files, but for a README's few."""
        pictures, others = self.listing.pictures, self.listing.others
        if len(pictures) > _MOST_ILLUSTRATIONS:
            return False
        names, sizes = others.names.tolist(), others.sizes.tolist()
        packed = sum(size for n, size in zip(names, sizes, strict=True) if n.endswith(CONTAINERS))
        return any(map(is_hub_shard, names)) or packed > _PACKED_PER_LOOSE_BYTE * int(
            pictures.sizes.sum()
        )

    @cached_property
    def tars(self) -> list[bytes]:
        """Name the tars in the listing that are read as if they were folders."""
        names = self.listing.others.names.tolist() if self.is_packed else []
        tars = [name for name in names if name.endswith(TARS)]
        if tars and not len(self.listing.pictures) and not self.path.is_dir():
            raise Error(f"{shown(self.path)} holds tars. Unpack it and give the folder.")
        return list(filter(Selection(self.context.options.include, ()).includes, tars)) or tars

    @property
    def is_packed_in_parquet(self) -> bool:
        return self.is_packed and not self.tars

    @cached_property
    def contents(self) -> Listing:
        """List the members of `tars` too, and pictures that only their content shows as such."""
        listing = list_files(self.path, self.context, self.tars) if self.tars else self.listing
        return listing if self.context.paths_only else with_oddly_named(listing, self.context)

    @cached_property
    def loose_pictures(self) -> Listing:
        """Return `contents`, unless it has no pictures or an unread archive has more."""
        self.contents.require_pictures()
        refuse_packed_pictures(self.contents, self.context)
        return self.contents

    def leave_out_loose(self, globs: list[str]) -> None:
        """Raise if pictures lie beside the shards that `globs` match, unless a README does too."""
        if not len(self.listing.pictures):
            return
        if not self.listing.find(b"README.md"):
            raise self.shards_or_loose(self.listing, globs)
        self.context.remark(f"Left out as the README's: {_beside_shards(self.listing)}")

    def shards_or_loose(self, listing: Listing, globs: list[str]) -> Doubt:
        problem = f"the source has {_beside_shards(listing)}"
        doubt = Doubt(problem, "To read only the shards", {"include": globs})
        return doubt.otherwise("To read only the loose pictures", self.context.excluding(*globs))


def _beside_shards(listing: Listing) -> str:
    first = shown(listing.pictures.name(0))
    return f"{counted(len(listing.pictures), 'picture')} beside the shards, such as {first}"


def read_labelled(context: Context) -> Catalog:
    """Read the source's own splits, with its labels and second pictures if it has any."""
    found = _number_classes(_read_splits(replace(context, takes_pairs=True)), context)
    for name, pictures in found.splits.items() if context.options.picture_column else ():
        if pictures.partners is None:
            context.remark(f"{name} has no column of second pictures, so it has only the first")
    return found


def read_unlabelled(context: Context) -> Catalog:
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
    options, is_listed = context.options, source.listed_classes or source.class_names
    source = with_classes_of_parts(source, context)
    given = (lambda _: listed) if (listed := source.listed_classes) else None
    if options.class_names:
        given = partial(read_names, options.class_names, encoding=options.encoding)
    numbered = number_pictures(source, given, context.remark)
    if not (options.own_classes or options.class_names or is_listed):
        refuse_unseen(numbered)
    return numbered


def read_source(given: Any, context: Context) -> Catalog:
    """Read a path or a frame in the first format of the registry that it fits."""
    source, rule = PictureSource(given, context), context.options.label_from
    for format in row_formats():
        if found := format.read_if_detected(source):
            found = _checked(found)
            return labelled_by_path(found, rule) if rule else found
    listing = source.loose_pictures
    if context.paths_only:
        splits, ignored = {"train": Pictures(listing.pictures)}, count_suffixes(listing.others)
        return Catalog(splits, {"train": listing.faults}, "all pictures", ignored)
    refuse_unknown_encoding(listing, context)
    # The last of these formats takes any listing.
    readings = (format.read_if_detected(listing, context) for format in folder_formats())
    found = _checked(next(filter(None, readings)))
    _doubt_folders(found, source)
    return found


def _checked(found: Catalog) -> Catalog:
    """Run the checks that a reader has handed over, and let go of what they hold."""
    for check in found.checks:
        check()
    return replace(found, checks=())


def _doubt_folders(found: Catalog, source: PictureSource) -> None:
    """Raise if pictures that lie in folders may have other labels, or other class numbers."""
    options = source.context.options
    if not (options.label_from or options.label_column):
        refuse_false_classes(found)
        refuse_labels_in_names(found)
    with_train = isinstance(options.source, Mapping) and "train" in options.source
    if not (options.own_classes or options.class_names or with_train):
        found = with_classes_of_parts(found, source.context.for_trial({}))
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
