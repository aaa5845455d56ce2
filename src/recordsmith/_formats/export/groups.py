"""The groups of exported records, which a build from the export gives to its pictures again.

Most formats have no place for a group, and people rename and sort exported files. So the groups are
in the export's note, which knows a picture by its bytes and its name. No format parses it.
"""

import re
from collections import Counter, defaultdict
from collections.abc import Callable, Hashable, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from itertools import chain

import numpy as np
from numpy.typing import NDArray
from xxhash import xxh3_64_intdigest

from recordsmith._arrays import Ints, Spans
from recordsmith._catalog.catalog import Catalog, Pictures
from recordsmith._catalog.doubts import Doubt
from recordsmith._catalog.groups import as_numbers, text_marks
from recordsmith._catalog.names import shown, suffix, text
from recordsmith._errors import Error
from recordsmith._formats.export import Export, main_picture
from recordsmith._formats.export.notes import NotedPicture, StoredNote
from recordsmith._imaging import BadPicture, room_for_file
from recordsmith._sample.sample import Sample
from recordsmith._storage.files import Files
from recordsmith._text import counted
from recordsmith._threads import ordered_map

_PICTURES_A_TASK = 64
_UNKNOWN = -1


def describe_groups(export: Export) -> dict[str, list[NotedPicture]]:
    """List each split's pictures with their groups, unless no picture is in one."""
    if not export.has_groups():
        return {}
    stored, key = {split: each.groups() for split, each in export.splits.items()}, export.group_key

    def describe(split: str, number: int, sample: Sample) -> NotedPicture:
        group = 0 if (of_split := stored[split]) is None else of_split[number]
        if key and not group:
            value = sample.record.get(key, b"")
            name = value if isinstance(value, bytes) else str(value).encode()
            (group,) = as_numbers(text_marks(Spans.of_string(name)))
        return NotedPicture(
            export.written_hash(main_picture(sample)), _without_suffix(sample.name), int(group)
        )

    pictures = {}
    for split in export.splits:
        of_block = partial(export.map_samples, partial(describe, split))
        pictures[split] = list(chain(*ordered_map(of_block, export.blocks(split), export.workers)))
    return pictures


def with_exported_groups(
    source: Catalog, stored: Sequence[StoredNote], workers: int, *, expected: Sequence[StoredNote]
) -> Catalog:
    """Give the source's pictures the groups that are noted for them, if any are.

    Raises a doubt if an unknown picture of `train` may be one that the `expected` notes miss.
    """
    if not (notes := {file: note for file in stored if (note := file.groups())}):
        return source
    counts = Counter[NotedPicture]()
    for note in notes.values():  # The note of a split or a shard repeats a part of that at the top.
        for picture, count in Counter(note.pictures).items():
            counts[picture] = max(counts[picture], count)
    noted = list(counts.elements())
    found = [each for pictures in source.splits.values() for each in _identify(pictures, workers)]
    groups = np.full(len(found), _UNKNOWN)
    noted = _match(found, groups, noted, lambda each: (each.content, each.name))
    is_untouched = _UNKNOWN not in groups
    noted = _match(found, groups, noted, lambda each: (each.content, each.stem))
    noted = _match(found, groups, noted, lambda each: each.content)
    gone = _match_edited(found, groups, noted)
    stops = np.cumsum([len(pictures) for pictures in source.splits.values()])
    parts = dict(zip(source.splits, np.split(groups, stops[:-1]), strict=True))
    if gone and "train" in parts:
        # The note at the top also lists the splits that the user has left out.
        own = [file for file in expected if file in notes]
        own = [file for file in own if file.options().is_part] or own
        gone.intersection_update(each for file in own for each in notes[file].pictures)
        sizes = Counter(each.group for each in counts.elements())
        grouped = [each.name for each in gone if each.group and sizes[each.group] > 1]
        _doubt_unknown(source.splits["train"], parts["train"] == _UNKNOWN, grouped)
    return replace(
        source,
        splits={s: replace(source.splits[s], group_numbers=parts[s].clip(0)) for s in parts},
        subfolders_seen=is_untouched and all(note.sought for note in notes.values()),
    )


def _doubt_unknown(train: Pictures, is_unknown: NDArray[np.bool_], gone: Sequence[str]) -> None:
    """Raise if pictures with no group may be those that are `gone`, both edited and renamed."""
    if train.groups is not None:
        is_unknown = is_unknown & (train.groups.lengths == 0)
    if gone and len(rows := np.flatnonzero(is_unknown)):
        raise Doubt(
            f"the source lacks {counted(len(gone), 'exported picture')} of a group, such as "
            f"{shown(min(gone))}, and has {len(rows):,} that the export had not, such as "
            f"{shown(train.files.name(int(rows[0])))}. One that was both edited and renamed would "
            "lose its group and could leak, so give it its old name again",
            "If they are all new pictures",
            {"new_pictures": True},
        )


def _read(files: Files, row: int) -> bytes:
    """Give a file's bytes, or none if it cannot be read."""
    with suppress(BadPicture), room_for_file(int(files.sizes[row])):
        return files.content(row)
    return b""


def _without_suffix(name: bytes) -> str:
    return text(name[: len(name) - len(suffix(name))])


def _identify(pictures: Pictures, workers: int) -> list[NotedPicture]:
    def contents(start: int) -> list[int | None]:
        files = pictures.files[start : start + _PICTURES_A_TASK].fetching()
        read = (_read(files, row) for row in range(len(files)))
        return [xxh3_64_intdigest(data) if data else None for data in read]

    hashes = chain(*ordered_map(contents, range(0, len(pictures), _PICTURES_A_TASK), workers))
    return list(map(NotedPicture, hashes, map(_without_suffix, pictures.stored_names.tolist())))


def _match(
    found: Sequence[NotedPicture],
    groups: Ints,
    noted: Sequence[NotedPicture],
    likeness: Callable[[NotedPicture], Hashable],
) -> list[NotedPicture]:
    """Fill in `groups` from the noted pictures that are alike, and return those that are left.

    Each is used once, since equal files, such as empty tiles, may be in many groups.
    """
    alike = defaultdict(list)
    for each in reversed(noted):
        alike[likeness(each)].append(each)
    for row in np.flatnonzero(groups == _UNKNOWN).tolist():
        if twins := alike.get(likeness(found[row])):
            groups[row] = twins.pop().group
    return list(chain(*alike.values()))


def _match_edited(
    found: Sequence[NotedPicture], groups: Ints, noted: Sequence[NotedPicture]
) -> set[NotedPicture]:
    """Fill in `groups` by the names of noted pictures whose bytes are gone, and return the rest."""
    by_name, by_stem, gone = defaultdict(list), defaultdict(list), set(noted)
    for each in noted:
        by_name[each.name].append(each)
        by_stem[each.stem].append(each)
    for row in np.flatnonzero(groups == _UNKNOWN).tolist():
        if (picture := found[row]).content is None:
            groups[row] = 0  # It gives no record.
            continue
        # An export adds a number to a name that is taken.
        plain = re.sub(r"(-\d+)+$", "", picture.stem)
        namesakes = by_name.get(picture.name) or by_stem.get(picture.stem) or by_stem.get(plain, [])
        if len(possible := {each.group for each in namesakes}) > 1:
            raise Error(
                f"{shown(picture.name)} has changed since it was exported, and pictures of "
                f"{len(possible):,} groups had that name, so its group is not known. Take it "
                "out, or add --group-from none to do without groups."
            )
        if possible:
            (groups[row],) = possible
            gone.discard(next((each for each in namesakes if each in gone), None))
    return gone
