"""The last step of a recipe for pictures: from its final catalog to the engine's plan."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np

from recordsmith._arrays import Ints
from recordsmith._catalog.catalog import Catalog, Pictures, label_text
from recordsmith._catalog.copies import CopySearch
from recordsmith._catalog.doubts.classes import refuse_emptied
from recordsmith._catalog.names import shown, text
from recordsmith._dataset.manifest import Skipped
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
from recordsmith._errors import Error, UsageError
from recordsmith._imaging import codecs, heic_codecs
from recordsmith._sample import keys
from recordsmith._sample.layout import Layout
from recordsmith._sample.schema import Schema
from recordsmith._text import counted, printable, some
from recordsmith.recipes._options import store_options
from recordsmith.recipes._records import RecordMaker
from recordsmith.recipes._side_files import TFDS_FILES
from recordsmith.recipes._steps import dealt_splits
from recordsmith.recipes._syntax import parse_renames
from recordsmith.recipes._update import Update

if TYPE_CHECKING:
    from recordsmith.recipes import Detection, Images, Segmentation

_HEIC = re.compile(rb"\.(heic|heif|hif)", re.IGNORECASE)


def record_maker(
    catalog: Catalog, recipe: "Images | Detection | Segmentation", **contents: Any
) -> RecordMaker:
    """Settle what the records hold. `contents` are further fields of `RecordMaker`."""
    renames = dict(parse_renames(recipe.rename))
    records = RecordMaker(store_options(recipe, recipe.max_pixels), renames, **contents)
    check_renames(renames, {key for one in catalog.splits.values() for key in records.schema(one)})
    return records


def plan_records(
    catalog: Catalog,
    records: RecordMaker,
    search: CopySearch,
    update: Update | None,
    recipe: "Images | Detection | Segmentation",
    request: Request,
) -> Plan:
    """Plan the files of the splits that are asked for, with a record for each row."""
    splits = {}
    for name in request.choose(catalog.splits):
        pictures = catalog.splits[name]
        sizes = records.sizes(pictures)
        files = sized_shards(name, len(pictures), sizes, request.shards)
        if recipe.names:
            files = replace(files, name=partial(_file_name, recipe.names, name))
        split = picture_split(
            pictures,
            partial(records.chunk, copied={}),
            files=files,
            schema=renamed_schema(records.schema(pictures), records.renames),
            sizes=sizes,
            skipped=skipped_in(catalog, name),
            max_pixels=recipe.max_pixels,
        )
        split = replace(split, input_stamps=pictures.input_stamps, groups=pictures.group_numbers)
        splits[name] = update.copying(split, name, pictures) if update else split
    _refuse_equal_names(splits)
    dealt = dealt_splits(recipe)
    if dealt and dealt[0] not in splits:
        _report_undealt_faults(catalog, dealt[0], request)
    tables = catalog.splits
    plan = replace(
        picture_plan(catalog, splits, TFDS_FILES),
        membership=Membership(
            unchanged=lambda name, old: name in tables and tables[name].fingerprint() == old,
            pool=dealt,
            names={name: each.stored_names for name, each in tables.items()},
            key=records.key(keys.FILENAME),
        ),
        save_findings=search.save,
        check_gaps=partial(refuse_emptied, catalog),
    )
    return update.with_changes(plan, catalog) if update else plan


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


def check_renames(names: Mapping[str, str], keys: set[str]) -> None:
    if unknown := sorted(names.keys() - keys):
        raise UsageError(
            f"--rename: the records have no {some(unknown)}, only {some(sorted(keys), 30)}"
        )
    for name, uses in Counter(names.get(key, key) for key in keys).most_common(1):
        if uses > 1:
            raise UsageError(f"--rename: two keys would be called {printable(name)}")


def renamed_schema(schema: Schema, renames: Mapping[str, str]) -> Schema:
    """Rename keys. Each keeps its first name as its role, by which readers know its meaning.

    A key of the user's own that gets a free standard name takes on that name's meaning.
    """
    layout, renamed = Layout(schema), {}
    for key, feature in schema.items():
        name, role = renames.get(key, key), layout.role(key)
        adopts = _is_standard(name) and not _is_standard(role) and name not in layout.roles
        renamed[name] = replace(feature, role=None if role == name or adopts else role)
    return renamed


def _is_standard(key: str) -> bool:
    return key.startswith("image/")


def _summary(catalog: Catalog, split: str) -> Summary:
    pictures, row = catalog.splits[split], catalog.first_rows.get(split, 0)
    first = pictures[row : row + 1]
    example = text(first.files.names.tolist()[0])
    for label in first.class_texts():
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
