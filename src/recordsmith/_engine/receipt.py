"""The note of how far a file has come. It is written only after the bytes that it vouches for."""

import json
from dataclasses import dataclass, field
from typing import Any, Self

from recordsmith._dataset.manifest import Skipped
from recordsmith._dataset.schema import Schema, schema_from_json, schema_to_json
from recordsmith._storage import StoragePath


@dataclass(frozen=True)
class Receipt:
    location: str
    """Where in the data set's folder the bytes are."""
    finished: bool = False
    slots: int = 0
    records: int = 0
    size: int = 0
    hash: str = ""
    skipped: list[Skipped] = field(default_factory=list)
    schema: Schema | None = None
    """Of the records so far, if their recipe reports one."""
    chain: str = ""
    inflated: int = 0
    checksum: int | None = None
    """With the two before it, what the hash and the compression need to go on."""

    def to_json(self) -> dict[str, Any]:
        skipped = [[each.path, each.reason] for each in self.skipped]
        return {**vars(self), "skipped": skipped, "schema": schema_to_json(self.schema)}

    @classmethod
    def from_json(cls, data: Any) -> Self | None:
        try:
            skipped = [Skipped(*each) for each in data["skipped"]]
            return cls(**{**data, "skipped": skipped, "schema": schema_from_json(data["schema"])})
        except (KeyError, TypeError):
            return None


def load_json(place: StoragePath) -> Any:
    """One of our private notes. None if it is missing, or torn by a power cut."""
    try:
        return json.loads(place.load() or "null")
    except ValueError:
        return None


def save_json(place: StoragePath, data: Any, durable: bool = False) -> None:
    place.save(json.dumps(data, sort_keys=True).encode(), durable)
