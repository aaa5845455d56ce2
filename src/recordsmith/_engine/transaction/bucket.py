"""A build into a bucket. Renaming there is a copy, so files go straight to their planned names."""

from collections.abc import Callable, Container, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace

from recordsmith._dataset.manifest import MANIFEST
from recordsmith._engine.tasks import Task
from recordsmith._engine.transaction.base import Transaction
from recordsmith._engine.transaction.checkpoint import Checkpoint
from recordsmith._storage import Sink, StoragePath


class StagedBucketTransaction(Transaction):
    """An update reads the published files, so its own are staged and then copied."""

    @staticmethod
    def lock(root: StoragePath, notice: Callable[[str], None]) -> AbstractContextManager[None]:
        root.children()  # There is no lock, but a wrong key or bucket shows before any work.
        return nullcontext()

    def location(self, task: Task) -> str:
        return task.staged

    def open(self, task: Task, keep: int, shared: bool) -> Sink:
        return (self.root / self.location(task)).create(task.size)


class BucketTransaction(StagedBucketTransaction):
    def location(self, task: Task) -> str:
        return task.name

    def reusable(self, skip: bool, by_content: Container[str]) -> dict[str, Checkpoint]:
        """Leave out each file that another task is about to write over."""
        found = super().reusable(skip, by_content)
        while True:
            taken = {task.name for task in self._tasks if task.key not in found}
            safe = {k: v for k, v in found.items() if not v.records or v.location not in taken}
            if len(safe) == len(found):
                return found
            found = safe

    def _make_way(self, reused: Mapping[str, Checkpoint]) -> None:
        """Claim the names to be written, and take the splits that change out of the manifest."""
        old, pending = self.manifest, [task for task in self._tasks if task.key not in reused]
        untouched = self.standing.keys() - {task.split for task in pending}
        retired = {name: old.splits[name] for name in old.splits.keys() - untouched} if old else {}
        for name, split in retired.items():
            self._claims |= {f.name: name if name in self.standing else "" for f in split.files}
        if old and retired:
            self._claims |= dict.fromkeys(old.extras, "")
        self._claims |= {task.name: task.split for task in pending}
        super()._make_way(reused)
        if not old or not retired:
            return
        for task in self._tasks:
            if task.key in reused and task.split in retired:
                self.save_checkpoint(task, reused[task.key])
        if untouched:
            self.manifest = replace(old, splits={name: old.splits[name] for name in untouched})
            (self.root / MANIFEST).save(self.manifest.to_bytes())
        else:
            self.manifest = None
            self.root.delete([MANIFEST])
