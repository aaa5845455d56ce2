"""The steps that lead from a source of pictures, through its catalog, to the engine's plan.

Where a step has a doubt, its error has a command for each way out.
"""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, TypeAlias, TypeVar

import numpy as np

from recordsmith._arrays import Ints
from recordsmith._catalog.catalog import Catalog, Pictures, label_text
from recordsmith._catalog.context import Context, SourceOptions
from recordsmith._catalog.copies import CopySearch
from recordsmith._catalog.doubts import Doubt, Reading, explained
from recordsmith._catalog.doubts.classes import refuse_emptied
from recordsmith._catalog.names import shown, text
from recordsmith._catalog.numbering import with_earlier_classes
from recordsmith._catalog.origin import for_classes
from recordsmith._catalog.partition import Partitioner, SplitOptions
from recordsmith._catalog.split_files import with_split_files
from recordsmith._catalog.tiles import with_tile_keys
from recordsmith._dataset.manifest import PRIVATE, Skipped
from recordsmith._engine.plan import (
    Chunk,
    FromTable,
    Membership,
    Plan,
    Request,
    ShardSeries,
    SideFiles,
    Split,
    Summary,
    sized_shards,
)
from recordsmith._engine.recipe import Recipe
from recordsmith._errors import Error, UsageError
from recordsmith._formats.export.groups import with_exported_groups
from recordsmith._formats.export.misreading import refuse_misread_exports
from recordsmith._formats.export.notes import (
    notes_around,
    refuse_stopped_export,
    require_finished_exports,
    stored_notes,
)
from recordsmith._formats.exported import with_exported_colours
from recordsmith._imaging import codecs, heic_codecs
from recordsmith._imaging.tiles import Grid
from recordsmith._random import key, permute
from recordsmith._sample import keys
from recordsmith._sample.schema import Schema
from recordsmith._storage.remote import source_path
from recordsmith._text import counted, printable
from recordsmith.recipes._depth import with_kinds
from recordsmith.recipes._options import options_of, store_options
from recordsmith.recipes._parsers import parse_renames
from recordsmith.recipes._records import RecordMaker, check_renames, renamed_schema
from recordsmith.recipes._remedies import SourceReader, read_or_explain, speller
from recordsmith.recipes._side_files import TFDS_FILES
from recordsmith.recipes._tiles import Tiling, for_tiles
from recordsmith.recipes._update import Update

if TYPE_CHECKING:
    from recordsmith.recipes import Detection, Images, Segmentation

DatasetRecipe: TypeAlias = "Images | Detection | Segmentation"
AnyDataset = TypeVar("AnyDataset", bound=DatasetRecipe)
_HEIC = re.compile(rb"\.(heic|heif|hif)", re.IGNORECASE)


def read_source(read: SourceReader, recipe: Recipe, request: Request) -> Catalog:
    """Read the source of a recipe that takes no groups or options from an export."""
    context, _ = _source_context(recipe, request)
    catalog = read_or_explain(read, context, speller(recipe, request))
    for note in stored_notes(context.export_notes):
        note.options()  # This raises if the export is unfinished.
    return catalog


def read_dataset(
    read: SourceReader, recipe: AnyDataset, request: Request
) -> tuple[Catalog, AnyDataset]:
    """Read the source's own splits, and number its classes.

    An export brings its groups, and its options for colours, with which the recipe is returned.
    """

    def read_with_splits(context: Context) -> Catalog:
        return with_split_files(read(context), context)

    (context, around), spell = _source_context(recipe, request), speller(recipe, request)
    catalog = read_or_explain(read_with_splits, context, spell)
    own, notes = stored_notes(context.export_notes), stored_notes(context.export_notes | around)
    noted, drawn_on = [note.options() for note in notes], vars(recipe).get("drawn_on")
    refuse_misread_exports(catalog, noted, read, context, drawn_on=drawn_on)
    if options_of(recipe, SplitOptions).takes_stored_groups:
        expected = () if recipe.new_pictures else own
        try:
            catalog = with_exported_groups(catalog, notes, request.workers, expected=expected)
        except Doubt as doubt:
            raise explained(doubt, lambda r: f"{r.purpose}, {spell(r.alternatives[0])}") from None
    return catalog, with_exported_colours(recipe, [note.options() for note in own])


def _source_context(recipe: Recipe, request: Request) -> tuple[Context, dict[bytes, str]]:
    """Prepare the reading of a source, and give the notes of any exports around it."""
    require_finished_exports(recipe.source)
    options = options_of(recipe, SourceOptions)
    own, around = notes_around([recipe.source, options.root])
    context = Context(
        options=options,
        out=source_path(request.root.absolute) if request.root else None,
        scratch=request.scratch,
        notice=request.notice,
        remark=request.remark,
        check_hidden=refuse_stopped_export,
        export_notes=own,
        progress=request.progress,
        workers=request.workers,
    )
    return context, around


