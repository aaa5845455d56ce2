"""What the recipes that read pictures share."""

import os
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Literal

import numpy as np

from recordsmith._arrays import Ints
from recordsmith._dataset.manifest import Skipped
from recordsmith._dataset.schema import Schema
from recordsmith._engine.plan import Chunk, Plan, Request, ShardSeries, SideFiles, Split
from recordsmith._engine.recipe import Recipe, option
from recordsmith._imaging import MAX_PIXELS, Stored, codecs
from recordsmith._sources.pictures.collection import Collection, Pictures
from recordsmith._sources.pictures.columns import NO_LABELS
from recordsmith._sources.pictures.names import text
from recordsmith._sources.pictures.survey import Context, Fault
from recordsmith._storage import LocalPath, PathLike
from recordsmith._tfrecord.encode import Columns
from recordsmith.recipes._convert import convert_each
from recordsmith.recipes._tfds import TFDS_FILES


def column_option(help: str) -> str | None:
    return option(None, help, metavar="NAME", parse=str)


def path_option(help: str, metavar: str) -> PathLike | None:
    return option(None, help, metavar=metavar, parse=os.fspath, shapes_bytes=False)


@dataclass(frozen=True)
class PictureRecipe(Recipe):
    _takes = ("shards", "compression", "on_error")
    _side_files: ClassVar[SideFiles] = {}

    source: PathLike
    root: PathLike | None = path_option(
        "The folder that a list's paths start from. [default: the list's own]", "DIR"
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

    def _context(self, request: Request) -> Context:
        out = Path(request.root.path) if isinstance(request.root, LocalPath) else None
        return Context(out, request.scratch, request.notice, request.progress)

    def _plan_of(self, source: Collection, splits: Mapping[str, Split]) -> Plan:
        inputs = sorted({path for split in splits for path in source.splits[split].files.inputs()})
        return Plan(splits, source.class_names, inputs, source.ignored, codecs, self._side_files)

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


@dataclass(frozen=True)
class LabelledRecipe(PictureRecipe):
    """A recipe that stores each picture as a file, with its label."""

    _side_files = TFDS_FILES

    label_column: str | None = column_option(
        f"A list's column of labels: its name, its number from 1, or '{NO_LABELS}'."
    )
    check: Literal["full", "header"] = option(
        "full", "Decode all of each picture, or read only its header, which misses later damage."
    )

    def _make(self, pictures: Pictures, store: Callable[[bytes], Stored], slots: Ints) -> Chunk:
        good, stored, skipped = convert_each(pictures[slots], store)
        return Chunk(self._columns(good, stored), skipped)

    @abstractmethod
    def _columns(self, pictures: Pictures, stored: list[Stored]) -> Columns: ...


def as_path(path: PathLike | None) -> Path | None:
    return None if path is None else Path(path)
