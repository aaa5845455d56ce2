"""Going through every picture of a split, on all cores."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple, TypeVar

from recordsmith._arrays import Ints, Spans
from recordsmith._dataset.records import Records
from recordsmith._errors import Error
from recordsmith._imaging.pixels import Pixels
from recordsmith._sample import keys
from recordsmith._sample.columns import BadValueError
from recordsmith._sample.pictures import frames_in, picture_keys
from recordsmith._storage.system import available_cores
from recordsmith._threads import ordered_map
from recordsmith._tools.examples import stored_records
from recordsmith._tools.spread import RecordSpread
from recordsmith._tools.subject import holds_arrays
from recordsmith._tools.values import labels_in

T = TypeVar("T")
Picture = bytes | Pixels | None
"""It is a file, or the pixels of a record that stores numbers, or None if the record has none."""
_SAMPLED, _MOST_IN_A_BATCH = 8, 256


class Batch(NamedTuple):
    pictures: list[Picture]
    names: list[bytes]
    labels: list[tuple[int, ...]]


class PictureWalk:
    """`key` is that of the records' main picture. Of a video, the last frame is taken."""

    def __init__(self, records: Records) -> None:
        self._records = records
        own = {} if holds_arrays(records) else records.schema or {}
        self._schema = own
        batches = (stored_records(each, own) for _, each in RecordSpread(records).take(_SAMPLED))
        sample = (
            [each for batch in batches for each in batch if isinstance(each, dict)] if own else []
        )
        self._pictures = picture_keys(sample, self._schema)
        self.key = next(iter(self._pictures), None)
        self._name, self._label = keys.name_key(self._schema), keys.label_key(self._schema)

    @property
    def channels(self) -> int | None:
        """The schema asks for so many, as readers do."""
        feature = self._schema[self.key or ""]
        return feature.shape[-1] if feature.encoding == "image" else None

    def map(self, function: Callable[[Batch], T]) -> Iterator[T]:
        blocks = self._records.stream(0, None, bulk=True)
        parts = (
            b[at : at + _MOST_IN_A_BATCH]
            for b in blocks
            for at in range(0, len(b), _MOST_IN_A_BATCH)
        )
        return ordered_map(lambda part: function(self._batch(part)), parts, available_cores())

    def take(self, rows: Ints) -> Batch:
        return self._batch(self._records.take(rows))

    def _batch(self, payloads: Spans) -> Batch:
        batch = Batch([], [], [])
        for stored in stored_records(payloads, self._schema):
            record = stored if isinstance(stored, dict) else {}
            name = record.get(self._name or "")
            labels: Sequence[int] = ()
            if self._label in record:
                labels = labels_in(record[self._label], self._schema[self._label])
            batch.pictures.append(self._picture(record))
            batch.names.append(name if isinstance(name, bytes) else b"")
            batch.labels.append(tuple(sorted(set(labels))))
        return batch

    def _picture(self, record: dict[str, object]) -> Picture:
        if self.key not in record:
            return None
        if self._pictures[self.key].encoded:
            value = record[self.key]
            value = value[-1] if isinstance(value, list) and value else value
            return value if isinstance(value, bytes) else None
        with suppress(BadValueError, Error, IndexError):
            return frames_in(self.key, record, self._schema[self.key])[-1]
        return None
