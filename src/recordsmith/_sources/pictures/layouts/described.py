"""What the folders still say about pictures that lists or files beside them describe."""

from collections.abc import Collection as Names
from dataclasses import replace

from recordsmith._errors import Error
from recordsmith._sources.pictures.collection import Collection, Label
from recordsmith._sources.pictures.context import Context
from recordsmith._sources.pictures.layouts.folders import read_folders
from recordsmith._sources.pictures.names import split_named
from recordsmith._sources.pictures.trees.listing import Listing, count_suffixes


class FolderFacts:
    """The folders give the splits, and the labels unless the descriptions have others."""

    def __init__(self, listing: Listing, read: Names[bytes], context: Context, loose: bool = True):
        """`read` are the descriptions. With `loose`, they make up for folders with no layout."""
        self._listing, self._context = listing.without(read), context
        self._splits: dict[bytes, bytes] = {}
        self._labels: dict[bytes, Label] = {}
        self._found: Collection | None = None
        try:
            quiet = replace(context, notice=lambda _: None, hint=lambda _: None)
            self._found = read_folders(self._listing, quiet)
        except Error:
            if not loose or context.options.label_from:
                raise
        for split, pictures in self._found.splits.items() if self._found else ():
            names = pictures.files.names.tolist()
            self._splits |= dict.fromkeys(names, split.encode())
            self._labels.update(zip(names, pictures.class_texts(), strict=False))

    @property
    def has_labels(self) -> bool:
        return bool(self._labels)

    def split_of(self, name: bytes) -> bytes:
        if known := self._splits.get(name):
            return known
        named = next(filter(None, map(split_named, name.split(b"/")[:-1])), None)
        return named.encode() if named else self._context.default_split

    def complete(self, source: Collection) -> Collection:
        """Add the folders' labels where those are wanted, and what listing them found."""
        source = source.with_faults(self._listing.faults, self.split_of)
        source = replace(source, ignored=count_suffixes(self._listing.others))
        splits = dict(source.splits)
        if not self._found or self._context.options.label_column or self._part_pairs(source):
            return source
        own = {s: list(map(self._labels.get, p.files.names.tolist())) for s, p in splits.items()}
        pairs = {
            pair for s, p in splits.items() for pair in zip(own[s], p.class_texts(), strict=False)
        }
        alike = len(pairs) == len({a for a, _ in pairs if a}) == len({b for _, b in pairs})
        for split, pictures in splits.items():
            if all(own[split]) and (alike or pictures.labels is None):
                splits[split] = pictures.with_labels(filter(None, own[split]))
        if alike and self._labels:
            read_folders(self._listing, self._context)  # Now its notices apply.
            source = replace(source, declared_classes=self._found.declared_classes, class_names=())
        return replace(source, splits=splits)

    def _part_pairs(self, source: Collection) -> bool:
        """Folders such as `noisy/` and `clean/`, which each have half of a pair, are no classes."""
        return not self._context.options.label_from and any(
            self._labels.get(first) != self._labels.get(second)
            for each in source.splits.values()
            if each.partners is not None
            for first, second in zip(
                each.files.names.tolist(), each.partners.names.tolist(), strict=True
            )
        )
