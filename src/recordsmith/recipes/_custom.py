"""Records from any sequence and any function."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from typing import Any

import numpy as np

from recordsmith import _imaging
from recordsmith._arrays import Ints
from recordsmith._dataset.accumulator import merge
from recordsmith._dataset.schema import Feature, Schema
from recordsmith._engine.plan import Chunk, Plan, Request, Split, sized_shards
from recordsmith._engine.recipe import Recipe, option
from recordsmith._engine.tasks import digest
from recordsmith._errors import Error, UsageError
from recordsmith._imaging.encode import encode_png
from recordsmith._imaging.limits import check_storable
from recordsmith._text import brief, some
from recordsmith._tfrecord.encode import encode_record, kind_of, values_of
from recordsmith._tfrecord.frames import join_frames

_LEAST_LOAD = 4096
"""A call costs time however small its record is, and chunks should not take long."""
_SAMPLE = 8


def _keys(given: str | Iterable[str]) -> tuple[str, ...]:
    keys = [given] if isinstance(given, str) else list(given)
    if not all(isinstance(key, str) for key in keys):
        raise ValueError('expected keys, such as ["image"]')
    return tuple(sorted(set(keys)))


@dataclass(frozen=True)
class Custom(Recipe):
    """Records made by `to_record(item)` from the items of each split.

    `source` maps split names to anything with a length and an index. `to_record` returns a dict,
    runs on many threads, and may be called more than once for an item. Nothing can tell whether a
    function has changed, so earlier work is kept only under the same `version`.

    Under each key in `pictures`, a record has a picture file's bytes or an array of uint8 pixels.
    It is checked, stored as JPEG or PNG, and decoded when it is read.
    """

    _name = "custom"

    source: Mapping[str, Sequence[Any]] = field(repr=False)
    to_record: Callable[[Any], Mapping[str, Any]]
    version: str | int | None = option(None, "Stands for the items and the function.", parse=str)
    pictures: str | Sequence[str] = option(
        (), "The keys that hold pictures.", parse=_keys, omit_default=True
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if not isinstance(self.source, Mapping) or not self.source:
            raise UsageError('expected items by split, such as {"train": items}')
        for name, items in self.source.items():
            if not isinstance(name, str) or not re.fullmatch(r"\w[\w.-]*", name):
                raise UsageError(f"a split's name is letters, digits and any of _.-, not {name!r}")
            if not (hasattr(items, "__len__") and hasattr(items, "__getitem__")):
                found = type(items).__name__
                raise UsageError(f"{name} needs a length and an index, which a {found} lacks")

    def _plan(self, request: Request) -> Plan:
        splits = {}
        for name in request.choose(self.source):
            count = len(self.source[name])
            make = partial(_make, name, self.source[name], self.to_record, self.pictures)
            tried = min(count, _SAMPLE)
            sample = make(np.arange(tried) * count // max(tried, 1))
            if absent := [key for key in self.pictures if key not in (sample.schema or [key])]:
                request.notice(f"the first records tried of {name} lack the picture {some(absent)}")
            size = len(sample.examples().data) // max(tried, 1)
            splits[name] = Split(
                files=[sized_shards(name, count, size, request.shards)],
                make=make,
                schema=sample.schema or {},
                fingerprint=None if self.version is None else digest(self.version, count),
                sizes=size,
                loads=np.broadcast_to(np.int64(max(size, _LEAST_LOAD)), count),
            )
        return Plan(splits, codecs=_imaging.codecs if self.pictures else dict)


def _make(
    split: str,
    items: Sequence[Any],
    to_record: Callable[[Any], Mapping[str, Any]],
    pictures: Sequence[str],
    slots: Ints,
) -> Chunk:
    frames, schemas = [], {}
    for slot in slots.tolist():
        try:
            record = to_record(items[slot])
        except Exception as error:
            raise Error(f"item {slot} of {split}: {type(error).__name__}: {error}") from error
        try:
            stored, schema = _prepare(record, pictures)
            frames.append(encode_record(stored))
        except Error as error:
            raise Error(f"item {slot} of {split}: {error}") from None
        schemas[tuple(schema.items())] = schema
    return Chunk(join_frames(frames), schema=merge(*schemas.values()) if schemas else None)


def _prepare(record: Mapping[str, Any], pictures: Sequence[str]) -> tuple[dict[str, Any], Schema]:
    """Turn a record's arrays into raw bytes, and give the schema that brings them back."""
    if not isinstance(record, Mapping):
        raise Error(f"to_record must return a dict, not {type(record).__name__}")
    stored, schema = dict(record), {}
    for key, value in record.items():
        if key in pictures and value is not None:
            stored[key], schema[key] = _picture(key, value)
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


def _picture(key: str, value: Any) -> tuple[bytes, Feature]:
    """A file is read back in colour, as from `images`. Pixels keep their number of channels."""
    try:
        if isinstance(value, bytes | bytearray | memoryview):
            stored = _imaging.store_any(
                bytes(value),
                full_check=True,
                resize=None,
                fit="crop",
                image_format=None,
                quality=95,
                upright=True,
                max_pixels=_imaging.MAX_PIXELS,
            )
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
