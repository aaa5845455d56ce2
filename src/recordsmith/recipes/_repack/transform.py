"""A user's function on each record, whose pictures stay files."""

import hashlib
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from recordsmith import _imaging
from recordsmith._arrays import Ints, Spans
from recordsmith._engine.plan import Chunk
from recordsmith._errors import Error
from recordsmith._sample import keys
from recordsmith._sample.columns import to_records
from recordsmith._sample.schema import Feature, Schema, merge
from recordsmith._text import brief, printable, some
from recordsmith._tfrecord.encode import encode_record, kind_of, values_of
from recordsmith._tfrecord.frames import join_frames
from recordsmith.recipes._custom import stored_picture
from recordsmith.recipes._items import item_error
from recordsmith.recipes._repack.labels import label_keys

Record = dict[str, Any]
Function = Callable[[Record], Mapping[str, Any] | None]
_EMPTY = {"bytes": object, "float": np.float32, "int64": np.int64}


@dataclass(frozen=True)
class Transform:
    function: Function
    split: str
    schema: Schema
    class_names: Sequence[str]
    tells_gaps: bool
    """Chunks say which records were left out, which only a split with groups needs."""

    def chunk(self, payloads: Spans, slots: Ints) -> Chunk:
        frames, schemas = [], {}
        gaps: list[int] = []
        for slot, record in zip(slots.tolist(), to_records(payloads, self.schema), strict=True):
            # The function may change a list in place, and that must show as a change.
            own = {
                k: v.copy() if isinstance(v, list | np.ndarray) else v for k, v in record.items()
            }
            try:
                result = self.function(own)
            except Exception as error:
                raise item_error(self.split, slot, error) from error
            if result is None:
                gaps.append(slot - int(slots[0]))
                continue
            try:
                stored, schema = self._prepared(result, record)
                frames.append(encode_record(stored))
            except Error as error:
                raise Error(f"record {slot} of {self.split}: {error}") from None
            schemas[tuple(schema.items())] = schema
        merged = merge(*schemas.values()) if schemas else None
        return Chunk(
            join_frames(frames),
            schema=merged,
            dropped=len(gaps),
            gaps=gaps if self.tells_gaps else (),
        )

    def _prepared(self, result: Mapping[str, Any], before: Record) -> tuple[Record, Schema]:
        if not isinstance(result, Mapping):
            raise Error(f"transform must return a dict or None, not {brief(result)}")
        stored = {key: value for key, value in result.items() if value is not None}
        changed = {key for key in stored if not _equal(key, stored[key], before.get(key))}
        schema = {}
        for key, value in stored.items():
            old = replace(self.schema.get(key, Feature(None, (None,))), optional=False)
            if isinstance(value, list) and not value and old.kind:
                stored[key] = value = np.empty(0, _EMPTY[old.kind])
            if key not in changed:
                schema[key] = old
            elif old.encoding == "image":
                stored[key], new = stored_picture(key, value)
                channels = old.shape[2] if isinstance(value, bytes) else new.shape[2]
                schema[key] = replace(new, shape=(*new.shape[:2], channels), role=old.role)
            else:
                schema[key] = _described(key, value, old, before.get(key))
        self._keep_consistent(stored, changed, schema)
        return stored, schema

    def _keep_consistent(self, record: Record, changed: set[str], schema: Schema) -> None:
        """Let what describes a changed picture or class follow it, unless that was changed too."""
        standard, follow = keys.roles(schema), {}
        picture = record[key] if (key := standard.get(keys.PICTURE)) in changed else None
        if isinstance(picture, bytes) and (header := _imaging.probe(picture)):
            facts = dict(zip((keys.FORMAT, keys.HEIGHT, keys.WIDTH), header, strict=True))
            facts[keys.SHA256] = hashlib.sha256(picture).hexdigest()
            follow = {standard[name]: value for name, value in facts.items() if name in standard}
        for label in label_keys(schema) if self.class_names else ():
            text = keys.text_key(schema, label)
            if label in changed:
                names = [self._name_of(label, each) for each in np.ravel(record[label]).tolist()]
                follow |= {text: np.array(names, object)} if text else {}
                if text and text in changed and not _equal(text, record[text], follow[text]):
                    raise Error(f"{text!r} does not fit {label!r}, which stands for {some(names)}")
            elif text and text in changed:
                texts = np.ravel(np.array(record[text], object)).tolist()
                follow[label] = np.array(list(map(self._number_of, texts)), np.int64)
        record |= {key: value for key, value in follow.items() if key not in changed}

    def _name_of(self, key: str, label: int) -> str:
        if not -1 <= label < len(self.class_names):
            last = len(self.class_names) - 1
            raise Error(f"{key!r} is {label}, but the classes are numbered up to {last}")
        return self.class_names[label] if label >= 0 else ""

    def _number_of(self, text: str | bytes) -> int:
        name = text.decode(errors="replace") if isinstance(text, bytes) else text
        if name not in self.class_names:
            raise Error(f"there is no class {printable(name)}; to rename one, use relabel=")
        return self.class_names.index(name)


def _equal(key: str, value: Any, before: Any) -> bool:
    """Compare what would be stored, so that a text equals its bytes."""
    if value is before or before is None:
        return value is before
    one, other = (values_of(key, each) for each in (value, before))
    if isinstance(one, np.ndarray) and isinstance(other, np.ndarray):
        return one.dtype == other.dtype and one.tobytes() == other.tobytes()
    if isinstance(one, np.ndarray) or isinstance(other, np.ndarray):
        return False
    return _as_bytes(one or []) == _as_bytes(other or [])


def _as_bytes(texts: list[str | bytes]) -> list[bytes]:
    return [each.encode() if isinstance(each, str) else each for each in texts]


def _described(key: str, value: Any, old: Feature, before: Any) -> Feature:
    values = values_of(key, value)
    if old.encoding == "mask" and isinstance(values, list):
        return replace(old, shape=(None, None, None))
    if old.encoding and isinstance(value, bytes) and len(value) == len(before or b""):
        return old
    listed = isinstance(value, list | tuple | range | np.ndarray)
    shape = (None if old.shape == (None,) or values is None else len(values),) if listed else ()
    kind = kind_of(values)
    return Feature(kind, shape, label=old.label and kind == "int64", role=old.role)
