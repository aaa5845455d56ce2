"""Pictures with boxes, and perhaps masks and keypoints."""

from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, cast

from recordsmith._catalog.classes import numbers_of
from recordsmith._engine.plan import Plan, Request
from recordsmith._engine.recipe import Recipe, option
from recordsmith._formats.exported import with_export_options
from recordsmith._formats.objects import ObjectCatalog, ObjectOptions, read_objects
from recordsmith._storage import PathLike
from recordsmith._text import counted
from recordsmith.recipes._objects import ObjectAnnotator
from recordsmith.recipes._options import (
    AnnotationOptions,
    DatasetOptions,
    FileOptions,
    check_annotation_options,
    check_fit,
    column_option,
    fit_in_effect,
)
from recordsmith.recipes._placing import with_annotated_view
from recordsmith.recipes._planning import plan_records, record_maker
from recordsmith.recipes._side_files import LABEL_MAP, LABEL_MAP_FILES
from recordsmith.recipes._steps import (
    copy_search,
    group_and_deal,
    keep_class_numbers,
    read_source,
    shuffle,
)
from recordsmith.recipes._syntax import parse_sources
from recordsmith.recipes._update import match_update


@dataclass(frozen=True)
class Detection(AnnotationOptions, DatasetOptions, FileOptions, Recipe):
    """Pictures with boxes, under the keys that TensorFlow's detection models read.

    SOURCE is a folder or archive with COCO JSON, Pascal VOC or LabelImg XML, YOLO label files,
    LabelMe JSON or a CSV of boxes, or one such JSON, CSV or YAML file. For one source for each
    split, give train=SOURCE test=SOURCE. In Python that is a dict.
    """

    _name = "detection"
    _takes = ("shards", "compression", "on_error")
    _many_sources = True

    source: PathLike | Mapping[str, PathLike]
    masks: bool = option(False, "Store each object's mask, from its polygons or RLE.")
    keypoints: bool = option(False, "Store each object's keypoints.")
    crowds: Literal["auto", "keep", "clear"] = option(
        "auto",
        "Keep or clear the marks of crowds. auto keeps them, but stops if nearly all have one.",
    )
    label_column: str | None = column_option(
        "The column of classes in a table of boxes, or 'none'. [default: found by its title]"
    )

    def __post_init__(self) -> None:
        object.__setattr__(self, "source", parse_sources(self.source))
        super().__post_init__()
        check_fit(self)
        check_annotation_options(self, self.source, self._name)

    def _recorded(self) -> dict[str, Any]:
        return super()._recorded() | {"fit": fit_in_effect(self)}

    def _plan(self, request: Request) -> Plan:
        recipe = with_export_options(self)
        search = copy_search(request, self.max_pixels)
        wanted = ObjectOptions(renumber=self.renumber, boxes=True, outlines=self.masks)
        catalog = read_source(partial(read_objects, wanted), recipe, request)
        catalog = keep_class_numbers(catalog, request, given=bool(self.class_names))
        catalog = with_annotated_view(catalog, recipe)
        source = cast(ObjectCatalog, catalog)
        records = record_maker(catalog, recipe, annotator=ObjectAnnotator.of(source, recipe))
        catalog, update = match_update(catalog, records, recipe, request)
        catalog = group_and_deal(catalog, search, recipe, request, update)
        catalog = shuffle(catalog, recipe)
        plan = plan_records(catalog, records, search, update, recipe, request)
        return replace(
            plan,
            class_details=source.class_details,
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
