"""Estimating a build's size by making a little of it."""

from collections.abc import Sequence

import numpy as np

from recordsmith._engine.plan import Plan
from recordsmith._engine.tasks import Task
from recordsmith._engine.transaction import Transaction
from recordsmith._errors import Error
from recordsmith._text import byte_size
from recordsmith._tfrecord.deflate import Compression, compress

_SAMPLE_SLOTS = 2000
_SAMPLE_BYTES = 8 << 20


def estimate_bytes(plan: Plan, tasks: Sequence[Task], compression: Compression) -> int:
    total = 0.0
    for name, split in plan.splits.items():
        if planned := sum(task.size for task in tasks if task.split == name):
            sizes = np.broadcast_to(split.sizes, split.slots)
            count = min(split.slots_in(_SAMPLE_BYTES), _SAMPLE_SLOTS, split.slots)
            slots = np.arange(count) * split.slots // count
            made = compress(split.make(slots).encode()[0], compression)
            total += planned * len(made) / max(sizes[slots].sum(), 1)
    return round(total)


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
    needed = estimate_bytes(plan, tasks, compression) - staged
    if 0.9 * needed > free:
        raise Error(
            f"this build needs about {byte_size(needed)}, but the disk of {transaction.root} "
            f"has only {byte_size(free)} free"
        )
