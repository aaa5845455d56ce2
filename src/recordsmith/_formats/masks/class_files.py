"""The files beside masks that give their classes: YAML, tables of colours and lists of names."""

import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

from recordsmith._catalog.annotated.documents import (
    MAX_YAML_BYTES,
    Broken,
    decoded,
    stopping_at,
)
from recordsmith._catalog.annotated.tree import Tree
from recordsmith._catalog.class_names import names_in
from recordsmith._catalog.classes import BACKGROUND, class_key, is_background
from recordsmith._catalog.context import Context
from recordsmith._catalog.names import base, raw, shown
from recordsmith._errors import Error, os_errors
from recordsmith._formats.masks.colour_tables import (
    ColourTable,
    Disagreement,
    parse_colour_table,
    titled_columns,
)
from recordsmith._formats.yolo_settings import DataYaml, read_yamls
from recordsmith._sample.keys import IGNORE
from recordsmith._storage.remote import source_path
from recordsmith._storage.whole import read_small, read_whole
from recordsmith._text import some, whole_number

_TABLE_FILE = re.compile(rb"(?i:colou?r|class|label|palette)(?!.*\.json$)")
_NAMES_FILE = re.compile(
    rb"_?(class(es|_?names)|labels|label_?map)\.(txt|csv)|id2label\.json", re.IGNORECASE
)
_MASK_KEYS = re.compile(rb"""(?<![^\r\n{\xbf])["']?(masks_dir|label_mapping|names)["']?\s*:""")
"""A key about masks that starts a line, perhaps after a byte order mark, or the whole map."""
_AS_IGNORED = ("ignore_label", "", "null", "~")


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
        return shown(self.yaml.name) if self.yaml else "the export"

    def is_in_folder(self, name: bytes) -> bool:
        return b"/%s/" % self.folder in b"/" + name


def read_mask_settings(tree: Tree) -> MaskSettings:
    """Read the YAML file that describes the data. One that names the masks' folder comes first."""
    named = tree.documents(b".yaml", b".yml") if tree.is_partly_chosen else {}
    files = named or tree.side_files(b".yaml", b".yml")
    small = {name: file for name, file in files.items() if file.sizes[0] <= MAX_YAML_BYTES}
    yamls = read_yamls(small, tree, _MASK_KEYS, ["train", "val", "test"])
    settings = {yaml.name: _mask_settings(yaml) for yaml in yamls}
    about_masks = [name for name, each in settings.items() if each.folder or each.mapping]
    names = about_masks or list(settings)
    names = [name for name in names if base(name).startswith(b"data")] or names
    if len(names) > 1 and about_masks:
        titles = some(list(map(shown, names)))
        raise Error(f"any of {titles} could describe the masks; give one of them as SOURCE")
    return settings[names[0]] if len(names) == 1 else MaskSettings()


def _mask_settings(yaml: DataYaml) -> MaskSettings:
    with stopping_at(yaml.name):
        if not isinstance(folder := yaml.values.get("masks_dir", ""), str):
            raise Broken("masks_dir is not the name of a folder")
        mapping = {}
        if (stated := yaml.values.get("label_mapping", "")) not in _AS_IGNORED:
            if not isinstance(stated, dict):
                raise Broken("label_mapping is not a map from numbers to plain values")
            for old, new in yaml.by_number("label_mapping", signed=True).items():
                number = IGNORE if new in _AS_IGNORED else whole_number(new)
                if number is None or number > IGNORE:
                    problem = "neither a number up to 255 nor ignore_label"
                    raise Broken(f"label_mapping gives {old} {problem}")
                mapping[old] = number
        inside = raw(folder).replace(b"\\", b"/").removeprefix(b"./").strip(b"/")
        return MaskSettings(yaml, inside, mapping, yaml.by_number("names", signed=True))


