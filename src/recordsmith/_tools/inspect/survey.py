"""One pass over all records, for each one's sketch and classes, and the duplicates among them."""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import chain, pairwise
from typing import Any, NamedTuple

import numpy as np

from recordsmith._arrays import Ints, Spans
from recordsmith._catalog.names import text
from recordsmith._catalog.originals import find_originals
from recordsmith._dataset.alike import compared_picture
from recordsmith._engine.report import Progress
from recordsmith._errors import Error
from recordsmith._imaging.limits import MAX_PIXELS
from recordsmith._imaging.masks import grey_values, pixel_counts
from recordsmith._imaging.sketches import SKETCH, Content, Sketches, sketches_of
from recordsmith._sample import keys
from recordsmith._sample.annotations import class_names_of
from recordsmith._sample.layout import Layout
from recordsmith._sample.objects import ObjectClass, name_of
from recordsmith._sample.pictures import files_in
from recordsmith._sample.sample import Sample, labels_in
from recordsmith._sample.schema import Feature
from recordsmith._storage.system import available_cores
from recordsmith._tools.inspect.pictures import LEAST_FOR_BAR, map_batches
from recordsmith._tools.inspect.result import Copy, DuplicateGroup, Duplicates
from recordsmith._tools.spread import RecordSpread

_Classes = tuple[ObjectClass, ...]
_UNDECLARED = Feature(None)


class RecordClasses(NamedTuple):
    """The classes that a record gives its whole picture, its objects and its pixels."""

    picture: _Classes
    objects: _Classes
    pixels: _Classes

    def distinct(self) -> list[ObjectClass]:
        return list(dict.fromkeys(chain(*self)))


class CopyRows(NamedTuple):
    """The rows of a survey that have one picture."""

    rows: list[int]
    equal: bool
    across_splits: bool
    different_labels: bool


class _Batch(NamedTuple):
    sketches: Sketches
    names: Spans
    classes: list[RecordClasses]


@dataclass(frozen=True)
class Survey:
    """What is kept of each record. Its *row* counts through all the splits."""

    splits: Mapping[str, RecordSpread]
    firsts: Ints
    """The first row of each split, and then the number of rows."""
    sketches: Sketches
    names: Spans
    classes: Sequence[RecordClasses]

    def searched(self) -> dict[str, int]:
        """Count the records that were read of each split that has a main picture."""
        return {n: len(rows) for n, rows in self.ranges().items() if self.splits[n].layout.picture}

    def ranges(self) -> dict[str, range]:
        """Give the rows of each split."""
        ends = pairwise(self.firsts.tolist())
        return {name: range(*bounds) for name, bounds in zip(self.splits, ends, strict=True)}

    def split_numbers(self, rows: Sequence[int]) -> list[int]:
        numbers: list[int] = (self.firsts.searchsorted(rows, "right") - 1).tolist()
        return numbers

    def read(self, rows: Ints) -> Iterator[tuple[RecordSpread, Ints, Spans]]:
        """Yield each split that has some of the rising `rows`, their numbers in it and payloads."""
        for name, of_split in self.ranges().items():
            numbers = rows[(of_split.start <= rows) & (rows < of_split.stop)] - of_split.start
            if len(numbers):
                yield self.splits[name], numbers, self.splits[name].records.take(numbers)

    def copies(self) -> list[CopyRows]:
        """Find the groups of copies: first those across splits, then those of different labels."""
        with Progress(quiet=len(self.sketches) < LEAST_FOR_BAR) as progress:
            progress.start("comparing", None)
            originals, _ = find_originals(self.sketches, self._pictures, available_cores())
        rows = np.flatnonzero(originals)
        owners = np.unique(originals[rows], return_inverse=True)[1]
        members = defaultdict(list)
        repeated = np.bincount(owners)[owners] > 1
        for row, owner in zip(rows[repeated].tolist(), owners[repeated].tolist(), strict=True):
            members[owner].append(row)
        groups = map(self._group, members.values())
        return sorted(groups, key=lambda each: (not each.across_splits, not each.different_labels))

    def _pictures(self, rows: Ints) -> list[Content]:
        batches = (split.samples(payloads) for split, _, payloads in self.read(rows))
        return [compared_picture(sample) for batch in batches for sample in batch]

    def _group(self, rows: list[int]) -> CopyRows:
        kinds = zip(*{self.classes[row] for row in rows}, strict=True)
        return CopyRows(
            rows,
            equal=len(set(self.sketches["content"][rows].tolist())) == 1,
            across_splits=len(set(self.split_numbers(rows))) > 1,
            different_labels=any(map(_disagree, kinds)),
        )


