"""One update: what has changed, where each picture stays, and which pictures are copied."""

from collections import Counter
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np

from recordsmith._arrays import Ints
from recordsmith._catalog.catalog import Catalog, Pictures
from recordsmith._catalog.deal import FREE
from recordsmith._catalog.names import text
from recordsmith._catalog.partition import EarlierParts
from recordsmith._dataset.spool import Spool, Take
from recordsmith._engine.plan import Plan, Request, Split
from recordsmith._engine.tasks import digest
from recordsmith._imaging import Stored, codecs
from recordsmith._text import counted, some
from recordsmith._version import __version__
from recordsmith.recipes._update.earlier import REMOVED, EarlierRecords, RecordKeys, removed_file
from recordsmith.recipes._update.matching import Matcher

_LARGE_SPLIT = 64 << 20
_COLOUR_OPTIONS = ("background", "keep_profile")
"""An update can take other defaults for these, and must then make every picture anew."""
Copied = Mapping[int, list[Stored]]
"""For some rows of a table, this has the picture that is stored already, and its second one."""


@dataclass(frozen=True)
class Copies:
    """A row has the pictures of the record of `take` that it is `copied_from`."""

    take: Take
    keys: RecordKeys

    def of(self, pictures: Pictures) -> Copied:
        rows = pictures.copied_from
        if rows is None or not len(found := np.flatnonzero(rows >= 0)):
            return {}
        return dict(zip(found.tolist(), self.keys.pictures_in(self.take(rows[found])), strict=True))


