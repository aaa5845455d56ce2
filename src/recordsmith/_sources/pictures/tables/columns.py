"""Which column of a list holds what."""

import re
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass, field

from recordsmith._catalog.catalog import CAPTION
from recordsmith._catalog.doubts import Doubt
from recordsmith._catalog.names import is_picture, normalize, raw, shown
from recordsmith._catalog.splits import is_split_word
from recordsmith._errors import Error
from recordsmith._sources.pictures.context import NO_LABELS, Context
from recordsmith._sources.pictures.tables.header import LABEL, PATH, columns_called, plain
from recordsmith._sources.pictures.tables.labels import LabelReader, is_flag, is_object, is_yes
from recordsmith._sources.pictures.tables.table import Row, Table
from recordsmith._sources.pictures.trees.resolver import PathResolver
from recordsmith._text import some
from recordsmith._tfrecord.decode import Kind

KINDS: dict[str, Kind] = {"int": "int64", "float": "float", "text": "bytes"}

_SPLIT = re.compile(r"splits?|subset|partition")
_FOLD = re.compile(r"k?fold|(is)?(train|test|val|valid|validation)(ing)?")
_ROW_NUMBER = re.compile(r"|index|unnamed\d+|indexlevel\d+")
_CAPTION = re.compile(r"captions?|prompt|txt")
_TEXT = re.compile(r"text|description|sentence")
_LIKE_A_LABEL = re.compile(r"label|class|categor|target|diagnos|species|breed|finding|tags?$|^dx$")
_SIZE = re.compile(r"width|height|size")
_NUMBER = re.compile(r"-?[\d.,]+")
_MEASURE = re.compile(r"-?\d*[.,]\d*[1-9]\d*")


class NoSuchColumnError(Error):
    """The user named a column that this table lacks. Another split's table may have it."""


@dataclass(frozen=True)
class ColumnRoles:
    """What a table's columns hold. They are numbered from 0."""

    titles: Sequence[str]
    path: int | None
    _: KW_ONLY
    labels: LabelReader = field(default_factory=LabelReader)
    split: int | None = None
    group: int | None = None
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


