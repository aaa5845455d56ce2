"""Spelling a recipe with some options changed, as a command or a call that the user can run."""

import os
from collections.abc import Callable, Iterator, Mapping
from itertools import count
from typing import Any

from recordsmith._catalog.doubts import Changes
from recordsmith._engine.plan import Request
from recordsmith._engine.recipe import Option, Recipe, flag
from recordsmith._text import printable, shell_word


def speller(recipe: Recipe, request: Request) -> Callable[[Changes], str]:
    """Return what ends a sentence with the command, or the keywords, for some changes."""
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
        yield from (name, ("," if isinstance(value[0], str) else "x").join(map(str, value)))
    else:
        yield from (name, str(value))
