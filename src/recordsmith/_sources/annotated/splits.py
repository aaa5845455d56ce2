"""Which split each annotated picture is in. It is never in two."""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import suppress
from itertools import combinations

from recordsmith._catalog.names import base, parent, raw, shown
from recordsmith._catalog.splits import split_in
from recordsmith._errors import Error
from recordsmith._sources.annotated.documents import Broken, decoded
from recordsmith._sources.annotated.objects import Entry, Project
from recordsmith._sources.annotated.tree import Tree
from recordsmith._storage.files import Files
from recordsmith._text import counted

UNLISTED = "unlisted"
"""This split takes the pictures that a source with splits puts in none."""
TRAINVAL = "trainval"
_ORDER = ("train", "val", "valid", "validation", "dev", "eval", "test", UNLISTED)
_LIST = re.compile(
    rb"(autosplit_)?(trainval|train|val|valid|validation|dev|eval|test)(ing)?(_list)?\.txt",
    re.IGNORECASE,
)
_AROUND_SPLIT = re.compile(rb"mini(?=val)|(?:(?<=train)|(?<=test)|(?<=val))set")
_TASKS = (b"Main/", b"Segmentation/", b"Layout/", b"Action/")


def split_of_file(name: bytes) -> str | None:
    if re.search(rb"train[-_]?val", base(name).lower()):
        return TRAINVAL
    return split_in(_AROUND_SPLIT.sub(b"", name))


def split_of_cell(cell: str) -> str | None:
    """A table may call a split anything, and what it holds out must never join `train`."""
    own = cell.lower() if re.fullmatch(r"[a-z][\w-]{0,63}", cell.lower(), re.ASCII) else None
    return split_of_file(raw(cell)) or own


def rank(split: str | None) -> tuple[int, str]:
    """Order splits from the least to the most held out."""
    known = (None, TRAINVAL, *_ORDER)
    return (known.index(split), "") if split in known else (len(known), str(split))


def listed_pictures(name: bytes, file: Files, tree: Tree, project: Project) -> list[bytes]:
    """Read a list that has a picture's path or stem at the start of each line."""
    try:
        lines = decoded(next(file.read()), tree.encoding).splitlines()
    except Broken as error:
        raise Error(f"{shown(name)}: {error}") from None
    found, missing = [], []
    for line in filter(None, map(str.strip, lines)):
        for typed in line, re.split(r"[\s,]", line)[0]:
            with suppress(Broken):
                found.append(tree.finder.find(raw(typed), name))
                break
        else:
            missing += [] if line.startswith("#") else [line]
    if missing and found:
        project.notices.append(
            f"{shown(name)} lists {counted(len(missing), 'picture')} that cannot be found, such as "
            f"{shown(missing[0])[:100]}"
        )
    return found


def from_lists(tree: Tree, project: Project, task: bytes) -> list[Entry]:
    """Read lists such as `train.txt`. Of VOC's `ImageSets`, those of the `task` come first."""
    files = {n: f for n, f in tree.side_files(b".txt").items() if _LIST.fullmatch(base(n))}
    folders = set(map(parent, files))
    entries = []
    for name, file in files.items():
        above = parent(parent(name)[:-1])
        tasks = [above + each for each in (task, *_TASKS) if above + each in folders]
        if parent(name) not in tasks[1:] or parent(name) == tasks[0]:
            pictures = listed_pictures(name, file, tree, project)
            entries += [Entry(picture, name, split_of_file(name)) for picture in pictures]
    return entries


def with_splits_of(entries: Sequence[Entry], others: Iterable[Entry]) -> list[Entry]:
    """Give each entry that has no split those that `others` give its picture."""
    splits: dict[bytes, dict[str, None]] = defaultdict(dict)
    for other in others:
        if other.split:
            splits[other.picture][other.split] = None
    return [
        entry._replace(split=split)
        for entry in entries
        for split in (entry.split is None and splits.get(entry.picture)) or [entry.split]
    ]


def settled(entries: Sequence[Entry], notice: Callable[[str], None]) -> dict[str, list[Entry]]:
    """Leave one entry for each picture, and sort them into splits, in path order."""
    by_picture: dict[bytes, list[Entry]] = defaultdict(list)
    for entry in entries:
        by_picture[entry.picture].append(entry)
    repeated = _repeated_splits(by_picture, notice)
    clashes: dict[tuple[str, str], list[bytes]] = defaultdict(list)
    splits: dict[str | None, list[Entry]] = defaultdict(list)
    parents = {parent(name) for entry in entries for name in (entry.picture, entry.origin)}
    folders = {folder: split_in(folder) for folder in parents}
    for picture, own in sorted(by_picture.items()):
        entry = own[0] if len(own) == 1 else _one_of(own, repeated, clashes)
        split = entry.split or folders[parent(picture)] or folders[parent(entry.origin)]
        splits["train" if split == TRAINVAL else split].append(entry)
    for (taken, other), names in clashes.items():
        count = counted(len(names), "picture")
        notice(
            f"{taken} and {other} share {count}, such as {shown(names[0])}; only {taken} counts "
            "for these"
        )
    if rest := splits.pop(None, []):
        split = UNLISTED if "train" in splits else "train"
        splits[split] = sorted(splits[split] + rest, key=lambda entry: entry.picture)
        if split == UNLISTED:
            notice(
                f"the source puts {counted(len(rest), 'picture')} in no split, such as "
                f"{shown(rest[0].picture)}, so there is a split '{UNLISTED}'"
            )
    return {split: splits[split] for split in sorted(filter(None, splits), key=rank)}


def _repeated_splits(
    by_picture: Mapping[bytes, list[Entry]], notice: Callable[[str], None]
) -> set[str]:
    """Find the splits that only stand in for an earlier one, as a small set's `val` often does."""
    sets = Counter(frozenset(entry.split for entry in own) for own in by_picture.values())
    repeated = set()
    for first, later in combinations([s for s in _ORDER if any(s in each for each in sets)], 2):
        if later not in repeated and all((first in each) == (later in each) for each in sets):
            notice(f"{later} has the very pictures of {first}, so it is left out")
            repeated.add(later)
    return repeated


def _one_of(
    entries: list[Entry], repeated: set[str], clashes: dict[tuple[str, str], list[bytes]]
) -> Entry:
    """A held-out split keeps the picture, so that nothing is tested on what it was trained on."""
    entries = [entry for entry in entries if entry.split not in repeated]
    best = max(entries, key=lambda entry: rank(entry.split))
    for other in entries:
        if other.split == TRAINVAL and best.split == "test":
            clashes["test", TRAINVAL].append(best.picture)
        elif other.split != best.split and other.split and other.split != TRAINVAL:
            clashes[str(best.split), other.split].append(best.picture)
        elif other.split == best.split and other.annotation != best.annotation:
            if other.origin == best.origin:
                return best.bad(f"{shown(best.origin)}: it is listed twice, with other objects")
            clashes[shown(best.origin), shown(other.origin)].append(best.picture)
    return best
