"""Settling a recipe's splits, and printing a command for each way out if that fails."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import fields, replace

from recordsmith._catalog.catalog import Catalog
from recordsmith._catalog.copies import CopySearch
from recordsmith._catalog.doubts import Changes, Doubt, Reading, explained
from recordsmith._catalog.names import text
from recordsmith._catalog.partition import Partitioner, SplitOptions
from recordsmith._dataset.manifest import PRIVATE, Skipped
from recordsmith._engine.plan import Request
from recordsmith._engine.recipe import Recipe
from recordsmith._errors import Error


def split_options(recipe: Recipe) -> SplitOptions:
    names = {field.name for field in fields(SplitOptions)} & vars(recipe).keys()
    return SplitOptions(**{name: getattr(recipe, name) for name in names})


def copy_search(request: Request, max_pixels: int) -> CopySearch:
    memory = request.root / PRIVATE / "copies" if request.root else None
    return CopySearch(
        memory, workers=request.workers, max_pixels=max_pixels, progress=request.progress
    )


def partitioned(
    partitioner: Partitioner,
    options: SplitOptions,
    request: Request,
    spell: Callable[[Changes], str],
) -> Catalog:
    def remedy(reading: Reading) -> str:
        for changes in reading.alternatives:
            own = {name: changes[name] for name in changes.keys() & vars(options)}
            trial = partitioner.afresh() if changes.get("update") is False else partitioner
            with suppress(Error):
                trial.partition(replace(options, **own), lambda _: None)
                return f"{reading.purpose}, {spell(changes)}"
        return ""

    try:
        return partitioner.partition(options, request.remark)
    except Doubt as doubt:
        raise explained(doubt, remedy) from None


def skipped_in(source: Catalog, split: str) -> list[Skipped]:
    """List the split's inputs that are known to give no record."""
    bad = [Skipped(text(each.name), each.reason) for each in source.faults.get(split, ())]
    copies = source.left_out.get(split, ())
    return bad + [Skipped(text(each.name), each.reason, bad=False) for each in copies]
