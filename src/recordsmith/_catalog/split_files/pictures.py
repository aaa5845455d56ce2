"""Matching what a file of splits lists with the pictures of a source."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from recordsmith._arrays import Spans
from recordsmith._catalog.names import base, common_folder, is_picture, parent, stem, suffix
from recordsmith._catalog.splits import is_split_word

_MANY_IDS = 10
"""Fewer numbers than this may be a program's settings."""
BARE_NUMBER = re.compile(rb"0|[1-9]\d*")


class PictureNames:
    """The names of a source's pictures, indexed only once some file may list them."""

    def __init__(self, names: Spans) -> None:
        self._names = names

    @cached_property
    def names(self) -> list[bytes]:
        return self._names.tolist()

    @cached_property
    def _stems(self) -> set[bytes]:
        return set(map(stem, self.names))

    @cached_property
    def _parts(self) -> set[bytes]:
        """The folders' names, the stems and their first words, which may name a patient or clip."""
        folders = {part for folder in set(map(parent, self.names)) for part in folder.split(b"/")}
        starts = {own[: cut.start()] for own in self._stems for cut in re.finditer(b"[-_.]", own)}
        shared = {*common_folder(self.names).split(b"/"), *filter(is_split_word, folders | starts)}
        return {*folders, *starts, *self._stems} - shared

    def are_mentioned(self, values: Iterable[bytes]) -> bool:
        """Tell whether some value that is no bare number is a part of only some pictures' paths."""
        words = (
            v.replace(b"\\", b"/").rstrip(b"/") for v in values if not BARE_NUMBER.fullmatch(v)
        )
        return any(base(_without_ending(word)) in self._parts for word in words)

    def may_be_numbered(self, ids: Collection[bytes]) -> bool:
        """Tell whether these ids are enough to stand for the pictures, or for groups of them."""
        return len(ids) >= min(_MANY_IDS, len(self.names))

    def has_sidecar(self, name: bytes) -> bool:
        """Tell whether a file is named after a picture, as `1.json` and `1_mask.png` are."""
        return not self._stems.isdisjoint([stem(name), stem(name).rpartition(b"_")[0]])

    def share_among(self, values: Iterable[bytes]) -> float:
        """Return the share of the pictures that are named by a value that fits no other."""
        named = {rows[0] for rows in map(self.rows_of, values) if len(rows) == 1}
        return len(named) / len(self.names) if self.names else 1

    def are_subject_of(self, values: Collection[bytes]) -> bool:
        """Tell whether most of the values that look like pictures' names are those of these."""
        ids = (v for v in values if re.search(rb"\d", v) and not BARE_NUMBER.fullmatch(v))
        names = list(filter(is_picture, values)) or list(ids)
        return 2 * sum(bool(self.rows_of(name)) for name in names) > len(names)

    def lacking(self, values: Collection[bytes]) -> list[bytes]:
        """Pick the values that name no picture, but are spelled like those that do."""
        unknown = [v for v in values if not (BARE_NUMBER.fullmatch(v) or self.rows_of(v))]
        forms = {_form(value) for value in values if self.rows_of(value)} if unknown else set()
        return [
            value
            for value in unknown
            if _form(value) in forms and (stem(value) in self._stems or not self.has_sidecar(value))
        ]

    def rows_of(self, typed: bytes) -> Sequence[int]:
        """Find the pictures whose paths end in this one, or in which it ends."""
        path = b"/" + _without_ending(typed.replace(b"\\", b"/").removeprefix(b"./"))
        shorter = filter(None, map(self._by_path.get, _endings(path)))
        rows = self._by_ending.get(path) or next(shorter, ())
        if len(rows) < 2 or not is_picture(typed):
            return rows
        return [row for row in rows if suffix(self.names[row]) == suffix(typed)] or rows

    @cached_property
    def _by_path(self) -> Mapping[bytes, Sequence[int]]:
        rows = defaultdict(list)
        for row, name in enumerate(self.names):
            rows[b"/" + name[: len(name) - len(suffix(name))]].append(row)
        return dict(rows)

    @cached_property
    def _by_ending(self) -> Mapping[bytes, Sequence[int]]:
        rows: dict[bytes, list[int]] = defaultdict(list)
        for path, own in self._by_path.items():
            for ending in _endings(path):
                rows[ending] += own
        return dict(rows)


def _form(typed: bytes) -> tuple[bytes, bytes]:
    """Return what tells the names of pictures from labels, and from the paths of masks."""
    path = typed.replace(b"\\", b"/")
    return parent(path), suffix(path) if is_picture(path) else re.sub(rb"\d", b"0", base(path))


def _endings(path: bytes) -> Iterator[bytes]:
    """Yield `/a/b` and `/b` for `/a/b`."""
    return (path[slash.start() :] for slash in re.finditer(b"/", path))


def _without_ending(typed: bytes) -> bytes:
    return typed.rpartition(b".")[0] if is_picture(typed) or suffix(typed) == b".npy" else typed