def survey_of(splits: Mapping[str, RecordSpread], most: int | None = None) -> Survey:
    """Read every record, or the first `most` of each split."""
    sketches = bytearray()  # Joining arrays at the end would hold each sketch twice.
    firsts, names = [0], [Spans.of_strings([])]
    classes: list[RecordClasses] = []
    for split in splits.values():
        for batch in map_batches(_survey_batch, split, most):
            sketches += batch.sketches.tobytes()
            names.append(batch.names)
            classes += batch.classes
        firsts.append(len(classes))
    return Survey(
        splits, np.array(firsts), np.frombuffer(sketches, SKETCH), Spans.join(names), classes
    )


def find_duplicates(splits: Mapping[str, RecordSpread]) -> Duplicates:
    """Find the groups of records that have the same picture, in one split or across several."""
    survey = survey_of({name: split for name, split in splits.items() if split.layout.picture})
    split_names = list(survey.splits)

    def copy(row: int, split: int) -> Copy:
        classes = tuple(each.name or str(each.label) for each in survey.classes[row].distinct())
        name = text(survey.names[row : row + 1].tolist()[0])
        return Copy(split_names[split], row - int(survey.firsts[split]), name, classes)

    groups = tuple(
        DuplicateGroup(tuple(map(copy, rows, survey.split_numbers(rows))), *facts)
        for rows, *facts in survey.copies()
    )
    decoded = int(np.count_nonzero(survey.sketches["colours"]))
    return Duplicates(decoded, len(survey.sketches) - decoded, groups)


def _disagree(copies: Sequence[_Classes]) -> bool:
    """Tell whether copies differ in their classes' numbers, or else names, where they have any."""
    said = (frozenset(c.name if c.label is None else c.label for c in own) for own in copies if own)
    return len(set(said)) > 1


def _survey_batch(samples: list[Sample]) -> _Batch:
    sketches, _ = sketches_of(list(map(compared_picture, samples)), MAX_PIXELS)
    read = _ClassReader(samples[0].layout)
    shared: dict[RecordClasses, RecordClasses] = {}  # Equal ones are kept only once.
    found = (read(sample.record) for sample in samples)
    classes = [shared.setdefault(of_record, of_record) for of_record in found]
    return _Batch(sketches, Spans.of_strings([each.name for each in samples]), classes)


class _ClassReader:
    """Reads the classes of undecoded records, also of faulty ones."""

    def __init__(self, layout: Layout) -> None:
        self._layout = layout
        self._labels = [key for key in layout.labels if not layout.is_annotation(key)]
        self._text = layout.text_of(layout.picture_label)
        if not self._labels and not layout.is_annotation(layout.class_by_name or ""):
            self._text = layout.class_by_name
        self._object_label, self._object_text = (
            layout.roles.get(role, role) for role in (keys.OBJECT_LABEL, keys.OBJECT_TEXT)
        )
        self._object_names = class_names_of(keys.OBJECT_LABEL, layout)
        self._pixel_names = class_names_of(keys.CLASS_MAP, layout)

    def __call__(self, record: Mapping[str, Any]) -> RecordClasses:
        names = self._layout.class_names
        return RecordClasses(
            self._listed(record, self._labels, self._text, names),
            self._listed(record, [self._object_label], self._object_text, self._object_names),
            self._in_class_map(record),
        )

    def _listed(
        self, record: Mapping[str, Any], labels: list[str], text: str | None, names: Sequence[str]
    ) -> _Classes:
        """Name labels by the data set's `names`, or else by the texts that the record has."""
        schema, present = self._layout.schema, (key for key in labels if key in record)
        numbers = [n for k in present for n in labels_in(record[k], schema.get(k, _UNDECLARED))]
        texts = [
            each.decode(errors="backslashreplace") for each in files_in(record.get(text or ""))
        ]
        if not numbers:
            return tuple(ObjectClass(None, each) for each in sorted(set(texts)) if each)
        if names or len(texts) != len(numbers):
            texts = [name_of(number, names) for number in numbers]
        return tuple(sorted(set(map(ObjectClass, numbers, texts))))

    def _in_class_map(self, record: Mapping[str, Any]) -> _Classes:
        for file in files_in(record.get(self._layout.class_map or "")):
            with suppress(Error):  # `verify --deep` names what does not decode.
                values = sorted(pixel_counts(grey_values(file)).keys() - {keys.IGNORE})
                return tuple(ObjectClass(n, name_of(n, self._pixel_names)) for n in values)
        return ()
