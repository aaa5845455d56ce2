"""A source's own file of splits, which no format has read: it is obeyed, or the build stops.

Otherwise the pictures that it holds out would be trained on.
"""

import os
import re
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import chain
from os import PathLike
from typing import NamedTuple

import numpy as np

from recordsmith._catalog.catalog import Catalog, Fault
from recordsmith._catalog.context import Context
from recordsmith._catalog.doubts import Changes, Doubt, doubt_of
from recordsmith._catalog.names import (
    base,
    is_picture,
    parent,
    raw,
    shown,
    stem,
    suffix,
    text,
)
from recordsmith._catalog.split_files.contents import (
    BINARIES,
    Division,
    find_divisions,
    has_digit,
    has_other_labels,
    has_split_field,
    is_about_a_run,
    is_counterpart,
    is_named_as_splits,
    says_split,
    tokens_in,
)
from recordsmith._catalog.split_files.pictures import BARE_NUMBER, PictureNames
from recordsmith._catalog.split_files.search import files_near, list_of_one_split, listing_of
from recordsmith._catalog.splits import (
    UNLISTED,
    Purpose,
    name_splits,
    names_held_out,
    purpose_of,
    rank,
    split_in,
    split_named,
)
from recordsmith._catalog.tables.files import is_list
from recordsmith._catalog.trees.listing import Listing
from recordsmith._catalog.trees.selection import Selection, literal
from recordsmith._storage.files import Files
from recordsmith._storage.folders import MISSING
from recordsmith._storage.remote import source_path
from recordsmith._storage.system import path_in
from recordsmith._storage.whole import MAX_SIDECAR_BYTES
from recordsmith._text import counted, some

_Rows = dict[str, frozenset[int]]
"""The rows of the source's pictures that each split has."""


class _Reading(NamedTuple):
    division: Division
    rows: _Rows


_LARGEST_TEXT = 100_000_000
_MOST_READ, _MOST_OFFERED = 40, 3
_HALF = 0.5
_MOST_SHARES = 3
"""A file may hold just the shares of the splits, such as `80 10 10`."""
_FRACTION = re.compile(rb"-?\d*\.\d+(?:e-?\d+)?")


def with_split_files(source: Catalog, context: Context) -> Catalog:
    """Divide a source that has only `train` as its file of splits says, or raise if unsure how."""
    read, source = source.annotation_files, replace(source, annotation_files=())
    options = context.options
    is_one_path = isinstance(options.source, str | PathLike)
    if list(source.splits) != ["train"] or options.split_column or not is_one_path:
        return source
    own_list = list_of_one_split(context)
    if own_list and (names_held_out(own_list) or b"val" in own_list.lower()):
        return source  # Whoever gives `test.csv` or `trainval.txt` has chosen the pictures.
    path = source_path(options.source)
    listing = listing_of(path, context)
    train = source.splits["train"]
    files, distant = files_near(path, listing, train.files, context)
    if not files:
        return source
    # Beside `train.csv`, a file such as `test.csv` is about other pictures, though ids may recur.
    others = {name for name in files if own_list and split_in(name) and not says_split(name)}
    pictures = PictureNames(train.files.names)
    likely = _likely_files(files.keys() - others, pictures, set(map(base, read)))
    chosen = {name: files[name] for name in likely}
    readable, unreadable = _read(chosen, pictures, train.present() if is_list(path) else None)
    for name in sorted(distant & readable.keys()):
        # A smaller data set's file fits too, if both number their pictures.
        if pictures.share_among(chain(*readable[name].division.values())) <= _HALF:
            del readable[name]
            unreadable.append(name)
    if own_list:
        if any(names_held_out(name) and suffix(name) == suffix(own_list) for name in others):
            unreadable = []  # The lists were made from these.
        listed = {purpose_of(text(name)) for name in others if is_counterpart(name, own_list)}
        held_out = (n for n in others if names_held_out(n) and purpose_of(text(n)) not in listed)
        unreadable += sorted(n for n in held_out if _picks_from(n, files[n], pictures, train.files))
    if not readable:
        if unreadable:
            raise _unreadable_doubt(unreadable, files, pictures.names, context)
        return source
    _refuse_rivals(readable, unreadable, context)
    name, (division, rows) = next(iter(readable.items()))
    source = _divided(source, name, rows, context)
    if listing is None:  # The source's own list says which pictures belong to it.
        return source
    return _with_missing(source, name, division, pictures, listing, context)


def _read(
    files: Mapping[bytes, Files], pictures: PictureNames, list_classes: Sequence[bytes] | None
) -> tuple[dict[bytes, _Reading], list[bytes]]:
    """Return the files whose splits can be followed, and those whose splits cannot."""
    readable, unreadable = {}, []
    for name, file in files.items():
        is_named = is_named_as_splits(name)
        largest = _LARGEST_TEXT if is_named else MAX_SIDECAR_BYTES
        if file.sizes[0] > largest or (is_named and suffix(name) in BINARIES):
            if is_named:
                unreadable.append(name)
            continue
        content = file.content(0)
        if not (list_classes is None or is_named) and has_other_labels(name, content, list_classes):
            continue  # It is a source of its own, and the user chose another.
        divisions = [] if suffix(name) in BINARIES else find_divisions(name, content)
        if divisions and all(_trains_on_all(each, pictures) for each in divisions):
            continue
        if len(divisions) == 1 and (rows := _rows_by_split(divisions[0], name, pictures)):
            readable[name] = _Reading(divisions[0], rows)
        elif _seems_to_divide(name, content, divisions, pictures):
            unreadable.append(name)
    return readable, unreadable


