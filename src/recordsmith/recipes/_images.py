"""Any pictures, labelled or not."""

from collections.abc import Mapping, Sequence
from copy import copy
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal

import numpy as np

from recordsmith._arrays import Ints
from recordsmith._catalog.catalog import CAPTION, FILENAME, TARGET, Catalog, Pictures
from recordsmith._catalog.tables.columns import kept_column
from recordsmith._catalog.tables.partners import bad_partner
from recordsmith._catalog.trials import Reader
from recordsmith._engine.plan import Chunk, Plan, Request
from recordsmith._engine.recipe import option
from recordsmith._engine.report import added
from recordsmith._errors import Error, UsageError
from recordsmith._formats.pictures import with_pairs
from recordsmith._imaging import BadPicture, Stored, store_second
from recordsmith._imaging.second import Exact, sampled
from recordsmith._random import key, permute
from recordsmith._sample.schema import Feature, Schema
from recordsmith._storage import PathLike
from recordsmith._text import printable, some
from recordsmith.recipes import _source_options as sources
from recordsmith.recipes._command import speller
from recordsmith.recipes._convert import chunk_of, convert_each, picture_repairs
from recordsmith.recipes._exported import (
    export_note,
    read_folder_export,
    with_export_layout,
    with_noted_options,
)
from recordsmith.recipes._general import SCHEMA, GeneralRecipe, picture_columns
from recordsmith.recipes._general_options import parse_columns
from recordsmith.recipes._pictures import (
    Frame,
    column_option,
    label_column_option,
    path_column_option,
)
from recordsmith.recipes._sizes import stored_sizes
from recordsmith.recipes._update.update import Copied

LABEL_SCHEMA = {
    "image/class/label": Feature("int64", label=True),
    "image/class/text": Feature("bytes"),
}


def parse_key(value: object) -> str:
    if isinstance(value, list | tuple) or not (str(value) and str(value).isprintable()):
        raise ValueError(f"expected the name of one column, got {value!r}")
    return str(value)


