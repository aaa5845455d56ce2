"""Ultralytics' YAML file that describes a data set, whether of label files or of masks."""

import posixpath
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any

from recordsmith._catalog.annotated import Entry, Project
from recordsmith._catalog.annotated.documents import (
    MAX_YAML_BYTES,
    Broken,
    content,
    parse_yaml,
    stopping_at,
)
from recordsmith._catalog.annotated.splits import listed_pictures
from recordsmith._catalog.annotated.tree import Tree
from recordsmith._catalog.names import base, normalize, parent, raw, shown, suffix
from recordsmith._catalog.splits import is_split_word, name_splits, plain_splits, split_in
from recordsmith._errors import Error
from recordsmith._sample.keys import IGNORE
from recordsmith._storage.files import Files
from recordsmith._text import some, whole_number

_MASK_KEYS = re.compile(rb"""(?<![^\r\n{\xbf])["']?(masks_dir|label_mapping|names)["']?\s*:""")
"""A key about masks that starts a line, perhaps after a byte order mark, or the whole map."""
_IGNORED = ("ignore_label", "", "null", "~")
_NO_PATH = ("", "null", "none", "~", "false", "true")


@dataclass(frozen=True)
class DataYaml:
    """A source's YAML file, whose values are all texts, lists and dicts."""

    name: bytes
    values: dict[str, Any]
    tree: Tree

    def by_number(self, key: str, *, signed: bool) -> dict[int, str]:
        """Read a list or a map of texts, such as `names`. A map's keys may be `signed`."""
        own = self.values.get(key, {})
        pairs = list(own.items() if isinstance(own, dict) else enumerate(own))
        form = r"-?\d{1,9}" if signed else r"\d{1,9}"
        plain = all(re.fullmatch(form, str(n)) and isinstance(each, str) for n, each in pairs)
        if isinstance(own, str) or not plain:
            raise Broken(f"{key} is neither a list of plain values nor a map from numbers to them")
        return {int(number): normalize(each) for number, each in pairs}

    def agrees_with(self, other: "DataYaml", *keys: str) -> bool:
        def flat(value: Any) -> Any:
            """Aliases can nest without end, so only two levels count."""
            if isinstance(value, str | None):
                return value
            items = value.items() if isinstance(value, dict) else enumerate(value)
            return {str(k): v if isinstance(v, str) or are_texts(v) else None for k, v in items}

        return all(flat(self.values.get(key)) == flat(other.values.get(key)) for key in keys)

    def listed(self) -> list[Entry]:
        """Return an entry for each picture of each split, and a bad one for what is missing."""
        found: dict[bytes, list[Entry]] = defaultdict(list)
        for key in sorted(plain_splits(map(raw, self.values))):
            paths = self.values[key.decode(errors="surrogateescape")]
            for path in paths if isinstance(paths, list) else [paths]:
                if not isinstance(path, str) or path.lower() in _NO_PATH:
                    continue
                if entries := self._pictures_at(path):
                    found[key] += entries
                elif is_split_word(key) and not self._is_boilerplate(key, path):
                    problem = f"has it as {shown(key)}, but there is no picture there"
                    found[key].append(
                        Entry(raw(path), self.name).bad(f"{shown(self.name)} {problem}")
                    )
        splits = name_splits(found)
        return [entry._replace(split=splits[key]) for key, own in found.items() for entry in own]

    def _pictures_at(self, path: str) -> list[Entry]:
        """Look under the key `path`, then beside the YAML, and then for ever shorter endings."""
        typed, here, top = (
            raw(path).replace(b"\\", b"/"),
            parent(self.name),
            self.values.get("path"),
        )
        parts = typed.rstrip(b"/").split(b"/")
        tries = [posixpath.join(here, raw(top), typed)] if isinstance(top, str) else []
        tries += [up + b"/".join(parts[at:]) for at in range(len(parts)) for up in (here, b"")]
        # Of another machine's val/images, the bare ending `images` would be all splits.
        word = next(filter(None, map(split_in, parts[:-3:-1])), None)
        for name in map(posixpath.normpath, tries[:200]):
            if suffix(name) == b".txt" and (file := self.tree.side_file(name)):
                return listed_pictures(name, file, self.tree)
            if word and not split_in(name):
                continue
            if found := self.tree.whole.under(b"" if name == b"." else name + b"/"):
                return [Entry(picture, self.name) for picture in found.names.tolist()]
        return []

    def _is_boilerplate(self, key: bytes, path: str) -> bool:
        """Roboflow names a folder for each held-out split, also for one that it did not export."""
        is_roboflows = "roboflow" in self.values or path == "../test/images"
        return is_roboflows and split_in(key) != "train" and path.startswith("../")