def _picks_from(name: bytes, file: Files, pictures: PictureNames, train: Files) -> bool:
    """Tell whether a file of held-out ids picks from these pictures, and not from namesakes.

    Other pictures for validation would need labels. Those for testing need a folder of their own.
    """
    is_test = purpose_of(text(name)) == Purpose.TEST
    if suffix(name) in BINARIES or file.sizes[0] > MAX_SIDECAR_BYTES:
        has_ids = re.search(rb"(?i)(?<!val)id|ind", stem(name))
        return is_named_as_splits(name) and bool(has_ids) and not is_test
    if is_test and split_in(base(train.root[:-1]) + b"/" + parent(train.name(0))):
        return False
    lines = list(filter(None, map(bytes.strip, file.content(0).splitlines())))
    named = set(filter(pictures.rows_of, lines))
    return max(len(lines) - 1, 1) <= len(named) < len(pictures.names)  # One may be a title.


def _trains_on_all(division: Division, pictures: PictureNames) -> bool:
    """Tell whether the source is just a file's `train`, even if held-out namesakes exist."""
    held_out = (division[key] for key in division if names_held_out(key))
    trained = set(division.get(b"train", ())).difference(*held_out)
    return len(trained) >= len(pictures.names) and pictures.share_among(trained) == 1


def _likely_files(
    files: Iterable[bytes], pictures: PictureNames, read: Collection[bytes]
) -> list[bytes]:
    """Pick the files that may be about the whole source. Those named as splits come first."""
    unread = [
        name
        for name in files
        if base(name) not in read and not is_about_a_run(name)
        if not pictures.has_sidecar(name)
        # What lies in `train/` is about that split alone.
        if split_named(base(parent(name)[:-1])) != "train"
    ]
    unread.sort(key=lambda name: (not is_named_as_splits(name), name.count(b"/"), name))
    return [name for at, name in enumerate(unread) if at < _MOST_READ or is_named_as_splits(name)]


def _rows_by_split(division: Division, name: bytes, pictures: PictureNames) -> _Rows | None:
    """Find each split's pictures, if the file plainly names them and holds out only some."""
    values = {value for listed in division.values() for value in listed if pictures.rows_of(value)}
    # Beside names of files, other values are labels.
    values = set(filter(is_picture, values)) or values
    if any(len(pictures.rows_of(value)) > 1 for value in values):
        return None
    rows = {
        key: frozenset(pictures.rows_of(value)[0] for value in names)
        for key, listed in division.items()
        if (names := values.intersection(listed))
    }
    if b"train" in rows:
        rows.pop(b"trainval", None)
    everything = frozenset(range(len(pictures.names)))
    rest = everything.difference(*rows.values())
    # Bare numbers may be positions, classes or other ids, unless they are just the pictures' names.
    if all(map(BARE_NUMBER.fullmatch, values)) and rest:
        return None
    held_out = frozenset().union(*(own for key, own in rows.items() if names_held_out(key)))
    if not held_out or held_out == everything:
        return None
    splits = {split: rows[key] for key, split in name_splits(rows).items()}
    if not all(map(names_held_out, rows)):
        return splits | {UNLISTED: rest} if rest else splits
    # A key such as `valid` may mean anything, if no `train` stands beside it.
    only_holds_out = is_named_as_splits(name) and all(map(names_held_out, division))
    return splits | {"train": rest} if only_holds_out else None


def _seems_to_divide(
    name: bytes, content: bytes, divisions: Sequence[Division], pictures: PictureNames
) -> bool:
    """Tell whether a file holds out some of the pictures, in a way that cannot be followed."""
    is_named = is_named_as_splits(name)
    if divisions:
        return any(_holds_out_ids(each, pictures, is_named=is_named) for each in divisions)
    if not (is_named or has_split_field(name, content)):
        return False
    tokens = tokens_in(name, content)
    numbers = set(filter(bytes.isdigit, tokens))
    if not names_held_out(base(name)) or b"train" in base(name).lower():
        are_flags = tokens == numbers and len(numbers) > _MOST_SHARES
        return are_flags or pictures.are_mentioned(tokens) or pictures.may_be_numbered(numbers)
    if pictures.share_among(tokens) == 1:
        # A small set's `val.txt` often repeats its `train.txt`. CelebA's has a number for each.
        return says_split(name) and bool(numbers)
    return pictures.are_mentioned(tokens) or (bool(numbers) and len(tokens - numbers) <= 1)


