"""Class numbers: of pictures, of objects, of an update, and of several data sets together."""

import re
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import replace
from itertools import zip_longest
from typing import NamedTuple

import numpy as np

from recordsmith._catalog.catalog import Catalog, Pictures
from recordsmith._catalog.names import normalize, raw, shown, text
from recordsmith._errors import Error
from recordsmith._text import printable, some

Notice = Callable[[str], None]
IGNORED, BACKGROUND = "__ignore__", "_background_"
"""LabelMe's convention gives these names to regions that are no objects."""
MAX_ID = 100_000
WHOLE_NUMBER = re.compile(rb"(\d{1,100})(?:\.(?!000$)0+)?")
_BACKGROUND = re.compile(r"_*(back_?ground|bg)_*", re.IGNORECASE)
# Labels such as product codes would make the list of names, which is by label, far too long.
_MOST_UNUSED_LABELS = 100_000


class ClassNames(NamedTuple):
    title: str
    names: Sequence[str]
    keys: Sequence[str] = ()
    """A table says which number or id stands for each name."""


def plain_key(label: str) -> str:
    """Give 7, 007 and 7.0 one spelling."""
    return str(int(match[1])) if (match := WHOLE_NUMBER.fullmatch(raw(label))) else label


def number_pictures(
    source: Catalog, given: Callable[[set[str]], ClassNames] | None, notice: Notice
) -> Catalog:
    """Number from 0, by sorted name or as the user or the source lists them.

    A list's whole numbers are kept.
    """
    source = _normalized(source)
    found = _present(source)
    if not found:
        if given:
            raise Error("--class-names was given, but the pictures have no classes")
        return replace(source, class_names=())
    named = source.declared_classes or source.class_names
    matches = [] if named else [WHOLE_NUMBER.fullmatch(name) for name in found]
    whole = {match[0]: int(match[1]) for match in matches if match} if all(matches) else {}
    if given:
        listed = given(set(map(text, found)))
        labels, names = _as_listed(found, whole, listed, notice), listed.names
    elif source.class_names:
        labels, names = _as_in_source(found, source.class_names, notice)
    elif whole:
        labels, names = whole, _numbers_as_names(whole, notice)
    else:
        if any(matches):
            odd = [text(name) for name, match in zip(found, matches, strict=True) if not match]
            notice(
                f"not all labels are whole numbers from 0 up ({some(odd, 3)}), so all are taken "
                "as names and numbered afresh"
            )
        ordered = _in_order(sorted({*found, *source.declared_classes}), notice)
        labels = {name: label for label, name in enumerate(ordered)}
        names = list(map(text, ordered))
    if given or not whole:
        used = {labels[name] for name in found}
        if unused := [name for label, name in enumerate(names) if label not in used]:
            notice(f"classes with no pictures keep their numbers: {some(unused)}")
    return _renumbered(source, labels, names, notice)


def number_synsets(source: Catalog, notice: Notice) -> Catalog:
    """Number the synsets that have pictures from 1, in bytewise order."""
    found = _present(source)
    labels = {name: label for label, name in enumerate(found, 1)}
    return _renumbered(source, labels, ["background", *map(text, found)], notice)


def _present(source: Catalog) -> list[bytes]:
    return sorted({name for pictures in source.splits.values() for name in pictures.present()})


def _normalized(source: Catalog) -> Catalog:
    """Unify the spelling of class names, since macOS stores accents in another form."""

    def normalized(name: bytes) -> bytes:
        return normalize(text(name)).encode() or name

    splits = {
        split: replace(
            part, classes={code: normalized(name) for code, name in part.classes.items()}
        )
        for split, part in source.splits.items()
    }
    folders = frozenset(map(normalized, source.declared_classes))
    return replace(source, splits=splits, declared_classes=folders)


