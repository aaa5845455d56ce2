"""The base of every recipe, and how a recipe declares its options."""

import inspect
import os
import textwrap
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from dataclasses import Field, dataclass, field, fields
from numbers import Integral
from typing import TYPE_CHECKING, Any, ClassVar, Literal, TypeVar, cast, get_args, get_origin

from recordsmith._engine.plan import Plan, Request
from recordsmith._errors import UsageError
from recordsmith._storage import PathLike

if TYPE_CHECKING:
    from recordsmith._loader.dataset import Dataset

T = TypeVar("T")
Topic = Literal[
    "Source", "Labels", "Annotations", "Masks", "Pictures", "Records", "Splits", "Output", "Running"
]
"""The headings of a recipe's help, in their order."""


@dataclass(frozen=True)
class Option:
    """All that the command line, its help and the manifest need beyond a field's type."""

    help: str
    topic: Topic
    metavar: str | None = None
    between: tuple[int, int] | None = None
    """The bounds of a whole number, inclusive."""
    parse: Callable[[Any], Any] | None = None
    """Turns what was typed or passed into the stored value, or raises ValueError."""
    repeat: bool = False
    """The flag may be given many times; `parse` gets them all."""
    nargs: int = 1
    separator: str = ","
    """What is typed between the items of a value that is a sequence."""
    shapes_bytes: bool = True
    """False for a mere limit, and for a path, whose content is in the fingerprint."""
    in_effect: Callable[[Any], Any] | None = None
    """Gives the recipe's value of an option whose default depends on its other options."""


def option(default: T, help: str, *, topic: Topic = "Records", **details: Any) -> T:
    """Declare a keyword of the recipe that is also a flag. `details` are the fields of `Option`."""
    declared = Option(help, topic, **details)
    return field(default=default, kw_only=True, metadata={"option": declared})


def seed_option(default: int, help: str, *, topic: Topic = "Records") -> int:
    return option(default, help, topic=topic, metavar="N", between=(0, 2**32 - 1))


def flag(name: str) -> str:
    return "--" + name.replace("_", "-")


@dataclass(frozen=True)
class Recipe(ABC):
    """A recipe knows what is in the records. Its fields are its source, then its options."""

    _name: ClassVar[str]
    """The word that is typed after `recordsmith build`."""
    _about: ClassVar[str]
    """The docstring without the options, which the command lists in its own way."""
    _takes: ClassVar[tuple[str, ...]] = ("shards", "compression")
    """Which of a build's keywords `shards`, `compression` and `on_error` apply."""
    _tfrecord: ClassVar[bool] = True
    """False for the second kind of file, a bare array, whose rows the chunks hold."""
    _inherits: ClassVar[tuple[str, ...]] = ()
    """The options that the source may set, whose values only `Plan.inherited` tells."""
    _many_sources: ClassVar[bool] = False
    _script_flags: ClassVar[dict[str, str]] = {}
    """The flags for "source" and "out" of the script that the recipe replaces."""

    source: Any

    def __init_subclass__(cls) -> None:
        """Explain each option in the class's own help."""
        declared: dict[str, Any] = {}
        for each in reversed(cls.__mro__):
            declared |= vars(each).get("__dataclass_fields__", {})
        declared |= {name: one for name, one in vars(cls).items() if isinstance(one, Field)}
        cls._about = inspect.cleandoc(cls.__doc__ or "")
        lines = [
            textwrap.fill(f"{name}: {one.metadata['option'].help}", 92, subsequent_indent="    ")
            for name, one in declared.items()
            if "option" in one.metadata
        ]
        cls.__doc__ = "\n".join([cls._about, "", *lines]).strip()

    def __post_init__(self) -> None:
        source = self.source
        # An empty path, such as an unset shell variable gives, would mean the current folder.
        is_path = isinstance(source, str | os.PathLike) and os.fspath(source)
        if fields(self)[0].type == PathLike and not is_path:
            raise UsageError(f"the source must be a name or a path, not {source!r}")
        for declared, details in self._options():
            value = getattr(self, declared.name)
            if value is not None or declared.default is not None:
                try:
                    object.__setattr__(self, declared.name, _checked(value, declared, details))
                except (TypeError, ValueError) as error:
                    raise UsageError(f"{flag(declared.name)}: {error}") from None

    @abstractmethod
    def _plan(self, request: Request) -> Plan:
        """Look at the source and raise any error that can be known before writing."""

    @classmethod
    def _options(cls) -> Iterator[tuple[Field[Any], Option]]:
        for declared in fields(cls):
            if "option" in declared.metadata:
                yield declared, cast(Option, declared.metadata["option"])

    def _recorded(self) -> dict[str, Any]:
        """Return the options that shape the bytes, with the values that take effect."""
        return {
            one.name: how.in_effect(self) if how.in_effect else getattr(self, one.name)
            for one, how in self._options()
            if how.shapes_bytes
        }

    def open(self, split: str | Sequence[str] = "train", *, decode: bool = True) -> "Dataset":
        """Give a data set whose records are made when they are read.

        `split` and `decode` are as in `recordsmith.open`.
        """
        from recordsmith._engine.ondemand import open_on_demand  # a build needs no reader

        if not self._tfrecord:
            raise UsageError(f"{self._name} writes an array, not records, so it cannot be opened")
        return open_on_demand(self._plan, self._recorded(), split, decode)


def _checked(value: Any, declared: Field[Any], details: Option) -> Any:
    if details.parse:
        return details.parse(value)
    if details.between:
        low, high = details.between
        if not isinstance(value, Integral) or not low <= int(value) <= high:
            raise ValueError(f"expected a whole number from {low:,} to {high:,}, got {value!r}")
        return int(value)
    if (allowed := choices(declared)) and value not in allowed:
        raise ValueError(f"expected one of {', '.join(map(str, allowed))}, got {value!r}")
    return bool(value) if declared.type is bool else value


def choices(declared: Field[Any]) -> tuple[Any, ...]:
    """Return the values of a field typed `Literal[...]` or `Literal[...] | None`."""
    for part in (declared.type, *get_args(declared.type)):
        if get_origin(part) is Literal:
            return get_args(part)
    return ()
