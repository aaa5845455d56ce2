"""Records from any items and any function."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence, Set
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from recordsmith import _imaging
from recordsmith._arrays import Ints
from recordsmith._engine.plan import Chunk, Plan, Request, Split, sized_shards
from recordsmith._engine.recipe import Recipe, option
from recordsmith._engine.report import Repair, added
from recordsmith._engine.tasks import digest
from recordsmith._errors import Error, UsageError
from recordsmith._frames import is_frame
from recordsmith._imaging.encode import encode_png
from recordsmith._imaging.limits import check_storable
from recordsmith._sample.schema import Feature, Schema, merge
from recordsmith._text import brief, some
from recordsmith._tfrecord.encode import encode_record, kind_of, values_of
from recordsmith._tfrecord.frames import join_frames
from recordsmith.recipes._items import (
    FrameRows,
    SpooledItems,
    ToRecord,
    has_index,
    item_error,
    plain_digest,
    spool,
)

Repaired = Callable[[Sequence[str]], None]
"""This is told what was done to a picture, in lines for the summary."""

_LEAST_LOAD = 4096
"""A call costs time however small its record is, and chunks should not take long."""
_SAMPLE = 8
_LABEL_KEYS = ("label", "labels", "image/class/label")
"""With class names, the first of these that a record has is its label."""


def _keys(given: str | Iterable[str]) -> tuple[str, ...]:
    keys = [given] if isinstance(given, str) else list(given)
    if not all(isinstance(key, str) for key in keys):
        raise ValueError('expected keys, such as ["image"]')
    return tuple(sorted(set(keys)))


def _class_names(given: Iterable[str]) -> tuple[str, ...]:
    names = [None] if isinstance(given, str | Set | Mapping) else list(given)
    if not all(isinstance(name, str) for name in names):
        raise ValueError('expected names in the order of their labels, such as ["cat", "dog"]')
    if twice := [str(name) for name, uses in Counter(names).items() if uses > 1]:
        raise ValueError(f"two classes have the name {some(twice)}")
    return tuple(map(str, names))


@dataclass(frozen=True)
class Custom(Recipe):
    """Records made by `to_record(item)` from the items of each split.

    `source` maps split names to their items, or is itself the items of `train`. Items are a
    sequence, a pandas or Polars frame, whose rows come as dicts, or any other iterable, which is
    first copied to disk. `to_record` returns a dict, runs on many threads, and may be called more
    than once for an item. Nothing can tell whether a function has changed, so earlier work is kept
    only under the same `version`, and for the same items as far as those are plain values.

    Under each key in `pictures`, a record has a picture file's bytes or an array of uint8 pixels.
    It is checked, stored as JPEG or PNG, and decoded when it is read.

    With `class_names`, the key `label`, `labels` or `image/class/label` holds a class number or a
    list of them, and a number that has no name is an error.
    """

    _name = "custom"

    source: Mapping[str, Iterable[Any]] | Iterable[Any] = field(repr=False)
    to_record: Callable[[Any], Mapping[str, Any]]
    version: str | int | None = option(
        None, "Stands for the function and what it reads.", parse=str
    )
    pictures: str | Sequence[str] = option((), "The keys that hold pictures.", parse=_keys)
    class_names: Sequence[str] = option((), "The name of each label, from 0.", parse=_class_names)

    def __post_init__(self) -> None:
        super().__post_init__()
        if isinstance(self.source, str | bytes | os.PathLike) or not self._splits:
            raise UsageError('expected items, or items by split, such as {"train": items}')
        for name, items in self._splits.items():
            if not isinstance(name, str) or not re.fullmatch(r"\w[\w.-]*", name):
                raise UsageError(f"a split's name is letters, digits and any of _.-, not {name!r}")
            if not (is_frame(items) or has_index(items) or isinstance(items, Iterable)):
                found = brief(items)
                raise UsageError(f"{name} needs a sequence, a frame or an iterable, not {found}")

    @property
    def _splits(self) -> Mapping[str, Any]:
        return self.source if isinstance(self.source, Mapping) else {"train": self.source}

    def _plan(self, request: Request) -> Plan:
        items = {name: self._items(name, request) for name in request.choose(self._splits)}
        splits = {name: self._split(name, each, request) for name, each in items.items()}
        features = [each for split in splits.values() for each in (split.schema or {}).values()]
        if self.class_names and not any(feature.label for feature in features):
            keys = some(_LABEL_KEYS)
            request.notice(f"the first records tried have no label, under any of the keys {keys}")
        spooled = [each.items for each in items.values() if isinstance(each, SpooledItems)]
        codecs = _imaging.codecs if self.pictures else dict
        return Plan(splits, self.class_names, spooled, codecs=codecs)

    def _items(self, name: str, request: Request) -> Any:
        """Give the split's items in a form that has a length and can be read in any order."""
        items = self._splits[name]
        if is_frame(items):
            return FrameRows(name, items)
        if has_index(items):
            return items
        return spool(name, items, self.to_record, request.scratch().absolute() / digest(name))

    def _split(self, name: str, items: Any, request: Request) -> Split:
        count = len(items)
        make = partial(_make, name, items, self.to_record, self.pictures, len(self.class_names))
        tried = min(count, _SAMPLE)
        sample = make(np.arange(tried) * count // max(tried, 1))
        if absent := [key for key in self.pictures if key not in (sample.schema or [key])]:
            request.notice(f"the first records tried of {name} lack the picture {some(absent)}")
        size = len(sample.examples().data) // max(tried, 1)
        fingerprint = None
        if self.version is not None and request.root:
            fingerprint = digest(self.version, count, plain_digest(items))
        # An iterable may come in another order next time, and the two must not be mixed.
        stamped = fingerprint and isinstance(items, SpooledItems)
        return Split(
            files=[sized_shards(name, count, size, request.shards)],
            make=make,
            schema=sample.schema or {},
            fingerprint=fingerprint,
            sizes=size,
            loads=np.broadcast_to(np.int64(max(size, _LEAST_LOAD)), count),
            widens_schema=True,
            stamp=partial(digest, fingerprint, items.digest) if stamped else None,
        )


def _make(
    split: str, items: Any, to_record: ToRecord, pictures: Sequence[str], classes: int, slots: Ints
) -> Chunk:
    frames, schemas, repairs = [], {}, []
    spooled = items.records(slots, to_record) if isinstance(items, SpooledItems) else None
    for slot in slots.tolist():
        try:
            record = next(spooled) if spooled else to_record(items[slot])
        except Exception as error:
            raise item_error(split, slot, error) from error
        try:
            done: set[str] = set()
            stored, schema = _prepare(record, pictures, classes, done.update)
            frames.append(encode_record(stored))
        except Error as error:
            raise Error(f"item {slot} of {split}: {error}") from None
        schemas[tuple(schema.items())] = schema
        if done:
            repairs.append(dict.fromkeys(done, Repair(1, (f"item {slot} of {split}",))))
    merged = merge(*schemas.values()) if schemas else None
    return Chunk(join_frames(frames), schema=merged, repairs=added(*repairs))


def _prepare(
    record: Mapping[str, Any], pictures: Sequence[str], classes: int, repaired: Repaired
) -> tuple[dict[str, Any], Schema]:
    """Turn a record's arrays into raw bytes, and give the schema that brings them back."""
    if not isinstance(record, Mapping):
        raise Error(f"to_record must return a dict, not {type(record).__name__}")
    stored, schema = dict(record), {}
    label = next((key for key in _LABEL_KEYS if key in record), None) if classes else None
    for key, value in record.items():
        if key == label and value is not None:
            stored[key], schema[key] = _label(key, value, classes)
        elif key in pictures and value is not None:
            stored[key], schema[key] = stored_picture(key, value, repaired)
        elif (
            isinstance(value, np.ndarray)
            and value.dtype.kind in "biufcmM"
            and not np.any(getattr(value, "mask", False))
        ):
            stored[key] = value.astype(value.dtype.newbyteorder("<"), copy=False).tobytes()
            schema[key] = Feature("bytes", value.shape, "raw", value.dtype.name)
        elif value is not None:
            values = values_of(key, value)
            listed = isinstance(value, list | tuple | range | np.ndarray)
            shape = (0 if values is None else len(values),) if listed else ()
            schema[key] = Feature(kind_of(values), shape)
    return stored, schema


def _label(key: str, value: Any, classes: int) -> tuple[Any, Feature]:
    """Check a class number or a list of them. Even an array is stored as plain numbers."""
    found = values_of(key, value)
    numbers = np.empty(0, np.int64) if found is None or not len(found) else found
    if not isinstance(numbers, np.ndarray) or numbers.dtype != np.int64 or np.ndim(value) > 1:
        raise Error(f"{key!r}: expected a class number or a list of them, got {brief(value)}")
    if wrong := [number for number in numbers.tolist() if not 0 <= number < classes]:
        raise Error(
            f"{key!r} is {wrong[0]}, but class_names has names for 0 to {classes - 1}. "
            "For a record with no label, give None."
        )
    return numbers, Feature("int64", np.shape(value), label=True)


def stored_picture(
    key: str, value: Any, repaired: Repaired = lambda _: None
) -> tuple[bytes, Feature]:
    """A file is read back in colour, as from `images`. Pixels keep their number of channels."""
    try:
        if isinstance(value, bytes | bytearray | memoryview):
            stored = _imaging.store_any(bytes(value), _imaging.StoreOptions())
            repaired(stored.repairs)
            return stored.data, Feature("bytes", (stored.height, stored.width, 3), "image")
        if not isinstance(value, np.ndarray):
            raise Error(
                f"expected a picture file's bytes or an array of pixels, got {brief(value)}"
            )
        pixels = value[..., None] if value.ndim == 2 else value
        if pixels.dtype != np.uint8 or pixels.shape[2:] not in ((1,), (3,)) or not pixels.size:
            raise Error(
                "expected uint8 pixels of shape (height, width), or with 1 or 3 channels last, "
                f"got {value.dtype} of shape {value.shape}"
            )
        check_storable("png", *pixels.shape)
        return encode_png(pixels), Feature("bytes", pixels.shape, "image")
    except Error as error:
        raise Error(f"{key!r}: {error}") from None