def keep_class_numbers(catalog: Catalog, recipe: DatasetRecipe, request: Request) -> Catalog:
    """In an update, give each class its published number."""
    if not (old := request.published):
        return catalog
    return with_earlier_classes(catalog, old.class_names, given=bool(recipe.class_names))


def record_maker(recipe: DatasetRecipe) -> RecordMaker:
    """Describe records that hold only a picture and its row's columns, as the options store it."""
    renames = dict(parse_renames(recipe.rename))
    return RecordMaker(store_options(recipe, recipe.max_pixels), renames)


def plan_dataset(
    catalog: Catalog, records: RecordMaker, recipe: DatasetRecipe, request: Request
) -> Plan:
    """Take the steps that end `images`, `detection` and `segmentation`.

    These decide the pictures' kind, deal and shuffle the splits, and plan a record for each picture
    or tile.
    """
    catalog, records, explain = with_kinds(catalog, records, recipe, request)
    grid = None
    tables = list(catalog.splits.values())
    if isinstance(recipe.tile, tuple):
        grid = Grid.of(recipe.tile, recipe.overlap, records.storing)
        records = for_tiles(records, grid)
        tables = list(map(with_tile_keys, tables))
    check_renames(records.renames, {key for one in tables for key in records.schema(one)})

    dealt = dealt_splits(recipe)
    search = copy_search(request, recipe.max_pixels)
    update = None
    if request.published:
        try:
            update = Update(catalog, records, dealt, request, grid)
        except Error as error:
            explain(error)
            raise
        catalog = update.with_copies(catalog)
    options = options_of(recipe, SplitOptions)
    catalog = group_and_deal(catalog, options, search, recipe, request, update)
    shuffled = ("train", *dealt)
    catalog = _shuffled(catalog, shuffled, recipe.seed)

    seeds = dict.fromkeys(shuffled, recipe.seed)
    tiling = Tiling(catalog, records, grid, seeds, request.workers, update) if grid else None
    splits = {}
    for name in request.choose(catalog.splits):
        split = _record_split(name, catalog, records, recipe, request.shards, tiling)
        if update and not tiling:
            split = update.copying(split, name, catalog.splits[name])
        splits[name] = split
    _refuse_equal_names(splits)
    if dealt and dealt[0] not in splits:
        _report_undealt_faults(catalog, dealt[0], request)
    plan = replace(
        picture_plan(catalog, splits, TFDS_FILES),
        membership=_membership(catalog.splits, dealt, records.key(keys.FILENAME)),
        inherited={name: getattr(recipe, name) for name in recipe._inherits},
        save_findings=search.save,
        explain=explain,
        check_gaps=partial(refuse_emptied, catalog),
    )
    plan = tiling.completed(plan) if tiling else plan
    return update.with_changes(plan, catalog) if update else plan


def copy_search(request: Request, max_pixels: int) -> CopySearch:
    """Prepare a search for copies, which remembers its findings in the output folder."""
    memory = request.root / PRIVATE / "copies" if request.root else None
    return CopySearch(
        memory, workers=request.workers, max_pixels=max_pixels, progress=request.progress
    )


def group_and_deal(
    catalog: Catalog,
    options: SplitOptions,
    search: CopySearch,
    recipe: Recipe,
    request: Request,
    update: Update | None = None,
) -> Catalog:
    """Deal `train` into holdouts or folds, and leave no group or copy in two splits.

    An `update` keeps each picture in its split. The `recipe` serves to spell remedies.
    """
    earlier = update.matching.earlier_parts() if update else None
    partitioner = Partitioner(catalog, search, earlier)
    spell = speller(recipe, request)

    def remedy(reading: Reading) -> str:
        """Spell the first alternative under which the splits can be dealt."""
        for changes in reading.alternatives:
            of_splits = {name: changes[name] for name in changes.keys() & vars(options)}
            trial = partitioner.afresh() if changes.get("update") is False else partitioner
            with suppress(Error):
                trial.partition(replace(options, **of_splits), lambda _: None)
                return f"{reading.purpose}, {spell(changes)}"
        return ""

    try:
        return partitioner.partition(options, request.remark)
    except Doubt as doubt:
        raise explained(doubt, remedy) from None


def dealt_splits(recipe: Recipe) -> Sequence[str]:
    """Name the splits that the recipe deals out of the source's `train`, if it deals any."""
    return options_of(recipe, SplitOptions).shares.names


def picture_split(
    pictures: Pictures,
    make: Callable[[Pictures], Chunk],
    *,
    files: ShardSeries,
    schema: Schema,
    sizes: int | Ints,
    skipped: Sequence[Skipped],
    max_pixels: int,
) -> Split:
    """Plan a split with a slot for each picture."""
    return Split(
        files=[files],
        make=FromTable(make, pictures),
        schema=schema,
        fingerprint=pictures.fingerprint(),
        sizes=sizes,
        loads=np.maximum(sum(each.sizes for each in pictures.all_files()), sizes),
        # The limit is no part of the identity, but work done under another is done again.
        stamp=lambda slots: f"{pictures.stamp(slots)} {max_pixels}",
        skipped=skipped,
    )


