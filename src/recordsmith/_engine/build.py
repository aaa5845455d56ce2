"""`recordsmith.build`: check the arguments, plan, reuse what is there, make the rest, commit."""

import time
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from contextlib import nullcontext
from dataclasses import replace
from itertools import chain
from typing import Any

from recordsmith._dataset.fileset import find_leftovers
from recordsmith._dataset.manifest import MANIFEST, STAGING, Manifest, SplitEntry, is_safe_name
from recordsmith._engine import cluster, outcome
from recordsmith._engine.identity import (
    BuildOptions,
    compatible_splits,
    library_versions,
    manifest_to_rerun,
    manifest_to_update,
    with_implied_options,
)
from recordsmith._engine.plan import Request
from recordsmith._engine.recipe import Recipe
from recordsmith._engine.report import Progress, Report, added
from recordsmith._engine.shard import WriteJob
from recordsmith._engine.swap import BuildIdentity, FinalFile
from recordsmith._engine.tasks import (
    Checkpoint,
    ShardTask,
    digest,
    estimate,
    plan_tasks,
    refuse_if_too_large,
)
from recordsmith._engine.threads import ThreadedRun
from recordsmith._engine.transaction import Transaction, open_transaction
from recordsmith._errors import Error, UsageError
from recordsmith._storage import PathLike, storage_path
from recordsmith._storage.system import available_cores
from recordsmith._text import brief, caseless, counted, printable, some
from recordsmith._tfrecord.compression import checked_compression

_MOST_SHARDS = 1_000_000
_MOST_WORKERS = 4096


def build(
    recipe: Recipe,
    out: PathLike,
    *,
    splits: Iterable[str] | None = None,
    shards: int | None = None,
    workers: int | None = None,
    compression: str | None = "none",
    on_error: str = "fail",
    overwrite: bool = False,
    dry_run: bool = False,
    scheduler: Any = None,
    quiet: bool = False,
) -> Report:
    """Write a recipe's data set into the folder `out`, going on from any earlier work there.

    The keywords are the options of `recordsmith build`. `scheduler` is the address of a Dask
    scheduler, or a `Client`.
    """
    if not isinstance(recipe, Recipe):
        raise UsageError(f"expected one of recordsmith.recipes, got {type(recipe).__name__}")
    if on_error not in ("fail", "skip"):
        raise UsageError(f"--on-error: expected fail or skip, got {on_error!r}")
    if on_error == "skip" and "on_error" not in recipe._takes:
        raise UsageError(f"{recipe._name} has no inputs that could be skipped")
    split_names = _checked_splits(splits)
    options = BuildOptions(
        recipe=recipe,
        root=storage_path(out),
        splits=split_names,
        shards=_counted_option("--shards", shards, _MOST_SHARDS),
        workers=_counted_option("--workers", workers, _MOST_WORKERS) or available_cores(),
        compression=checked_compression(compression),
        skip=on_error == "skip",
        overwrite=overwrite,
        dry_run=dry_run,
    )
    if options.update and (overwrite or options.splits):
        raise UsageError("--update is for the whole data set, and takes no --overwrite or --split")
    if "shards" not in recipe._takes and (options.shards or options.compression != "none"):
        raise UsageError(f"{recipe._name} writes plain arrays, with no shards or compression")
    with (
        Progress(quiet) as progress,
        nullcontext() if dry_run or scheduler is None else cluster.connect(scheduler) as client,
        open_transaction(
            options.root,
            progress.notice,
            overwrite=overwrite,
            dry_run=dry_run,
            update=bool(options.update),
        ) as transaction,
    ):
        run = _Run(options, transaction, progress)
        return run.dry_run() if dry_run else run.complete(client)


def _checked_splits(splits: Iterable[str] | None) -> list[str] | None:
    if splits is None:
        return None
    names = [splits] if isinstance(splits, str) or not isinstance(splits, Iterable) else [*splits]
    if not all(isinstance(name, str) for name in names):
        raise UsageError(f"splits: expected a split's name or a list of names, got {brief(splits)}")
    return names or None


def _counted_option(flag: str, value: int | None, most: int) -> int | None:
    if value is None:
        return None
    if not hasattr(value, "__index__") or not 1 <= value <= most:
        raise UsageError(f"{flag}: expected a whole number from 1 to {most:,}, got {value!r}")
    return int(value)