def _in_order(names: list[bytes], notice: Notice) -> list[bytes]:
    folded = [text(name).casefold() for name in names]
    counts = Counter(folded)
    if twins := [text(name) for name, fold in zip(names, folded, strict=True) if counts[fold] > 1]:
        notice(
            f"these look like one class, but are spelled differently and stay apart: {some(twins)}"
        )
    if not all(name.isdigit() for name in names):
        return names
    numeric = sorted(names, key=int)
    if numeric != names:
        notice("the classes are sorted as numbers; Keras and torchvision would put 10 before 2")
    return numeric


def _numbers_as_names(whole: Mapping[bytes, int], notice: Notice) -> list[str]:
    highest = max(whole.values())
    if highest >= 1 << 63:
        raise Error(
            f"the label {highest} does not fit in 64 bits. To number such labels from 0, list "
            "them in a file for --class-names."
        )
    if highest - len(whole) > _MOST_UNUSED_LABELS:
        notice(
            f"the labels are stored as they are, up to {highest}, with no list of class names. To "
            "number them from 0, list them in a file for --class-names"
        )
        return []
    return list(map(str, range(highest + 1)))


def _as_in_source(
    found: Sequence[bytes], own_names: Sequence[str], notice: Notice
) -> tuple[Mapping[bytes, int], Sequence[str]]:
    """Keep the source's own numbers, and put any other classes after those."""
    places = {name: label for label, name in enumerate(own_names)}
    others = [name for name in found if text(name) not in places]
    matches = filter(None, map(WHOLE_NUMBER.fullmatch, others))
    numbers = {match[0]: int(match[1]) for match in matches if int(match[1]) < len(places)}
    # A Parquet file that was saved again may have lost the names of its labels.
    if others and len(numbers) == len(others) and not any(map(str.isdecimal, places)):
        notice(
            "some files have labels but no class names, so they get those of the other files: "
            f"{text(others[0])} is taken as {shown(own_names[numbers[others[0]]])}"
        )
    else:
        numbers = {name: label for label, name in enumerate(others, len(places))}
        own_names = [*own_names, *map(text, others)]
    return {name: places[text(name)] for name in found if name not in numbers} | numbers, own_names


