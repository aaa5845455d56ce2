"""Choosing files by `--include` and `--exclude`."""

import fnmatch
import re
from collections.abc import Sequence
from functools import cached_property

from recordsmith._catalog.names import normalize
from recordsmith._storage.system import path_text


class Selection:
    """A glob's `*` also crosses folders. It may match a file, or any folder above it."""

    def __init__(self, include: Sequence[str], exclude: Sequence[str]) -> None:
        self.include, self.exclude = include, exclude

    def __bool__(self) -> bool:
        return bool(self.include or self.exclude)

    def excludes(self, name: bytes) -> bool:
        return bool(self.exclude) and _matches(self._excluded, name)

    def includes(self, name: bytes) -> bool:
        return not self.include or _matches(self._included, name)

    def admits(self, name: bytes) -> bool:
        return self.includes(name) and not self.excludes(name)

    @cached_property
    def _included(self) -> re.Pattern[str]:
        return _compiled(self.include)

    @cached_property
    def _excluded(self) -> re.Pattern[str]:
        return _compiled(self.exclude)


def literal(name: bytes) -> str:
    """Return the glob that matches just this name."""
    return re.sub(r"([*?[])", r"[\1]", path_text(name))


def _compiled(globs: Sequence[str]) -> re.Pattern[str]:
    forms = set()
    for glob in globs:
        plain = normalize(glob).removeprefix("./").strip("/")
        for form in plain, plain.replace("**/", ""):
            # Names are matched with a leading "/", so that */masks/* finds masks/ at the top too.
            anywhere = "/" not in glob.rstrip("/")
            start = "" if form.startswith("*") else "*/" if anywhere else "/"
            forms |= {start + form, f"{start}{form}/*"}
    return re.compile("|".join(map(fnmatch.translate, forms)))


def _matches(pattern: re.Pattern[str], name: bytes) -> bool:
    return bool(pattern.match("/" + normalize(name.decode(errors="surrogateescape"))))
