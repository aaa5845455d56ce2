"""One run of a build: plan, keep what can be kept, make the rest, publish."""

import time
from collections import Counter
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from recordsmith._dataset.manifest import (
    PRIVATE,
    DamagedManifestError,
    Manifest,
    Skipped,
    SplitEntry,
    is_safe_name,
)
from recordsmith._engine import cluster, identity
from recordsmith._engine.estimate import estimate_bytes, refuse_if_too_large
from recordsmith._engine.extras import TFDS_FILES, extra_files
from recordsmith._engine.outcome import name_files, refuse_bad_inputs, split_entry
from recordsmith._engine.plan import Plan, Request
from recordsmith._engine.progress import Progress
from recordsmith._engine.publish import complete_swap, publish
from recordsmith._engine.receipt import Receipt
from recordsmith._engine.recipe import Recipe
from recordsmith._engine.report import Report
from recordsmith._engine.staging import Staging
from recordsmith._engine.tasks import STAGING, Job, Task, digest, plan_tasks
from recordsmith._engine.temporary import TemporaryFolder
from recordsmith._engine.threads import run_on_threads
from recordsmith._errors import Error, UsageError, os_errors
from recordsmith._storage import LocalPlace, Place
from recordsmith._text import counted, some
from recordsmith._tfrecord.deflate import Compression


@dataclass(frozen=True)
class Order:
    """What the user asked for, checked."""

    recipe: Recipe
    root: Place
    splits: Sequence[str] | None
    shards: int | None
    workers: int
    compression: Compression
    skip: bool
    overwrite: bool


