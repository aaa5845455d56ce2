"""The note of how far a file has come. It is saved only after the bytes that it describes."""

from dataclasses import dataclass, field, fields
from typing import Annotated, Any, Self

import msgspec

from recordsmith._dataset.manifest import JSON_FAULTS, Skipped, is_safe_name
from recordsmith._engine.report import Repairs
from recordsmith._engine.tasks import ShardTask
from recordsmith._sample.schema import Schema, schema_from_json, schema_to_json

_Count = Annotated[int, msgspec.Meta(ge=0, lt=2**62)]
_Digest = Annotated[str, msgspec.Meta(pattern=r"^([0-9a-f]{32})?\Z")]


@dataclass(frozen=True)
class Checkpoint:
    location: str
    """The name that the bytes have in the data set's folder."""
    finished: bool = False
    slots: _Count = 0
    records: _Count = 0
    size: _Count = 0
    hash: _Digest = ""
    skipped: list[Skipped] = field(default_factory=list)
    gaps: list[_Count] = field(default_factory=list)
    """The slots that gave no record, if their recipe says so with each chunk."""
    schema: Schema | None = None
    """The schema of the records so far, if their recipe reports one with each chunk."""
    converted: _Count = 0
    turned: _Count = 0
    repairs: Repairs = field(default_factory=dict)
    # The hash and the compression go on from these three.
    chain: _Digest = ""
    inflated: _Count = 0
    checksum: Annotated[int, msgspec.Meta(ge=0, lt=2**32)] | None = None

    def to_json(self) -> dict[str, Any]:
        skipped = [[each.path, each.reason] for each in self.skipped]
        repairs = {what: [each.count, each.inputs] for what, each in self.repairs.items()}
        schema = schema_to_json(self.schema)
        own = {each.name: getattr(self, each.name) for each in fields(self)}
        return {**own, "skipped": skipped, "schema": schema, "repairs": repairs}

    @classmethod
    def from_json(cls, data: Any) -> Self | None:
        """Return None for a damaged checkpoint, whose work is then done again."""
        try:
            repairs = data.get("repairs", {}).items()
            named = {
                "skipped": [{"path": path, "reason": reason} for path, reason in data["skipped"]],
                "repairs": {what: {"count": n, "inputs": inputs} for what, (n, inputs) in repairs},
                "schema": schema_from_json(data["schema"]),
            }
            loaded = msgspec.convert(data | named, cls)
        except JSON_FAULTS:
            return None
        agrees = bool(loaded.records) == bool(loaded.size) == bool(loaded.hash)
        return loaded if agrees and loaded.records <= loaded.slots else None

    def fits(self, task: ShardTask) -> bool:
        """Tell whether a checkpoint that was found under a task's key can be true of that task."""
        first, stop = task.bounds[[0, -1]].tolist()
        return (
            (self.slots == task.slots or not self.finished)
            and all(first <= slot < stop for slot in self.gaps)
            and (not self.records or self.location == task.staged or is_safe_name(self.location))
        )
