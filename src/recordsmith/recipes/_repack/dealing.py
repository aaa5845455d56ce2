"""Which of the source's records each new split gets, once groups and copies are heeded."""

from collections.abc import Mapping
from dataclasses import replace

from recordsmith._catalog.catalog import Catalog
from recordsmith._catalog.copies import CopySearch
from recordsmith._catalog.partition import NONE, SplitOptions
from recordsmith._engine.plan import Request
from recordsmith._engine.recipe import Recipe
from recordsmith._errors import Error
from recordsmith._text import printable, some
from recordsmith.recipes._planning import skipped_in
from recordsmith.recipes._repack import catalog
from recordsmith.recipes._repack.edited import EditedSplit, Edits, Part
from recordsmith.recipes._steps import group_and_deal


def settled_parts(
    sources: Mapping[str, EditedSplit],
    edits: Edits,
    options: SplitOptions,
    search: CopySearch,
    recipe: Recipe,
    request: Request,
) -> dict[str, Part]:
    """A split of the source that has no records gets no part here."""
    schema = {key: one for source in sources.values() for key, one in source.schema.items()}
    column = catalog.group_key(schema, options.group_column)
    if not column and options.group_column not in (None, NONE):
        raise Error(
            f"--group-column: the records have no {printable(options.group_column or '')}, only "
            f"{some(sorted(schema), 30)}"
        )
    if options.holdout:
        catalog.require_stored_groups(sources["train"].source, column, options.group_column)
    if not any(catalog.picture_keys(each.source) for each in sources.values()):
        if not (options.holdout or options.group_from or options.group_column):
            return {}
        options = replace(options, group_copies=False)
    files = [file for each in sources.values() for file in each.source.files]
    single = len({file.path.parent for file in files}) == 1
    if single and catalog.knows_groups(files) == {True} and options.group_column != NONE:
        # Its build has seen all subfolders. Those of merged classes would pass for groups now.
        options = replace(options, by_subfolders=False)
    splits = {name: each.pictures(edits, column) for name, each in sources.items()}
    splits = {name: pictures for name, pictures in splits.items() if len(pictures)}
    if options.holdout and "train" not in splits:
        raise Error("train has no records, so there is nothing to hold out")
    final = group_and_deal(
        Catalog(splits, {}, group_column=column), search, recipe, request, **vars(options)
    )
    parts = {}
    for name, pictures in final.splits.items():
        source = sources.get(name, sources.get("train"))
        assert source
        damaged = source.source.skipped if name in sources else ()
        whole = len(pictures) == source.source.count
        parts[name] = Part(
            rows=None if whole else catalog.record_numbers(pictures),
            groups=pictures.group_numbers,
            skipped=[*damaged, *skipped_in(final, name)],
            shuffled=name not in sources,
        )
    return parts
