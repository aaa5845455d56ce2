"""Reading the file that `--class-names` gives."""

import json
import re
from collections import Counter
from collections.abc import Collection
from pathlib import Path

from recordsmith._errors import Error, os_errors
from recordsmith._sources.pictures.names import normalize, shown
from recordsmith._text import some

_HEADER = re.compile(r"(class|label|category)(es|s)?([ _]?names?)?|names?", re.IGNORECASE)


def read_names(path: Path, present: Collection[str]) -> list[str]:
    """Return the names by label. `present` are the classes that have pictures."""
    try:
        with os_errors(f"read --class-names {shown(path)}"):
            content = path.read_text("utf-8-sig")
    except UnicodeDecodeError:
        raise Error(f"{shown(path)} is not UTF-8 text. Save it as UTF-8.") from None
    if path.suffix.lower() == ".json" or content.lstrip().startswith("{"):
        names = list(map(normalize, _from_json(content, path)))
    else:
        names = list(filter(None, map(normalize, content.split("\n"))))
        if names and names[0] not in present and _HEADER.fullmatch(names[0]):
            raise Error(
                f"{shown(path)} starts with '{names[0]}', which looks like a header and would "
                "become class 0. Remove that line."
            )
    if twice := [name for name, count in Counter(names).items() if count > 1]:
        raise Error(f"{shown(path)} names {some(twice)} more than once. Keep one line a class.")
    return names


def _from_json(content: str, path: Path) -> list[str]:
    try:
        names = json.loads(content)
    except ValueError:
        names = None
    if isinstance(names, dict):
        names = [names.get(str(label)) for label in range(len(names))]
    if isinstance(names, list) and all(isinstance(name, str) for name in names):
        return names
    raise Error(
        f'{shown(path)} is not JSON like ["cat", "dog"] or {{"0": "cat", "1": "dog"}}. Give '
        "that, or a text file with one class a line."
    )
