"""Lists and other files that lie among the folders, and may hold the true labels."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import cache, partial
from itertools import accumulate, compress, zip_longest

from recordsmith._catalog.catalog import Catalog, label_text
from recordsmith._catalog.classes import class_key
from recordsmith._catalog.context import NO_LABELS, Context
from recordsmith._catalog.doubts import Changes, Doubt
from recordsmith._catalog.doubts.classes import only_store_files
from recordsmith._catalog.doubts.folders import refuse_splits_above
from recordsmith._catalog.doubts.lists import OF_LABELS, FolderPlace, NearbyList, NearbyListReader
from recordsmith._catalog.names import base, is_table, parent, suffix, text, top_folder
from recordsmith._catalog.split_files.contents import is_named_as_splits
from recordsmith._catalog.splits import split_in, split_named
from recordsmith._catalog.tables.files import SUFFIXES
from recordsmith._catalog.tables.groups import find_groups
from recordsmith._catalog.trees.listing import Folder, Listing
from recordsmith._catalog.trees.selection import literal
from recordsmith._formats.folders.splits import FLAGGED_PATHS, SPLIT_FLAGS, unwrapped
from recordsmith._storage.whole import MAX_SIDECAR_BYTES
from recordsmith._text import some

VAL_ANNOTATIONS = b"val_annotations.txt"
"""Tiny ImageNet's labels, which the reader of class folders takes itself."""
_NO_LIST = re.compile(rb"submission|readme|licen[cs]e", re.IGNORECASE)
_ANNOTATIONS = re.compile(
    rb"label|annot|caption|ground.?truth|instances|split|attr|train|test", re.IGNORECASE
)
_DATA = (b".txt", b".json", b".xml", b".mat", b".cls", b".caption", b".yaml", b".npy")
_OBJECT_KEY = re.compile(rb'"(?:bbox|segmentation|keypoints)"')
_TARGETS = re.compile(rb"(?:^|_|train)(?:y|gt)[_.]|target|class|anno", re.IGNORECASE)
_MOST_TRIED, _MOST_READ = 4, 20
_LARGEST_JSON = 50_000_000


def with_nearby_lists(source: Catalog, listing: Listing, context: Context) -> Catalog:
    """Take groups from the lists, and leave a check that they say nothing else."""
    options, lists = context.options, _find_lists(listing)
    false_classes = _wants_labels(context) and only_store_files(source)
    places = _places(source, labelled=not false_classes) if lists else {}
    reader = NearbyListReader(listing, places, context)
    read = list(filter(None, map(reader.read, lists[:_MOST_READ])))
    source = source.with_check(partial(_refuse_unread, source, listing, lists, read, context))
    return source if options.group_column or source.group_column else _grouped(source, read)


def _wants_labels(context: Context) -> bool:
    return not context.options.label_from and context.options.label_column != NO_LABELS


def _refuse_unread(
    source: Catalog, listing: Listing, lists: list[bytes], read: list[NearbyList], context: Context
) -> None:
    """Raise if one of the `lists` has other labels or splits than the folders."""
    wants_labels = _wants_labels(context)
    labelling = [each.name for each in read if wants_labels and each.has_labels()]
    splitting = [each.name for each in read if not context.split and each.holds_out()]
    rest = listing.without(each.name for each in read)
    unlabelled = all(part.labels is None for part in source.splits.values())
    if wants_labels and (unlabelled or only_store_files(source)):
        labelling += _named_as_labels(rest, lists)
    if list(source.splits) == ["train"] and not (context.split or labelling or splitting):
        refuse_splits_above(listing, (SPLIT_FLAGS, FLAGGED_PATHS), context)
    if not (unread := list(dict.fromkeys(labelling + splitting))):
        _mention_annotations(rest.without(_of_classes(source, rest, lists)), context)
        return
    what = " and ".join(compress(["labels", "splits"], [labelling, splitting]))
    known = {*unread, *(each.name for each in read if split_in(base(each.name)))}
    usable = [name for name in lists if name in known and suffix(name) != b".json"]
    raise Doubt(
        f"the {what} in {some(list(map(text, unread)), 3)} would go unread, and the folders do "
        "not give the same. A list of paths and labels can be the source",
        "To use the list",
        *_alternatives(listing, usable, context),
    ).otherwise("To go by the folders alone", context.excluding(*_globs(unread)))