class _Run:
    """One build. The constructor plans it and raises any error that needs no writing."""

    def __init__(self, options: BuildOptions, transaction: Transaction, progress: Progress) -> None:
        rerun = manifest_to_rerun(options, transaction.manifest)
        options = with_implied_options(options, rerun)
        self._transaction, self._progress = transaction, progress
        self._started = time.perf_counter()
        self._remarks: list[str] = []
        self._plan = plan = options.recipe._plan(
            Request(
                splits=options.splits,
                shards=options.shards,
                workers=options.workers,
                root=options.root,
                scratch=transaction.scratch,
                notice=progress.notice,
                remark=self._remarks.append,
                progress=progress.listed,
                writes=not options.dry_run,
                skips=options.skip,
                rerun=rerun,
                published=manifest_to_update(options, transaction),
                flags=options.flags,
            )
        )
        if any(getattr(options.recipe, name) != value for name, value in plan.inherited.items()):
            options = replace(options, recipe=replace(options.recipe, **plan.inherited))
        self._options = options
        self._versions = library_versions(plan.codecs, compressed=options.compression != "none")
        chosen = {k: v for k, v in options.settings.items() if k not in options.implied}
        settings = digest(sorted(chosen.items()))
        self._series = {name: plan_tasks(settings, name, one) for name, one in plan.splits.items()}
        self._tasks = [task for split in self._series.values() for task in chain(*split)]
        compatible = compatible_splits(options, plan, transaction, self._remarks.append)
        self._other_splits = {
            name: compatible[name] for name in compatible.keys() - plan.splits.keys()
        }
        identity = BuildIdentity(options.settings, self._versions)
        side_files = [*plan.side_files, *outcome.own_skipped_csv(options.root)]
        if doomed := transaction.declare(self._tasks, identity, compatible, side_files):
            progress.notice(f"--overwrite deletes the old data set's {some(doomed, 3)}")
        names = [*(task.name for task in self._tasks), *plan.side_files]
        self._check_names(names)
        transaction.refuse_foreign_files(names)

    def dry_run(self) -> Report:
        splits = self._plan.splits
        return self._report(
            records={name: split.slots for name, split in splits.items()},
            files=tuple(task.name for task in self._tasks),
            skipped=tuple(each for split in splits.values() for each in split.skipped),
            dry_run=True,
            **estimate(self._plan, self._tasks, self._options.compression),
        )

    def complete(self, client: Any) -> Report:
        options, plan, transaction = self._options, self._plan, self._transaction
        by_content = {name for name, split in plan.splits.items() if not split.stamp}
        earlier = transaction.reusable(by_content, skip=options.skip)
        finished = {key: checkpoint for key, checkpoint in earlier.items() if checkpoint.finished}
        pending = [task for task in self._tasks if task.key not in finished]
        self._progress.start("writing", sum(task.slots for task in self._tasks))
        self._progress.advance(sum(each.slots for each in finished.values()), reused=True)
        if transaction.has_stale_work():
            part = "part of " if any(each.slots for each in earlier.values()) else ""
            self._progress.notice(
                f"{part}an earlier run's unfinished work was for other inputs or options, and "
                f"{'that part ' if part else ''}is dropped"
                if pending
                else f"{options.root / STAGING} holds an unfinished build, which can be deleted"
            )
        plan.save_findings()
        if pending:
            try:
                finished |= self._execute(client, pending, earlier)
            except Error as error:
                plan.explain(error)
                raise
        if not options.skip:
            published = () if options.overwrite else transaction.compatible.values()
            accepted = {skipped for split in published for skipped in split.skipped}
            outcome.refuse_bad_inputs(plan, finished, accepted)
        else:
            gaps: dict[str, list[int]] = {name: [] for name in plan.splits}
            for task in self._tasks:
                gaps[task.split] += finished[task.key].gaps
            plan.check_gaps(gaps)
        entries = self._commit(finished)
        files = [file for entry in entries.values() for file in entry.files]
        return self._report(
            records={name: entry.records for name, entry in entries.items()},
            files=tuple(file.name for file in files),
            bytes=sum(file.size for file in files),
            skipped=tuple(each for entry in entries.values() for each in entry.skipped),
            dry_run=False,
            converted=sum(each.converted for each in finished.values()),
            turned=sum(each.turned for each in finished.values()),
            repairs=added(*(finished[task.key].repairs for task in self._tasks)),
        )

    def _check_names(self, names: Sequence[str]) -> None:
        if unsafe := [name for name in names if not is_safe_name(name)]:
            raise UsageError(f"a file of the data set cannot be named {some(unsafe, 1)}")
        others = [file.name for split in self._other_splits.values() for file in split.files]
        if twice := [name for name, uses in Counter([*names, *others]).items() if uses > 1]:
            raise UsageError(f"two files of the data set would be named {some(twice, 1)}")
        alike = _alike_but_for_case([*names, *others, MANIFEST])
        if alike and self._options.root.ignores_case():
            raise UsageError(
                f"{' and '.join(map(printable, alike))} differ only in case, so the disk of "
                f"{self._options.root} takes them for one name"
            )

    def _execute(
        self, client: Any, pending: Sequence[ShardTask], earlier: Mapping[str, Checkpoint]
    ) -> dict[str, Checkpoint]:
        options, plan, progress = self._options, self._plan, self._progress
        staged = sum(each.size for each in earlier.values() if not each.finished)
        refuse_if_too_large(options.root, plan, pending, staged, options.compression)
        job = WriteJob(
            self._transaction,
            makers={name: split.make for name, split in plan.splits.items()},
            compression=options.compression,
            saves_offsets=options.recipe._tfrecord,
        )
        if not client:
            self._transaction.begin(earlier)
            workers = min(options.workers, plan.most_workers or options.workers)
            return ThreadedRun(job, pending, earlier, workers, progress).run()
        cluster.check_workers(client, options.root, plan, self._versions, progress.notice)
        has_lone_file = any(len(tasks) == 1 for tasks in chain(*self._series.values()))
        if has_lone_file and "shards" in options.recipe._takes and not options.shards:
            progress.notice(
                f"a Dask worker writes whole files, and this build has only "
                f"{counted(len(pending), 'file')}; add --shards N to use more workers"
            )
        self._transaction.begin(earlier)
        return cluster.run_on_cluster(client, job, pending, plan, self._versions, progress)

    def _split_entry(self, name: str, files: Sequence[FinalFile]) -> SplitEntry:
        """Describe a finished split, keeping what its published entry says of unchanged parts."""
        before = self._transaction.compatible.get(name)
        entry = outcome.split_entry(self._plan.splits[name], files, self._versions, before)
        if self._options.implied and not entry.groups:  # No groups were looked for.
            entry = replace(entry, groups=None)
        if not before:
            return entry
        if self._options.implied:  # A rerun leaves an older manifest as it is.
            schema = before.schema if before.schema == entry.schema else entry.schema
            entry = replace(entry, origin=before.origin, schema=schema)
        if before.files == entry.files:
            return replace(entry, versions=before.versions)  # Those made the files.
        if before.versions != entry.versions and {*before.files} & {*entry.files}:
            self._progress.notice(
                f"the split {printable(name)} keeps files that other versions of recordsmith "
                "or its codecs made. To make all of it alike, add --overwrite"
            )
        return entry

    def _commit(self, finished: Mapping[str, Checkpoint]) -> dict[str, SplitEntry]:
        options, plan = self._options, self._plan
        files, entries = [], {}
        for name, split in plan.splits.items():
            split_files = outcome.name_files(split, self._series[name], finished)
            entries[name] = self._split_entry(name, split_files)
            files += split_files
        if not any(entry.files for entry in entries.values()):
            reasons = [f"{s.path}: {s.reason}" for e in entries.values() for s in e.skipped]
            raise Error(f"there is no record to write. {some(reasons, 3)}".strip())
        manifest = Manifest(
            recipe=options.recipe._name,
            options=options.recorded,
            compression=options.compression,
            tfrecord=options.recipe._tfrecord,
            class_names=tuple(plan.class_names),
            splits=self._other_splits | entries,
            extras=(),
            implied=options.implied,
            class_details={
                name: each for name, each in plan.class_details.items() if name in plan.class_names
            },
        )
        makers = {outcome.SKIPPED: outcome.skipped_csv, **plan.side_files}
        side_files = {name: content for name, make in makers.items() if (content := make(manifest))}
        self._check_names([*(file.name for file in files if file.name), *side_files])
        manifest = replace(manifest, extras=tuple(sorted(side_files)))
        for name, split in plan.splits.items():
            if split.input_stamps:
                entries[name].save_stamps(options.root, split.input_stamps())
        self._transaction.commit(manifest, side_files, files)
        if others := find_leftovers(options.root, manifest.names, any_shard=True):
            self._progress.notice(
                f"the manifest does not list {some(others, 3)}, but a pattern for record files "
                "matches them too. If an earlier build left them, delete them"
            )
        return entries

    def _report(self, **figures: Any) -> Report:
        return Report(
            out=str(self._options.root),
            ignored=dict(self._plan.ignored),
            notices=tuple(self._progress.notices),
            reused=self._progress.reused,
            seconds=time.perf_counter() - self._started,
            layout=self._plan.layout,
            classes={name: each.classes for name, each in self._plan.summaries.items()},
            examples={name: each.example for name, each in self._plan.summaries.items()},
            remarks=tuple(dict.fromkeys([*self._remarks, *self._plan.remarks])),
            changes=self._plan.changes,
            **figures,
        )


def _alike_but_for_case(names: Sequence[str]) -> tuple[str, str] | None:
    """Find two of these files, or of their folders, whose names differ only in case."""
    spellings: dict[str, str] = {}
    for name in names:
        while name:
            if (other := spellings.setdefault(caseless(name), name)) != name:
                return other, name
            name = name.rpartition("/")[0]
    return None
