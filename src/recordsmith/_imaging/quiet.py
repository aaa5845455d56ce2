"""Keeping Pillow's warnings about a file off standard error, on the reading thread only."""

import logging
import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager

_thread = threading.local()


def libtiff_errors() -> list[tuple[str, str]] | None:
    """Return the list that collects this thread's errors from libtiff, if it is in `quietly`."""
    return getattr(_thread, "errors", None)


class _MatchesWhileQuiet(type):
    def __subclasscheck__(cls, category: type) -> bool:
        return libtiff_errors() is not None and issubclass(category, UserWarning)


class _QuietWarning(Warning, metaclass=_MatchesWhileQuiet):
    """A filter on this category holds for one thread, which `catch_warnings` cannot do."""


@contextmanager
def quietly() -> Iterator[None]:
    if not warnings.filters or warnings.filters[0][2] is not _QuietWarning:
        warnings.simplefilter("ignore", _QuietWarning)
    _thread.errors = []
    try:
        yield
    finally:
        _thread.errors = None


for _library in "PIL.TiffImagePlugin", "tifffile":
    logging.getLogger(_library).addFilter(lambda _: libtiff_errors() is None)
