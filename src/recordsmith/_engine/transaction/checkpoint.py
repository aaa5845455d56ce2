"""The note of how far a file has come. It is saved only after the bytes that it describes."""

import json
from dataclasses import dataclass, field
from typing import Any, Self

from recordsmith._dataset.manifest import Skipped
from recordsmith._engine.repairs import Repair, Repairs
from recordsmith._sample.schema import Schema, schema_from_json, schema_to_json
from recordsmith._storage import StoragePath


@dataclass(frozen=True)
class Checkpoint:
    location: str
    """The bytes have this name in the data set's folder."""
    finished: bool = False
    slots: int = 0
    records: int = 0
    size: int = 0
    hash: str = ""
    skipped: list[Skipped] = field(default_factory=list)
    gaps: list[int] = field(default_factory=list)
    """These slots gave no record, if their recipe says so with each chunk."""
    schema: Schema | None = None
    """It fits the records so far, if their recipe reports one with each chunk."""
    converted: int = 0
    turned: int = 0
    repairs: Repairs = field(default_factory=dict)
    # The hash and the compression go on from these three.
    chain: str = ""
    inflated: int = 0
    checksum: int | None = None

    def to_json(self) -> dict[str, Any]:
        skipped = [[each.path, each.reason] for each in self.skipped]
        repairs = {what: [each.count, each.inputs] for what, each in self.repairs.items()}
        schema = schema_to_json(self.schema)
        return {**vars(self), "skipped": skipped, "schema": schema, "repairs": repairs}

    @classmethod
    def from_json(cls, data: Any) -> Self | None:
        try:
            skipped = [Skipped(*each) for each in data["skipped"]]
            noted = data.get("repairs", {}).items()
            repairs = {what: Repair(count, tuple(inputs)) for what, (count, inputs) in noted}
            schema = schema_from_json(data["schema"])
            return cls(**{**data, "skipped": skipped, "schema": schema, "repairs": repairs})
        except (AttributeError, KeyError, TypeError, ValueError):
            return None


def load_note(path: StoragePath) -> dict[str, Any]:
    """Read one of our private notes. It is empty if it is missing, or torn by a power cut."""
    try:
        return dict(json.loads(path.load() or "{}"))
    except (TypeError, ValueError):
        return {}


def save_note(path: StoragePath, note: dict[str, Any], durable: bool = False) -> None:
    path.save(json.dumps(note, sort_keys=True).encode(), durable)
