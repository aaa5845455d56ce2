"""The ways out of a doubt: each is tried, and then spelled as a command that the user can run."""

import os
from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from itertools import count
from typing import Any

import numpy as np

from recordsmith._catalog.catalog import Catalog
from recordsmith._catalog.context import Context
from recordsmith._catalog.doubts import Changes, Doubt, Reading, explained
from recordsmith._catalog.groups import places_of
from recordsmith._engine.plan import Request
from recordsmith._engine.recipe import Option, Recipe, flag
from recordsmith._errors import Error
from recordsmith._sample.keys import CAPTION, TARGET
from recordsmith._text import printable, shell_word

SourceReader = Callable[[Context], Catalog]
_MOST_STEPS = 3
"""A remedy may answer so many doubts, one after another."""
_MOST_BAD = 0.1
"""A remedy is not offered if it leaves more bad inputs than this share, and more than one."""


def read_or_explain(
    read: SourceReader, context: Context, spell: Callable[[Changes], str]
) -> Catalog:
    """Read a source. A doubt becomes an error with a command, from `spell`, for each reading."""
    try:
        return read(context)
    except Doubt as doubt:
        raise explained(doubt, lambda each: _remedy(each, read, context, spell)) from None


def _remedy(
    reading: Reading, read: SourceReader, context: Context, spell: Callable[[Changes], str]
) -> str:
    """Spell the first changes that guess no column and leave no bad input, or the next best."""
    by_flaws: dict[tuple[bool, bool], tuple[list[str], Changes]] = {}
    for changes, guesses, source in _trials(reading, {}, read, context, _MOST_STEPS):
        bad = sum(map(len, source.faults.values()))
        few = bad <= max(_MOST_BAD * sum(map(len, source.splits.values())), 1)
        if few and ("source" not in changes or _is_worth_offering(source)):
            flaws = bool(guesses) and "label_column" in changes, bad > 0
            by_flaws.setdefault(flaws, (guesses, changes))
            if not any(flaws):
                break
    if not by_flaws:
        return ""
    guesses, changes = by_flaws[min(by_flaws)]
    conditions = (each[0].lower() + each[1:] for each in guesses)
    return ", ".join([reading.purpose, *conditions, spell(changes)])


def _is_worth_offering(source: Catalog) -> bool:
    """Tell whether another source has something to learn from, or splits that share no file."""
    if len(source.splits) > 1:
        places = [np.unique(places_of(split.files)) for split in source.splits.values()]
        return len(np.unique(np.concatenate(places))) == sum(map(len, places))
    return any(
        split.labels is not None or split.partners or split.kept.keys() & {CAPTION, TARGET}
        for split in source.splits.values()
    )


def _trials(
    reading: Reading, earlier: Changes, read: SourceReader, context: Context, steps: int
) -> Iterator[tuple[Changes, list[str], Catalog]]:
    """Yield each alternative that can be read, with the guesses that further doubts add to it."""
    for alternative in reading.alternatives if steps else ():
        changes = {**earlier, **alternative}
        of_source = {name: changes[name] for name in changes.keys() & vars(context.options)}
        quiet = context.for_trial(of_source)
        with suppress(Error):
            try:
                yield changes, [], read(quiet)
            except Doubt as further:
                for each in further.readings:
                    is_guess = further.guess or len(further.readings) > 1
                    for more, guesses, source in _trials(each, changes, read, context, steps - 1):
                        yield more, [each.purpose, *guesses] if is_guess else guesses, source


def speller(recipe: Recipe, request: Request) -> Callable[[Changes], str]:
    """Return a function that spells the recipe with some changed options, to end a sentence.

    It gives `run:` and a command or, if the recipe cannot be typed, `pass` and the keywords.
    """
    taken = request.root.name if request.root else ""
    # Each command gets a folder of its own, so that all of them can be run.
    names = (f"OUT{number if number > 1 else ''}" for number in count(1))
    outs = (name for name in names if name != taken and not os.path.exists(name))

    def spell(changes: Changes) -> str:
        values = {**vars(recipe), **changes}
        sources = _named_sources(values["source"])
        paths = [*(path for _, path in sources), values.get("class_names") or ""]
        if values.get("transform") or not all(map(_is_path, paths)):
            keywords = ", ".join(f"{name}={value!r}" for name, value in changes.items())
            return f"pass {printable(keywords)}"
        words = ["recordsmith", "build", recipe._name]
        for name, path in sources:
            typed = f"{name}={os.fspath(path)}" if name else os.fspath(path)
            words.append("./" + typed if typed.startswith("-") else typed)
        for field, details in recipe._options():
            if values[field.name] != field.default:
                words += _flags(flag(field.name), values[field.name], details)
        in_place = values.get("update") and request.published
        words += [*request.flags, "-o", str(request.root) if in_place else next(outs)]
        return "run:\n  " + " ".join(map(shell_word, words))

    return spell


def _named_sources(source: Any) -> list[tuple[str, Any]]:
    if isinstance(source, Mapping):
        return list(source.items())
    return [("", each) for each in (source if isinstance(source, list | tuple) else [source])]


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _flags(name: str, value: Any, details: Option) -> Iterator[str]:
    if value is True:
        yield name
    elif value is False:
        yield name.replace("--", "--no-", 1)
    elif details.repeat:
        for item in value:
            yield from (name, item if isinstance(item, str) else "=".join(map(str, item)))
    elif isinstance(value, list | tuple):
        yield from (name, details.separator.join(map(str, value)))
    elif str(value).startswith("-"):
        yield f"{name}={value}"
    else:
        yield from (name, str(value))