def _as_listed(
    found: Sequence[bytes], whole: Mapping[bytes, int], listed: ClassNames, notice: Notice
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
        if moved := [
            key for label, key in enumerate(keys) if key.isdecimal() and int(key) != label
        ]:
            label = places[moved[0]]
            notice(
                f"labels count from 0, so {moved[0]} ({shown(names[label])}) is stored as {label}"
            )
        return {name: places[plain_key(text(name))] for name in found}
    if all(name.isdigit() for name in found) and 0 in map(int, found):  # Folders 0, 1, 2 and on.
        whole = {name: int(name) for name in found}
    if whole and not any(name.isdigit() for name in names):
        if max(whole.values()) < len(names):
            return whole
        missing = [text(name) for name, label in whole.items() if label >= len(names)]
    raise Error(
        f"{title} has no line for the class {some(missing)}. Add one for each; the first line is "
        "class 0."
    )


def _renumbered(
    source: Catalog, labels: Mapping[bytes, int], names: Sequence[str], notice: Notice
) -> Catalog:
    texts = {label: (names[label] if names else str(label)).encode() for label in labels.values()}
    splits = {split: relabelled(part, labels, texts) for split, part in source.splits.items()}
    present = {split: set(pictures.present()) for split, pictures in splits.items()}
    everywhere = set().union(*present.values())
    for split, here in present.items():
        if not here:
            notice(f"the split {split} has no labels")
        elif absent := sorted(everywhere - here):
            notice(
                f"the split {split} has no pictures of {some(list(map(text, absent)))}; the "
                "numbering is the same in all splits"
            )
    return replace(source, splits=splits, class_names=names)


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


def is_background(name: str) -> bool:
    return bool(_BACKGROUND.fullmatch(name))


def from_source(
    numberings: Sequence[Mapping[str, int]], used: Collection[str], notice: Callable[[str], None]
) -> dict[str, int]:
    """Keep the source's own ids where it has them. Names alone are sorted."""
    numbers: dict[str, int] = {}
    taken, clashing, odd = set(), [], False
    for numbering in numberings:
        for name, number in numbering.items():
            if name in (IGNORED, BACKGROUND) or numbers.get(name) == number:
                continue
            if name in numbers or (number >= 0 and number in taken):
                clashing.append(name)
            else:
                numbers[name] = number
                taken.add(number)
                odd |= not 0 <= number <= MAX_ID
    if clashing:
        notice(
            f"the source's files disagree on the ids of {some(sorted(set(clashing)))}. Classes are "
            "matched by name, and the first file's ids count"
        )
    if odd:
        notice(f"not all class ids are whole numbers up to {MAX_ID:,}, so they are renumbered")
        numbers = without_gaps(numbers)
    elif 0 in taken:
        notice("a class has the id 0, which readers take for the background, so 1 is added to all")
        numbers = {name: number + 1 for name, number in numbers.items()}
    others = sorted({*used, *clashing} - numbers.keys())
    if all(map(str.isdecimal, others)):
        others.sort(key=lambda name: len(name.lstrip("0")))
    return numbers | {
        name: n for n, name in enumerate(others, max(numbers.values(), default=0) + 1)
    }


def from_user(given: ClassNames, used: Collection[str]) -> dict[str, int]:
    """Number as `--class-names` says. Its lines count from 1, after any for the background."""
    keyed = given.keys and all(key.isdecimal() and int(key) <= MAX_ID for key in given.keys)
    names = [name for name in given.names if keyed or name != IGNORED]
    numbers = dict(zip(names, map(int, given.keys) if keyed else range(len(names)), strict=True))
    if names and is_background(names[0]) and names[0] not in used and not numbers[names[0]]:
        del numbers[names[0]]
    if 0 in numbers.values():
        numbers = {name: number + 1 for name, number in numbers.items()}
    if missing := sorted(set(used) - numbers.keys()):
        raise Error(f"{given.title} lacks the source's {some(missing)}. Add a line for each class.")
    return numbers


def without_gaps(numbers: Mapping[str, int]) -> dict[str, int]:
    order = sorted(numbers, key=lambda name: (numbers[name], name))
    return {name: number for number, name in enumerate(order, 1)}


def by_number(numbers: Mapping[str, int]) -> list[str]:
    """List the names so that a label is an index. A gap has an empty name."""
    names = [""] * (max(numbers.values(), default=0) + 1)
    names[0] = BACKGROUND if "background" in numbers else "background"
    for name, number in numbers.items():
        names[number] = name
    return names


def with_earlier_classes(source: Catalog, earlier: Sequence[str], *, given: bool) -> Catalog:
    """`given` says that the user has fixed the source's numbering. An empty name is a gap."""
    if not source.class_names:
        return source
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


def unite(numberings: Iterable[Sequence[str]]) -> list[str]:
    """List every class once. The first numbering is kept, and new classes follow it."""
    united: list[str] = []
    for names in numberings:
        if fits(names, united):
            united += names[len(united) :]
        else:
            known = set(united)
            united += [name for name in names if name not in known]
    return united


def fits(a: Sequence[str], b: Sequence[str]) -> bool:
    """Tell whether two numberings agree, as far as both reach."""
    return all(one == other for one, other in zip(a, b, strict=False))


def conflicts(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, str, str]]:
    """List the differences, but for those in which one side has a gap."""
    return [each for each in differences(old, new) if each[1] and each[2]]


def differences(old: Sequence[str], new: Sequence[str]) -> list[tuple[int, str, str]]:
    """List each label that stands for two classes, with both names."""
    return [(label, a, b) for label, (a, b) in enumerate(zip(old, new, strict=False)) if a != b]
