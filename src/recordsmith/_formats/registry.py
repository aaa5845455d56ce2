"""The list of all formats. A format's module is imported only when the format is asked for."""

from collections.abc import Iterator
from importlib import import_module
from typing import Any, Literal, NamedTuple

from recordsmith._formats.format import AnnotationFormat, Format, PictureFormat


class _Registered(NamedTuple):
    module: str
    """The module of `_formats` that has the `FORMAT`."""
    reads: Literal["pictures", "annotations"] | None = None
    exported_as: str | None = None
    """The value of `export --format`, if the format can be written."""


# Formats of one kind are tried in this order.
_FORMATS = (
    _Registered("coco", reads="annotations", exported_as="coco"),
    _Registered("voc", reads="annotations"),
    _Registered("yolo", reads="annotations"),
    _Registered("labelme", reads="annotations"),
    _Registered("box_csv", reads="annotations"),
    _Registered("webdataset", reads="pictures"),
    _Registered("imagefolder", reads="pictures"),
    _Registered("arrayrecord", exported_as="arrayrecord"),
)

EXPORT_FORMATS = {each.exported_as: each.module for each in _FORMATS if each.exported_as}


def picture_formats() -> Iterator[PictureFormat]:
    return (_load(each.module) for each in _FORMATS if each.reads == "pictures")


def annotation_formats() -> Iterator[AnnotationFormat]:
    return (_load(each.module) for each in _FORMATS if each.reads == "annotations")


def export_format(name: str) -> Format[..., Any]:
    return _load(EXPORT_FORMATS[name])


def _load(module: str) -> Format[..., Any]:
    format: Format[..., Any] = import_module(f"recordsmith._formats.{module}").FORMAT
    return format