def _holds_out_ids(division: Division, pictures: PictureNames, *, is_named: bool) -> bool:
    """Settings and logs give `train` and `val` fractions, or much the same values. Ids differ."""
    held_out = {value for key in division if names_held_out(key) for value in division[key]}
    trained = {value for key in division if not names_held_out(key) for value in division[key]}
    if not (trained or is_named) or 2 * len(held_out - trained) <= len(held_out):
        return False
    if pictures.are_mentioned(held_out - trained):
        return True
    if pictures.are_mentioned(trained - held_out):
        return False  # The source has only the pictures for training.
    values = held_out ^ trained
    fractions = set(filter(_FRACTION.fullmatch, values))
    ids = [value for value in values - fractions if has_digit(value) and not is_picture(value)]
    return (is_named or not fractions) and pictures.may_be_numbered(ids)


def _refuse_rivals(
    readable: Mapping[bytes, _Reading], unreadable: Iterable[bytes], context: Context
) -> None:
    """Raise if two files give different splits, or may do so."""
    first, *others = (reading.rows for reading in readable.values())
    unread = [name for name in unreadable if not _is_replaced(name, readable, first)]
    if unread or any(rows != first for rows in others):
        rivals = [*readable, *unread]
        readings = {
            f"To use {shown(name)}": context.excluding(
                *(f"/{literal(other)}" for other in rivals if other != name)
            )
            for name in list(readable)[:_MOST_OFFERED]
        }
        verb = "may give" if unread else "give"
        raise doubt_of(f"{some(list(map(text, rivals)), 3)} {verb} different splits", readings)


def _is_replaced(unreadable: bytes, readable: Iterable[bytes], splits: Iterable[str]) -> bool:
    """Tell whether a `splits.json`, or a file of the same stem, stands for an unreadable one.

    It does not stand for a `test_ids.npy` unless it has a split for testing.
    """
    own = split_in(base(unreadable))
    if own and not says_split(unreadable) and purpose_of(own) not in map(purpose_of, splits):
        return False
    return any(base(name) == b"splits.json" or stem(name) == stem(unreadable) for name in readable)


def _unreadable_doubt(
    unread: Sequence[bytes],
    files: Mapping[bytes, Files],
    pictures: Sequence[bytes],
    context: Context,
) -> Doubt:
    example = f'{{"train": ["{shown(pictures[0])}", ...], "test": ["{shown(pictures[-1])}", ...]}}'
    lists = {
        split: os.fsdecode(path_in(files[name].root, files[name].name(0)))
        for name in sorted(files, key=lambda name: (-len(name), name))  # The shortest name wins.
        if suffix(name) == b".txt" and parent(name) == parent(unread[0])
        if (split := split_in(base(name)))
    }
    root = context.options.root or os.fspath(context.options.source)
    sources: list[Changes] = []
    if "train" in lists and len(lists) > 1:
        if not context.options.annotations:
            sources.append({"source": dict(sorted(lists.items())), "root": root})
        if above := lists["train"].rpartition("ImageSets")[0][:-1]:
            sources.append(context.instead(above))  # Pascal VOC's reader takes the lists itself.
    return Doubt(
        f"the splits in {some(list(map(text, unread)), 3)} would go unread, so that held-out "
        f"pictures would be in train. A splits.json beside it can give them, such as {example}",
        "To use the lists",
        *sources,
        guess=True,
    ).otherwise(
        f"To put all pictures in train, rather than write a splits.json for {shown(unread[0])}",
        context.excluding(*map(literal, unread)),
        {"source": {"train": context.options.source}},
    )


def _divided(source: Catalog, name: bytes, rows: _Rows, context: Context) -> Catalog:
    """Divide `train`. A picture that is in two splits is left to the step that looks for leaks."""
    pictures = source.splits["train"]
    if rest := rows.get(UNLISTED):
        context.remark(
            f"{shown(name)} puts {counted(len(rest), 'picture')} in no split, such as "
            f"{shown(pictures.files.name(min(rest)))}, so there is a split '{UNLISTED}'"
        )
    splits = {split: pictures[np.array(sorted(rows[split]))] for split in sorted(rows, key=rank)}
    faults = {split: () if at else source.faults["train"] for at, split in enumerate(splits)}
    return replace(
        source,
        splits=splits,
        faults=faults,
        layout=f"{source.layout}, with the splits of {shown(name)}",
        ignored=Counter(source.ignored) - Counter([text(suffix(name))]),
    )


def _with_missing(
    source: Catalog,
    name: bytes,
    division: Division,
    pictures: PictureNames,
    listing: Listing,
    context: Context,
) -> Catalog:
    """Add a fault for each picture that a file of splits lists, and that is not there."""
    splits = name_splits(division)
    split_of = {value: raw(splits[key]) for key in division for value in division[key]}
    present = PictureNames(listing.pictures.names)
    reported = {stem(fault.name) for faults in source.faults.values() for fault in faults}
    excludes = Selection((), context.options.exclude).excludes
    missing = [
        Fault(value, f"{shown(name)} lists it: {MISSING}")
        for value in pictures.lacking(split_of)
        if not (present.rows_of(value) or stem(value) in reported or excludes(value))
    ]
    return source.with_faults(missing, split_of.__getitem__)