def _grouped(source: Catalog, lists: list[NearbyList]) -> Catalog:
    cells: dict[str, dict[bytes, bytes]] = {}
    for title, own in (column for each in lists for column in each.group_columns().items()):
        cells.setdefault(title, {}).update(own)
    if not cells:
        return source
    parts = source.splits.values()
    names = [name for part in parts for name in part.files.names.tolist()]
    labels = [label for part in parts for label in part.class_texts() or [b""] * len(part)]
    columns = {title: [own.get(name, b"") for name in names] for title, own in cells.items()}
    if not (groups := find_groups(columns, labels)):
        return source
    splits = {
        split: replace(part, groups=groups.names[stop - len(part) : stop])
        for (split, part), stop in zip(
            source.splits.items(), accumulate(map(len, parts)), strict=True
        )
    }
    return replace(source, splits=splits, group_column=groups.title)


def _places(source: Catalog, *, labelled: bool) -> dict[bytes, FolderPlace]:
    places = {}
    for split, pictures in source.splits.items():
        labels = pictures.class_texts() if labelled else []
        own = {
            label: FolderPlace(split, class_key(text(label_text(label)))) for label in set(labels)
        }
        for name, label in zip_longest(pictures.files.names.tolist(), labels):
            places[name] = own.get(label) or FolderPlace(split, None)
    return places


def _named_as_labels(listing: Listing, lists: list[bytes]) -> list[bytes]:
    """Find files such as `y_train.npy`, `1.cls`, or a `train.csv` that cannot be matched."""
    near = set(lists)

    def may_label(name: bytes) -> bool:
        is_array = suffix(name) in (b".mat", b".npy")
        if not (is_array or name in near):
            return suffix(name) == b".cls"
        if OF_LABELS.search(base(name)):
            return True
        if suffix(name) == b".json":  # iNaturalist has COCO's form, with classes and no objects.
            content = (name in lists[:_MOST_READ] and listing.read_other(name)) or b""
            return b'"category_id"' in content and not _OBJECT_KEY.search(content)
        if suffix(name) == b".npy" and not _TARGETS.search(base(name)):
            return False  # It holds features, statistics or the pixels.
        return (is_array or is_table(name)) and split_in(base(name)) == "train"

    return list(filter(may_label, listing.others.names.tolist()))


def _of_classes(source: Catalog, listing: Listing, lists: list[bytes]) -> Iterator[bytes]:
    """Find the lists that only repeat the names of the class folders."""
    for name in lists[:_MOST_READ] if source.declared_classes else ():
        file = listing.find(name) if suffix(name) == b".txt" else None
        if file and file.sizes[0] <= MAX_SIDECAR_BYTES:
            lines = {line.strip() for line in file.content(0).splitlines()}
            if lines - {b""} == source.declared_classes:
                yield name


def _globs(names: list[bytes]) -> list[str]:
    if len(names) > _MOST_TRIED:
        return sorted({"*" + literal(suffix(name)) for name in names})
    return [literal(name) for name in names]


def _mention_annotations(listing: Listing, context: Context) -> None:
    """Name the files that seem to describe the pictures, in a form that only other recipes read."""
    if not (others := listing.others.names.tolist()):
        return
    unread = [
        name
        for name in others
        if base(name) != VAL_ANNOTATIONS and not _NO_LIST.search(name)
        if suffix(name) in _DATA and _ANNOTATIONS.search(_without_splits(name))
        if not is_named_as_splits(name)
    ]
    unread = _without_chance_names(unread, others, listing)
    kind, count = Counter(map(suffix, others)).most_common(1)[0]
    if not unread and kind in _DATA and count >= max(len(listing.pictures) / 2, 2):
        unread = [name for name in others if suffix(name) == kind]
    if unread:
        context.notice(
            f"not read: {some(list(map(text, unread)), 3)}. If they hold boxes, use "
            "`recordsmith build detection`"
        )