class Run:
    """Making one plans it, and raises every refusal that can be known before writing."""

    def __init__(self, order: Order, progress: Progress, stack: ExitStack, writing: bool) -> None:
        self._order, self._progress, self._started = order, progress, time.perf_counter()
        root = order.root
        self._swapped = writing and complete_swap(root)
        try:
            self._old = Manifest.load(root)
        except DamagedManifestError:
            if not order.overwrite:
                raise
            self._old = None
        self._options = identity.options_of(order.recipe, order.shards)
        settings = identity.settings(order.recipe._name, self._options, order.compression)
        self._plan = plan = self._make_plan(stack, writing)
        self._versions = identity.own_versions(plan.codecs, order.compression != "none")
        self._series = {
            name: plan_tasks(digest(sorted(settings.items())), name, split)
            for name, split in plan.splits.items()
        }
        self._tasks = [task for split in self._series.values() for each in split for task in each]
        self._staging = Staging(root, settings, self._versions)

        self._replacing = self._refuse_another_identity(settings)
        self._check_names([task.name for task in self._tasks] + [*TFDS_FILES] * plan.tfds)

    def rehearse(self) -> Report:
        skipped = [each for split in self._plan.splits.values() for each in split.skipped]
        return self._report(
            {name: split.slots for name, split in self._plan.splits.items()},
            [task.name for task in self._tasks],
            estimate_bytes(self._plan, self._tasks, self._order.compression),
            skipped,
            dry_run=True,
        )

    def complete(self, client: Any) -> Report:
        order, plan = self._order, self._plan
        earlier = self._earlier_work()
        published = self._old.splits.values() if self._old and not order.overwrite else ()
        accepted = {each for split in published for each in split.skipped}
        receipts = {key: receipt for key, receipt in earlier.items() if receipt.finished}
        pending = [task for task in self._tasks if task.key not in receipts]
        self._progress.start_writing(sum(task.slots for task in self._tasks))
        self._progress.advance(sum(receipt.slots for receipt in receipts.values()), True)
        if self._staging.has_stale_work(self._tasks):
            self._progress.notice(
                "an earlier run's unfinished work was for other inputs or options, and is dropped"
                if pending
                else f"{order.root / STAGING} holds an unfinished build, which can be deleted"
            )
        if pending:
            staged = sum(receipt.size for receipt in earlier.values() if not receipt.finished)
            refuse_if_too_large(order.root, plan, pending, staged, order.compression)
            if client:
                self._check_cluster(client, pending)
            kept = earlier if order.root.renames else receipts
            self._old = self._staging.begin(self._tasks, kept, self._old, self._replacing)
            receipts |= self._execute(client, pending, earlier)
        if not order.skip:
            refuse_bad_inputs(plan, receipts, accepted)
        entries = self._publish(receipts)
        files = [file for entry in entries.values() for file in entry.files]
        return self._report(
            {name: entry.records for name, entry in entries.items()},
            [file.name for file in files],
            sum(file.size for file in files),
            [each for entry in entries.values() for each in entry.skipped],
            dry_run=False,
        )

    def _make_plan(self, stack: ExitStack, writing: bool) -> Plan:
        order, root = self._order, self._order.root
        temporary = TemporaryFolder()
        stack.callback(lambda: temporary.remove())

        def scratch() -> Path:
            if not (writing and isinstance(root, LocalPlace)):
                return temporary()
            folder = root / PRIVATE / "scratch"
            stack.callback(folder.clear)
            with os_errors(f"write {folder}"):
                Path(folder.path).mkdir(exist_ok=True)
            return Path(folder.path)

        if writing and isinstance(root, LocalPlace):
            (root / PRIVATE / "scratch").clear()  # a killed build's
        notice, listed = self._progress.notice, self._progress.listed
        return order.recipe._plan(
            Request(order.splits, order.shards, root, scratch, notice, listed)
        )

    def _refuse_another_identity(self, settings: Mapping[str, Any]) -> bool:
        """Returns whether all that is here will be replaced, not just the chosen splits."""
        order, old, plan = self._order, self._old, self._plan
        held, whole, partial = (
            "the unfinished work of another build",
            self._staging.conflict(),
            None,
        )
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
            self._progress.notice(f"--overwrite deletes the old data set's {some(lost)} too")
        return bool(whole)

    def _check_names(self, names: Sequence[str]) -> None:
        if unsafe := [name for name in names if not is_safe_name(name)]:
            raise UsageError(f"a file of the data set cannot be named {some(unsafe, 1)}")
        others = [file.name for split in self._other_splits().values() for file in split.files]
        if twice := [name for name, n in Counter([*names, *others]).items() if n > 1]:
            raise UsageError(f"two files of the data set would be named {some(twice, 1)}")
        self._staging.refuse_strangers(names, self._old, self._order.overwrite)

    def _other_splits(self) -> dict[str, SplitEntry]:
        """Those that are already published and stay as they are."""
        old = self._old.splits if self._old and not self._replacing else {}
        return {name: split for name, split in old.items() if name not in self._plan.splits}

    def _earlier_work(self) -> dict[str, Receipt]:
        order = self._order
        # Unless they are to be skipped, bad inputs are tried again: they may have been mended.
        earlier = {
            key: receipt
            for key, receipt in self._staging.staged(self._tasks).items()
            if order.skip or not receipt.skipped
        }
        # --overwrite also mends a damaged data set, so it trusts no file but those just swapped in.
        if self._old and not self._replacing and (self._swapped or not order.overwrite):
            unstamped = {name for name, split in self._plan.splits.items() if not split.stamp}
            earlier |= self._staging.published(
                self._tasks, self._old, set() if order.overwrite else unstamped
            )
        # In an object store a file is written under its planned name, which a kept one may have.
        while not order.root.renames:
            taken = {task.name for task in self._tasks if task.key not in earlier}
            if not (lost := [k for k, r in earlier.items() if r.records and r.location in taken]):
                break
            for key in lost:
                del earlier[key]
        return earlier

    def _check_cluster(self, client: Any, pending: Sequence[Task]) -> None:
        notice = self._progress.notice
        cluster.check_workers(client, self._order.root, self._plan.inputs, self._versions, notice)
        single = any(len(each) == 1 for split in self._series.values() for each in split)
        if single and self._order.recipe._makes_records and not self._order.shards:
            notice(
                f"a Dask worker writes whole files, and this build has only "
                f"{counted(len(pending), 'file')}; add --shards N to use more workers"
            )

    def _execute(
        self, client: Any, pending: Sequence[Task], earlier: Mapping[str, Receipt]
    ) -> dict[str, Receipt]:
        order, splits = self._order, self._plan.splits
        job = Job(
            order.root,
            {name: split.make for name, split in splits.items()},
            {name: split.schema for name, split in splits.items()},
            order.compression,
            order.recipe._makes_records,
        )
        advance = self._progress.advance
        if client:
            return cluster.run_on_cluster(client, job, pending, self._versions, advance)
        return run_on_threads(job, pending, earlier, order.workers, advance)

    def _publish(self, receipts: Mapping[str, Receipt]) -> dict[str, SplitEntry]:
        order, plan = self._order, self._plan
        named, entries = [], {}
        for name, split in plan.splits.items():
            own = name_files(split, self._series[name], receipts)
            entries[name] = split_entry(split, own, self._versions)
            named += own
        if not any(entry.files for entry in entries.values()):
            reasons = [f"{s.path}: {s.reason}" for e in entries.values() for s in e.skipped]
            raise Error(f"there is no record to write. {some(reasons, 3)}".strip())

        old = self._old
        for name, entry in entries.items():
            before = old.splits.get(name) if old and not self._replacing else None
            if before and before.files == entry.files:  # it keeps the versions that made it
                entries[name] = replace(entry, versions=before.versions)
        manifest = Manifest(
            order.recipe._name,
            self._options,
            order.compression,
            order.recipe._makes_records,
            tuple(plan.class_names),
            self._other_splits() | entries,
        )
        extras = extra_files(manifest, plan.tfds)
        manifest = replace(manifest, extras=tuple(sorted(extras)))
        in_place = all(not name or receipt.location == name for _, receipt, name in named)
        if not (old and in_place and old.to_bytes() == manifest.to_bytes()):
            self._check_names([name for _, _, name in named if name] + list(extras))
            publish(order.root, manifest, extras, named, old, self._staging.claims)
        return entries

    def _report(
        self,
        records: Mapping[str, int],
        files: Sequence[str],
        size: int,
        skipped: Sequence[Skipped],
        dry_run: bool,
    ) -> Report:
        return Report(
            out=str(self._order.root),
            records=records,
            files=tuple(files),
            bytes=size,
            skipped=tuple(skipped),
            ignored=dict(self._plan.ignored),
            notices=tuple(self._progress.notices),
            reused=self._progress.kept,
            seconds=time.perf_counter() - self._started,
            dry_run=dry_run,
        )
