"""Numbering the classes of objects from 1, since 0 is the background."""

import re
from collections.abc import Callable, Collection, Mapping, Sequence

from recordsmith._errors import Error
from recordsmith._sources.annotated.objects import BACKGROUND, IGNORED
from recordsmith._sources.pictures.namesfile import ClassNames
from recordsmith._text import some

MAX_ID = 100_000
_BACKGROUND = re.compile(r"_*(back_?ground|bg)_*", re.IGNORECASE)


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
