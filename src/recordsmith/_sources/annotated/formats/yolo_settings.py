"""What lies beside YOLO's label files: a YAML file of names and splits, or a list of names."""

import posixpath
import re
from collections import Counter, defaultdict
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

from recordsmith._catalog.names import base, normalize, parent, raw, shown
from recordsmith._errors import Error
from recordsmith._sources.annotated.documents import (
    MAX_SIDECAR_BYTES,
    MAX_YAML_BYTES,
    Broken,
    content,
    decoded,
    parse_yaml,
)
from recordsmith._sources.annotated.objects import Project
from recordsmith._sources.annotated.splits import listed_pictures
from recordsmith._sources.annotated.tree import Tree
from recordsmith._sources.pictures.namesfile import read_names
from recordsmith._storage.files import Files
from recordsmith._text import some

_NAMES_FILE = re.compile(
    rb"(classes|labels|(class_?)?names)\.txt|.*\.(names|labels)", re.IGNORECASE
)
_STATED_NAMES = re.compile(rb"^\s*names\s*=\s*(\S+)", re.MULTILINE)
_HAS_NAMES = re.compile(rb"^\W{0,4}(names|nc|kpt_shape)\W?\s*:", re.MULTILINE)


@dataclass
class Names:
    """The classes of one file of names. With no such file, each number is its own name."""

    title: str = ""
    by_number: dict[int, str] = field(default_factory=dict)

    def __post_init__(self) -> None:
        uses = Counter(self.by_number.values())
        for number, name in self.by_number.items():
            self.by_number[number] = name if uses[name] == 1 and name else f"{name} ({number})"

    def of(self, label: float) -> str:
        if label % 1 or not 0 <= label < 1e18:
            raise Broken(f"{label:g} is no class number")
        if self.title and label not in self.by_number:
            last = max(self.by_number, default=None)
            raise Broken(f"{self.title} has no class {label:g}; its last is {last}")
        return self.by_number.setdefault(int(label), str(int(label)))


