"""Choosing files by `--include` and `--exclude`."""

import fnmatch
import re
from collections.abc import Collection, Iterator, Sequence
from difflib import get_close_matches
from functools import cached_property, partial

from recordsmith._catalog.context import Context
from recordsmith._catalog.doubts import Doubt
from recordsmith._catalog.names import normalize, parent, shown
from recordsmith._storage.system import path_text
from recordsmith._text import caseless, some

RANGE = re.compile(r"{(\d{1,18})\.\.(\d{1,18})}")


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


def without_ranges(pattern: str) -> Iterator[str]:
    """Yield the globs that match just what a pattern such as `{000..011}.tar` does."""
    if not (found := RANGE.search(pattern)):
        yield pattern
        return
    number, last = sorted(map(int, found.groups()))
    while number <= last:
        digits = f"{number:0{min(map(len, found.groups()))}}"
        free = max(
            n for n in range(len(digits)) if number % 10**n == 0 and number + 10**n <= last + 1
        )
        block = digits[: len(digits) - free] + "[0-9]" * free
        yield from without_ranges(pattern[: found.start()] + block + pattern[found.end() :])
        number += 10**free


def refuse_near_misses(names: Collection[bytes], title: str, context: Context) -> None:
    """Raise if a glob matches none of a source's paths, but would if it were spelled otherwise."""
    for option in "include", "exclude":
        globs = getattr(context.options, option)
        for glob in globs if names else ():
            if _matches_any(glob, names):
                continue
            problem = f"--{option} '{shown(glob)}' matches nothing in {title}"
            # Among the sources of several splits, a glob may be meant for just another one.
            mend = partial(_meant, names=names, misspelt=not context.split)
            if meant := list(filter(None, map(mend, glob.split(",")))):
                others = [each for each in globs if each != glob]
                raise Doubt(
                    problem, f"If you mean {some(meant)}", {option: [*others, *meant]}
                ).otherwise("To do without it", {option: others})
            context.remark(f"Nothing in {title} matches --{option} '{shown(glob)}'")


def _matches_any(glob: str, names: Collection[bytes]) -> bool:
    return any(map(Selection([glob], ()).includes, names))


def _meant(glob: str, names: Collection[bytes], *, misspelt: bool) -> str | None:
    """Mend a glob's letter case, slashes or start, or a slip in the name of a folder."""
    parts = re.split(r"[/\\]", glob.strip(" '\""))
    folders = {part for folder in set(map(parent, names)) for part in folder.split(b"/") if part}
    known = {caseless(path_text(name)): literal(name) for name in sorted(folders)}
    mended = [known.get(caseless(part), part) for part in parts]
    for at, part in enumerate(map(caseless, parts)):
        if misspelt and part not in known and not re.search(r"[*?[\d]", part):
            mended[at] = known.get("".join(get_close_matches(part, known, 1, 0.8)), mended[at])
    any_case = re.sub(r"\[.*?]|[A-Za-z]", _in_either_case, "/".join(mended))
    # A path may have been typed from above the source, or from below its top.
    shorter = ["/".join(mended[at:]) for at in range(1, len(mended)) if mended[at] not in "*"]
    from_above = shorter if caseless(parts[0]) not in known and "*" not in parts[0] else []
    whole = "/".join(mended)
    likely = [whole, any_case, "*/" + whole.lstrip("/"), *from_above]
    if whole.startswith("."):
        likely.append("*" + whole)
    return next((each for each in likely if each and _matches_any(each, names)), None)


def _in_either_case(match: re.Match[str]) -> str:
    return f"[{match[0].lower()}{match[0].upper()}]" if len(match[0]) == 1 else match[0]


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