class ClassFiles:
    """The files that give the classes of some sources' masks: YAML, tables of colours, lists."""

    def __init__(self, sources: Mapping[str, tuple[Tree, MaskSettings]], context: Context) -> None:
        self._sources, self._context = sources, context
        yamls = [
            (f"{one.title} of {split}", one)
            for split, (_, one) in sources.items()
            if one.yaml or one.names
        ]
        self.settings = yamls[0][1] if yamls else MaskSettings()
        for title, other in yamls:
            if (other.mapping, other.names) != (self.settings.mapping, self.settings.names):
                raise Disagreement(yamls[0][0], title, "the classes")
        self.read: set[bytes] = set()
        """The files that were used."""
        self.columns: dict[str, dict[int, str]] = {}
        """The names by each titled column of ids in those files."""
        self.problems: list[str] = []
        """Why files that are named like tables of colours are none."""

    def colour_table(self) -> ColourTable | None:
        """Read `--colors`, or else find tables such as CamVid's or CVAT's, and unite them."""
        encoding, tables = self._context.options.encoding, []
        if path := self._context.options.colors:
            with os_errors(f"read --colors {shown(path)}"), stopping_at(path):
                text = decoded(read_small(source_path(path)), encoding)
                self._note_columns(text, shown(path))
                return parse_colour_table(text, shown(path))
        for name, title, data in self._small_files(_TABLE_FILE):
            try:
                text = decoded(data, encoding)
                tables.append((base(name), parse_colour_table(text, title)))
                self._note_columns(text, title)
                self.read.add(name)
            except Broken as error:
                self.problems.append(f"{title}: {error}")
        if not tables:
            return None
        (first_name, united), *others = tables
        is_one_source = len(self._sources) == 1
        for name, table in others:
            if name == first_name or not is_one_source:
                united = united.with_classes_of(table)
        # The ids of several sources are checked one source at a time.
        return united if is_one_source else replace(united, disputed={})

    def yaml_names(self, values: set[int]) -> dict[int, str]:
        """Return the YAML's names if each value has one. A single name is that of the object."""
        names = dict(self.settings.names)
        if names.keys() == {0} and 1 in values:
            names = {0: "background", 1: names[0]}
        if self.settings.mapping and names and (missing := values - names.keys()):
            raise Error(
                f"the masks hold {min(missing)}, for which {self.settings.title} has neither a "
                "name nor a line in label_mapping"
            )
        return names if names.keys() >= values else {}

    def listed_names(self, values: set[int]) -> dict[int, str]:
        """Return the names in lists such as `class_names.txt`, if each value has one."""
        names: dict[int, str] = {}
        first, encoding = "", self._context.options.encoding
        for name, title, data in self._small_files(_NAMES_FILE):
            try:
                listed = names_in(data, title, list(map(str, values)), encoding).by_number()
            except Error as error:
                self._context.remark(f"The file {title} names no classes, since {error}")
                continue
            if first and len(self._sources) == 1 and not first.endswith(shown(base(name))):
                continue
            for value, class_name in listed.items():
                if names.setdefault(value, class_name) != class_name:
                    raise Disagreement(first, title, f"the class {shown(class_name)}")
            first = first or title
            with suppress(Broken):
                self._note_columns(decoded(data, encoding), title)
            self.read.add(name)
        return names if names.keys() >= values else {}

    def _note_columns(self, text: str, title: str) -> None:
        table = titled_columns(text)
        self.columns |= {f"{shown(own)} in {title}": table.names_by(own) for own in table.ids}

    def _small_files(self, pattern: re.Pattern[bytes]) -> Iterator[tuple[bytes, str, bytes]]:
        """Yield each file's name, its title for messages, and its content."""
        for tree, _ in self._sources.values():
            files = tree.side_files(b".txt", b".csv", b".tsv", b".json")
            for name in sorted(files, key=lambda name: (name.count(b"/"), name)):
                if pattern.search(base(name)) and files[name].sizes[0] <= MAX_YAML_BYTES:
                    title = shown(tree.listing.path_of(name) if len(self._sources) > 1 else name)
                    yield name, title, read_whole(files[name], MAX_YAML_BYTES)


def mask_class_key(name: str) -> str:
    """Give one text for all spellings of a class, and for all names of the background."""
    return BACKGROUND if is_background(name) else class_key(name)
