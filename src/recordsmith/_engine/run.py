"""One run of a build: plan, keep what can be kept, make the rest, publish."""

import time
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from pathlib import Path
from typing import Any

from recordsmith._dataset.manifest import PRIVATE, Manifest, Skipped, SplitEntry
from recordsmith._engine import cluster, identity
from recordsmith._engine.estimate import estimate_bytes, refuse_if_too_large
from recordsmith._engine.existing import Existing, published_manifest
from recordsmith._engine.extras import TFDS_FILES, extra_files
from recordsmith._engine.order import Order
from recordsmith._engine.outcome import name_files, refuse_bad_inputs, split_entry
from recordsmith._engine.plan import Plan, Request
from recordsmith._engine.progress import Progress
from recordsmith._engine.publish import complete_swap, publish
from recordsmith._engine.receipt import Receipt
from recordsmith._engine.report import Report
from recordsmith._engine.tasks import STAGING, Job, Task, digest, plan_tasks
from recordsmith._engine.temporary import TemporaryFolder
from recordsmith._engine.threads import run_on_threads
from recordsmith._errors import Error, os_errors
from recordsmith._storage import LocalPath
from recordsmith._text import counted, some


class Run:
    """Making one plans it, and raises every refusal that can be known before writing."""

    def __init__(self, order: Order, progress: Progress, stack: ExitStack, writing: bool) -> None:
        self._order, self._progress, self._started = order, progress, time.perf_counter()
        self._swapped = writing and complete_swap(order.root)
        old = published_manifest(order)
        self._options = identity.options_of(order.recipe, order.shards)
        settings = identity.settings(order.recipe._name, self._options, order.compression)
        self._plan = plan = self._make_plan(stack, writing)
        self._versions = identity.own_versions(plan.codecs, order.compression != "none")
        self._series = {
            name: plan_tasks(digest(sorted(settings.items())), name, split)
            for name, split in plan.splits.items()
        }
        self._tasks = [task for split in self._series.values() for each in split for task in each]
        self._existing = Existing(
            order, plan, self._tasks, old, settings, self._versions, progress.notice
        )
        self._existing.check_names([task.name for task in self._tasks] + [*TFDS_FILES] * plan.tfds)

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
        order, plan, existing = self._order, self._plan, self._existing
        earlier = existing.reusable(self._swapped)
        published = () if order.overwrite else existing.splits.values()
        accepted = {each for split in published for each in split.skipped}
        receipts = {key: receipt for key, receipt in earlier.items() if receipt.finished}
        pending = [task for task in self._tasks if task.key not in receipts]
        self._progress.start_writing(sum(task.slots for task in self._tasks))
        self._progress.advance(sum(receipt.slots for receipt in receipts.values()), True)
        if existing.staging.has_stale_work(self._tasks):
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
            existing.begin(earlier if order.root.renames else receipts)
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
            if not (writing and isinstance(root, LocalPath)):
                return temporary()
            folder = root / PRIVATE / "scratch"
            stack.callback(folder.clear)
            with os_errors(f"write {folder}"):
                Path(folder.path).mkdir(exist_ok=True)
            return Path(folder.path)

        if writing and isinstance(root, LocalPath):
            (root / PRIVATE / "scratch").clear()  # a killed build's
        notice, listed = self._progress.notice, self._progress.listed
        return order.recipe._plan(
            Request(order.splits, order.shards, root, scratch, notice, listed)
        )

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

        old = self._existing.manifest
        for name, entry in entries.items():
            before = self._existing.splits.get(name)
            if before and before.files == entry.files:  # it keeps the versions that made it
                entries[name] = replace(entry, versions=before.versions)
        manifest = Manifest(
            order.recipe._name,
            self._options,
            order.compression,
            order.recipe._makes_records,
            tuple(plan.class_names),
            self._existing.other_splits() | entries,
        )
        extras = extra_files(manifest, plan.tfds)
        manifest = replace(manifest, extras=tuple(sorted(extras)))
        in_place = all(not name or receipt.location == name for _, receipt, name in named)
        if not (old and in_place and old.to_bytes() == manifest.to_bytes()):
            self._existing.check_names([name for _, _, name in named if name] + list(extras))
            publish(order.root, manifest, extras, named, old, self._existing.staging.claims)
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
