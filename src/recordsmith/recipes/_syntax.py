"""Parsers of the options that several recipes share. Each takes typed text or a Python value."""

import codecs
import io
import os
import re
from collections.abc import Iterable, Mapping, Sequence
from string import Formatter
from typing import Any

from recordsmith._catalog.splits import SPLIT_NAME
from recordsmith._errors import UsageError
from recordsmith._frames import is_frame
from recordsmith._text import brief, printable

_NAME_FIELDS = ("split", "shard", "shards", "count")
_NOT_RECORD_FILES = ("recordsmith.json", "dataset_info.json", "features.json", "skipped.csv")


def parse_sources(value: Any) -> Any:
    """Return one source, or a dict with one for each split. A list holds `NAME=SOURCE` words."""
    if isinstance(value, list | tuple) and len(value) == 1:
        (value,) = value
    if isinstance(value, list | tuple) or _split_and_source(value):
        words = [value] if isinstance(value, str) else value
        pairs = [pair for pair in map(_split_and_source, words) if pair]
        if len(pairs) < len(words):
            raise UsageError("give one source, or one for each split, as in train=A test=B")
    elif isinstance(value, Mapping):
        pairs = [(str(name), source) for name, source in value.items()]
    else:
        return parse_source(value)
    sources = {name.lower(): parse_source(source) for name, source in pairs}
    if not pairs or len(sources) < len(pairs):
        raise UsageError("give each split one source")
    if odd := [name for name in sources if not SPLIT_NAME.fullmatch(os.fsencode(name))]:
        raise UsageError(f"'{printable(odd[0])}' cannot name a split; use a-z, 0-9, - and _")
    return sources


def parse_source(value: Any) -> Any:
    # An empty path, such as an unset shell variable gives, would mean the current folder.
    if is_frame(value) or (isinstance(value, str | os.PathLike) and os.fspath(value)):
        return value
    raise UsageError(f"the source must be a name or a path, or a data frame, not {brief(value)}")


def _split_and_source(word: object) -> tuple[str, str] | None:
    match = isinstance(word, str) and re.fullmatch(r"([\w-]+)=(.*)", word, re.DOTALL)
    # A path that exists is never cut, nor is one whose first folder or archive does.
    exists = match and os.path.exists(match[0].replace(os.sep, "/").split("/")[0])
    return (match[1], match[2]) if match and not exists else None


def parse_globs(value: Any) -> tuple[str, ...]:
    globs = [value] if isinstance(value, str | os.PathLike) else list(value)
    if not all(globs):
        raise ValueError("expected a pattern such as '*/masks/*', got an empty one")
    return tuple(sorted({os.fsdecode(glob) for glob in globs}))


def parse_encoding(value: Any) -> str:
    try:
        io.TextIOWrapper(io.BytesIO(), value)
    except LookupError:
        raise ValueError(f"expected a name such as cp1252 or utf-16, got {value!r}") from None
    return "utf-8-sig" if codecs.lookup(value).name == "utf-8" else str(value)


def parse_label_column(value: Any) -> str | tuple[str, ...]:
    if isinstance(value, str) or not isinstance(value, Iterable):
        return str(value)
    names = tuple(map(str, value))
    if not names:
        raise ValueError("expected one column or more")
    return names if len(names) > 1 else names[0]


def parse_class_names(value: Any) -> str | tuple[str, ...] | dict[Any, Any]:
    if isinstance(value, str | os.PathLike):
        return str(os.fspath(value))
    if isinstance(value, set | frozenset):
        raise ValueError("a set has no order; give a list")
    return dict(value) if isinstance(value, Mapping) else tuple(map(str, value))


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


def parse_renames(value: Any) -> tuple[tuple[str, str], ...]:
    names: dict[str, str] = {}
    for item in pair_items(value):
        old, new = item.partition("=")[::2] if isinstance(item, str) else map(str, item)
        if not (old and new and new.isprintable()):
            raise ValueError(f"expected OLD=NEW, got {item!r}")
        if names.setdefault(old, new) != new:
            raise ValueError(f"{old!r} is given two names")
    return tuple(sorted(names.items()))


def parse_file_names(value: Any) -> str:
    """Check a template for the names of record files."""
    template = str(value)
    for _, name, spec, _ in Formatter().parse(template):
        if name is not None and (name not in _NAME_FIELDS or "{" in (spec or "")):
            raise ValueError(
                f"the fields are {{split}}, {{shard}}, {{shards}} and {{count}}, not {{{name}}}"
            )
    example = template.format(split="train", shard=0, shards=1, count=1)
    hidden = any(not part or part.startswith(".") for part in example.split("/"))
    if hidden or "\\" in example or not example.isprintable() or example in _NOT_RECORD_FILES:
        raise ValueError(f"{example!r} cannot name a record file inside the output folder")
    return template
