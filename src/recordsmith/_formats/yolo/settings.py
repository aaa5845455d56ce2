"""What lies beside YOLO's label files: a YAML file of names and splits, or a list of names."""

import posixpath
import re
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from recordsmith._catalog.annotated.documents import (
    MAX_SIDECAR_BYTES,
    MAX_YAML_BYTES,
    Broken,
    content,
    decoded,
    parse_yaml,
)
from recordsmith._catalog.annotated.project import Entry, Project
from recordsmith._catalog.annotated.splits import listed_pictures
from recordsmith._catalog.annotated.tree import Tree
from recordsmith._catalog.class_names import read_names
from recordsmith._catalog.doubts import Doubt, doubt_of
from recordsmith._catalog.names import base, normalize, parent, raw, shown
from recordsmith._catalog.splits import is_split_word, name_splits, plain_splits, split_in
from recordsmith._errors import Error
from recordsmith._storage.files import Files
from recordsmith._text import some

_NAMES_FILE = re.compile(
    rb"(classes|labels|(class_?)?names)\.txt|.*\.(names|labels)", re.IGNORECASE
)
_STATED_NAMES = re.compile(rb"(?:^|\r)[ \t]*names\s*=\s*(\S+)", re.MULTILINE)
_HAS_NAMES = re.compile(rb"(?:^|\r)\W{0,4}(names|nc|kpt_shape)\W?\s*:", re.MULTILINE)
_NO_PATH = ("", "null", "none", "~", "false", "true")
_Yaml = tuple[bytes, dict[str, Any]]
"""The name of a YAML file, and its values."""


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


class PointShape(NamedTuple):
    """A YAML file's `kpt_shape`: the points that follow each box, of two or three numbers each."""

    names: Sequence[str] = ()
    each: int = 3

    @property
    def numbers(self) -> int:
        return len(self.names) * self.each


class Settings:
    """The names of classes and points, and the splits, that a project's other files give."""

    def __init__(self, tree: Tree, named: dict[bytes, Files], project: Project) -> None:
        """`named` has the YAML file, if the user chose one."""
        self._tree, self._project = tree, project
        self._lists = tree.side_files(b".txt", b".names", b".labels", b".data")
        self._name_files: dict[bytes, list[bytes]] = defaultdict(list)
        for name in filter(lambda name: _NAMES_FILE.fullmatch(base(name)), self._lists):
            self._name_files[parent(name)].append(name)
        self._yamls: dict[bytes, _Yaml] = {}
        """The YAML file that counts in each folder."""
        for yaml in _read_yamls(named or tree.side_files(b".yaml", b".yml"), tree):
            self._compare(self._yamls.setdefault(parent(yaml[0]), yaml), yaml)
            project.also_read.add(yaml[0])
        self._names: dict[bytes, Names] = {}
        self._given: Names | None = None
        self._of_points = [each for each in self._yamls.values() if "kpt_shape" in each[1]]
        for yaml in self._of_points:
            if not _agree(self._of_points[0], yaml, "kpt_shape", "kpt_names", "flip_idx"):
                raise self._either(self._of_points[0][0], yaml[0], "keypoints")
        self.shape = _point_shape(*self._of_points[0]) if self._of_points else PointShape()
        if count := tree.context.options.landmarks:
            if not self._of_points:
                self.shape = PointShape(list(map(str, range(count))), 2)
            elif (len(self.shape.names), self.shape.each) != (count, 2):
                raise Error(f"--landmarks: {shown(self._of_points[0][0])} has another kpt_shape")

    def _compare(self, first: _Yaml, other: _Yaml) -> None:
        """Raise unless two YAML files of one folder say the same, as those of two machines do."""
        if other is first:
            return
        if not _agree(first, other, "names", "kpt_shape", "kpt_names", "flip_idx"):
            raise self._either(first[0], other[0], "classes or keypoints")
        own, theirs = (
            {(entry.picture, entry.split) for entry in self._listed(*each) if not entry.fault}
            for each in (first, other)
        )
        if theirs - own:
            raise self._either(first[0], other[0], "splits")

    def _either(self, first: bytes, other: bytes, what: str) -> Doubt:
        problem = f"{shown(first)} and {shown(other)} give other {what}"
        doubt = Doubt(problem, f"To read {shown(first)}", self._tree.excluding([other]))
        return doubt.otherwise(f"To read {shown(other)}", self._tree.excluding([first]))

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
            readings = {
                f"To read {shown(name)}": self._tree.excluding({*names} - {name}) for name in names
            }
            titles = some(list(map(shown, names)))
            raise doubt_of(f"any of {titles} could name the classes", readings)
        return names[0]

    def give_numberings(self) -> None:
        """Give the project the numberings that its label files have used."""
        for names in [self._given] if self._given else self._names.values():
            # Names that start at 1 keep their numbers. All others get 1 added.
            shift = not names.title or min(names.by_number, default=0) != 1
            self._project.numberings.append({c: n + shift for n, c in names.by_number.items()})
            if not names.title and names.by_number:
                self._project.remarks.append(
                    "No YAML file or classes.txt names the classes, so they go by YOLO's numbers"
                )

    def give_points(self) -> None:
        """Give the project the points' names, and the pairs that change places in a mirror."""
        if points := self.shape.names:
            self._project.name_points(points)
        if not self._of_points:
            return
        name, values = self._of_points[0]
        if pairs := values.get("flip_idx"):
            places = list(map(str, range(len(points))))
            if not _are_texts(pairs) or sorted(pairs) != sorted(places):
                raise Error(
                    f"{shown(name)}: flip_idx must have each of 0 to {len(points) - 1} once"
                )
            self._project.mirrored = {points[at]: points[int(n)] for at, n in enumerate(pairs)}
        if isinstance(titles := values.get("kpt_names"), dict) and points[:1] == ["0"]:
            classes = {str(n): own for n, own in self.names_for(name).by_number.items()}
            self._project.point_titles = {
                classes.get(str(key), str(key)): own
                for key, own in titles.items()
                if _are_names(own, len(points))
            }

    def splits(self) -> dict[bytes, list[str]]:
        """Return the splits that the YAML files give each picture. What is missing is bad."""
        splits: dict[bytes, list[str]] = defaultdict(list)
        for name, values in self._yamls.values():
            for entry in self._listed(name, values):
                self._project.also_read.add(entry.origin)
                if entry.fault:
                    self._project.faults.append(entry)
                else:
                    splits[entry.picture].append(str(entry.split))
        return splits

    def _listed(self, name: bytes, values: dict[str, Any]) -> list[Entry]:
        found: dict[bytes, list[Entry]] = defaultdict(list)
        for key in sorted(plain_splits(map(raw, values))):
            paths = values[key.decode(errors="surrogateescape")]
            for path in paths if isinstance(paths, list) else [paths]:
                if not isinstance(path, str) or path.lower() in _NO_PATH:
                    continue
                if entries := self._pictures_at(path, values.get("path"), name):
                    found[key] += entries
                elif is_split_word(key) and not _is_boilerplate(key, path, values):
                    reason = f"{shown(name)} has it as {shown(key)}, but there is no picture there"
                    found[key].append(Entry(raw(path), name).bad(reason))
        splits = name_splits(found)
        return [entry._replace(split=splits[key]) for key, own in found.items() for entry in own]

    def _pictures_at(self, path: str, top: Any, yaml: bytes) -> list[Entry]:
        """Look under `path`, then beside the YAML, and then for ever shorter endings."""
        typed, here = raw(path).replace(b"\\", b"/"), parent(yaml)
        parts = typed.rstrip(b"/").split(b"/")
        tries = [posixpath.join(here, raw(top), typed)] if isinstance(top, str) else []
        tries += [up + b"/".join(parts[at:]) for at in range(len(parts)) for up in (here, b"")]
        # Of another machine's val/images, the bare ending `images` would be all splits.
        word = next(filter(None, map(split_in, parts[:-3:-1])), None)
        for name in map(posixpath.normpath, tries[:200]):
            if name in self._lists:
                return listed_pictures(name, self._lists[name], self._tree)
            if word and not split_in(name):
                continue
            if found := self._tree.whole.under(b"" if name == b"." else name + b"/"):
                return [Entry(picture, yaml) for picture in found.names.tolist()]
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


