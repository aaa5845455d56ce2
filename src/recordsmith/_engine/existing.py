"""What the output folder already holds: whether a build may join it, and what it can keep."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from recordsmith._dataset.manifest import DamagedManifestError, Manifest, SplitEntry, is_safe_name
from recordsmith._engine import identity
from recordsmith._engine.order import Order
from recordsmith._engine.plan import Plan
from recordsmith._engine.receipt import Receipt
from recordsmith._engine.staging import Staging
from recordsmith._engine.tasks import Task
from recordsmith._errors import Error, UsageError
from recordsmith._text import some


def published_manifest(order: Order) -> Manifest | None:
    try:
        return Manifest.load(order.root)
    except DamagedManifestError:
        if not order.overwrite:
            raise
        return None


class Existing:
    """Making one refuses a folder that holds something else."""

    def __init__(
        self,
        order: Order,
        plan: Plan,
        tasks: Sequence[Task],
        manifest: Manifest | None,
        settings: Mapping[str, Any],
        versions: Mapping[str, str],
        notice: Callable[[str], None],
    ) -> None:
        self._order, self._plan, self._tasks = order, plan, tasks
        self.manifest, self.staging = manifest, Staging(order.root, settings, versions)
        self._replacing = self._refuse_another_identity(settings, notice)

    @property
    def splits(self) -> Mapping[str, SplitEntry]:
        """The published ones that are of this same data set."""
        return self.manifest.splits if self.manifest and not self._replacing else {}

    def begin(self, kept: Mapping[str, Receipt]) -> None:
        """Make way for the tasks that are not `kept`."""
        self.manifest = self.staging.begin(self._tasks, kept, self.manifest, self._replacing)

    def check_names(self, names: Sequence[str]) -> None:
        if unsafe := [name for name in names if not is_safe_name(name)]:
            raise UsageError(f"a file of the data set cannot be named {some(unsafe, 1)}")
        others = [file.name for split in self.other_splits().values() for file in split.files]
        if twice := [name for name, n in Counter([*names, *others]).items() if n > 1]:
            raise UsageError(f"two files of the data set would be named {some(twice, 1)}")
        self.staging.refuse_strangers(names, self.manifest, self._order.overwrite)

    def other_splits(self) -> dict[str, SplitEntry]:
        """Those that are already published and stay as they are."""
        return {name: split for name, split in self.splits.items() if name not in self._plan.splits}

    def reusable(self, swapped: bool) -> dict[str, Receipt]:
        """Earlier work, finished or not. With `swapped`, this run has just published it."""
        order = self._order
        # Unless they are to be skipped, bad inputs are tried again: they may have been mended.
        earlier = {
            key: receipt
            for key, receipt in self.staging.staged(self._tasks).items()
            if order.skip or not receipt.skipped
        }
        # --overwrite also mends a damaged data set, so it trusts no file but those just swapped in.
        if self.manifest and not self._replacing and (swapped or not order.overwrite):
            unstamped = {name for name, split in self._plan.splits.items() if not split.stamp}
            earlier |= self.staging.published(
                self._tasks, self.manifest, set() if order.overwrite else unstamped
            )
        # In an object store a file is written under its planned name, which a kept one may have.
        while not order.root.renames:
            taken = {task.name for task in self._tasks if task.key not in earlier}
            if not (lost := [k for k, r in earlier.items() if r.records and r.location in taken]):
                break
            for key in lost:
                del earlier[key]
        return earlier

    def _refuse_another_identity(
        self, settings: Mapping[str, Any], notice: Callable[[str], None]
    ) -> bool:
        """Returns whether all that is here will be replaced, not just the chosen splits."""
        order, old, plan = self._order, self.manifest, self._plan
        held = "the unfinished work of another build"
        whole, partial = self.staging.conflict(), None
        if old:
            held = "another data set"
            whole = identity.difference(old, settings, plan, order.splits is None)
            partial = identity.source_difference(old, plan)
        lost = sorted(old.splits.keys() - plan.splits.keys()) if old and whole else []
        if (whole or partial) and not order.overwrite:
            warning = f", which also deletes its {some(lost)}" * bool(lost)
            raise Error(
                f"{order.root} holds {held}: {whole or partial}. "
                f"Choose another folder, or add --overwrite{warning}."
            )
        if lost:
            notice(f"--overwrite deletes the old data set's {some(lost)} too")
        return bool(whole)
