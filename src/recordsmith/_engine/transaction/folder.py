"""A build into a folder, whose files are staged and then renamed."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from pathlib import Path

from recordsmith._dataset.manifest import PRIVATE
from recordsmith._engine.tasks import Task
from recordsmith._engine.transaction.base import Transaction
from recordsmith._engine.transaction.checkpoint import Checkpoint
from recordsmith._errors import os_errors
from recordsmith._storage import LocalPath, Sink

_SCRATCH = f"{PRIVATE}/scratch"


class FolderTransaction(Transaction):
    root: LocalPath

    def __init__(self, root: LocalPath, overwrite: bool, dry_run: bool) -> None:
        super().__init__(root, overwrite, dry_run)
        self.close()  # A killed build may have left its scratch folder.

    @staticmethod
    def lock(root: LocalPath, notice: Callable[[str], None]) -> AbstractContextManager[None]:
        return root.lock(f"{PRIVATE}/lock", notice)

    def location(self, task: Task) -> str:
        return task.staged

    def open(self, task: Task, keep: int, shared: bool) -> Sink:
        path = self.root / task.staged
        return path.create() if shared else path.append(keep)

    def save_progress(self, task: Task, sink: Sink, done: Checkpoint, offsets: bytes) -> None:
        sink.sync()
        (self.root / f"{task.staged}.offsets").save(offsets)
        self.save_checkpoint(task, done)

    def free_bytes(self) -> float:
        return self.root.free_bytes()

    def scratch(self) -> Path:
        """Use the output's disk, which has room and which a cluster's workers can see."""
        if self._dry_run:
            return super().scratch()
        with os_errors(f"write {self.root / _SCRATCH}"):
            (folder := Path((self.root / _SCRATCH).path)).mkdir(exist_ok=True)
        return folder

    def close(self) -> None:
        super().close()
        if not self._dry_run:
            (self.root / _SCRATCH).clear()
