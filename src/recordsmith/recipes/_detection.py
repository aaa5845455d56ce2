"""Pictures with boxes, and perhaps masks and keypoints."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Literal, cast

from recordsmith._catalog.classes import numbers_of
from recordsmith._engine.plan import Plan, Request
from recordsmith._engine.recipe import Recipe, option
from recordsmith._formats.exported import with_export_options
from recordsmith._formats.masks.instances import read_objects_or_masks
from recordsmith._formats.objects import ObjectCatalog, ObjectOptions
from recordsmith._storage import PathLike
from recordsmith._text import counted
from recordsmith.recipes._object_lists import ObjectAnnotator
from recordsmith.recipes._options import (
    AnnotationOptions,
    DatasetOptions,
    FileOptions,
    ValueMap,
    check_annotation_options,
    check_sizes,
    column_option,
    map_option,
    options_of,
)
from recordsmith.recipes._parsers import parse_sources
from recordsmith.recipes._placing import Placer, with_annotated_view
from recordsmith.recipes._side_files import LABEL_MAP, LABEL_MAP_FILES
from recordsmith.recipes._source_frames import with_source_frames
from recordsmith.recipes._steps import (
    keep_class_numbers,
    plan_dataset,
    read_dataset,
    record_maker,
)


@dataclass(frozen=True)
class Detection(AnnotationOptions, DatasetOptions, FileOptions, Recipe):
    """Pictures with boxes, under the keys that TensorFlow's detection models read.

    SOURCE is a folder or archive with annotations of COCO, Pascal VOC, YOLO, LabelMe, CVAT, Label
    Studio, VIA, CreateML, KITTI or Hugging Face, a table of boxes or run lengths, or mask files.
    It may also be one file of annotations. For one source for each split, give train=SOURCE
    test=SOURCE. In Python that is a dict.
    """

    _name = "detection"
    _takes = ("shards", "compression", "on_error")
    _many_sources = True

    source: PathLike | Mapping[str, PathLike]
    masks: bool = option(False, "Store each object's mask, from its polygons, RLE or mask file.")
    objects_from: Literal["auto", "masks", "ids", "blobs", "classes"] = option(
        "auto",
        "Make objects from mask files: one for each id, each blob of a class, or each class in a "
        "file. 'masks' finds out which fits. So does 'auto', if there are no other annotations.",
        topic="Masks",
        shapes_bytes=False,
    )
    map: ValueMap = map_option(shapes_bytes=False)
    keypoints: bool = option(False, "Store each object's keypoints.")
    crowds: Literal["auto", "keep", "clear"] = option(
        "auto",
        "Keep or clear the marks of crowds. auto keeps them, but stops if nearly all have one.",
        topic="Annotations",
    )
    label_column: str | None = column_option(
        "The column of classes in a table of boxes, or VIA's attribute, or 'none'. [default: found "
        "by its title]",
        topic="Labels",
    )

    def __post_init__(self) -> None:
        object.__setattr__(self, "source", parse_sources(self.source))
        super().__post_init__()
        check_sizes(self)
        check_annotation_options(self, self.source, self._name)

    def _plan(self, request: Request) -> Plan:
        recipe = with_export_options(self)
        wanted = ObjectOptions(renumber=self.renumber, boxes=True, outlines=self.masks)
        catalog, recipe = read_dataset(
            partial(read_objects_or_masks, self.max_pixels, wanted), recipe, request
        )
        catalog = keep_class_numbers(catalog, recipe, request)
        catalog = with_annotated_view(catalog, recipe)
        catalog, frames = with_source_frames(catalog, recipe, request)
        catalog = cast(ObjectCatalog, catalog)
        objects = ObjectAnnotator(
            placer=options_of(recipe, Placer),
            class_names=catalog.class_names,
            masks=self.masks,
            points=catalog.points,
            keep_crowds=self.crowds != "clear",
            trust_shapes=self.trust_shapes,
            has_flags=catalog.has_flags,
            has_captions=catalog.has_captions,
        )
        records = replace(record_maker(recipe), annotator=objects, source_frames=frames)
        plan = plan_dataset(catalog, records, recipe, request)
        return replace(
            plan,
            class_details=catalog.class_details,
            side_files={**plan.side_files, **LABEL_MAP_FILES},
            remarks=[*plan.remarks, *_remarks(catalog.class_names)],
        )


def _remarks(class_names: Sequence[str]) -> Iterator[str]:
    if classes := len(numbers_of(class_names)):
        highest = len(class_names) - 1
        yield (
            f"{LABEL_MAP} has {counted(classes, 'class', 'classes')}. Set num_classes to "
            f"{highest}, the highest id, or to {highest + 1} where the background counts, as in "
            "Model Garden"
        )