@dataclass(frozen=True)
class MaskSettings:
    """What a source's YAML file says about its masks, if it has one."""

    yaml: DataYaml | None = None
    folder: bytes = b""
    """The folder that takes the place of `images` in a picture's path, to give its mask's."""
    mapping: Mapping[int, int] = field(default_factory=dict)
    """The `label_mapping`, from the masks' values to those that are stored."""
    names: Mapping[int, str] = field(default_factory=dict)
    """The names of the values after the `mapping`."""

    @property
    def title(self) -> str:
        return shown(self.yaml.name) if self.yaml else ""


def read_mask_settings(tree: Tree) -> MaskSettings:
    """Read the YAML file that describes the data. One that names the masks' folder comes first."""
    named = tree.documents(b".yaml", b".yml") if tree.is_partly_chosen else {}
    files = named or tree.side_files(b".yaml", b".yml")
    small = {name: file for name, file in files.items() if file.sizes[0] <= MAX_YAML_BYTES}
    yamls = read_yamls(small, tree, _MASK_KEYS, ["train", "val", "test"])
    found = {yaml.name: _mask_settings(yaml) for yaml in yamls}
    telling = [name for name, each in found.items() if each.folder or each.mapping]
    names = [n for n in telling or found if base(n).startswith(b"data")] or telling or list(found)
    if len(names) > 1 and telling:
        titles = some(list(map(shown, names)))
        raise Error(f"any of {titles} could describe the masks; give one of them as SOURCE")
    return found[names[0]] if len(names) == 1 else MaskSettings()


def _mask_settings(yaml: DataYaml) -> MaskSettings:
    with stopping_at(yaml.name):
        if not isinstance(folder := yaml.values.get("masks_dir", ""), str):
            raise Broken("masks_dir is not the name of a folder")
        mapping = {}
        if (stated := yaml.values.get("label_mapping", "")) not in _IGNORED:
            if not isinstance(stated, dict):
                raise Broken("label_mapping is not a map from numbers to plain values")
            for old, new in yaml.by_number("label_mapping", signed=True).items():
                number = IGNORE if new in _IGNORED else whole_number(new)
                if number is None or number > IGNORE:
                    problem = "neither a number up to 255 nor ignore_label"
                    raise Broken(f"label_mapping gives {old} {problem}")
                mapping[old] = number
        inside = raw(folder).replace(b"\\", b"/").removeprefix(b"./").strip(b"/")
        return MaskSettings(yaml, inside, mapping, yaml.by_number("names", signed=True))


def read_yamls(
    files: Mapping[bytes, Files], tree: Tree, mark: re.Pattern[bytes], keys: Iterable[str]
) -> Iterator[DataYaml]:
    """Parse the files that hold the `mark`, and yield those that have one of the `keys`."""
    for name, file in files.items():
        with stopping_at(name):
            if not mark.search((data := content(file, MAX_YAML_BYTES)).replace(b"\0", b"")):
                continue
            values = parse_yaml(data, tree.encoding)
        if isinstance(values, dict) and not values.keys().isdisjoint(keys):
            yield DataYaml(name, values, tree)


def read_splits(yamls: Iterable[DataYaml], project: Project) -> list[Entry]:
    """Return the pictures that the files put into splits. The project gets the missing ones."""
    entries = []
    for yaml in yamls:
        listed = yaml.listed()
        project.also_read |= {yaml.name, *(entry.origin for entry in listed)}
        project.faults += [entry for entry in listed if entry.fault]
        entries += [entry._replace(origin=yaml.name) for entry in listed if not entry.fault]
    return entries


def are_texts(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(each, str) for each in value)