class Settings:
    """The names of classes and points, and the splits, that a project's other files give."""

    def __init__(self, tree: Tree, named: dict[bytes, Files], project: Project) -> None:
        """`named` has the YAML file, if the user chose one."""
        self._tree, self._project = tree, project
        self._lists = tree.side_files(b".txt", b".names", b".labels", b".data")
        self._name_files: dict[bytes, list[bytes]] = defaultdict(list)
        for name in filter(lambda name: _NAMES_FILE.fullmatch(base(name)), self._lists):
            self._name_files[parent(name)].append(name)
        self._yamls = _read_yamls(named or tree.side_files(b".yaml", b".yml"), tree, project)
        self._names: dict[bytes, Names] = {}
        self._given: Names | None = None
        self.point_names: list[str] = []
        self.numbers_a_point = 3
        self.unnamed_pairs = False
        """Some points change places in a mirror, but no names tell the loader which."""
        for name, values in self._yamls.values():
            if "kpt_shape" in values:
                self._read_points(name, values)

    def names_for(self, label_file: bytes) -> Names:
        """Return the source's own names, unless `--class-names` gives other ones."""
        if not (given := self._tree.context.options.class_names):
            return self._own_names(label_file)
        if not self._given:
            found = read_names(given, [], self._tree.encoding)
            keys = found.keys if all(map(str.isdecimal, found.keys)) else ()
            numbers = map(int, keys) if keys else range(len(found.names))
            self._given = Names(found.title, dict(zip(numbers, found.names, strict=True)))
        with suppress(Error):
            own = self._own_names(label_file)
            if own.title and {*own.by_number.values()} <= {*self._given.by_number.values()}:
                return own
        return self._given

    def _own_names(self, label_file: bytes) -> Names:
        """Return the names of the nearest YAML file, or else of the nearest list."""
        yamls = {folder: name for folder, (name, one) in self._yamls.items() if "names" in one}
        lists = {folder: names[0] for folder, names in self._name_files.items()}
        first = _nearest(yamls, label_file) or _nearest(lists, label_file)
        if first not in self._names:
            name = self._chosen(self._name_files[parent(first)]) if first in self._lists else first
            self._project.also_read.add(name)
            try:
                self._names[first] = Names(shown(name), self._read_names(name))
            except Broken as error:
                raise Error(f"{shown(name)}: {error}") from None
        return self._names[first]

    def _chosen(self, names: list[bytes]) -> bytes:
        """Choose among one folder's lists of names. Darknet's `.data` file may say which counts."""
        settings = (
            content(f, MAX_YAML_BYTES) for n, f in self._lists.items() if n[-5:] == b".data"
        )
        stated = {base(path) for data in settings for path in _STATED_NAMES.findall(data)}
        names = [name for name in names if base(name) in stated] or names
        if len({tuple(content(self._lists[n], MAX_SIDECAR_BYTES).split()) for n in names}) > 1:
            titles = some(list(map(shown, names)))
            raise Error(f"any of {titles} could name the classes; --exclude the others")
        return names[0]

    def finish(self) -> None:
        """Give the project the numberings that its label files have used."""
        for names in [self._given] if self._given else self._names.values():
            # Names that start at 1 keep their numbers. All others get 1 added.
            shift = not names.title or min(names.by_number, default=0) != 1
            self._project.numberings.append({c: n + shift for n, c in names.by_number.items()})
            if not names.title and names.by_number:
                self._project.notices.append(
                    "no YAML file or classes.txt names the classes, so YOLO's numbers are their "
                    "names; add --class-names FILE"
                )

    def splits(self) -> dict[bytes, list[str]]:
        """Return the splits that the YAML files give each picture."""
        splits: dict[bytes, list[str]] = defaultdict(list)
        for name, values in self._yamls.values():
            for split in "train", "val", "valid", "validation", "test":
                paths = values.get(split)
                for path in paths if isinstance(paths, list) else [paths]:
                    if isinstance(path, str) and path not in ("", "null", "~"):
                        for picture in self._pictures_at(path, values.get("path"), name):
                            splits[picture].append(split)
        return splits

    def _pictures_at(self, path: str, top: Any, yaml: bytes) -> list[bytes]:
        """Look under `path`, then beside the YAML, and then for ever shorter endings."""
        typed, here = raw(path).replace(b"\\", b"/"), parent(yaml)
        parts = typed.rstrip(b"/").split(b"/")
        tries = [posixpath.join(here, raw(top), typed)] if isinstance(top, str) else []
        tries += [up + b"/".join(parts[at:]) for at in range(len(parts)) for up in (here, b"")]
        for name in map(posixpath.normpath, tries[:200]):
            if name in self._lists:
                self._project.also_read.add(name)
                return listed_pictures(name, self._lists[name], self._tree, self._project)
            # Of another machine's val/images, the bare ending `images` would be all splits.
            if re.search(rb"train|val|test", typed) and not re.search(rb"train|val|test", name):
                continue
            if found := self._tree.whole.under(b"" if name == b"." else name + b"/"):
                return found.names.tolist()
        self._project.notices.append(f"{shown(yaml)} names {shown(path)}, which is not here")
        return []

    def _read_names(self, name: bytes) -> dict[int, str]:
        if not name:
            return {}
        if name in self._lists:
            text = decoded(content(self._lists[name], MAX_SIDECAR_BYTES), self._tree.encoding)
            return dict(enumerate(map(normalize, text.rstrip().splitlines())))
        names = self._yamls[parent(name)][1]["names"]
        pairs = list(names.items() if isinstance(names, dict) else enumerate(names))
        plain = all(re.fullmatch(r"\d{1,9}", str(n)) and isinstance(c, str) for n, c in pairs)
        if isinstance(names, str) or not plain:
            raise Broken("names is neither a list of names nor a map from numbers to names")
        return {int(number): normalize(own) for number, own in pairs}

    def _read_points(self, name: bytes, values: dict[str, Any]) -> None:
        match values["kpt_shape"]:
            case [str(count), "2" | "3" as each] if re.fullmatch(r"\d{1,4}", count):
                self.point_names = list(map(str, range(int(count))))
                self.numbers_a_point = int(each)
            case _:
                raise Error(f"{shown(name)}: kpt_shape is not like [17, 3], or is too large")
        named = values.get("kpt_names")
        for names in named.values() if isinstance(named, dict) and len(named) == 1 else [named]:
            if isinstance(names, list) and all(isinstance(each, str) for each in names):
                fits = len(set(names)) == len(names) == len(self.point_names)
                self.point_names = names if fits else self.point_names
        pairs = values.get("flip_idx")
        self.unnamed_pairs = (
            isinstance(pairs, list)
            and pairs != list(map(str, range(len(pairs))))
            and self.point_names[:1] == ["0"]
        )


def _read_yamls(
    files: dict[bytes, Files], tree: Tree, project: Project
) -> dict[bytes, tuple[bytes, dict[str, Any]]]:
    """Return the name and the values of each folder's YAML file that describes data."""
    found: dict[bytes, tuple[bytes, dict[str, Any]]] = {}
    for name, file in sorted(files.items(), key=lambda item: not base(item[0]).startswith(b"data")):
        try:
            data = content(file, MAX_YAML_BYTES)
            if not _HAS_NAMES.search(data.replace(b"\0", b"")):
                continue
            values = parse_yaml(data, tree.encoding)
        except Broken as error:
            raise Error(f"{shown(name)}: {error}") from None
        if not isinstance(values, dict) or values.keys().isdisjoint(["names", "train"]):
            continue
        if (first := found.setdefault(parent(name), (name, values))[0]) != name:
            project.notices.append(f"{shown(first)} is read, not {shown(name)}; give one as SOURCE")
        project.also_read.add(first)
    return found


def _nearest(files: dict[bytes, bytes], name: bytes) -> bytes:
    """Of one file for each folder, return that in the nearest folder above, or the only one."""
    folder = parent(name)
    while folder and folder not in files:
        folder = parent(folder[:-1])
    if folder not in files and len(files) > 1:
        names = some([shown(each) for each in files.values()])
        raise Error(f"any of {names} could name the classes of {shown(name)}; --exclude the others")
    return files.get(folder) or next(iter(files.values()), b"")
