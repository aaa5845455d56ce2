"""The one form in which every format's objects are kept, and what a format's reader returns."""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

import msgspec

from recordsmith._storage.files import Column, FileLocation

IGNORED, BACKGROUND = "__ignore__", "_background_"
"""LabelMe's convention gives these names to regions that are no objects."""
NO_OUTLINE = msgspec.Raw()


class Object(msgspec.Struct, omit_defaults=True, gc=False):
    name: str
    box: tuple[float, float, float, float] | None = None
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


@dataclass
class Project:
    """All that a source holds in one format."""

    format: str
    entries: list[Entry] = field(default_factory=list)
    numberings: list[dict[str, int]] = field(default_factory=list)
    """Each file that numbers the classes gives one."""
    point_names: dict[str, None] = field(default_factory=dict)
    has_outlines: bool = False
    has_captions: bool = False
    has_flags: bool = False
    """Objects have VOC's `difficult`, `truncated` and `pose`."""
    also_read: set[bytes] = field(default_factory=set)
    """These files were read beside the entries' origins."""
    notices: list[str] = field(default_factory=list)
    """They are given only if this format is the one that is taken."""
    embedded: dict[bytes, FileLocation] = field(default_factory=dict)
    """These pictures lie inside annotation files, which `archive` reads them from."""
    archive: Column | None = None

    def name_points(self, names: Iterable[str]) -> None:
        self.point_names |= dict.fromkeys(names)
