"""Any pictures, labelled or not."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal

import numpy as np

from recordsmith._catalog.annotated.turns import partners_are_upright
from recordsmith._catalog.catalog import Catalog
from recordsmith._catalog.path_labels import BY_FOLDER
from recordsmith._catalog.tables.roles import kept_column
from recordsmith._engine.plan import Plan, Request
from recordsmith._engine.recipe import Recipe, option
from recordsmith._errors import UsageError
from recordsmith._formats.exported import with_export_options
from recordsmith._formats.pictures import read_labelled
from recordsmith._imaging.pairs import Exact, judge_second_pictures
from recordsmith._random import key, permute
from recordsmith._sample import keys
from recordsmith._storage import PathLike
from recordsmith._storage.files import Files
from recordsmith._text import printable, some
from recordsmith.recipes._options import (
    DataFrame,
    DatasetOptions,
    FileOptions,
    check_sizes,
    class_names_option,
    column_option,
    label_column_option,
    path_column_option,
)
from recordsmith.recipes._parsers import comma_separated, parse_path_rule, parse_sources
from recordsmith.recipes._records import LABEL_SCHEMA, PICTURE_SCHEMA
from recordsmith.recipes._steps import keep_class_numbers, plan_dataset, read_dataset, record_maker

_TYPE_SUFFIXES: dict[object, str] = {None: "", int: ":int", float: ":float", str: ":text"}
_TYPE_SUFFIXES |= {"int": ":int", "float": ":float", "text": ":text"}


def _parse_key(value: object) -> str:
    if isinstance(value, list | tuple) or not (str(value) and str(value).isprintable()):
        raise ValueError(f"expected the name of one column, got {value!r}")
    return str(value)


def _parse_separator(value: Any) -> str:
    if not isinstance(value, str) or not value:
        raise ValueError(f"expected text such as '|', got {value!r}")
    return value


def _parse_columns(value: str | Iterable[object] | Mapping[str, Any]) -> tuple[str, ...]:
    """A column is `NAME` or `NAME:TYPE`. A mapping gives each name its type."""
    if isinstance(value, Mapping):
        if odd := [kind for kind in value.values() if kind not in _TYPE_SUFFIXES]:
            raise ValueError(f"a column's type is int, float or text, not {odd[0]!r}")
        value = [f"{name}{_TYPE_SUFFIXES[kind]}" for name, kind in value.items()]
    names = comma_separated(value)
    if not all(name and name.isprintable() for name in names):
        raise ValueError(f"expected names like age,site, got {value!r}")
    return tuple(sorted(set(names)))


@dataclass(frozen=True)
class Images(DatasetOptions, FileOptions, Recipe):
    """Any pictures, labelled or not, each checked and stored with its type and bands.

    SOURCE is a folder of class folders, a folder of splits (train, val, test), a .zip, .tar or
    .tar.gz of either, a list of paths and labels (CSV, TSV, JSON Lines, Parquet or .xlsx), a
    Hugging Face folder or its Parquet files, or WebDataset shards. For one source for each split,
    give train=SOURCE test=SOURCE. In Python that is a dict, and a source can be a data frame.
    """

    _name = "images"
    _takes = ("shards", "compression", "on_error")
    _many_sources = True

    source: PathLike | DataFrame | Mapping[str, PathLike | DataFrame]
    path_column: str | None = path_column_option()
    picture_column: str | None = option(
        None,
        "For pairs: the column of a second picture, which gets the first one's geometry and is "
        "stored under NAME.",
        topic="Pictures",
        metavar="NAME",
        parse=_parse_key,
    )
    picture_kind: Literal["auto", "photo", "exact"] = option(
        "auto",
        "Resample second pictures as photographs, or keep their values, as for masks.",
        topic="Pictures",
        shapes_bytes=False,
    )
    label_column: str | Sequence[str] | None = label_column_option()
    label_from: str | None = option(
        None,
        "Take each label from the path: its top folder, its whole folder, or a pattern's group.",
        topic="Labels",
        metavar="top|folder|REGEX",
        parse=partial(parse_path_rule, words=BY_FOLDER),
    )
    label_separator: str | None = option(
        None,
        "A cell holds several labels, with this between them; none takes each cell as one class. "
        "[default: |]",
        topic="Labels",
        metavar="SEP|none",
        parse=_parse_separator,
    )
    keep_columns: Sequence[str] | Mapping[str, type | str] | str = option(
        (),
        "Further columns to store. NAME:int, NAME:float or NAME:text fixes the type, and fills "
        "empty cells.",
        metavar="A,B",
        parse=_parse_columns,
    )
    class_names: PathLike | Sequence[str] | Mapping[int, str] | None = class_names_option(
        "One class a line, or a table or JSON of numbers and names; fixes the numbering."
    )
    target_column: str | None = column_option(
        "A column of numbers to predict, stored as the float image/target.", topic="Labels"
    )

    def __post_init__(self) -> None:
        object.__setattr__(self, "source", parse_sources(self.source))
        super().__post_init__()
        check_sizes(self)
        if self.label_from and (self.label_column or self.label_separator):
            raise UsageError("--label-from takes the place of --label-column and --label-separator")
        self._check_keys()

    def _check_keys(self) -> None:
        """Raise if a column would be stored under a key that is taken."""
        standard = PICTURE_SCHEMA | LABEL_SCHEMA
        kept = [kept_column(column)[0] for column in self.keep_columns]
        if taken := [name for name in kept if name in standard and name != keys.FILENAME]:
            raise UsageError(f"--keep-columns: every record has its own {some(taken)}")
        if self.target_column and keys.TARGET in (*kept, self.picture_column):
            raise UsageError(
                f"--target-column is stored as {keys.TARGET}, so no other column can be"
            )
        if self.picture_column in (*standard, keys.CAPTION, *kept):
            raise UsageError(
                f"--picture-column: the key {printable(self.picture_column)} is taken. Give the "
                "column's number, and name its key with --rename."
            )

    def _plan(self, request: Request) -> Plan:
        recipe = with_export_options(self, columns=True)
        catalog, recipe = read_dataset(read_labelled, recipe, request)
        catalog = keep_class_numbers(catalog, recipe, request)
        catalog, exact = _with_kind_of_pairs(catalog, recipe, request)
        records = replace(record_maker(recipe), second_key=recipe.picture_column, exact=exact)
        if recipe.picture_column and records.storing.upright and partners_are_upright(catalog):
            catalog = catalog.with_rule(" upright")
            records = replace(records, storing=replace(records.storing, seconds_upright=True))
        return plan_dataset(catalog, records, recipe, request)


def _with_kind_of_pairs(
    catalog: Catalog, recipe: Images, request: Request
) -> tuple[Catalog, Exact | None]:
    """Decide for all splits whether the second pictures of pairs keep their values."""
    if not recipe.picture_column or recipe.picture_kind == "photo":
        return catalog, None

    def content(files: Files, row: int) -> bytes:
        return next(files[row : row + 1].read_available())

    pairs = (
        (content(pictures.files, row), content(pictures.partners, row))
        for pictures in catalog.splits.values()
        if pictures.partners is not None
        for row in permute(key(0, "sample"), np.arange(len(pictures)), len(pictures)).tolist()
    )
    insist = recipe.picture_kind == "exact"
    exact = judge_second_pictures(pairs, recipe.picture_column, recipe.max_pixels, insist=insist)
    if not exact:
        return catalog, None
    request.remark("The second pictures are masks or depth maps, and keep their values")
    return catalog.with_rule(exact), exact
