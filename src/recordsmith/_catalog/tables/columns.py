"""Which column of a list holds what."""

import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import KW_ONLY, dataclass, field

from recordsmith._catalog.catalog import CAPTION, TARGET
from recordsmith._catalog.context import NO_LABELS, Context
from recordsmith._catalog.doubts import Doubt, doubt_of
from recordsmith._catalog.groups import is_group_title
from recordsmith._catalog.names import is_picture, normalize, raw, shown
from recordsmith._catalog.splits import train_and_others
from recordsmith._catalog.tables.groups import NO_GROUPS
from recordsmith._catalog.tables.header import LABEL, PATH, ROW_NUMBER, columns_called, plain
from recordsmith._catalog.tables.label_columns import MOST_OFFERED, LabelChooser
from recordsmith._catalog.tables.labels import NO_SEPARATOR, LabelReader, is_object
from recordsmith._catalog.tables.splits import NO_SPLITS, SplitReader, find_splits, named_splits
from recordsmith._catalog.tables.table import Row, Table
from recordsmith._catalog.trees.resolver import PathResolver
from recordsmith._errors import Error
from recordsmith._text import some
from recordsmith._tfrecord.decode import Kind

KINDS: dict[str, Kind] = {"int": "int64", "float": "float", "text": "bytes"}

_CAPTION = re.compile(r"captions?|prompt|txt")
_TEXT = re.compile(r"text|description|sentence")


class NoSuchColumnError(Error):
    """The user named a column that this table lacks. Another split's table may have it."""


@dataclass(frozen=True)
class ColumnRoles:
    """What a table's columns hold. They are numbered from 0."""

    titles: Sequence[str]
    path: int | None
    _: KW_ONLY
    labels: LabelReader = field(default_factory=LabelReader)
    splits: SplitReader | None = None
    groups: dict[str, int] = field(default_factory=dict)
    """These columns, by their titles, were named for the groups or may hold them."""
    kept: dict[str, tuple[int, Kind | None]] = field(default_factory=dict)
    """Each key of the records has a column, and perhaps a type that the user has fixed."""
    one_hot: bool = False
    """The classes' columns were not named by the user, but recognised by their 0s and 1s.

    Or one column has objects that say true or false to each class.
    """
    partner: int | None = None
    """This column has the second picture of a pair."""


def kept_column(given: str) -> tuple[str, Kind | None]:
    """Take apart `NAME` or `NAME:TYPE`."""
    name, _, kind = given.rpartition(":")
    return (name, KINDS[kind]) if name and kind in KINDS else (given, None)


