"""`recordsmith.build`, which checks its arguments and starts a run."""

from collections.abc import Iterable
from contextlib import nullcontext
from typing import Any

from recordsmith._engine import cluster
from recordsmith._engine.options import BuildOptions
from recordsmith._engine.progress import Progress
from recordsmith._engine.recipe import Recipe
from recordsmith._engine.report import Report
from recordsmith._engine.run import Run
from recordsmith._engine.transaction import open_transaction
from recordsmith._errors import UsageError
from recordsmith._storage import PathLike, storage_path
from recordsmith._storage.system import available_cores
from recordsmith._text import brief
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
    wanted = (
        list(splits) if isinstance(splits, Iterable) and not isinstance(splits, str) else [splits]
    )
    if splits is not None and not all(isinstance(name, str) for name in wanted):
        raise UsageError(f"splits: expected a split's name or a list of names, got {brief(splits)}")
    options = BuildOptions(
        recipe=recipe,
        root=storage_path(out),
        splits=[name for name in wanted if name is not None] or None,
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
        run = Run(options, transaction, progress)
        return run.dry_run() if dry_run else run.complete(client)


def _counted_option(flag: str, value: int | None, most: int) -> int | None:
    if value is None:
        return None
    if not hasattr(value, "__index__") or not 1 <= value <= most:
        raise UsageError(f"{flag}: expected a whole number from 1 to {most:,}, got {value!r}")
    return int(value)
