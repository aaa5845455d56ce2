"""The list of all formats. A format's module is imported only when the format is asked for."""

from collections.abc import Callable, Iterator
from importlib import import_module
from typing import TYPE_CHECKING, Any, Literal, NamedTuple

from recordsmith._formats.format import (
    AnnotationFormat,
    FolderFormat,
    Format,
    MaskFormat,
    RowFormat,
)

if TYPE_CHECKING:
    from recordsmith._formats.export import Export


class _Registered(NamedTuple):
    module: str
    """The module of `_formats` that has the `FORMAT`."""
    reads: Literal["rows", "folders", "annotations", "masks"] | None = None
    exported_as: str | None = None
    """The value of `export --format`, if the format can be written."""


# Formats of one kind are tried in this order.
_FORMATS = (
    _Registered("coco", reads="annotations", exported_as="coco"),
    _Registered("voc", reads="annotations"),
    _Registered("yolo", reads="annotations"),
    _Registered("labelme", reads="annotations"),
    _Registered("box_csv", reads="annotations"),
    _Registered("masks", reads="masks"),
    _Registered("frames", reads="rows"),
    _Registered("exported", reads="rows"),
    _Registered("webdataset", reads="rows", exported_as="webdataset"),
    _Registered("parquet", reads="rows", exported_as="parquet"),
    _Registered("lists", reads="rows"),
    _Registered("imagefolder", reads="folders"),
    _Registered("sidecars", reads="folders"),
    _Registered("stylegan", reads="folders"),
    _Registered("folders", reads="folders"),
    _Registered("folder_export", exported_as="folder"),
    _Registered("arrayrecord", exported_as="arrayrecord"),
)

EXPORT_FORMATS = dict(
    sorted((each.exported_as, each.module) for each in _FORMATS if each.exported_as)
)


def row_formats() -> Iterator[RowFormat]:
    return (_load(each.module) for each in _FORMATS if each.reads == "rows")


def folder_formats() -> Iterator[FolderFormat]:
    return (_load(each.module) for each in _FORMATS if each.reads == "folders")


def annotation_formats() -> Iterator[AnnotationFormat]:
    return (_load(each.module) for each in _FORMATS if each.reads == "annotations")


def mask_formats() -> Iterator[MaskFormat]:
    return (_load(each.module) for each in _FORMATS if each.reads == "masks")


def export_writer(name: str) -> "Callable[[Export], None] | None":
    """Give the `write` of the format that `export --format` calls so, if there is one."""
    return _load(EXPORT_FORMATS[name]).write if name in EXPORT_FORMATS else None


def _load(module: str) -> Format[..., Any]:
    format: Format[..., Any] = import_module(f"recordsmith._formats.{module}").FORMAT
    return format
