"""Ultralytics' YAML file for class maps: the masks' folder, names, splits and `label_mapping`."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from recordsmith._catalog.annotated.documents import MAX_YAML_BYTES, Broken, content, parse_yaml
from recordsmith._catalog.annotated.project import Entry, Project
from recordsmith._catalog.annotated.tree import Tree
from recordsmith._catalog.names import base, normalize, raw, shown
from recordsmith._errors import Error
from recordsmith._formats.masks.values import IGNORE
from recordsmith._formats.yolo.data_yaml import DataYaml, read_splits
from recordsmith._text import some

_KEYS = re.compile(rb"""(?<![^\r\n{\xbf])["']?(masks_dir|label_mapping|names)["']?\s*:""")
"""One of these keys starts a line, perhaps after a byte order mark, or the whole map."""
_IGNORED = ("ignore_label", "", "null", "~")
_NUMBER = re.compile(r"-?\d{1,9}")


@dataclass(frozen=True)
class MaskSettings:
    name: bytes = b""
    """The YAML file has this name, which is empty if the source has none."""
    folder: bytes = b""
    """In a picture's path, this takes the place of `images` to give its mask's."""
    mapping: Mapping[int, int] = field(default_factory=dict)
    names: Mapping[int, str] = field(default_factory=dict)
    """These are for the values after the `mapping`."""

    def holds_mask(self, name: bytes) -> bool:
        return b"/%s/" % self.folder in b"/" + name

    def listed(self, tree: Tree, project: Project) -> list[Entry]:
        """Return an entry for each picture that the file puts into a split."""
        if not self.name:
            return []
        file = tree.side_files(b".yaml", b".yml")[self.name]
        values = parse_yaml(next(file.read()), tree.encoding)
        return read_splits([DataYaml(self.name, values, tree)], project)


def read_settings(tree: Tree) -> MaskSettings:
    """Read the YAML file that describes the data. One that names the masks' folder comes first."""
    found = []
    named = tree.documents(b".yaml", b".yml") if tree.is_partly_chosen else {}
    for name, file in (named or tree.side_files(b".yaml", b".yml")).items():
        try:
            if file.sizes[0] <= MAX_YAML_BYTES and _KEYS.search(
                data := content(file, MAX_YAML_BYTES)
            ):
                values = parse_yaml(data, tree.encoding)
                if isinstance(values, dict) and values.keys() & {"train", "val", "test"}:
                    found.append(_settings(name, values))
        except Broken as error:
            raise Error(f"{shown(name)}: {error}") from None
    found = [each for each in found if each.folder or each.mapping] or found
    found = [each for each in found if base(each.name).startswith(b"data")] or found
    if len(found) > 1 and (found[0].folder or found[0].mapping):
        titles = some([shown(each.name) for each in found])
        raise Error(f"any of {titles} could describe the masks; give one of them as SOURCE")
    return found[0] if len(found) == 1 else MaskSettings()


def _settings(name: bytes, values: dict[str, Any]) -> MaskSettings:
    folder, names = values.get("masks_dir", ""), values.get("names", {})
    if not isinstance(folder, str):
        raise Broken("masks_dir is not the name of a folder")
    names = {str(n): each for n, each in enumerate(names)} if isinstance(names, list) else names
    mapping = values.get("label_mapping", "")
    mapping = _by_number({} if mapping in _IGNORED else mapping, "label_mapping")
    for old, new in mapping.items():
        if new not in _IGNORED and not (_NUMBER.fullmatch(new) and 0 <= int(new) <= IGNORE):
            raise Broken(f"label_mapping gives {old} neither a number up to 255 nor ignore_label")
    return MaskSettings(
        name,
        raw(folder).replace(b"\\", b"/").removeprefix(b"./").strip(b"/"),
        {old: IGNORE if new in _IGNORED else int(new) for old, new in mapping.items()},
        {number: normalize(each) for number, each in _by_number(names, "names").items()},
    )


def _by_number(values: Any, key: str) -> dict[int, str]:
    if not isinstance(values, dict) or not all(
        _NUMBER.fullmatch(number) and isinstance(each, str) for number, each in values.items()
    ):
        raise Broken(f"{key} is not a map from numbers to plain values")
    return {int(number): each for number, each in values.items()}
