"""What the receipts of a finished run amount to: bad inputs, file names, a manifest entry."""

from collections.abc import Mapping, Sequence

from recordsmith._dataset.manifest import FileEntry, Skipped, SplitEntry
from recordsmith._dataset.schema import merge
from recordsmith._engine.plan import Plan, Split
from recordsmith._engine.receipt import Receipt
from recordsmith._engine.tasks import Task
from recordsmith._errors import Error
from recordsmith._text import counted, printable

Named = tuple[Task, Receipt, str]
"""A file with its final name, which is empty if it has no record."""


def refuse_bad_inputs(plan: Plan, receipts: Mapping[str, Receipt], accepted: set[Skipped]) -> None:
    """Unless the published data set has already skipped them all."""
    splits = plan.splits.values()
    planned = [each for split in splits for each in split.skipped]
    bad = planned + [each for receipt in receipts.values() for each in receipt.skipped]
    if accepted.issuperset(bad):
        return
    total = len(planned) + sum(split.slots for split in splits)
    rows = sorted((printable(each.path), printable(each.reason)) for each in bad)
    width = min(max(len(path) for path, _ in rows), 60)
    lines = [f"{len(bad):,} of {counted(total, 'input')} cannot be read"]
    lines += [f"  {path:{width}}  {reason}" for path, reason in rows]
    kept = " Finished shards are kept." if receipts else ""
    raise Error("\n".join([*lines, f"Fix or remove them, or add --on-error skip.{kept}"]))


def name_files(
    split: Split, series: Sequence[Sequence[Task]], receipts: Mapping[str, Receipt]
) -> list[Named]:
    named = []
    for planned, tasks in zip(split.files, series, strict=True):
        full = [task.key for task in tasks if receipts[task.key].records]
        names = {
            key: planned.name(n, len(full), receipts[key].records) for n, key in enumerate(full)
        }
        named += [(task, receipts[task.key], names.get(task.key, "")) for task in tasks]
    return named


def split_entry(split: Split, files: Sequence[Named], versions: Mapping[str, str]) -> SplitEntry:
    observed = [receipt.schema for _, receipt, _ in files if receipt.schema is not None]
    skipped = [*split.skipped, *(each for _, receipt, _ in files for each in receipt.skipped)]
    return SplitEntry(
        split.fingerprint,
        versions,
        merge(*observed) if observed else split.schema,
        tuple(FileEntry(name, r.records, r.size, r.hash) for _, r, name in files if name),
        tuple(sorted(skipped, key=lambda each: each.path)),
    )
