"""The errors that a user can cause."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType


class Error(Exception):
    """The input, the options or the machine is at fault. The message says what to do."""

    __module__ = "recordsmith"


class UsageError(Error, ValueError):
    """An option that is wrong whatever the data: the command exits with status 2."""


class NoSuchRecordError(Error, IndexError):
    """An index past either end of a data set."""


@contextmanager
def os_errors(doing: str) -> Iterator[None]:
    """Turn the system's refusal into an `Error` that starts "cannot `doing`"."""
    try:
        yield
    except OSError as error:
        raise Error(f"cannot {doing}: {error.strerror or error}") from error


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import a module that only one of the package's extras installs."""
    try:
        return import_module(module)
    except ImportError as error:
        raise Error(
            f"{purpose} needs {module.partition('.')[0]}. Install it from recordsmith's source "
            f"folder with: pip install '.[{extra}]'"
        ) from error
