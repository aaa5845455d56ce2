"""The intact records of one split's files, with the classes of several data sets united."""

from collections.abc import Callable, Sequence
from dataclasses import astuple, dataclass
from typing import Self

import numpy as np

from recordsmith._arrays import Ints, Spans
from recordsmith._catalog import classes
from recordsmith._dataset.file import RecordFile
from recordsmith._dataset.fileset import FileSet
from recordsmith._dataset.joining import adjustments, require_one_numbering
from recordsmith._dataset.manifest import Skipped
from recordsmith._dataset.salvage import Salvage
from recordsmith._engine.plan import Request
from recordsmith._engine.tasks import digest
from recordsmith._errors import Error
from recordsmith._text import some
from recordsmith._tfrecord.decode import decode
from recordsmith._tfrecord.encode import encode_batch
from recordsmith._tfrecord.frames import frame

_MOST_SIZES = 1 << 22
"""Beyond so many records, one mean size stands for all."""


class SourceSplit:
    """The constructor reads all of the split."""

    def __init__(
        self, found: FileSet, class_names: Sequence[str], progress: Callable[[int], None]
    ) -> None:
        found.refuse_strays()
        declared, schema = found.declared_schema()
        self.files = found.files
        self._relabellings = [Relabelling.needed_for(file, class_names) for file in found.files]
        self._adjusted = adjustments(found.files)
        self._salvage = salvage = Salvage(found.files, not declared, progress)
        self.schema = schema if declared else salvage.schema
        self.count = int(salvage.firsts[-1])
        self.record_bytes = int(salvage.run_bytes.sum() // max(self.count, 1))
        gaps = found.concerning(found.gaps)
        self.skipped = salvage.lost + [Skipped(gap.name, gap.reason) for gap in gaps]
        self.fingerprint = salvage.fingerprint
        if any(self._relabellings):
            tables = [each and astuple(each) for each in self._relabellings]
            self.fingerprint = digest(self.fingerprint, tables)
        if self._adjusted:  # The changes follow from the records and the bounds between the sets.
            self.fingerprint = digest(self.fingerprint, [f in self._adjusted for f in self.files])

    def sizes(self, rows: Ints | None) -> int | Ints:
        if self.count > _MOST_SIZES:
            return self.record_bytes
        counts = np.diff(self._salvage.firsts)
        sizes = np.repeat(self._salvage.run_bytes // counts, counts)
        return sizes if rows is None else sizes[rows]

    def first_records(self) -> list[int]:
        """Return the number of each file's first record, and then the count of all."""
        owners = self._salvage.files_of(self._salvage.firsts[:-1])
        runs = np.searchsorted(owners, np.arange(len(self.files) + 1))
        return list(self._salvage.firsts[runs].tolist())

    def take(self, rows: Ints) -> Spans:
        if not (self._adjusted or any(self._relabellings)):
            return self._salvage.take(rows)
        order = np.argsort(rows, kind="stable")
        payloads, owners = self._salvage.take(rows[order]), self._salvage.files_of(rows[order])
        parts = []
        for own in np.split(np.arange(len(rows)), np.flatnonzero(np.diff(owners)) + 1):
            owner, part = owners[own[0]], frame(payloads[own]).payloads
            for change in self._relabellings[owner], self._adjusted.get(self.files[owner]):
                part = change.apply(part) if change else part
            parts.append(part)
        return Spans.join(parts)[np.argsort(order)]


def united_classes(found: FileSet, request: Request, *, may_mend: bool) -> list[str]:
    """Return the classes of all sources, or raise if these cannot be joined.

    Labels that disagree are let through if the user's function `may_mend` them.
    """
    chosen = [split for split in found.splits if split in (request.splits or found.splits)]
    for split in chosen:
        found.require_in_all(
            split,
            "Choose the splits that all have with --split, or give it that one first, with a "
            "repack of its own and --holdout. Files that are named one by one are always joined.",
        )
    names = classes.unite(found.numberings.values())
    changed = [str(at) for at, own in found.numberings.items() if not classes.fits(own, names)]
    if names and found.unnamed:
        files = some([str(file.path) for file in found.unnamed], 3)
        if changed:
            raise Error(
                f"the classes of {some(changed)} would get new numbers, but nothing names those of "
                f"{files}. Repack the files that have class names on their own."
            )
        request.remark(f"The classes have no names, since no manifest names those of {files}")
    if not may_mend:
        require_one_numbering([f for split in chosen for f in found.splits[split]], thorough=True)
    if changed:
        request.remark(f"Classes are united by name, so those of {some(changed)} get new numbers")
    return names


@dataclass(frozen=True)
class Relabelling:
    """Gives the labels in stored Examples the numbers of the united classes."""

    keys: tuple[str, ...]
    table: tuple[int, ...]
    """Label `i` becomes `table[i]`."""

    @classmethod
    def needed_for(cls, file: RecordFile, united: Sequence[str]) -> Self | None:
        """Return how a file's labels must change to fit the `united` names, if they must."""
        if not (listing := file.listed) or classes.fits(listing.manifest.class_names, united):
            return None
        labels = {key: one for key, one in (listing.split.schema or {}).items() if one.label}
        schemas = (split.schema or {} for split in listing.manifest.splits.values())
        marked = any(feature.label for schema in schemas for feature in schema.values())
        if not marked or any(feature.encoding for feature in labels.values()):
            raise Error(
                f"{listing.folder} numbers its classes differently from an earlier source, and its "
                f"labels are {'one-hot' if marked else 'under no known key'}, so they cannot be "
                "renumbered. Repack it on its own."
            )
        numbers = {name: label for label, name in enumerate(united)}
        table = tuple(numbers[name] for name in listing.manifest.class_names)
        return cls(tuple(labels), table) if labels else None

    def apply(self, payloads: Spans) -> Spans:
        features, table = decode(payloads), np.array(self.table)
        for key in features.keys() & self.keys:
            labels = features[key].ints
            if (most := labels.max(initial=0)) >= len(table):
                raise Error(f"a record has the label {most}, for which its data set has no class")
            labels[labels >= 0] = table[labels[labels >= 0]]  # A negative label stands for none.
        columns = {key: parsed.lists(len(payloads)) for key, parsed in features.items()}
        return encode_batch(columns).payloads
