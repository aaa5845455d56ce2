"""What the recipes that read pictures share."""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

import numpy as np

from recordsmith._arrays import Ints
from recordsmith._dataset.manifest import Skipped
from recordsmith._dataset.schema import Schema
from recordsmith._engine.chunk import Chunk
from recordsmith._engine.plan import Plan, Request, ShardSeries, SideFiles, Split
from recordsmith._engine.recipe import Recipe, option
from recordsmith._imaging import MAX_PIXELS, codecs
from recordsmith._sources.pictures.collection import Collection, Pictures
from recordsmith._sources.pictures.columns import NO_LABELS
from recordsmith._sources.pictures.names import text
from recordsmith._sources.pictures.survey import Context, Fault
from recordsmith._storage import LocalPath, PathLike
from recordsmith._tfrecord.encode import Columns
from recordsmith.recipes._convert import convert_each

T = TypeVar("T")
A_PATH = {"parse": os.fspath, "shapes_bytes": False}
CHECK_HELP = "Decode all of each picture, or read only its header, which misses damage further on."
LABEL_COLUMN_HELP = f"A list's column of labels: its name, its number from 1, or '{NO_LABELS}'."


def column_option(help: str) -> str | None:
    return option(None, help, metavar="NAME", parse=str)


@dataclass(frozen=True)
class PictureRecipe(Recipe):
    _takes = ("shards", "compression", "on_error")

    source: PathLike
    root: PathLike | None = option(
        None,
        "The folder that a list's paths start from. [default: the list's own]",
        metavar="DIR",
        **A_PATH,
    )
    path_column: str | None = column_option(
        "A list's column of paths: its name, or its number from 1."
    )
    max_pixels: int = option(
        MAX_PIXELS,
        "A picture with more pixels is bad.",
        metavar="N",
        between=(1, 2**62),
        shapes_bytes=False,
    )

    def _split(
        self,
        pictures: Pictures,
        make: Callable[[Ints], Chunk],
        files: ShardSeries,
        schema: Schema,
        sizes: int | Ints,
        faults: Sequence[Fault],
    ) -> Split:
        return Split(
            [files],
            make,
            schema,
            pictures.fingerprint(),
            sizes,
            loads=np.maximum(pictures.files.sizes, sizes),
            # The limit is no part of the identity, but work done under another is done again.
            stamp=lambda slots: f"{pictures.stamp(slots)} {self.max_pixels}",
            skipped=[Skipped(text(name), reason) for name, reason in faults],
        )


def as_path(path: PathLike | None) -> Path | None:
    return None if path is None else Path(path)


def context_of(request: Request) -> Context:
    out = Path(request.root.path) if isinstance(request.root, LocalPath) else None
    return Context(out, request.scratch, request.notice, request.progress)


def make_records(
    pictures: Pictures,
    convert: Callable[[bytes], T],
    columns: Callable[[Pictures, list[T]], Columns],
    slots: Ints,
) -> Chunk:
    good, converted, skipped = convert_each(pictures[slots], convert)
    return Chunk(columns(good, converted), skipped)


def plan_of(source: Collection, splits: Mapping[str, Split], side_files: SideFiles) -> Plan:
    inputs = {path for split in splits for path in source.splits[split].files.inputs()}
    return Plan(
        splits, source.class_names, sorted(inputs), dict(source.ignored), codecs, side_files
    )
