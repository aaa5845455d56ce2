"""The errors that a user can cause."""

from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from types import ModuleType

_WINDOWS_IN_USE = (5, 32)
"""Windows says "access is denied" or "sharing violation" of a file that is open elsewhere."""


class Error(Exception):
    """The input, the options or the machine is at fault. The message says what to do."""

    __module__ = "recordsmith"


class UsageError(Error, ValueError):
    """An option that is wrong whatever the data: the command exits with status 2."""


class NoSuchRecordError(Error, IndexError):
    """An index past either end of a data set."""


def drop_frames(error: BaseException) -> None:
    """Free what an error's frames hold, before a `contextmanager` raises another in its place.

    Since Python 3.12 they form a cycle there, and would keep pixels until garbage is collected.
    """
    error.__traceback__ = None


@contextmanager
def os_errors(doing: str) -> Iterator[None]:
    """Turn the system's refusal into an `Error` that starts "cannot `doing`"."""
    try:
        yield
    except OSError as error:
        in_use = getattr(error, "winerror", None) in _WINDOWS_IN_USE
        reason = f"{error.strerror or error}"
        advice = f"{reason.rstrip('.')}. Close the program that has it open, if any, and run again."
        raise Error(f"cannot {doing}: {advice if in_use else reason}") from error


def import_extra(module: str, extra: str, purpose: str) -> ModuleType:
    """Import a module that only one of the package's extras installs."""
    try:
        return import_module(module)
    except ImportError as error:
        raise Error(
            f"{purpose} needs {module.partition('.')[0]}. Install it from recordsmith's source "
            f"folder with: pip install '.[{extra}]'"
        ) from error
