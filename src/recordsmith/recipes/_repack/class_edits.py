"""`--relabel` and `--classes`: which class each old one becomes, and rewriting records to fit."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np

from recordsmith._arrays import Ints, Spans
from recordsmith._errors import Error
from recordsmith._sample import keys
from recordsmith._sample.schema import Schema
from recordsmith._text import printable, some
from recordsmith._tfrecord.encode import Flat
from recordsmith.recipes._repack.labels import Labels, label_keys

DROPPED = np.iinfo(np.int64).min
MOST_CLASSES = 100_000
_BACKGROUND = "background"


@dataclass(frozen=True)
class ClassEdit:
    table: Ints
    """Label `i` becomes `table[i]`, which may be `DROPPED`."""
    names: Sequence[str]
    """These are the new class names. They are none if the old classes had none."""

    @classmethod
    def plan(
        cls,
        old: Mapping[int, str],
        relabel: Sequence[tuple[str, str]],
        classes: Sequence[str],
        *,
        of_objects: bool,
    ) -> "ClassEdit":
        """`old` has each class by its number, with an empty name if nothing gives it one."""
        if max(old, default=0) > MOST_CLASSES:
            raise Error(f"labels up to {max(old):,} are too large to be class numbers")
        named = any(old.values())
        names = {number: name or str(number) for number, name in old.items()}
        table = _relabelled(names, relabel, named)
        if of_objects:  # A label map has no line for a class that was merged away.
            names = {0: _BACKGROUND} | {n: names[n] for n in table.values()}
        if classes:
            chosen = list(dict.fromkeys(n for word in classes for n in _numbers(word, names)))
            if 0 not in chosen and names.get(0) == _BACKGROUND:
                chosen.insert(0, 0)
            numbers = {number: place for place, number in enumerate(chosen)}
            table = {n: numbers[new] for n, new in table.items() if new in numbers}
            names = dict(enumerate(map(names.__getitem__, chosen)))
        listed = [names.get(number, "") for number in range(max(names, default=-1) + 1)]
        array = np.array([table.get(n, DROPPED) for n in range(max(old, default=0) + 1)])
        return cls(array, listed if named or classes else ())

    def mapped(self, labels: Ints) -> Ints:
        """A negative label stands for none, and stays."""
        if (most := labels.max(initial=0)) >= len(self.table):
            raise Error(f"a record has the label {most}, for which its data set has no class")
        return np.where(labels < 0, labels, self.table[labels.clip(0)])

    def kept_records(self, labels: Labels, count: int, schema: Schema) -> Ints:
        """A record goes if it loses its last label, or one of a fixed number of them."""
        lost = self.mapped(labels.values) == DROPPED
        goes = np.bincount(labels.rows[lost], minlength=count) > 0
        if any(_is_list(key, schema) for key in label_keys(schema)):
            goes[labels.rows[~lost]] = False
        return np.flatnonzero(~goes)

    def apply(self, columns: dict[str, Flat], schema: Schema) -> None:
        for key in columns.keys() & label_keys(schema):
            if not isinstance((old := columns[key]).values, np.ndarray):
                continue
            labels = self.mapped(old.values)
            kept = np.flatnonzero(labels != DROPPED)
            if _role(key, schema) == keys.OBJECT_LABEL:
                _keep_objects(columns, schema, old, labels != DROPPED)
            elif _is_list(key, schema):  # Merged classes count once, and the list stays in order.
                pairs = old.rows[kept] * (len(self.names) + len(self.table) + 1) + labels[kept]
                kept = kept[np.unique(pairs, return_index=True)[1]]
            columns[key] = new = Flat(labels, old.counts).at(kept)
            if (text := keys.text_key(schema, key)) and self.names:
                names = Spans.of_strings([*(name.encode() for name in self.names), b""])
                columns[text] = Flat(names[labels[kept].clip(-1)], new.counts)


def has_objects(schema: Schema) -> bool:
    return any(_role(key, schema) == keys.OBJECT_LABEL for key in label_keys(schema))


def _role(key: str, schema: Schema) -> str:
    return (key in schema and schema[key].role) or key


def _is_list(key: str, schema: Schema) -> bool:
    return schema[key].shape == (None,) or _role(key, schema) == keys.OBJECT_LABEL


def _numbers(word: str, names: Mapping[int, str]) -> list[int]:
    """Find a class by its name, or else by its number."""
    if found := [number for number, name in names.items() if name == word]:
        return found
    if word.isdecimal() and int(word) in names:
        return [int(word)]
    raise Error(f"there is no class {printable(word)}; there are {some(list(names.values()), 20)}")


def _relabelled(
    names: dict[int, str], relabel: Sequence[tuple[str, str]], named: bool
) -> dict[int, int]:
    """Return each class's new number, and enter new names. All other classes keep theirs."""
    wanted = {number: new for old, new in relabel for number in _numbers(old, names)}
    table = {number: number for number in names}
    fresh = {}
    for number, new in wanted.items():
        if not named and not (new.isdecimal() and int(new) <= MOST_CLASSES):
            raise Error(
                f"--relabel: the classes have no names, so {printable(new)} must be a number"
            )
        if new in names.values() or (new.isdecimal() and int(new) in names):
            table[number] = _numbers(new, names)[0]
        elif not named:
            table[number] = int(new)
        else:
            fresh[number] = new
    taken, numbers = {new for number, new in table.items() if number not in fresh}, {}
    for number, new in fresh.items():
        if new not in numbers:
            numbers[new] = max(names) + 1 if number in taken else number
            names[numbers[new]] = new
        table[number] = numbers[new]
    names |= {number: str(number) for number in table.values() if number not in names}
    return table


def _keep_objects(columns: dict[str, Flat], schema: Schema, labels: Flat, kept: np.ndarray) -> None:
    """Each list about the objects has the same number of values for each, or none at all."""
    objects = labels.counts.clip(0)
    for key, column in columns.items():
        if _role(key, schema).startswith("image/object/") and not kept.all():
            each, rest = np.divmod(column.counts.clip(0), objects.clip(1))
            if rest.any() or each[objects == 0].any():
                raise Error(f"{key!r} has not as many values for each object of a record")
            columns[key] = column.at(np.flatnonzero(np.repeat(kept, each[labels.rows])))
