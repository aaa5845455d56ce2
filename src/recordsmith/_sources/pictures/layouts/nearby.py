"""Lists and other files that lie among the folders, and may hold the true labels."""

import re
from collections import Counter

from recordsmith._sources.pictures.context import Advice, Changes, Context
from recordsmith._sources.pictures.layouts.splits import train_and_others, unwrapped
from recordsmith._sources.pictures.layouts.tiny_imagenet import ANNOTATIONS
from recordsmith._sources.pictures.names import (
    SPLITS,
    base,
    is_table,
    parent,
    shown,
    split_in,
    split_named,
    suffix,
    text,
)
from recordsmith._sources.pictures.tables.formats import SUFFIXES
from recordsmith._sources.pictures.trees.folder import Folder
from recordsmith._sources.pictures.trees.listing import CONTAINERS, Listing
from recordsmith._text import some

_NO_LABELS = re.compile(rb"submission", re.IGNORECASE)
_ANNOTATIONS = re.compile(
    rb"label|annot|caption|ground.?truth|instances|split|metadata|attr", re.IGNORECASE
)
_DATA = (b".txt", b".json", b".xml", b".mat", b".cls", b".caption", b".yaml", b".npy")
# Such as images_001/ and HAM10000_images_part_2/, or 0/a/ where files are spread by their ids.
_STORAGE_FOLDER = re.compile(
    rb"(?:images?|imgs?)[-_ ]?\d*/|[^/]*(?<![a-z])(?:part|batch)[-_ ]?\d+/|[0-9a-f]/[0-9a-f]/",
    re.IGNORECASE,
)
_MOST_TRIED = 4


def refuse_false_classes(listing: Listing, whole: Folder, top: Folder, context: Context) -> None:
    """Raise if a CSV or TSV list lies beside folders that are clearly not classes."""
    names = list(whole.folders)
    if not (tables := list(filter(is_table, _lists(listing, whole)))) or not names:
        return
    for_training = any(split_named(name) == "train" and len(name) > 8 for name in names)
    lone = len(names) == 1 and not (context.options.include or context.options.exclude)
    unlike = train_and_others(names) or lone or for_training
    exact = all(name.lower() in SPLITS for name in names)
    first = whole.folders[min(names, key=lambda name: name.lower() != b"train")] if exact else whole
    storage = (
        _STORAGE_FOLDER.match(each.first(), len(first.path)) for each in first.folders.values()
    )
    lone_images = exact and len(first.folders) == 1
    if (unlike and not exact) or (any(storage) and not lone_images):
        raise Advice(
            f"{shown(tables[0])} lies beside {some([text(name) + '/' for name in names])}, so the "
            "labels seem to be in that list, not in the folders' names. To go by the folders, add "
            f"--exclude '*{shown(suffix(tables[0]))}'",
            "To use the list",
            *_alternatives(listing, whole, top, context),
        )


def mention_lists(listing: Listing, whole: Folder, classes: Folder, context: Context) -> bool:
    """Give a hint for any list that is not read, and tell whether there is one."""
    if lists := _lists(listing, whole):
        result = "their folders' names as" if classes.folders else "no"
        problem = f"the pictures get {result} labels. Not read: {some(list(map(text, lists)), 3)}"
        context.hint(
            Advice(problem, "To use the list", *_alternatives(listing, whole, classes, context))
        )
    return bool(lists)


def mention_unread(listing: Listing, context: Context) -> None:
    """Name the other files that seem to describe the pictures."""
    others = listing.others.names.tolist()
    if not others:
        return
    told = set(_lists(listing, Folder(b"", listing.pictures)))
    unread = [
        name
        for name in others
        if name not in told and base(name) != ANNOTATIONS and not _NO_LABELS.search(name)
        if name.endswith(CONTAINERS)
        or _is_list(name)
        or (suffix(name) in _DATA and _ANNOTATIONS.search(name))
    ]
    kind, count = Counter(map(suffix, others)).most_common(1)[0]
    if not unread and kind in _DATA and count >= max(len(listing.pictures) / 2, 2):
        unread = [name for name in others if suffix(name) == kind]
    if unread:
        context.notice(
            "labels, boxes or captions are not read from "
            f"{some(list(map(text, unread)), 3)}. A list of paths and labels can be the source"
        )


def _is_list(name: bytes) -> bool:
    if suffix(name) == b".txt":
        return (
            bool(split_in(base(name)) or b"list" in base(name).lower())
            and base(name) != ANNOTATIONS
        )
    return text(suffix(name)) in SUFFIXES


def _lists(listing: Listing, top: Folder) -> list[bytes]:
    """Return the lists in the top folder and in subfolders without pictures, likeliest first."""
    found = [
        name
        for name in listing.others.names.tolist()
        if name.count(b"/") <= 1 and _is_list(name) and not _NO_LABELS.search(name)
        if parent(name)[:-1] not in top.folders
    ]
    return sorted(
        found, key=lambda name: (b"train" not in name.lower(), not is_table(name), len(name))
    )


def _alternatives(
    listing: Listing, whole: Folder, classes: Folder, context: Context
) -> list[Changes]:
    """Offer a list for each split, and then single lists, with the pictures' likely roots."""
    lists = _lists(listing, whole)
    word = re.compile(rb"train(ing)?", re.IGNORECASE)
    like_first = re.compile(b"[a-zA-Z]+".join(map(re.escape, word.split(lists[0])[::2])))
    named = {split_in(base(name)): name for name in reversed(lists) if like_first.fullmatch(name)}
    sources = [context.instead(listing.path_of(name)) for name in lists[:_MOST_TRIED]]
    root = {"root": listing.path_of(b"")} if parent(lists[0]) else {}
    by_folder = {"root": listing.path_of(classes.path), "label_from": "folder"}
    ways = [root, by_folder] if len(classes.folders) > 1 else [root]
    # Ids of test pictures often repeat those of the training pictures.
    training = [
        each.path for name, each in unwrapped(whole).folders.items() if split_in(name) == "train"
    ]
    narrow = [{**sources[0], "root": listing.path_of(path)} for path in training[:1]]
    each_split: list[Changes] = []
    if "train" in named and len(named) > 1 and None not in named and not context.split:
        splits = sorted(named, key=lambda split: split != "train")
        paths = {split: listing.path_of(named[split]) for split in splits}
        each_split = [{"source": paths, **way} for way in ways]
    return [*each_split, *narrow, *({**source, **way} for source in sources for way in ways)]
