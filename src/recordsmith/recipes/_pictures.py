"""What the recipes that read pictures share."""

import os
import re
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, fields
from typing import Any, ClassVar, Literal, Protocol

import numpy as np

from recordsmith._arrays import Ints
from recordsmith._catalog.catalog import Catalog, Pictures
from recordsmith._catalog.context import NO_LABELS, Context, SourceOptions
from recordsmith._catalog.trials import Reader, read_or_explain
from recordsmith._dataset.manifest import Skipped
from recordsmith._engine.plan import Chunk, FromTable, Plan, Request, ShardSeries, SideFiles, Split
from recordsmith._engine.recipe import Recipe, option
from recordsmith._formats.export.notes import refuse_stopped_export, require_finished_exports
from recordsmith._imaging import MAX_PIXELS, codecs, heic_codecs
from recordsmith._sample.schema import Schema
from recordsmith._storage import PathLike
from recordsmith._storage.remote import source_path
from recordsmith.recipes import _source_options as syntax
from recordsmith.recipes._command import speller
from recordsmith.recipes._summary import summary

Check = Literal["full", "header"]
_HEIC = re.compile(rb"\.(heic|heif|hif)", re.IGNORECASE)


class Frame(Protocol):
    """A data frame of pandas or Polars, or a table of Arrow."""

    @property
    def columns(self) -> Any: ...


def glob_option(help: str) -> Sequence[str] | str:
    details = {"parse": syntax.parse_globs, "repeat": True, "shapes_bytes": False}
    return option((), help, metavar="GLOB", **details)


def column_option(help: str) -> str | None:
    return option(None, help, metavar="NAME", parse=str)


def path_column_option() -> str | None:
    return column_option("A list's column of paths: its name, or its number from 1.")


def label_column_option() -> str | Sequence[str] | None:
    return option(
        None,
        f"The column of labels: its name, its number from 1, several as A,B,C, or '{NO_LABELS}'.",
        metavar="NAME",
        parse=syntax.parse_label_column,
    )


def check_option() -> Check:
    return option(
        "full", "Decode all of each picture, or read only its header, which misses later damage."
    )


def path_option(help: str, metavar: str) -> PathLike | None:
    return option(None, help, metavar=metavar, parse=os.fspath, shapes_bytes=False)


@dataclass(frozen=True)
class PictureRecipe(Recipe):
    _takes = ("shards", "compression", "on_error")
    _side_files: ClassVar[SideFiles] = {}

    source: PathLike
    root: PathLike | None = path_option(
        "The folder or archive that a list's paths start from. [default: the list's own]", "DIR"
    )
    include: Sequence[str] | str = glob_option("Read only the pictures that match; repeatable.")
    exclude: Sequence[str] | str = glob_option("Leave out the files that match; repeatable.")
    encoding: str | None = option(
        None,
        "Of lists, and of a zip's names, such as cp1252. [default: UTF-8]",
        metavar="NAME",
        parse=syntax.parse_encoding,
        shapes_bytes=False,
    )
    max_pixels: int = option(
        MAX_PIXELS,
        "A picture with more pixels is bad.",
        metavar="N",
        between=(1, 2**62),
        shapes_bytes=False,
    )

    def _read(self, read: Reader, request: Request) -> Catalog:
        require_finished_exports(vars(self)["source"])
        own = {field.name for field in fields(SourceOptions)} & vars(self).keys()
        context = Context(
            options=SourceOptions(**{name: getattr(self, name) for name in own}),
            out=source_path(request.root.absolute) if request.root else None,
            scratch=request.scratch,
            notice=request.notice,
            remark=request.remark,
            check_hidden=refuse_stopped_export,
            progress=request.progress,
            workers=request.workers,
        )
        return read_or_explain(read, context, speller(self, request))

    def _plan_of(self, source: Catalog, splits: Mapping[str, Split]) -> Plan:
        planned = {split: source.splits[split] for split in splits}
        files = [files for each in planned.values() for files in each.all_files()]
        inputs = sorted({path for each in files for path in each.inputs()}, key=str)
        heic = any(_HEIC.search(each.names.buffer.data) for each in files)
        return Plan(
            splits,
            source.class_names,
            inputs=inputs,
            ignored=source.ignored,
            codecs=heic_codecs if heic else codecs,
            side_files=self._side_files,
            layout=source.layout,
            summaries={split: summary(pictures) for split, pictures in planned.items()},
        )

    def _split(
        self,
        pictures: Pictures,
        make: Callable[[Pictures], Chunk],
        files: ShardSeries,
        schema: Schema,
        sizes: int | Ints,
        skipped: Sequence[Skipped],
    ) -> Split:
        return Split(
            files=[files],
            make=FromTable(make, pictures),
            schema=schema,
            fingerprint=pictures.fingerprint(),
            sizes=sizes,
            loads=np.maximum(sum(each.sizes for each in pictures.all_files()), sizes),
            # The limit is no part of the identity, but work done under another is done again.
            stamp=lambda slots: f"{pictures.stamp(slots)} {self.max_pixels}",
            skipped=skipped,
        )
