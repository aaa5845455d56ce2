"""Numbering the classes of a catalog's pictures, for a new data set or for an update."""

import re
from collections import Counter
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from decimal import Decimal
from itertools import zip_longest

import numpy as np

from recordsmith._catalog.catalog import Catalog, Fault, Pictures
from recordsmith._catalog.classes import (
    ClassNames,
    Remark,
    class_key,
    conflicts,
    plain_key,
    remark_spellings,
)
from recordsmith._catalog.names import normalize, raw, shown, text
from recordsmith._catalog.splits import rank
from recordsmith._errors import Error
from recordsmith._text import printable, some, whole_number

_NUMBER = re.compile(rb"-?\d{1,100}(?:\.\d+)?")
# Labels such as product codes would make the list of names, which is by label, far too long.
_MOST_UNUSED_LABELS = 100_000


def number_pictures(
    source: Catalog, given: Callable[[set[str]], ClassNames] | None, remark: Remark
) -> Catalog:
    """Number from 0, by sorted name or as the user or the source lists them.

    A list's whole numbers are kept. `given` reads the user's names for the classes that are found.
    """
    # macOS stores accents in another form.
    source = _rename_classes(source, lambda name: normalize(text(name)).encode() or name)
    if not (found := _classes_with_pictures(source)):
        if given:
            raise Error("--class-names was given, but the pictures have no classes")
        return replace(source, class_names=())
    listed = given(set(map(text, found))) if given else None
    source = _with_one_spelling(source, listed.names if listed else (), remark)
    found = _classes_with_pictures(source)
    named = source.declared_classes or source.class_names
    numbers = {} if named else _whole_numbers(found)
    whole = numbers if len(numbers) == len(found) else {}
    if listed:
        labels, names = _as_listed(found, whole, listed, remark), listed.names
    elif source.class_names:
        labels, names = _as_in_source(found, source.class_names, remark)
    elif whole:
        labels, names = whole, _numbers_as_names(whole, remark)
    else:
        ordered = _in_order(sorted({*found, *source.declared_classes}), remark)
        labels = {name: label for label, name in enumerate(ordered)}
        names = list(map(text, ordered))
        if numbers:
            order = some([f"{name} is {label}" for label, name in enumerate(names)], 3)
            remark(f"Not all labels are whole numbers from 0 up, so all are numbered: {order}")
    if listed or not whole:
        used = {labels[name] for name in found}
        if unused := [name for label, name in enumerate(names) if name and label not in used]:
            remark(f"Classes with no pictures keep their numbers: {some(unused)}")
    return _assign_labels(source, labels, names, remark)


def number_synsets(source: Catalog, remark: Remark) -> Catalog:
    """Number the synsets that have pictures from 1, in bytewise order."""
    found = _classes_with_pictures(source)
    labels = {name: label for label, name in enumerate(found, 1)}
    return _assign_labels(source, labels, ["background", *map(text, found)], remark)


def _classes_with_pictures(source: Catalog) -> list[bytes]:
    return sorted({name for pictures in source.splits.values() for name in pictures.present()})


def _whole_numbers(names: Sequence[bytes]) -> dict[bytes, int]:
    """Read the names that are whole numbers, and leave out the others."""
    return {name: number for name in names if (number := whole_number(name)) is not None}


def _rename_classes(source: Catalog, rename: Callable[[bytes], bytes]) -> Catalog:
    splits = {
        split: replace(part, classes={code: rename(name) for code, name in part.classes.items()})
        for split, part in source.splits.items()
    }
    declared = frozenset(map(rename, source.declared_classes))
    return replace(
        source,
        splits=splits,
        faults=rename_classes_of_faults(source, rename),
        declared_classes=declared,
    )


def rename_classes_of_faults(
    source: Catalog, rename: Callable[[bytes], bytes]
) -> dict[str, list[Fault]]:
    def renamed(fault: Fault) -> Fault:
        if isinstance(fault.label, tuple):
            return fault._replace(label=tuple(map(rename, fault.label)))
        return fault._replace(label=fault.label and rename(fault.label))

    return {split: list(map(renamed, faults)) for split, faults in source.faults.items()}