class ColumnChooser(LabelChooser):
    """Gives the columns their roles, going by the user's options, the titles and some rows."""

    def __init__(
        self, table: Table, header: Sequence[str] | None, rows: Sequence[Row], context: Context
    ) -> None:
        super().__init__(table, header, rows, context)
        self.missing: dict[str, Error] = {}
        """These named columns are not in the table."""

    def roles(self, resolver: PathResolver | None) -> ColumnRoles:
        """Without a `resolver`, the rows come with their pictures."""
        options, context = self._context.options, self._context
        group = self._optional(options.group_column, "--group-column", NO_GROUPS)
        split = self._optional(options.split_column, "--split-column", NO_SPLITS)
        kept: dict[str, tuple[int, Kind | None]] = {}
        for name, kind in map(kept_column, options.keep_columns):
            if (column := self._optional(name, "--keep-columns")) is not None:
                kept[name] = column, kind
        if (target := self._optional(options.target_column, "--target-column")) is not None:
            kept[TARGET] = target, "float"
        labels = self._named_labels()
        path, partner = None, self._optional(options.picture_column, "--picture-column")
        if resolver and options.path_column:
            path = self.named(options.path_column, "--path-column")
        elif resolver:
            path = self._path_column(resolver, [*labels, partner, target])
        if partner is not None and partner in (path, *labels):
            role = "first pictures" if partner == path else "labels"
            raise Error(f"--picture-column: {self._name(partner)} is already the column of {role}")
        if context.paths_only:
            return ColumnRoles(self.titles, path)
        spare = [at for at in range(len(self.titles)) if at not in (path, partner, target, *labels)]
        decided = bool(options.label_column or options.label_from or options.target_column)
        if self._table.only_flags and not decided and not kept and group is split is None:
            reader = LabelReader(spare, [normalize(self.titles[at]) for at in spare])
            return ColumnRoles(self.titles, path, labels=reader, one_hot=True, partner=partner)
        found = self._found_splits([at for at in spare if at != group], decided)
        splits = None if options.split_column else found
        if split is not None and split != path:
            splits = named_splits(self.titles, self._rows, split)
        spare = [at for at in spare if at != split and not (found and at in found.columns)]
        taken = {group, *(column for column, _ in kept.values())}
        caption = self._caption_column([at for at in spare if at not in taken])
        if caption is not None and CAPTION not in kept:
            kept[CAPTION], spare = (caption, "bytes"), [at for at in spare if at != caption]
        if not decided:
            has_purpose = CAPTION in kept or partner is not None
            labels = self._label_columns(spare, taken, path, has_purpose=has_purpose)
        if labels:
            context.columns.passed_over.update(self.titles[at] for at in spare if at not in labels)
        groups = [] if group is None else [group]
        if not options.group_column:
            groups = [at for at in spare if at not in labels and is_group_title(self.titles[at])]
        return ColumnRoles(
            self.titles,
            path,
            labels=self._reader(labels),
            splits=splits,
            groups={self.titles[at]: at for at in groups},
            kept=kept,
            one_hot=(len(labels) > 1 and not decided) or self._hold_objects(labels),
            partner=partner,
        )

    def named(self, name: str, flag: str) -> int:
        found = columns_called(self.titles, name)
        if len(found) == 1:
            return found[0]
        raise (Error if found else NoSuchColumnError)(
            f"{flag}: {self._table.title} has {'more than one' if found else 'no'} column "
            f"{shown(name)}. Give a number from 1, or one of {some(self.titles, 20)}."
        )

    def _optional(self, name: str | None, flag: str, none: str = "") -> int | None:
        try:
            return self.named(name, flag) if name and name != none else None
        except NoSuchColumnError as error:
            self.missing[f"{flag} {name}"] = error
            return None

    def _named_labels(self) -> list[int]:
        given = self._context.options.label_column
        if not given or given == NO_LABELS:
            return []
        if isinstance(given, str):
            is_one_title = plain(given) in map(plain, self.titles) and not plain(given).isdecimal()
            given = [given] if is_one_title else [name.strip() for name in given.split(",")]
        found = [self._optional(name, "--label-column") for name in given]
        if None in found and any(column is not None for column in found):
            raise next(error for key, error in self.missing.items() if key.startswith("--label"))
        return [column for column in found if column is not None]

    def _reader(self, columns: Sequence[int]) -> LabelReader:
        if len(columns) > 1 and all(map(self._holds_flags, columns)):
            if any(value.startswith("-") for column in columns for value in self._values(column)):
                self._context.remark("In the columns of classes, -1 counts as no")
            return LabelReader(columns, [normalize(self.titles[column]) for column in columns])
        if len(columns) > 1 and any(column in self._table.class_names for column in columns):
            raise Error(
                f"--label-column: {some(self._names(columns))} each number "
                "their own classes. Name one, and store the others with --keep-columns."
            )
        separator = self._context.options.label_separator
        return LabelReader(columns, separator=None if separator == NO_SEPARATOR else separator)

    def _path_column(self, resolver: PathResolver, taken: Sequence[int | None]) -> int:
        def likelihood(column: int) -> tuple[bool, bool, bool, int]:
            values = self._values(column)
            found = sum(resolver.each_exists(values))
            pictures = any(is_picture(raw(value)) for value in values)
            return found > 0, self._matches(column, PATH), pictures, found

        scores = {
            column: likelihood(column)
            for column in range(len(self.titles))
            if column not in taken and not self._matches(column, LABEL)
        }
        # Row numbers can lead to files as well as ids do, so a few more hits decide nothing.
        top = max(scores.values(), default=(False, False, False, 0))
        best = [
            at for at, score in scores.items() if score[:3] == top[:3] and 2 * score[3] >= top[3]
        ]
        # Where nothing is found in any column, the fault lies with the root, not the header.
        if len(best) == 1 or (best and not scores[best[0]][0]):
            return best[0]
        best.sort(key=lambda column: self._matches(column, ROW_NUMBER))
        problem = (
            f"{self.title}: it is unclear which column holds the paths: "
            f"{some(self._names(sorted(best)) or self.titles, 20)}. Name it with --path-column"
        )
        readings = {
            f"If the paths are in {self._name(at)}": {"path_column": self.given_as(at)}
            for at in best[:MOST_OFFERED]
        }
        raise doubt_of(problem, readings, guess=True) if readings else Error(problem)

    def _found_splits(self, spare: Sequence[int], decided: bool) -> SplitReader | None:
        """Even where the user has overruled them, such columns are no labels."""
        is_lone = len(spare) == 1 and not self._titled and not decided
        if is_lone and not train_and_others(map(raw, self._values(spare[0]))):
            return None  # A list of trains has that label in every row.
        with suppress(*([Doubt] if self._context.options.split_column else [])):
            return find_splits(self.titles, self._rows, spare)
        return None

    def _caption_column(self, columns: Sequence[int]) -> int | None:
        found = [column for column in columns if self._matches(column, _CAPTION)]
        if self._table.by_convention:
            found += [column for column in columns if self._matches(column, _TEXT)]
        return next(iter(found), None)

    def _hold_objects(self, columns: Sequence[int]) -> bool:
        return len(columns) == 1 and any(map(is_object, self._values(columns[0])))