def picture_plan(catalog: Catalog, splits: Mapping[str, Split], side_files: SideFiles) -> Plan:
    """Join the planned splits with what the catalog says of all of them."""
    files = [files for name in splits for files in catalog.splits[name].all_files()]
    heic = any(_HEIC.search(each.names.buffer.data) for each in files)
    return Plan(
        splits,
        catalog.class_names,
        inputs=sorted({path for each in files for path in each.inputs()}, key=str),
        ignored=catalog.ignored,
        codecs=heic_codecs if heic else codecs,
        side_files=side_files,
        layout=catalog.layout,
        summaries={name: _summary(catalog, name) for name in splits},
    )


def skipped_in(catalog: Catalog, split: str) -> list[Skipped]:
    """List the split's inputs that are known to give no record."""
    bad = [Skipped(text(each.name), each.reason) for each in catalog.faults.get(split, ())]
    copies = catalog.left_out.get(split, ())
    return bad + [Skipped(text(each.name), each.reason, bad=False) for each in copies]


def _shuffled(catalog: Catalog, splits: Sequence[str], seed: int) -> Catalog:
    counts = {name: len(each) for name, each in catalog.splits.items() if name in splits}
    return catalog.reordered(
        {name: permute(key(seed, name, "shuffle"), np.arange(n), n) for name, n in counts.items()}
    )


def _record_split(
    name: str,
    catalog: Catalog,
    records: RecordMaker,
    recipe: DatasetRecipe,
    shards: int | None,
    tiling: Tiling | None,
) -> Split:
    pictures = catalog.splits[name]
    sizes = tiling.sizes(name) if tiling else records.sizes(pictures)
    files = sized_shards(name, len(sizes), sizes, shards)
    if recipe.names:
        files = replace(files, name=partial(_file_name, recipe.names, name))
    schema = records.schema(with_tile_keys(pictures) if tiling else pictures)
    schema = renamed_schema(schema, records.renames)
    skipped = skipped_in(catalog, name)
    if tiling:
        split = replace(tiling.split(name, files, schema, sizes), skipped=skipped)
    else:
        split = picture_split(
            pictures,
            records.chunk,
            files=files,
            schema=schema,
            sizes=sizes,
            skipped=skipped,
            max_pixels=recipe.max_pixels,
        )
    return replace(
        split,
        input_stamps=pictures.input_stamps,
        groups=tiling.splits[name].groups() if tiling else pictures.group_numbers,
        origin=for_classes(pictures.origin, catalog.class_names),
    )


def _membership(splits: Mapping[str, Pictures], dealt: Sequence[str], name_key: str) -> Membership:
    return Membership(
        unchanged=lambda name, old: name in splits and splits[name].fingerprint() == old,
        pool=dealt,
        names={name: each.stored_names for name, each in splits.items()},
        key=name_key,
    )


def _summary(catalog: Catalog, split: str) -> Summary:
    """List a split's classes, and show its source's first picture with its label."""
    pictures = catalog.splits[split]
    row = catalog.first_rows.get(split, 0)
    example = text(pictures.files.name(row))
    for label in pictures[row : row + 1].class_texts():
        if pictures.annotations is not None and isinstance(label, tuple) and len(label) > 3:
            label = (*label[:3], b"%d more" % (len(label) - 3))
        example += " -> " + (text(label_text(label)) or "none")
    return Summary(tuple(map(text, pictures.present())), example)


def _report_undealt_faults(catalog: Catalog, first_part: str, request: Request) -> None:
    """Only the first part of `train` lists its bad inputs, so tell of them if it is not built."""
    if not (faults := catalog.faults.get(first_part)):
        return
    bad = f"{counted(len(faults), 'bad input')} of train, such as {shown(faults[0].name)}"
    if not request.skips:
        raise Error(
            f"no part can get {bad}: {shown(faults[0].reason)}. Fix or remove them, or build with "
            "--on-error skip."
        )
    request.remark(f"Skipped {bad}; build {first_part} to list them")


def _file_name(template: str, split: str, shard: int, shards: int, count: int) -> str:
    return template.format(split=split, shard=shard, shards=shards, count=count)


def _refuse_equal_names(splits: Mapping[str, Split]) -> None:
    """Refuse a template that can give two files one name, whatever their counts turn out to be."""
    names = Counter(
        files.name(shard, 1, 1)
        for split in splits.values()
        for files in split.files
        for shard in range(len(files.shards))
    )
    name, uses = names.most_common(1)[0]
    if uses > 1:
        raise UsageError(
            f"--names would call {uses:,} files something like {printable(name)}. Put {{split}} "
            "and {shard} into it, with a separator between them."
        )
