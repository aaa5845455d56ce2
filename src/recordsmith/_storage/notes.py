"""Notes: the small JSON files in which one run tells the next what it has done.

`json` reads and writes the text, since a file's name may hold what msgspec refuses as bad UTF-8.
"""

import json
from typing import Any, TypeVar, overload

import msgspec

from recordsmith._storage.path import StoragePath

Note = TypeVar("Note")


@overload
def load_note(path: StoragePath) -> dict[str, Any]: ...
@overload
def load_note(path: StoragePath, kind: type[Note]) -> Note: ...
def load_note(path: StoragePath, kind: Any = dict) -> Any:
    """Read a note of this type. One that is missing, torn or of another type gives `kind()`."""
    try:
        return msgspec.convert(json.loads(path.load() or b""), kind)
    except (RecursionError, ValueError, msgspec.ValidationError):
        return kind()


def note_bytes(note: object) -> bytes:
    return json.dumps(note, default=msgspec.to_builtins, sort_keys=True).encode()


def save_note(path: StoragePath, note: object, *, durable: bool = False) -> None:
    path.save(note_bytes(note), durable=durable)
