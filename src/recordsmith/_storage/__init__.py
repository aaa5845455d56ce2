"""Files and folders, on this machine or in an object store."""

import os
import re

from recordsmith._errors import UsageError
from recordsmith._storage.local import LocalPlace
from recordsmith._storage.place import Place, Sink
from recordsmith._storage.remote import RemotePlace

__all__ = ["LocalPlace", "PathLike", "Place", "Sink", "place_of"]

PathLike = str | os.PathLike[str]


def place_of(path: PathLike) -> Place:
    if not isinstance(path, str | os.PathLike) or not os.fspath(path):
        raise UsageError(f"expected a path, got {path!r}")
    text = os.fspath(path)
    if re.match(r"[a-z][a-z0-9]+://", text):
        return RemotePlace.parse(text)
    shown = os.path.expanduser(text).rstrip("/") or "/"
    return LocalPlace(os.path.realpath(shown) if ".." in shown else os.path.abspath(shown), shown)