def _with_one_spelling(source: Catalog, listed: Sequence[str], remark: Remark) -> Catalog:
    """Spell each class as the user lists it, or else as train mostly does.

    Spellings stay apart if the user lists both, or if one split has a folder or column for each.
    """
    declared = source.declared_classes | set(map(raw, source.class_names))
    by_split = [_most_used_first(source.splits[s]) for s in sorted(source.splits, key=rank)]
    apart: set[str] = set()
    for names in [*([n for n in own if n in declared] for own in by_split), map(raw, listed)]:
        keys = Counter(class_key(text(name)) for name in set(names))
        apart.update(key for key, count in keys.items() if count > 1)
    used = [name for own in by_split for name in own]
    known = [*map(raw, listed), *used, *sorted(declared)]
    first = {class_key(text(name)): name for name in reversed(known)}

    def spelled(name: bytes) -> bytes:
        return name if (key := class_key(text(name))) in apart else first.get(key, name)

    remark_spellings({text(name): text(spelled(name)) for name in used}, remark)
    return _rename_classes(source, spelled)


def _most_used_first(pictures: Pictures) -> list[bytes]:
    uses: Counter[bytes] = Counter()
    if pictures.labels is not None:
        codes, counts = np.unique(pictures.labels, return_counts=True)
        for code, count in zip(codes.tolist(), counts.tolist(), strict=True):
            for label in (code,) if pictures.label_sets is None else pictures.label_sets[code]:
                uses[pictures.classes[label]] += count
    return sorted(uses, key=lambda name: (-uses[name], name))


def with_earlier_classes(source: Catalog, earlier: Sequence[str], *, given: bool) -> Catalog:
    """Keep each class's number and spelling in an update, and give new classes new numbers.

    `given` says that the user has fixed the source's numbering. An empty name is a gap.
    """
    if not source.class_names:
        return source
    gone = {class_key(name): name for name in sorted(set(earlier) - set(source.class_names))}
    new_names = sorted(set(source.class_names) - set(earlier))
    spelled = {raw(name): raw(gone.pop(class_key(name), name)) for name in new_names}
    source = replace(
        _rename_classes(source, lambda name: spelled.get(name, name)),
        class_names=[text(spelled.get(raw(name), raw(name))) for name in source.class_names],
    )
    names = [old or new for old, new in zip_longest(earlier, source.class_names, fillvalue="")]
    named = list(filter(None, names))
    changes = conflicts(earlier, source.class_names)
    if changes and given:
        label, old, new = changes[0]
        raise Error(
            f"--class-names makes {printable(new)} the class {label}, which is {printable(old)} in "
            "the data set. For --update, list new classes after the old ones."
        )
    if changes or len(set(named)) < len(named):
        known = {"", *earlier}
        names = [*earlier, *(name for name in source.class_names if name not in known)]
    texts = {number: name.encode() for number, name in enumerate(names) if name}
    labels = {name: number for number, name in texts.items()}
    splits = {name: relabelled(part, labels, texts) for name, part in source.splits.items()}
    return replace(source, splits=splits, class_names=names)


def _in_order(names: list[bytes], remark: Remark) -> list[bytes]:
    if not all(map(_NUMBER.fullmatch, names)):
        return names
    numeric = sorted(names, key=lambda name: Decimal(name.decode()))
    if numeric != names:
        remark("The classes are sorted as numbers; Keras and torchvision would put 10 before 2")
    return numeric


def _numbers_as_names(whole: Mapping[bytes, int], remark: Remark) -> list[str]:
    highest = max(whole.values())
    if highest >= 1 << 63:
        raise Error(
            f"the label {highest} does not fit in 64 bits. To number such labels from 0, list "
            "them in a file for --class-names."
        )
    if highest - len(whole) > _MOST_UNUSED_LABELS:
        remark(f"The labels are stored as they are, up to {highest}, with no list of class names")
        return []
    return list(map(str, range(highest + 1)))