class ColumnChooser:
    """It gives the columns their roles, going by the user's options, the titles and some rows."""

    def __init__(
        self, table: Table, header: Sequence[str] | None, rows: Sequence[Row], context: Context
    ) -> None:
        self._table, self._rows, self._context = table, rows, context
        # The median, so that one row with a stray separator does not make a column.
        width = sorted(len(row.cells) for row in rows)[len(rows) // 2]
        self.title, self._titled = table.title, header is not None
        self.titles = [str(n + 1) for n in range(width)] if header is None else header
        self.missing: dict[str, Error] = {}
        """These named columns are not in the table."""

    def roles(self, resolver: PathResolver | None) -> ColumnRoles:
        """Without a `resolver`, the rows come with their pictures."""
        options, context = self._context.options, self._context
        group = self._optional(options.group_column, "--group-column")
        kept: dict[str, tuple[int, Kind | None]] = {}
        for name, kind in map(kept_column, options.keep_columns):
            if (column := self._optional(name, "--keep-columns")) is not None:
                kept[name] = column, kind
        labels = self._named_labels()
        path, partner = None, self._optional(options.picture_column, "--picture-column")
        if resolver and options.path_column:
            path = self.named(options.path_column, "--path-column")
        elif resolver:
            path = self._path_column(resolver, [*labels, partner])
        if partner is not None and partner in (path, *labels):
            role = "first pictures" if partner == path else "labels"
            raise Error(f"--picture-column: {self._name(partner)} is already the column of {role}")
        spare = [at for at in range(len(self.titles)) if at not in (path, partner, *labels)]
        if context.paths_only:
            return ColumnRoles(self.titles, path)
        decided = bool(options.label_column or options.label_from)
        if self._table.only_flags and not decided and not kept and group is None:
            reader = LabelReader(spare, [normalize(self.titles[at]) for at in spare])
            return ColumnRoles(self.titles, path, labels=reader, one_hot=True, partner=partner)
        split = self._split_column(spare, may_be_label=not self._titled and not decided)
        spare = [at for at in spare if at != split]
        taken = {group, *(column for column, _ in kept.values())}
        caption = self._caption_column([at for at in spare if at not in taken], decided)
        if caption is not None:
            kept[CAPTION], spare = (caption, "bytes"), [at for at in spare if at != caption]
        if not decided:
            labels = self._label_columns(spare, taken)
        self._mention_unread([at for at in spare if at not in taken and at not in labels], labels)
        return ColumnRoles(
            self.titles,
            path,
            labels=self._reader(labels),
            split=split,
            group=group,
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

    def _optional(self, name: str | None, flag: str) -> int | None:
        try:
            return self.named(name, flag) if name else None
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
                self._context.notice("in the columns of classes, -1 counts as no")
            return LabelReader(columns, [normalize(self.titles[column]) for column in columns])
        if len(columns) > 1 and any(column in self._table.class_names for column in columns):
            raise Error(
                f"--label-column: {some([self._name(column) for column in columns])} each number "
                "their own classes. Name one, and store the others with --keep-columns."
            )
        return LabelReader(columns, separator=self._context.options.label_separator)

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
        best.sort(key=lambda column: self._matches(column, _ROW_NUMBER))
        raise self._unclear("paths", best, "path_column")

    def _split_column(self, columns: Sequence[int], may_be_label: bool) -> int | None:
        def holds_splits(column: int) -> bool:
            values = self._values(column)
            named = all(is_split_word(raw(value)) for value in values)
            return bool(values) and named and not self._matches(column, LABEL)

        if titled := [column for column in columns if self._matches(column, _SPLIT)]:
            return titled[0]
        if may_be_label and len(columns) == 1:
            return None
        return next(filter(holds_splits, reversed(columns)), None)

    def _caption_column(self, columns: Sequence[int], decided: bool) -> int | None:
        """In a list of one's own, a caption is read only where it would pass for the label."""
        found = [column for column in columns if self._matches(column, _CAPTION)]
        if self._table.by_convention:
            found += [column for column in columns if self._matches(column, _TEXT)]
        elif decided or any(self._matches(column, LABEL) for column in columns):
            return None
        return next(iter(found), None)

    def _label_columns(self, columns: Sequence[int], taken: set[int | None]) -> list[int]:
        table = self._table
        titled = [at for at in columns if self._matches(at, LABEL)]
        declared = [at for at in columns if at in table.class_names]
        spare = [
            column
            for column in columns
            if column not in taken
            and not self._matches(column, PATH)
            and not self._matches(column, _ROW_NUMBER)
            and (self._values(column) or not self.titles[column].isdecimal())
        ]
        if not titled and not declared and (flags := self._columns_of_classes(spare)):
            return flags
        likely = [at for at in titled if at in declared] or declared or titled
        if table.by_convention and not likely:
            lone = len(spare) == 1 and not table.labelled
            likely = list(filter(self._could_hold_classes, spare)) if lone else []
        elif not likely:
            likely = spare
        if len(likely) > 1:
            advice = self._unclear("labels", sorted(likely, key=self._unlikeliness), "label_column")
            flags = [at for at in likely if self._holds_flags(at) and self._values(at)]
            if self._titled and not titled and len(flags) > max(2, len(likely) / 2):
                changes = {"label_column": list(map(self.given_as, flags))}
                raise Doubt(
                    advice.problem, "If each column of 0 and 1 is a class", changes, guess=True
                )
            raise advice
        if likely and self._titled and likely[0] not in titled:
            self._context.notice(f"the labels are taken from the column {self._name(likely[0])}")
        return likely

    def _columns_of_classes(self, spare: Sequence[int]) -> list[int]:
        """Return the columns that each stand for a class, if all are of 0 and 1."""
        flags = [column for column in spare if not self._matches(column, _FOLD)]
        if not self._titled or len(flags) < 2 or not all(map(self._holds_flags, flags)):
            return []
        ones = {sum(is_yes(row.cell(column)) for column in flags) for row in self._rows}
        if ones != {1} and (len(flags) == 2 or self._table.labelled):
            return []
        if ones != {1} or len(flags) < len(spare):
            self._context.notice(
                f"each of the columns {some(list(map(self._name, flags)))} is taken as a class"
            )
        return flags

    def _mention_unread(self, columns: Sequence[int], labels: Sequence[int]) -> None:
        options = self._context.options
        if captions := [at for at in columns if self._matches(at, _CAPTION)]:
            name = self._name(captions[0])
            problem = f"{self._table.title} has the column {name}, which is not stored"
            changes = {"keep_columns": [*options.keep_columns, f"{self.titles[captions[0]]}:text"]}
            self._context.hint(Doubt(problem, "To store it", changes))
        likely = sorted(filter(self._could_hold_classes, columns), key=self._unlikeliness)
        if likely and not labels and not (options.label_column or options.label_from):
            problem = f"no column is taken for labels, of {some([self._name(at) for at in likely])}"
            purpose = f"If {self._name(likely[0])} holds them"
            self._context.hint(Doubt(problem, purpose, {"label_column": self.given_as(likely[0])}))

    def _unclear(self, what: str, columns: Sequence[int], option: str) -> Doubt:
        titles = [self._name(column) for column in sorted(columns)] or self.titles
        flag = "--" + option.replace("_", "-")
        problem = (
            f"{self._table.title}: it is unclear which column holds the {what}: "
            f"{some(titles, 20)}. Name it with {flag}"
            + (f", or give that '{NO_LABELS}'" if what == "labels" else "")
        )
        first = ({option: self.given_as(column)} for column in columns[:1])
        purpose = f"If the {what} are in {self._name(columns[0]) if columns else 'a column'}"
        return Doubt(problem, purpose, *first, guess=True)

    def _unlikeliness(self, column: int) -> tuple[bool, bool, int]:
        named = _LIKE_A_LABEL.search(plain(self.titles[column]))
        return not named, not self._could_hold_classes(column), len(self._values(column)) < 2

    def _could_hold_classes(self, column: int) -> bool:
        values, title = self._values(column), plain(self.titles[column])
        if not values or _SIZE.search(title) or any(map(_MEASURE.fullmatch, values)):
            return False
        return 1 < len(values) < len(self._rows) or bool(_LIKE_A_LABEL.search(title))

    def _hold_objects(self, columns: Sequence[int]) -> bool:
        return len(columns) == 1 and any(map(is_object, self._values(columns[0])))

    def _holds_flags(self, column: int) -> bool:
        """A stray text among them makes a bad row, but another number makes another meaning."""
        odd = [cell for row in self._rows if not is_flag(cell := row.cell(column))]
        return 4 * len(odd) < len(self._rows) and not any(map(_NUMBER.fullmatch, odd))

    def _values(self, column: int) -> set[str]:
        return {row.cell(column) for row in self._rows} - {""}

    def _matches(self, column: int, pattern: re.Pattern[str]) -> bool:
        return bool(pattern.fullmatch(plain(self.titles[column])))

    def _name(self, column: int) -> str:
        return shown(self.titles[column] or column + 1)

    def given_as(self, column: int) -> str:
        """Spell a column as the user would name it in an option."""
        title = self.titles[column]
        usable = title and title != NO_LABELS and list(self.titles).count(title) == 1
        return title if usable else str(column + 1)
