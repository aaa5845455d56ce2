"""The options of the recipes for pictures and of `repack` that have a syntax of their own."""

import re
from collections import Counter
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Any

from recordsmith._engine.recipe import option
from recordsmith._errors import UsageError
from recordsmith._text import printable, some

Pairs = Mapping[Any, Any] | str | Sequence[str | tuple[Any, Any]]
_TYPES: dict[object, str] = {None: "", int: ":int", float: ":float", str: ":text"}
_TYPES |= {name[1:]: name for name in _TYPES.values() if name}


def pairs_option(help: str, metavar: str, parse: Callable[[Any], Any]) -> Pairs:
    return option((), help, metavar=metavar, parse=parse, repeat=True)


def group_copies_option() -> bool:
    return option(True, "Keep equal and near-same pictures out of different splits.")


def group_from_option() -> str | None:
    return option(
        None,
        "Pictures of one folder, or with one value of a pattern's group, stay in one holdout or "
        "fold. [default: subfolders, clips and Roboflow's copies]",
        metavar="folder|REGEX|none",
        parse=parse_group_from,
    )


def group_column_option(what: str) -> str | None:
    return option(
        None,
        f"{what} whose value, such as a patient, stays in one split. [default: found by its name]",
        metavar="NAME|none",
        parse=str,
    )


def parse_group_from(value: Any) -> str:
    return parse_path_rule(value, ("folder", "none"))


def parse_path_rule(value: Any, words: Sequence[str]) -> str:
    """Return one of the words, or a pattern with one group."""
    rule = str(value.pattern if isinstance(value, re.Pattern) else value)
    try:
        groups = re.compile(rule).groups
    except re.error as error:
        raise ValueError(f"{rule!r} is no regular expression: {error}") from None
    if rule not in words and groups != 1:
        pattern = r"a pattern with one group, like '(\w+)_\d'"
        raise ValueError(f"expected {', '.join(words)} or {pattern}, got {rule!r}")
    return rule


def pair_items(value: Any) -> Iterable[Any]:
    """Give the items of a repeatable option. Each is a pair, or text such as `OLD=NEW`."""
    if isinstance(value, str):
        return [value]
    return value.items() if isinstance(value, Mapping) else list(value)


def parse_holdouts(value: Any) -> tuple[tuple[str, float], ...]:
    """Return sorted pairs, so that the order of the flags does not matter."""
    shares: dict[str, float] = {}
    for item in pair_items(value):
        typed = item if isinstance(item, str) else "=".join(map(str, item))
        match = re.fullmatch(r"([a-z][a-z0-9_-]{0,63})=(0?\.\d+|\d(\.\d+)?e-\d+)", typed.lower())
        if not match or not float(match[2]):
            raise ValueError(
                f"expected a name and a share between 0 and 1, like validation=0.1, got {item!r}"
            )
        if match[1] in shares or re.fullmatch(r"train|fold\d+", match[1]):
            raise ValueError(f"the name {match[1]} is taken; choose another")
        shares[match[1]] = float(match[2])
    if sum(shares.values()) > 1 - 1e-9:
        raise ValueError("the shares leave nothing for train; they must add up to less than 1")
    return tuple(sorted(shares.items()))


def parse_columns(value: str | Iterable[object] | Mapping[str, Any]) -> tuple[str, ...]:
    """Each is `NAME` or `NAME:TYPE`. A mapping gives each name its type."""
    if isinstance(value, Mapping):
        if odd := [kind for kind in value.values() if kind not in _TYPES]:
            raise ValueError(f"a column's type is int, float or text, not {odd[0]!r}")
        value = [f"{name}{_TYPES[kind]}" for name, kind in value.items()]
    names = [str(name).strip() for name in (value.split(",") if isinstance(value, str) else value)]
    if not all(name and name.isprintable() for name in names):
        raise ValueError(f"expected names like age,site, got {value!r}")
    return tuple(sorted(set(names)))


def parse_renames(value: Any) -> tuple[tuple[str, str], ...]:
    names: dict[str, str] = {}
    for item in pair_items(value):
        old, new = item.partition("=")[::2] if isinstance(item, str) else map(str, item)
        if not (old and new and new.isprintable()):
            raise ValueError(f"expected OLD=NEW, got {item!r}")
        if names.setdefault(old, new) != new:
            raise ValueError(f"{old!r} is given two names")
    return tuple(sorted(names.items()))


def check_renames(names: Mapping[str, str], keys: set[str]) -> None:
    if unknown := sorted(names.keys() - keys):
        raise UsageError(
            f"--rename: the records have no {some(unknown)}, only {some(sorted(keys), 30)}"
        )
    for name, uses in Counter(names.get(key, key) for key in keys).most_common(1):
        if uses > 1:
            raise UsageError(f"--rename: two keys would be called {printable(name)}")
