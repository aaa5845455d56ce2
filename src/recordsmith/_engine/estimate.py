"""Estimating a build's size by making a little of it."""

from collections.abc import Sequence

import numpy as np

from recordsmith._engine.plan import Plan
from recordsmith._engine.tasks import Task
from recordsmith._engine.transaction import Transaction
from recordsmith._errors import Error
from recordsmith._text import byte_size
from recordsmith._tfrecord.compression import Compression, compress

_SAMPLE_SLOTS = 2000
_SAMPLE_BYTES = 8 << 20


def estimate(plan: Plan, tasks: Sequence[Task], compression: Compression) -> dict[str, int]:
    """Return the report's `bytes`, `converted` and `turned`."""
    total = converted = turned = 0.0
    for name, split in plan.splits.items():
        if planned := sum(task.size for task in tasks if task.split == name):
            sizes = np.broadcast_to(split.sizes, split.slots)
            count = min(split.slots_in(_SAMPLE_BYTES), _SAMPLE_SLOTS, split.slots)
            slots = np.arange(count) * split.slots // count
            made = compress((chunk := split.make(slots)).encode()[0], compression)
            total += planned * len(made) / max(sizes[slots].sum(), 1)
            converted += chunk.converted * split.slots / count
            turned += chunk.turned * split.slots / count
    return {"bytes": round(total), "converted": round(converted), "turned": round(turned)}


def refuse_if_too_large(
    transaction: Transaction,
    plan: Plan,
    tasks: Sequence[Task],
    staged: int,
    compression: Compression,
) -> None:
    """Stop if these tasks clearly will not fit, beside the `staged` bytes that they have."""
    free = transaction.free_bytes()
    if sum(task.size for task in tasks) - staged < free:
        return
    needed = estimate(plan, tasks, compression)["bytes"] - staged
    if 0.9 * needed > free:
        raise Error(
            f"this build needs about {byte_size(needed)}, but the disk of {transaction.root} "
            f"has only {byte_size(free)} free"
        )