def _is_boilerplate(key: bytes, path: str, values: dict[str, Any]) -> bool:
    """Roboflow names a folder for each held-out split, also for one that it did not export."""
    is_roboflows = "roboflow" in values or path == "../test/images"
    return is_roboflows and split_in(key) != "train" and path.startswith("../")


def _agree(one: _Yaml, other: _Yaml, *keys: str) -> bool:
    def flat(value: Any) -> Any:
        """Aliases can nest without end, so only two levels count."""
        if isinstance(value, str | None):
            return value
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {str(k): v if isinstance(v, str) or _are_texts(v) else None for k, v in items}

    return all(flat(one[1].get(key)) == flat(other[1].get(key)) for key in keys)


def _are_texts(value: Any) -> bool:
    return isinstance(value, list) and all(isinstance(each, str) for each in value)


def _are_names(value: Any, count: int) -> bool:
    return _are_texts(value) and len(set(value)) == len(value) == count


def _point_shape(name: bytes, values: dict[str, Any]) -> PointShape:
    """The points have names if all classes agree on them, and otherwise their numbers."""
    match values["kpt_shape"]:
        case [str(count), "2" | "3" as each] if re.fullmatch(r"\d{1,4}", count):
            named = values.get("kpt_names")
            lists: list[Any] = list(named.values()) if isinstance(named, dict) else [named]
            if lists and all(_are_names(own, int(count)) and own == lists[0] for own in lists):
                return PointShape(lists[0], int(each))
            return PointShape(list(map(str, range(int(count)))), int(each))
    raise Error(f"{shown(name)}: kpt_shape is not like [17, 3], or is too large")


def _read_yamls(files: dict[bytes, Files], tree: Tree) -> Iterator[_Yaml]:
    """Yield the YAML files that describe data, with those called `data` first."""
    for name, file in sorted(files.items(), key=lambda item: not base(item[0]).startswith(b"data")):
        try:
            data = content(file, MAX_YAML_BYTES)
            if not _HAS_NAMES.search(data.replace(b"\0", b"")):
                continue
            values = parse_yaml(data, tree.encoding)
        except Broken as error:
            raise Error(f"{shown(name)}: {error}") from None
        if isinstance(values, dict) and not values.keys().isdisjoint(
            ["names", "train", "kpt_shape"]
        ):
            yield name, values


def _nearest(files: dict[bytes, bytes], name: bytes) -> bytes:
    """Of one file for each folder, return that in the nearest folder above, or the only one."""
    folder = parent(name)
    while folder and folder not in files:
        folder = parent(folder[:-1])
    if folder not in files and len(files) > 1:
        names = some([shown(each) for each in files.values()])
        raise Error(f"any of {names} could name the classes of {shown(name)}; --exclude the others")
    return files.get(folder) or next(iter(files.values()), b"")
