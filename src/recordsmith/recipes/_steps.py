"""The steps that lead from a recipe's source to the catalog of its data set.

Where a step has a doubt, its error has a command for each way out.
"""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import fields, replace
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from recordsmith._catalog.catalog import Catalog
from recordsmith._catalog.context import Context, SourceOptions
from recordsmith._catalog.copies import CopySearch
from recordsmith._catalog.doubts import Doubt, Reading, explained
from recordsmith._catalog.numbering import with_earlier_classes
from recordsmith._catalog.partition import Partitioner, SplitOptions
from recordsmith._catalog.trials import SourceReader, read_or_explain
from recordsmith._dataset.manifest import PRIVATE
from recordsmith._engine.plan import Request
from recordsmith._engine.recipe import Recipe
from recordsmith._errors import Error
from recordsmith._formats.export.notes import refuse_stopped_export, require_finished_exports
from recordsmith._random import key, permute
from recordsmith._storage.remote import source_path
from recordsmith.recipes._command import speller

if TYPE_CHECKING:
    from _typeshed import DataclassInstance

    from recordsmith.recipes._update import Update

Options = TypeVar("Options", bound="DataclassInstance")


def read_source(read: SourceReader, recipe: Recipe, request: Request) -> Catalog:
    """Read the source's own splits, and number its classes."""
    require_finished_exports(recipe.source)
    context = Context(
        options=options_of(recipe, SourceOptions),
        out=source_path(request.root.absolute) if request.root else None,
        scratch=request.scratch,
        notice=request.notice,
        remark=request.remark,
        check_hidden=refuse_stopped_export,
        progress=request.progress,
        workers=request.workers,
    )
    return read_or_explain(read, context, speller(recipe, request))


def keep_class_numbers(catalog: Catalog, request: Request, *, given: bool) -> Catalog:
    """In an update, give each class its published number. `given` means `--class-names`."""
    if not request.published:
        return catalog
    return with_earlier_classes(catalog, request.published.class_names, given=given)


def copy_search(request: Request, max_pixels: int) -> CopySearch:
    """Prepare a search for copies, which remembers its findings in the output folder."""
    memory = request.root / PRIVATE / "copies" if request.root else None
    return CopySearch(
        memory, workers=request.workers, max_pixels=max_pixels, progress=request.progress
    )


def group_and_deal(
    catalog: Catalog,
    search: CopySearch,
    recipe: Recipe,
    request: Request,
    update: "Update | None" = None,
    **overrides: Any,
) -> Catalog:
    """Deal `train` into holdouts or folds, and leave no group or copy in two splits.

    An `update` keeps each picture in its split. `overrides` replace the recipe's `SplitOptions`.
    """
    options = replace(options_of(recipe, SplitOptions), **overrides)
    earlier = update.matching.earlier_parts() if update else None
    partitioner, spell = Partitioner(catalog, search, earlier), speller(recipe, request)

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


def shuffle(catalog: Catalog, recipe: Recipe) -> Catalog:
    """Shuffle `train` and the splits that were dealt out of it. The others keep their order."""
    seed, shuffled = options_of(recipe, SplitOptions).seed, ("train", *dealt_splits(recipe))
    return catalog.reordered(
        {
            split: permute(key(seed, split, "shuffle"), np.arange(len(pictures)), len(pictures))
            for split, pictures in catalog.splits.items()
            if split in shuffled
        }
    )


def dealt_splits(recipe: Recipe) -> Sequence[str]:
    """Name the splits that the recipe deals out of the source's `train`, if it deals any."""
    return options_of(recipe, SplitOptions).shares.names


def options_of(recipe: Recipe, kind: type[Options]) -> Options:
    """Fill a step's options from the recipe's fields of the same names."""
    names = {field.name for field in fields(kind)} & vars(recipe).keys()
    return kind(**{name: getattr(recipe, name) for name in names})