def _without_chance_names(
    telling: list[bytes], others: list[bytes], listing: Listing
) -> list[bytes]:
    """Drop the few of many like files among the pictures that are called `toy_train.txt`."""
    if not telling:
        return []
    tops = set(map(top_folder, listing.pictures.names.tolist()))
    among = {name for name in others if suffix(name) in _DATA and top_folder(name) in tops}
    kinds, named = Counter(map(suffix, among)), Counter(map(suffix, among.intersection(telling)))
    return [n for n in telling if n not in among or 10 * named[suffix(n)] >= kinds[suffix(n)]]


def _without_splits(name: bytes) -> bytes:
    return b"/".join(part for part in name.split(b"/") if not split_named(part))


def _find_lists(listing: Listing) -> list[bytes]:
    """Return the lists that lie above the class folders or aside, the likeliest first."""

    @cache
    def is_near(folder: bytes) -> bool:
        held, total = len(listing.under(folder)), len(listing.pictures)
        among_all = len(listing.under(parent(folder[:-1]))) == total
        return among_all and (held in (0, total) or bool(split_in(base(folder[:-1]))))

    def is_list(name: bytes, size: int) -> bool:
        if _NO_LIST.search(name) or base(name) == VAL_ANNOTATIONS:
            return False
        if suffix(name) not in (b".txt", b".json"):
            return text(suffix(name)) in SUFFIXES
        # Files of these kinds may be millions, one for each picture.
        telling = split_in(base(name)) or re.search(rb"list|label|caption", base(name).lower())
        small = suffix(name) == b".txt" or size <= _LARGEST_JSON
        return small and bool(telling or kinds[suffix(name)] <= _MOST_READ)

    def unlikeliness(name: bytes) -> tuple[bool, bool, bool, int]:
        training = split_in(base(name)) == "train"
        return not training, not is_table(name), not OF_LABELS.search(base(name)), len(name)

    names, sizes = listing.others.names.tolist(), listing.others.sizes.tolist()
    kinds = Counter(map(suffix, names))
    lists = (n for n, size in zip(names, sizes, strict=True) if is_list(n, size))
    return sorted((name for name in lists if is_near(parent(name))), key=unlikeliness)


def _alternatives(listing: Listing, lists: list[bytes], context: Context) -> list[Changes]:
    """Offer a list for each split, and then single lists, with the pictures' likely roots."""
    if not lists:
        return []
    top = unwrapped(Folder(b"", listing.pictures))
    sources = [context.instead(listing.path_of(name)) for name in lists[:_MOST_TRIED]]
    root = {} if top.path == parent(lists[0]) else {"root": listing.path_of(top.path)}
    # Ids of test pictures often repeat those of the training pictures.
    training = [each.path for name, each in top.folders.items() if split_in(name) == "train"]
    narrow = [{**sources[0], "root": listing.path_of(path)} for path in training[:1]]
    sets = (
        [] if context.split else [_one_for_each_split(name, lists) for name in lists[:_MOST_TRIED]]
    )
    each_split = [
        {"source": {split: listing.path_of(name) for split, name in named.items()}, **root}
        for named in sets
        if len(named) > 1
    ]
    held_out = split_in(base(lists[0])) not in (None, "train")
    if held_out and training and not context.split:  # Only train has class folders.
        both = {
            "train": listing.path_of(training[0]),
            split_in(base(lists[0])): sources[0]["source"],
        }
        return [{"source": both, **root}]
    return [*each_split, *narrow, *({**source, **root} for source in sources)]


def _one_for_each_split(training: bytes, lists: list[bytes]) -> dict[str, bytes]:
    """Find the lists whose names differ from the training list's only in the split."""
    parts = re.split(rb"(?i)train(?:ing|val)?", training)
    alike = re.compile(b"[a-zA-Z]+".join(map(re.escape, parts)))
    named = {"train": training} if split_in(base(training)) == "train" else {}
    for name in filter(alike.fullmatch, lists) if named else ():
        named.setdefault(split_in(base(name)) or "train", name)
    return named
