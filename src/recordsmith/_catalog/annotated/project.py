"""The one form in which every format's objects are kept, and what a format's reader returns."""

import math
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, Self

import msgspec

from recordsmith._catalog.classes import BACKGROUND, IGNORED
from recordsmith._storage.files import Column, FileLocation

ONLY_CLASS = "object"
"""The class of every box in a table that names none."""
CROWD_FLAGS = ("iscrowd", "is_crowd", "crowd", "isgroupof", "groupof", "group_of", "ignore")
"""Each of these marks a box that is no single object to be found."""
COLUMN_OPTIONS = ("label_column", "split_column", "group_column")
NO_OUTLINE = msgspec.Raw()
BoxForm = Literal["corners", "corner and size", "centre and size"]
Box = tuple[float, float, float, float]


class Object(msgspec.Struct, omit_defaults=True, gc=False):
    name: str
    box: Box | None = None
    """It has two opposite corners. Without one, the outline's extent is the box."""
    outline: msgspec.Raw = NO_OUTLINE
    """This is JSON like COCO's `segmentation`. It is parsed only when it is needed."""
    area: float | None = None
    crowd: bool = False
    difficult: bool = False
    truncated: bool = False
    view: str = "Unspecified"
    points: dict[str, tuple[float, float, int]] | None = None
    """Each labelled point has its x, y and visibility."""


class Annotation(msgspec.Struct, omit_defaults=True, gc=False):
    """All that is said of one picture. It is kept as JSON, which takes far less memory."""

    objects: list[Object]
    size: tuple[float, float] | None = None
    """The file states this width and height."""
    fractions: bool = False
    """Coordinates are fractions of the width and height, and not pixels."""
    size_misleads: bool = False
    """The tool states the stored size even for a picture that it showed upright."""
    captions: Sequence[str] = ()
    layered: bool = False
    """A later object lies over an earlier one. Otherwise their order means nothing."""
    order: Sequence[int] = ()
    """If the outlines of layered objects interleave, this has the object of each part in turn."""


decode_annotation = msgspec.json.Decoder(Annotation).decode


def as_outline(parts: list[Any]) -> msgspec.Raw:
    return msgspec.Raw(msgspec.json.encode(parts))


def around_turned(box: Box, degrees: float) -> Box:
    """CVAT gives a rotated box as it was before it was turned about its centre."""
    if not degrees:
        return box
    # Rounded, since the last bit of a sine differs between machines.
    cos, sin = (round(abs(f(math.radians(degrees))), 9) for f in (math.cos, math.sin))
    width, height = abs(box[2] - box[0]), abs(box[3] - box[1])
    across, down = (width * cos + height * sin) / 2, (width * sin + height * cos) / 2
    x, y = (box[0] + box[2]) / 2, (box[1] + box[3]) / 2
    return x - across, y - down, x + across, y + down


def real_objects(annotation: bytes) -> list[Object]:
    """Decode an annotation's objects, without the regions that are none."""
    objects = decode_annotation(annotation).objects
    return [each for each in objects if each.name not in (IGNORED, BACKGROUND)]


class Entry(NamedTuple):
    """What one annotation file says of one picture."""

    picture: bytes
    """A picture that was not found has the name that the user will know it by."""
    origin: bytes
    split: str | None = None
    annotation: bytes = b""
    classes: frozenset[str] = frozenset()
    id: str | None = None
    fault: str | None = None

    def saying(self, annotation: Annotation) -> Self:
        classes = frozenset(each.name for each in annotation.objects) - {IGNORED, BACKGROUND}
        # The encoder's own result keeps its spare room, which is a fifth more memory.
        packed = bytes(memoryview(msgspec.json.encode(annotation)))
        return self._replace(annotation=packed, classes=classes)

    def bad(self, reason: object) -> Self:
        return self._replace(fault=str(reason))


class Unread(NamedTuple):
    """A file of annotations that cannot be used, and so must not pass unnoticed."""

    problem: str
    files: Sequence[bytes]
    """Leaving it out on purpose takes excluding these."""
    objects: Counter[bytes] | None = None
    """How many objects it has for each picture. It is not missed if they are read elsewhere."""


@dataclass
class Project:
    """All that a source holds in one format."""

    format: str
    entries: list[Entry] = field(default_factory=list)
    numberings: list[dict[str, int]] = field(default_factory=list)
    """Each file that numbers the classes gives one."""
    point_names: dict[str, None] = field(default_factory=dict)
    point_titles: dict[str, Sequence[str]] = field(default_factory=dict)
    """These classes have names of their own for the points."""
    mirrored: dict[str, str] = field(default_factory=dict)
    """In a mirror, each of these points takes the place of the other."""
    per_picture: bool = True
    """Each picture has a file of its own."""
    box_form: BoxForm = "corners"
    has_columns: bool = False
    has_outlines: bool = False
    has_captions: bool = False
    has_flags: bool = False
    """Objects have VOC's `difficult`, `truncated` and `pose`."""
    also_read: set[bytes] = field(default_factory=set)
    """These files were read beside the entries' origins."""
    remarks: list[str] = field(default_factory=list)
    """Lines of the summary, if this format is the one that is taken."""
    faults: list[Entry] = field(default_factory=list)
    """Bad inputs that are about no picture of the source."""
    unread: list[Unread] = field(default_factory=list)
    predictions: list[bytes] = field(default_factory=list)
    """These files or folders were passed over, since their boxes have scores."""
    listed: list[Entry] = field(default_factory=list)
    """The format's own settings put these pictures into splits, with or without annotations."""
    groups: dict[bytes, bytes] = field(default_factory=dict)
    """The name of each picture's group, from the `group_column`."""
    group_column: str | None = None
    embedded: dict[bytes, FileLocation] = field(default_factory=dict)
    """These pictures lie inside annotation files, which `archive` reads them from."""
    archive: Column | None = None

    def name_points(self, names: Iterable[str]) -> None:
        self.point_names |= dict.fromkeys(names)
