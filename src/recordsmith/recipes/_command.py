"""Spelling a recipe with some options changed, as a command or a call that the user can run."""

import os
from collections.abc import Iterator, Mapping
from itertools import count
from typing import Any

from recordsmith._engine.recipe import Option, Recipe, flag
from recordsmith._text import printable, shell_word


def free_names(taken: str) -> Iterator[str]:
    """Yield OUT, OUT2 and so on, so that each printed command has an output folder of its own."""
    names = (f"OUT{number if number > 1 else ''}" for number in count(1))
    return (name for name in names if name != taken and not os.path.exists(name))


def spelled(recipe: Recipe, outs: Iterator[str], changes: Mapping[str, Any]) -> str:
    """Return the end of a sentence."""
    values = {**vars(recipe), **changes}
    sources = values["source"] if isinstance(values["source"], Mapping) else {"": values["source"]}
    if not all(map(_is_path, [*sources.values(), values.get("class_names") or ""])):
        keywords = ", ".join(f"{name}={value!r}" for name, value in changes.items())
        return f"pass {printable(keywords)}"
    words = ["recordsmith", "build", recipe._name]
    for name, path in sources.items():
        typed = f"{name}={os.fspath(path)}" if name else os.fspath(path)
        words.append("./" + typed if typed.startswith("-") else typed)
    for field, details in recipe._options():
        if values[field.name] != field.default:
            words += _flags(flag(field.name), values[field.name], details)
    return "run:\n  " + " ".join(map(shell_word, [*words, "-o", next(outs)]))


def _is_path(value: object) -> bool:
    return isinstance(value, str | os.PathLike)


def _flags(name: str, value: Any, details: Option) -> Iterator[str]:
    if value is True:
        yield name
    elif details.repeat:
        for item in value:
            yield from (name, item if isinstance(item, str) else "=".join(map(str, item)))
    elif isinstance(value, list | tuple):
        yield from (name, ("," if isinstance(value[0], str) else "x").join(map(str, value)))
    else:
        yield from (name, str(value))
