"""Lists and other files that lie among the folders, and may hold the true labels."""

import re
from collections import Counter
from functools import cache

from recordsmith._catalog.doubts import Changes, Doubt
from recordsmith._catalog.names import base, is_table, parent, shown, suffix, text
from recordsmith._catalog.splits import is_split_word, split_in, split_named, train_and_others
from recordsmith._sources.pictures.context import Context
from recordsmith._sources.pictures.layouts.tiny_imagenet import ANNOTATIONS
from recordsmith._sources.pictures.tables.formats import SUFFIXES
from recordsmith._sources.pictures.trees.folder import Folder
from recordsmith._sources.pictures.trees.listing import CONTAINERS, Listing
from recordsmith._text import some

_SUBMISSION = re.compile(rb"submission", re.IGNORECASE)
_ANNOTATIONS = re.compile(
    rb"label|annot|caption|ground.?truth|instances|split|metadata|attr|train|test", re.IGNORECASE
)
_DATA = (b".txt", b".json", b".xml", b".mat", b".cls", b".caption", b".yaml", b".npy")
# Such as images_001/ and HAM10000_images_part_2/, or 0/a/ where files are spread by their ids.
_STORAGE_FOLDER = re.compile(
    rb"(?:images?|imgs?)[-_ ]?\d*/|[^/]*(?<![a-z])(?:part|batch)[-_ ]?\d+/|[0-9a-f]/[0-9a-f]/",
    re.IGNORECASE,
)
_OF_LABELS = re.compile(rb"label|ground.?truth", re.IGNORECASE)
_MOST_TRIED = 4


def refuse_false_classes(
    listing: Listing, lists: list[bytes], whole: Folder, top: Folder, context: Context
) -> None:
    """Raise if a CSV or TSV list lies beside folders that are clearly not classes."""
    names = list(whole.folders)
    tables = [
        name for name in filter(is_table, lists) if name.partition(b"/")[0] not in whole.folders
    ]
    if not tables or not names:
        return
    for_training = any(split_named(name) == "train" and len(name) > 8 for name in names)
    chosen = context.options.include or context.options.exclude
    # Folders with short names or numbers may only spread the files out.
    words = top is not whole and any(len(name) > 3 and not name.isdigit() for name in top.folders)
    lone = len(names) == 1 and not chosen and not (words and not train_and_others(top.folders))
    unlike = train_and_others(names) or lone or for_training
    exact = all(is_split_word(name) for name in names)
    first = whole.folders[min(names, key=lambda name: name.lower() != b"train")] if exact else whole
    storage = (
        _STORAGE_FOLDER.match(each.first(), len(first.path)) for each in first.folders.values()
    )
    lone_images = exact and len(first.folders) == 1
    if (unlike and not exact) or (any(storage) and not lone_images):
        raise Doubt(
            f"{shown(tables[0])} lies beside {some([text(name) + '/' for name in names])}, so the "
            "labels seem to be in that list, not in the folders' names. To go by the folders, add "
            f'--exclude "*{shown(suffix(tables[0]))}"',
            "To use the list",
            *_alternatives(listing, lists, top, context),
        )


def mention_lists(
    listing: Listing, lists: list[bytes], top: Folder, classes: Folder, context: Context
) -> None:
    """Give a hint for any list that is not read. `classes` holds the first split's."""
    if lists:
        result = "their folders' names as" if classes.folders else "no"
        problem = f"the pictures get {result} labels. Not read: {some(list(map(text, lists)), 3)}"
        ways = _alternatives(listing, lists, top, context)
        context.hint(Doubt(problem, "To use the list", *ways))


def mention_unread(listing: Listing, lists: list[bytes], context: Context) -> None:
    """Name the files that seem to describe the pictures, but for the `lists` that have a hint."""
    others = listing.others.names.tolist()
    if not others:
        return
    told = set(lists)
    unread = [
        name
        for name in others
        if name not in told and base(name) != ANNOTATIONS and not _SUBMISSION.search(name)
        if name.endswith((*CONTAINERS, b".zip"))
        or _is_list(name)
        or (suffix(name) in _DATA and _ANNOTATIONS.search(_without_splits(name)))
    ]
    unread = _without_chance_names(unread, others, listing)
    kind, count = Counter(map(suffix, others)).most_common(1)[0]
    if not unread and kind in _DATA and count >= max(len(listing.pictures) / 2, 2):
        unread = [name for name in others if suffix(name) == kind]
    if unread:
        context.notice(
            f"not read: {some(list(map(text, unread)), 3)}. If a file holds pictures, or lists "
            "their paths and labels, it can be the source. For boxes, use `recordsmith build "
            "detection`"
        )


def _without_chance_names(
    telling: list[bytes], others: list[bytes], listing: Listing
) -> list[bytes]:
    """Of many like files among the pictures, a few are called `toy_train.txt` by chance."""
    if not telling:
        return []
    homes = set(map(_top_folder, listing.pictures.names.tolist()))
    among = {name for name in others if suffix(name) in _DATA and _top_folder(name) in homes}
    kinds, named = Counter(map(suffix, among)), Counter(map(suffix, among.intersection(telling)))
    return [n for n in telling if n not in among or 10 * named[suffix(n)] >= kinds[suffix(n)]]


def _top_folder(name: bytes) -> bytes:
    return name[: name.find(b"/") + 1]


def _without_splits(name: bytes) -> bytes:
    return b"/".join(part for part in name.split(b"/") if not split_named(part))


def _is_list(name: bytes) -> bool:
    if suffix(name) == b".txt":
        telling = split_in(base(name)) or re.search(rb"list|label|caption", base(name).lower())
        return bool(telling) and base(name) != ANNOTATIONS
    return text(suffix(name)) in SUFFIXES


def find_lists(listing: Listing) -> list[bytes]:
    """Return the lists in folders that hold all the pictures or none, the likeliest first."""

    @cache
    def is_near(folder: bytes) -> bool:
        held, total = len(listing.under(folder)), len(listing.pictures)
        return held in (0, total) and len(listing.under(parent(folder[:-1]))) == total

    def unlikeliness(name: bytes) -> tuple[bool, bool, bool, int]:
        training = split_in(base(name)) == "train"
        return not training, not is_table(name), not _OF_LABELS.search(base(name)), len(name)

    lists = filter(_is_list, listing.others.names.tolist())
    return sorted(
        (n for n in lists if not _SUBMISSION.search(n) and is_near(parent(n))), key=unlikeliness
    )


def _alternatives(
    listing: Listing, lists: list[bytes], top: Folder, context: Context
) -> list[Changes]:
    """Offer a list for each split, and then single lists, with the pictures' likely roots."""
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
    return [*each_split, *narrow, *({**source, **root} for source in sources)]


def _one_for_each_split(training: bytes, lists: list[bytes]) -> dict[str, bytes]:
    """Find the lists whose names differ from the training list's only in the split."""
    parts = re.split(rb"(?i)train(?:ing|val)?", training)
    alike = re.compile(b"[a-zA-Z]+".join(map(re.escape, parts)))
    named = {"train": training} if split_in(base(training)) == "train" else {}
    for name in filter(alike.fullmatch, lists) if named else ():
        named.setdefault(split_in(base(name)) or "train", name)
    return named
