"""Keeping a build's work and publishing it, in a folder or in a bucket."""

from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext

from recordsmith._engine.transaction.base import RUN, Transaction
from recordsmith._engine.transaction.bucket import BucketTransaction, StagedBucketTransaction
from recordsmith._engine.transaction.checkpoint import Checkpoint
from recordsmith._engine.transaction.folder import FolderTransaction
from recordsmith._engine.transaction.swap import FinalFile
from recordsmith._storage import LocalPath, StoragePath

__all__ = ["RUN", "Checkpoint", "FinalFile", "Transaction", "open_transaction"]


@contextmanager
def open_transaction(
    root: StoragePath,
    notice: Callable[[str], None],
    *,
    overwrite: bool,
    dry_run: bool,
    update: bool,
) -> Iterator[Transaction]:
    kind: type[Transaction] = FolderTransaction
    if not isinstance(root, LocalPath):
        kind = StagedBucketTransaction if update else BucketTransaction
    lock = nullcontext() if dry_run else kind.lock(root, notice)
    with lock, closing(kind(root, overwrite, dry_run)) as transaction:
        yield transaction
