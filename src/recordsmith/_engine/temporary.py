"""Scratch space for a plan that has no local output folder."""

import os
import shutil
import tempfile
import weakref
from collections.abc import Callable
from pathlib import Path
from typing import Any


class TemporaryFolder:
    """The first call makes the folder. It is deleted with this object, or by `remove`."""

    def __init__(self) -> None:
        self._path: Path | None = None
        self.remove: Callable[[], Any] = lambda: None

    def __call__(self) -> Path:
        if not self._path:
            self._path = Path(tempfile.mkdtemp(prefix="recordsmith-"))
            self.remove = weakref.finalize(self, _remove, self._path, os.getpid())
        return self._path

    def __reduce__(self) -> tuple[Any, ...]:
        return TemporaryFolder, ()  # a copy does not own the folder


def _remove(path: Path, owner: int) -> None:
    if os.getpid() == owner:
        shutil.rmtree(path, ignore_errors=True)