class Update:
    def __init__(
        self,
        source: Catalog,
        request: Request,
        keys: RecordKeys,
        pool: Sequence[str],
        store: Callable[[bytes], Stored],
        options: Mapping[str, Any],
    ) -> None:
        """The splits of the `pool` are dealt out of the source's `train`.

        `store` makes a record's picture, under these `options` of the recipe.
        """
        assert request.root and request.published
        self._request, self._pool, self._source = request, pool, source
        self._earlier = EarlierRecords(request.root, request.published, keys, request.progress)
        versions = {"recordsmith": __version__, **codecs()}.items()
        same = all(versions <= each.versions.items() for each in request.published.splits.values())
        before = request.published.options
        self._same_colours = all(before[name] == options[name] for name in _COLOUR_OPTIONS)
        self._matcher = Matcher(self._earlier, source.splits, pool, same_codecs=same)
        self._matcher.run(store, request.workers)
        self._spools: list[Spool] = []

    def source(self) -> Catalog:
        """Return the source, in which each row has the record that its picture is copied from."""
        splits = {}
        for name, matches in self._matcher.matches.items():
            records = np.where(matches.unchanged & self._same_colours, matches.records, -1)
            splits[name] = replace(self._source.splits[name], copied_from=records)
        return replace(self._source, splits=splits)

    def earlier_parts(self) -> EarlierParts | None:
        """Say in which of the pool's splits each row of the source's `train` was."""
        if not (matches := self._matcher.matches.get("train")):
            return None
        numbers = {name: number for number, name in enumerate(self._pool)}
        of_records = np.array([*(numbers.get(split, FREE) for split in self._earlier.splits), FREE])
        former = np.full(len(matches.records), FREE)
        for row, split in matches.former_splits.items():
            former[row] = numbers.get(split, FREE)
        return EarlierParts(of_records[matches.records], former)

    def copies(self, split: str, pictures: Pictures) -> tuple[Copies, Ints]:
        """Say where a split in its final order is copied from, and give its rows' numbers there."""
        earlier, request, rows = self._earlier, self._request, pictures.copied_from
        assert rows is not None
        if earlier.manifest.compression == "none" or not request.writes or rows.max() < 0:
            return Copies(earlier.records.take, earlier.keys), rows
        folder, copied = request.scratch() / digest(split), rows >= 0
        take, sizes = earlier.records.take, earlier.record_bytes
        self._spools.append(spool := Spool(take, rows[copied], sizes, folder, request.workers))
        return Copies(spool.take, earlier.keys), np.where(copied, np.cumsum(copied) - 1, -1)

    def with_lighter_copies(self, split: Split, pictures: Pictures) -> Split:
        """A copied picture handles only its stored bytes, so a chunk can take more of them.

        The chunks of small or compressed files stay, since keys or bytes follow their bounds.
        """
        if self._earlier.manifest.compression != "none" or np.sum(split.sizes) < _LARGE_SPLIT:
            return split
        assert pictures.copied_from is not None and split.loads is not None
        return replace(split, loads=np.where(pictures.copied_from < 0, split.loads, split.sizes))

    def described(self, plan: Plan, final: Catalog) -> Plan:
        """Add what has changed in the `final` splits, and the list of removed pictures."""
        left_out = {each.name for own in final.left_out.values() for each in own}
        changes: dict[str, list[str]] = {
            "added": [],
            "removed": [text(self._earlier.names[record]) for record in self._matcher.gone],
            "relabelled": [],
            "changed": [],
            "renamed": [],
        }
        for split in self._source.splits:
            for change, name in self._changes(split):
                if name not in left_out:
                    changes[change].append(text(name))
        changes["removed"] += map(text, left_out.intersection(self._earlier.names))
        lines = [
            f"{change.capitalize()} {counted(len(names), 'picture')}: {some(sorted(names), 3)}"
            for change, names in changes.items()
            if names
        ]
        known = {"", *self._earlier.manifest.class_names}
        if new := [f"{n}: {name}" for n, name in enumerate(plan.class_names) if name not in known]:
            lines.append(f"New classes: {some(new)}")
        if emptied := self._emptied(plan.class_names):
            lines.append(f"Classes that are now empty, and keep their numbers: {some(emptied)}")
        removed = self._matcher.removed if len(plan.splits) > 1 else []
        side_files = {REMOVED: partial(lambda rows, _: removed_file(rows), removed)}
        return replace(
            plan,
            inputs=[*plan.inputs, *(spool.folder for spool in self._spools)],
            side_files={**plan.side_files, **(side_files if removed else {})},
            changes={change: tuple(sorted(names)) for change, names in changes.items()},
            remarks=lines or ["No picture was added, removed or relabelled"],
        )

    def _emptied(self, names: Sequence[str]) -> list[str]:
        had = {label for labels in set(self._earlier.labels) for label in labels}
        left = {text(name) for each in self._source.splits.values() for name in each.present()}
        return [f"{n}: {name}" for n, name in enumerate(names) if n in had and name not in left]

    def _changes(self, split: str) -> Iterator[tuple[str, bytes]]:
        earlier, pictures = self._earlier, self._source.splits[split]
        matches, moved = self._matcher.matches[split], Counter[str]()
        bad = {each.path for one in earlier.manifest.splits.values() for each in one.skipped}
        rows = zip(
            pictures.stored_names.tolist(),
            matches.records.tolist(),
            matches.unchanged.tolist(),
            self._relabelled(pictures, matches.records),
            strict=True,
        )
        for name, record, unchanged, relabelled in rows:
            if record < 0:
                if text(name) not in bad:
                    yield "added", name
                continue
            if relabelled:
                yield "relabelled", name
            elif name != earlier.names[record]:
                yield "renamed", name
            elif not unchanged:
                yield "changed", name
            was = earlier.splits[record]
            moved[was] += split != ("train" if was in self._pool else was)
        for was in matches.former_splits.values():
            moved[was] += split != ("train" if was in self._pool else was)
        for was, count in (+moved).items():
            self._request.remark(
                f"The source itself has moved {counted(count, 'picture')} from {was} to {split}, "
                "so a model that was trained before may have seen what is now held out"
            )

    def _relabelled(self, pictures: Pictures, records: Ints) -> list[bool]:
        earlier = self._earlier
        if pictures.annotations is None:
            labels = pictures.label_lists() or [()] * len(pictures)
            return [
                at >= 0 and own != earlier.labels[at]
                for at, own in zip(records.tolist(), labels, strict=True)
            ]
        if any(each is None for each in earlier.stamps.values()):
            return [False] * len(pictures)
        stamps = pictures.annotation_stamps()
        known = np.any([earlier.stamped(split, stamps) for split in earlier.stamps], axis=0)
        return list((~known).tolist())