@dataclass(frozen=True)
class Images(GeneralRecipe):
    """Any pictures, labelled or not, each checked and stored as JPEG or PNG.

    SOURCE is a folder of class folders, a folder of splits (train, val, test), a .zip, .tar or
    .tar.gz of either, a list of paths and labels (CSV, TSV, JSON Lines, Parquet or .xlsx), a
    Hugging Face folder or its Parquet files, or WebDataset shards. For one source for each split,
    give train=SOURCE test=SOURCE. In Python that is a dict, and a source can be a data frame.
    """

    _name = "images"

    source: PathLike | Frame | Mapping[str, PathLike | Frame]  # type: ignore[assignment]
    path_column: str | None = path_column_option()
    picture_column: str | None = option(
        None,
        "For pairs: the column of a second picture, which gets the first one's geometry and is "
        "stored under NAME.",
        metavar="NAME",
        parse=parse_key,
    )
    picture_kind: Literal["auto", "photo", "exact"] = option(
        "auto",
        "Whether second pictures are resampled as photographs, or keep their values, as masks and "
        "depth maps must.",
        shapes_bytes=False,
    )
    label_column: str | Sequence[str] | None = label_column_option()
    label_from: str | None = option(
        None,
        "Take each label from the path: its top folder, its whole folder, or a pattern's group.",
        metavar="top|folder|REGEX",
        parse=sources.parse_label_from,
    )
    label_separator: str | None = option(
        None,
        "A cell holds several labels, with this between them; none takes each cell as one class. "
        "[default: |]",
        metavar="SEP|none",
        parse=sources.parse_separator,
    )
    keep_columns: Sequence[str] | Mapping[str, type | str] | str = option(
        (),
        "Further columns to store. NAME:int, NAME:float or NAME:text fixes the type, and fills "
        "empty cells.",
        metavar="A,B",
        parse=parse_columns,
    )
    class_names: PathLike | Sequence[str] | Mapping[int, str] | None = option(
        None,
        "One class a line, or a table or JSON of numbers and names; fixes the numbering.",
        metavar="FILE",
        parse=sources.parse_class_names,
        shapes_bytes=False,
    )
    target_column: str | None = column_option(
        "A list's column of numbers to predict, which are stored as the float image/target."
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.label_from and (self.label_column or self.label_separator):
            raise UsageError("--label-from takes the place of --label-column and --label-separator")
        kept = [name for name, _ in map(kept_column, self.keep_columns)]
        if taken := [name for name in kept if name in SCHEMA | LABEL_SCHEMA and name != FILENAME]:
            raise UsageError(f"--keep-columns: every record has its own {some(taken)}")
        if self.target_column and TARGET in (*kept, self.picture_column):
            raise UsageError(f"--target-column is stored as {TARGET}, so no other column can be")
        if self.picture_column in (*SCHEMA, *LABEL_SCHEMA, CAPTION, *kept):
            raise UsageError(
                f"--picture-column: the key {printable(self.picture_column)} is taken. Give the "
                "column's number, and name its key with --rename."
            )

    def _plan(self, request: Request) -> Plan:
        note = export_note(self.source)
        is_folder = note.get("guarded") and note.get("splits")
        read: Reader = partial(read_folder_export, note) if is_folder else with_pairs
        plan = with_noted_options(self, note)._plan_pictures(read, request)
        return with_export_layout(plan, note)

    def _plan_pictures(self, read: Reader, request: Request) -> Plan:
        source = self._read(read, request)
        spell = speller(self, request)
        exact, problem = self._exactness(source)
        if problem:
            raise Error(
                f"the second pictures are masks or measurements, and one cannot keep its values: "
                f"{problem}. Scale them to 8 bits. To store them as photographs instead, which are "
                f"read in 8 bits, {spell({'picture_kind': 'photo'})}"
            )
        if exact:
            request.remark("The second pictures are masks or depth maps, and keep their values")
            splits = {n: replace(one, rules=one.rules + exact) for n, one in source.splits.items()}
            source = replace(source, splits=splits)
        old = request.published.splits.values() if request.published else ()
        was_exact = any(one.exact for split in old for one in (split.schema or {}).values())
        lean = copy(self)  # Its methods go to a cluster's workers, which need no data frame.
        object.__setattr__(lean, "source", None)
        make = partial(lean._make, exact, may_copy=was_exact == bool(exact))
        return lean._plan_with(source, partial(lean._schema, exact), make, request, spell)

    def _exactness(self, source: Catalog) -> tuple[Exact | None, str]:
        """Decide for all splits whether the second pictures keep their values."""
        if not self.picture_column or self.picture_kind == "photo":
            return None, ""
        pairs = (
            (next(pictures.files[row : row + 1].read()), pictures.partner(row))
            for pictures in source.splits.values()
            if pictures.partners is not None
            for row in permute(key(0, "sample"), np.arange(len(pictures)), len(pictures)).tolist()
        )
        insist = self.picture_kind == "exact"
        return sampled(pairs, self.picture_column, self.max_pixels, insist=insist)

    def _schema(self, exact: Exact | None, pictures: Pictures) -> Schema:
        labels = LABEL_SCHEMA if pictures.labels is not None else {}
        if pictures.label_sets is not None:
            labels = {name: replace(one, shape=(None,)) for name, one in LABEL_SCHEMA.items()}
        schema = self._picture_schema(pictures) | labels
        if self.picture_column and pictures.partners is not None:
            schema[self.picture_column] = replace(schema["image/encoded"], exact=bool(exact))
        return schema

    def _record_sizes(self, pictures: Pictures) -> Ints:
        sizes = super()._record_sizes(pictures)
        if pictures.partners is None:
            return sizes
        return sizes + stored_sizes(pictures.partners, self.resize, self.image_format)

    def _make(
        self, exact: Exact | None, pictures: Pictures, copied: Copied, *, may_copy: bool
    ) -> Chunk:
        store = partial(self._store_row, exact, pictures)
        good, rows, skipped = convert_each(pictures, store, copied if may_copy else {})
        firsts = [row[0] for row in rows]
        columns, repairs = picture_columns(good, firsts), [picture_repairs(good.files, firsts)]
        if self.picture_column and good.partners is not None:
            columns[self.picture_column] = [row[1].data for row in rows]
            repairs.append(picture_repairs(good.partners, [row[1] for row in rows]))
        if good.label_sets is not None:  # As arrays, even empty lists have their kind.
            columns["image/class/label"] = [np.array(n, np.int64) for n in good.label_lists()]
            columns["image/class/text"] = [np.array(n, object) for n in good.class_texts()]
        elif good.labels is not None:
            columns["image/class/label"] = good.labels
            columns["image/class/text"] = good.class_texts()
        chunk = chunk_of(columns, [stored for row in rows for stored in row], skipped)
        return replace(chunk, repairs=added(*repairs))

    def _store_row(
        self, exact: Exact | None, pictures: Pictures, data: bytes, row: int
    ) -> list[Stored]:
        """Store a row's picture, and its second one if it has one."""
        first = self._store(data, checked=pictures.is_checked(row))
        if pictures.partners is None:
            return [first]
        try:
            if not (content := pictures.partner(row)) and pictures.partners.place(row):
                raise BadPicture("no picture")
            second = store_second(content, first, self._storing, exact)
        except BadPicture as error:
            (name,) = pictures.partners.names[row : row + 1].tolist()
            raise BadPicture(bad_partner(name, error)) from None
        return [first, second]