def _as_in_source(
    found: Sequence[bytes], own_names: Sequence[str], remark: Remark
) -> tuple[Mapping[bytes, int], Sequence[str]]:
    """Keep the source's own numbers, and put any other classes after those."""
    places = {name: label for label, name in enumerate(own_names)}
    others = [name for name in found if text(name) not in places]
    numbers = {name: n for name, n in _whole_numbers(others).items() if n < len(places)}
    # A Parquet file that was saved again may have lost the names of its labels.
    if others and len(numbers) == len(others) and not any(map(str.isdecimal, places)):
        remark(
            "Some files have labels but no class names, so they get those of the other files: "
            f"{text(others[0])} is taken as {shown(own_names[numbers[others[0]]])}"
        )
    else:
        numbers = {name: label for label, name in enumerate(others, len(places))}
        own_names = [*own_names, *map(text, others)]
    return {name: places[text(name)] for name in found if name not in numbers} | numbers, own_names


def _as_listed(
    found: Sequence[bytes], whole: Mapping[bytes, int], listed: ClassNames, remark: Remark
) -> Mapping[bytes, int]:
    title, names, keys = listed
    places = {name: label for label, name in enumerate(names)}
    missing = [text(name) for name in found if text(name) not in places]
    if not missing:
        return {name: places[text(name)] for name in found}
    if keys:
        places = {key: label for label, key in enumerate(keys)}
        if missing := [text(name) for name in found if plain_key(text(name)) not in places]:
            raise Error(f"{title} has no name for the class {some(missing)}. Add one for each.")
        if moved := [k for label, k in enumerate(keys) if whole_number(k) not in (None, label)]:
            label = places[moved[0]]
            remark(
                f"Labels count from 0, so {moved[0]} ({shown(names[label])}) is stored as {label}"
            )
        return {name: places[plain_key(text(name))] for name in found}
    numbered = _whole_numbers([name for name in found if name.isdigit()])
    if len(numbered) == len(found) and 0 in numbered.values():  # Folders 0, 1, 2 and on.
        whole = numbered
    if whole and not any(name.isdigit() for name in names):
        if max(whole.values()) < len(names):
            return whole
        missing = [text(name) for name, label in whole.items() if label >= len(names)]
    raise Error(
        f"{title} has no line for the class {some(missing)}. Add one for each; the first line is "
        "class 0."
    )


def _assign_labels(
    source: Catalog, labels: Mapping[bytes, int], names: Sequence[str], remark: Remark
) -> Catalog:
    texts = {label: (names[label] if names else str(label)).encode() for label in labels.values()}
    splits = {split: relabelled(part, labels, texts) for split, part in source.splits.items()}
    present = {split: set(pictures.present()) for split, pictures in splits.items()}
    everywhere = set().union(*present.values())
    for split, here in present.items():
        if not here:
            remark(f"The split {split} has no labels")
        elif absent := sorted(everywhere - here):
            remark(f"The split {split} has no pictures of {some(list(map(text, absent)))}")
    faults = rename_classes_of_faults(
        source, lambda name: texts[labels[name]] if name in labels else name
    )
    return replace(source, splits=splits, faults=faults, class_names=names)


def relabelled(
    pictures: Pictures, labels: Mapping[bytes, int], texts: Mapping[int, bytes]
) -> Pictures:
    if pictures.labels is None:
        return pictures
    if pictures.label_sets is not None:
        numbers = {code: labels.get(name, -1) for code, name in pictures.classes.items()}
        sets = [tuple(sorted({numbers[code] for code in each})) for each in pictures.label_sets]
        return replace(pictures, label_sets=sets, classes=texts)
    old, rows = np.unique(pictures.labels, return_inverse=True)
    new = np.array([labels[pictures.classes[label]] for label in old.tolist()], np.int64)
    return replace(pictures, labels=new[rows], classes=texts)
