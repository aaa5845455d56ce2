"""The syntax of the options that say where pictures and their labels are."""

import codecs
import io
import os
import re
from collections.abc import Iterable, Mapping
from typing import Any

from recordsmith._catalog.path_labels import BY_FOLDER
from recordsmith._catalog.splits import SPLIT_NAME
from recordsmith._errors import UsageError
from recordsmith._frames import is_frame
from recordsmith._text import brief, printable
from recordsmith.recipes._general_options import parse_path_rule


def parse_sources(value: Any) -> Any:
    """Return one source, or a dict with one for each split. A list holds `NAME=SOURCE` words."""
    if isinstance(value, list | tuple) and len(value) == 1:
        (value,) = value
    if isinstance(value, list | tuple) or _named(value):
        words = [value] if isinstance(value, str) else value
        pairs = [pair for pair in map(_named, words) if pair]
        if len(pairs) < len(words):
            raise UsageError("give one source, or one for each split, as in train=A test=B")
    elif isinstance(value, Mapping):
        pairs = [(str(name), source) for name, source in value.items()]
    else:
        return one_source(value)
    sources = {name.lower(): one_source(source) for name, source in pairs}
    if not pairs or len(sources) < len(pairs):
        raise UsageError("give each split one source")
    if odd := [name for name in sources if not SPLIT_NAME.fullmatch(os.fsencode(name))]:
        raise UsageError(f"'{printable(odd[0])}' cannot name a split; use a-z, 0-9, - and _")
    return sources


def one_source(value: Any) -> Any:
    # An empty path, such as an unset shell variable gives, would mean the current folder.
    if is_frame(value) or (isinstance(value, str | os.PathLike) and os.fspath(value)):
        return value
    raise UsageError(f"the source must be a name or a path, or a data frame, not {brief(value)}")


def _named(word: object) -> tuple[str, str] | None:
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


def parse_label_from(value: Any) -> str:
    return parse_path_rule(value, BY_FOLDER)


def parse_separator(value: Any) -> str:
    if not isinstance(value, str) or not value:
        raise ValueError(f"expected text such as '|', got {value!r}")
    return value


def parse_class_names(value: Any) -> str | tuple[str, ...] | dict[Any, Any]:
    if isinstance(value, str | os.PathLike):
        return str(os.fspath(value))
    if isinstance(value, set | frozenset):
        raise ValueError("a set has no order; give a list")
    return dict(value) if isinstance(value, Mapping) else tuple(map(str, value))
