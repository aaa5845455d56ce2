"""`label_map.pbtxt`, the protobuf text in which the Object Detection API keeps its classes."""

import codecs
import re
from collections.abc import Sequence

_FIELD = re.compile(
    r"""#.*|(\w+)\s*:\s*(?:(-?\d+)|"((?:[^"\\\n]|\\.)*+)"|'((?:[^'\\\n]|\\.)*+)')|([{}])"""
)
_START = re.compile(r"(?:\s|#.*+)*+item\s*:?\s*{")


def write_label_map(class_names: Sequence[str]) -> bytes:
    """List each class under its number. Number 0 is the background, and an empty name a gap."""
    items = (
        f'item {{\n  id: {number}\n  name: "{_escaped(name)}"\n}}\n'
        for number, name in enumerate(class_names)
        if number and name
    )
    return "".join(items).encode()


def read_label_map(text: str) -> list[tuple[str, str]]:
    """Return each item's id and name, or nothing if the text is no label map."""
    pairs, depth = [], 0
    item: dict[str, str] = {}
    for key, *values, brace in _FIELD.findall(text) if _START.match(text) else ():
        depth += (brace == "{") - (brace == "}")
        if key and depth == 1:
            item[key] = codecs.escape_decode("".join(values), "replace")[0].decode(errors="replace")
        elif brace == "}" and not depth:
            pairs.append((item.get("id", ""), item.get("display_name") or item.get("name", "")))
            item = {}
    return pairs


def _escaped(name: str) -> str:
    return "".join(map(_escaped_character, name))


def _escaped_character(char: str) -> str:
    if char in '"\\':
        return "\\" + char
    return char if char.isprintable() else "".join(f"\\{byte:03o}" for byte in char.encode())
