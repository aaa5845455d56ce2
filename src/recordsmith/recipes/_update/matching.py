"""Telling which earlier record each of the source's pictures is.

A picture is known by its name while its file is untouched. Any other is known first by its content,
since pictures are moved between class folders and renumbered, and only then by its name.
"""

from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np

from recordsmith._arrays import Ints, Spans
from recordsmith._catalog.catalog import Pictures
from recordsmith._catalog.names import base, text
from recordsmith._imaging import BadPicture, Stored, room_for_file
from recordsmith._threads import ordered_map
from recordsmith.recipes._update.earlier import EarlierRecords, Removed

_PICTURES_A_TASK = 16
SourceRow = tuple[str, int]
"""This is one of the source's splits, and a row of it."""


@dataclass
class Matches:
    """What is known of each row of one of the source's splits."""

    records: Ints
    """Each row was this earlier record, or -1."""
    unchanged: np.ndarray
    """That record's picture can be copied."""
    former_splits: dict[int, str] = field(default_factory=dict)
    """These rows have no record now, but were once dealt into a split."""


class Matcher:
    def __init__(
        self,
        earlier: EarlierRecords,
        source: Mapping[str, Pictures],
        pool: Collection[str],
        *,
        same_codecs: bool,
    ) -> None:
        """The splits of the `pool` are all dealt out of the source's `train`."""
        self._earlier, self._source, self._same_codecs = earlier, source, same_codecs
        self._homes = {name: "train" if name in pool else name for name in earlier.manifest.splits}
        self._names = {name: each.stored_names.tolist() for name, each in source.items()}
        self.matches = {
            name: Matches(np.full(len(each), -1), np.zeros(len(each), bool))
            for name, each in source.items()
        }
        self.removed: list[Removed] = []
        """These pictures are gone, whether since this update or an earlier one."""
        self.gone: list[int] = []
        """These records' pictures are gone since this update."""

    def run(self, store: Callable[[bytes], Stored], workers: int) -> None:
        for split in self._source:
            self._match_untouched(split)
        taken = np.concatenate([each.records for each in self.matches.values()])
        free = np.setdiff1d(np.arange(len(self._earlier.names)), taken).tolist()
        places = [
            (split, row)
            for split, each in self.matches.items()
            for row in np.flatnonzero(each.records < 0).tolist()
        ]
        old = dict(zip(free, self._earlier.contents(free), strict=True))
        new = dict(self._contents(places, store, workers)) if old or self._earlier.removed else {}
        self._match_others(places, new, old)
        self._recall(places, new)
        self.gone = list(old)
        names, splits = self._earlier.names, self._earlier.splits
        self.removed += [Removed(names[record], old[record], splits[record]) for record in old]

    def _match_untouched(self, split: str) -> None:
        earlier, pictures, names = self._earlier, self._source[split], self._names[split]
        own = [at for at, each in enumerate(earlier.splits) if self._homes[each] == split]
        by_name = {earlier.names[at]: at for at in own}
        # Several pictures of a Parquet file can have one name, which then tells nothing.
        for counts in Counter(names), Counter(earlier.names[at] for at in own):
            for repeated in (name for name, count in counts.items() if count > 1):
                by_name.pop(repeated, None)
        records = np.array([by_name.get(name, -1) for name in names], np.int64)
        stamps, stop = pictures.file_stamps(), 0
        for name, entry in earlier.manifest.splits.items():
            rows = np.flatnonzero((records >= stop) & (records < (stop := stop + entry.records)))
            rows = rows[earlier.stamped(name, stamps[rows])]
            self.matches[split].records[rows] = records[rows]
            self.matches[split].unchanged[rows] = True

    def _contents(
        self, places: list[SourceRow], store: Callable[[bytes], Stored], workers: int
    ) -> Iterator[tuple[SourceRow, int]]:
        def hashes(start: int) -> dict[SourceRow, int]:
            found = {}
            own = places[start : start + _PICTURES_A_TASK]
            files = [self._source[split].files[row : row + 1] for split, row in own]
            for (split, row), file in zip(own, [each.fetching() for each in files], strict=True):
                with suppress(BadPicture), room_for_file(int(file.sizes[0])):
                    stored = Spans.of_string(store(next(file.read())).data)
                    found[split, row] = int(stored.hashes()[0])
            return found

        for found in ordered_map(hashes, range(0, len(places), _PICTURES_A_TASK), workers):
            yield from found.items()

    def _match_others(
        self, places: list[SourceRow], new: dict[SourceRow, int], old: dict[int, int]
    ) -> None:
        """Pair places with the `old` records by ever weaker likeness, and take both away."""
        earlier = self._earlier
        likenesses: list[Callable[[str, bytes, int | None], object]] = [
            lambda home, name, content: (home, name, content),
            lambda home, name, content: (home, base(name), content),
            lambda home, name, content: (home, content),
            lambda home, name, content: (home, name),
            lambda home, name, content: content,
        ]
        if not self._same_codecs:  # A picture that was converted then has other bytes now.
            likenesses.append(lambda home, name, content: base(name))
        for likeness in likenesses:
            alike = defaultdict(list)
            for record in reversed(old):
                home = self._homes[earlier.splits[record]]
                alike[likeness(home, earlier.names[record], old[record])].append(record)
            rest = []
            for split, row in places:
                content, matches = new.get((split, row)), self.matches[split]
                if not (found := alike.get(likeness(split, self._names[split][row], content))):
                    rest.append((split, row))
                    continue
                matches.records[row] = record = found.pop()
                before = old.pop(record)
                matches.unchanged[row] = before == content and not earlier.keys.second
                if before != content and self._same_codecs:  # Another picture may have its name.
                    self.removed.append(
                        Removed(earlier.names[record], before, earlier.splits[record])
                    )
            places[:] = rest

    def _recall(self, places: list[SourceRow], new: dict[SourceRow, int]) -> None:
        """Find the splits of pictures that have come back, or that were bad so far."""
        earlier, back = self._earlier, set()
        by_content = {each.content: each for each in earlier.removed}
        by_name = {each.name: each for each in earlier.removed}
        skipped = {s.path: n for n, each in earlier.manifest.splits.items() for s in each.skipped}
        for split, row in places:
            name, former = self._names[split][row], self.matches[split].former_splits
            if found := by_content.get(new.get((split, row), 0)) or by_name.get(name):
                former[row] = found.split
                if found.content == new.get((split, row)):
                    back.add(found)
            elif text(name) in skipped:
                former[row] = skipped[text(name)]
        self.removed += [each for each in earlier.removed if each not in back]
