"""Pictures with boxes, and perhaps masks and keypoints."""

import hashlib
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, Literal, Self, cast

import numpy as np

from recordsmith._arrays import Ints
from recordsmith._catalog.annotated.project import decode_annotation
from recordsmith._catalog.catalog import Pictures
from recordsmith._catalog.classes import numbers_of
from recordsmith._engine.plan import Plan, Request
from recordsmith._engine.recipe import Recipe, option
from recordsmith._formats.choice import ObjectOptions
from recordsmith._formats.objects import ObjectCatalog, with_objects
from recordsmith._imaging import Stored
from recordsmith._sample import keys
from recordsmith._sample.schema import Feature, Schema
from recordsmith._storage import PathLike
from recordsmith._text import counted
from recordsmith.recipes._exported import export_note, with_noted_options
from recordsmith.recipes._objects import ObjectLists
from recordsmith.recipes._options import (
    AnnotationOptions,
    DatasetOptions,
    FileOptions,
    check_annotation_options,
    check_fit,
    column_option,
    fit_in_effect,
)
from recordsmith.recipes._placer import Placer, with_annotated_view
from recordsmith.recipes._planning import plan_records, record_maker
from recordsmith.recipes._records import StoredRow
from recordsmith.recipes._steps import (
    copy_search,
    group_and_deal,
    keep_class_numbers,
    options_of,
    read_source,
    shuffle,
)
from recordsmith.recipes._syntax import parse_sources
from recordsmith.recipes._tfds import LABEL_MAP, LABEL_MAP_FILES
from recordsmith.recipes._update import match_update

_LISTS_BYTES, _OBJECT_BYTES, _MASK_BYTES = 400, 40, 1500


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
        recipe = with_noted_options(self, export_note(self.source))
        search = copy_search(request, self.max_pixels)
        wanted = ObjectOptions(renumber=self.renumber, boxes=True, outlines=self.masks)
        catalog = read_source(partial(with_objects, wanted), recipe, request)
        catalog = keep_class_numbers(catalog, request, given=bool(self.class_names))
        catalog = with_annotated_view(catalog, recipe)
        objects = _ObjectAnnotator.of(cast(ObjectCatalog, catalog), recipe)
        records = record_maker(catalog, recipe, annotator=objects)
        catalog, update = match_update(catalog, records, recipe, request)
        catalog = group_and_deal(catalog, search, recipe, request, update and update.earlier_parts)
        catalog = shuffle(catalog, recipe)
        plan = plan_records(catalog, records, search, update, recipe, request)
        return replace(
            plan,
            side_files={**plan.side_files, **LABEL_MAP_FILES},
            remarks=[*plan.remarks, *_remarks(catalog.class_names)],
        )


@dataclass(frozen=True)
class _ObjectAnnotator:
    """The `Annotator` that gives a record its lists of objects."""

    lists: ObjectLists
    placer: Placer

    @classmethod
    def of(cls, catalog: ObjectCatalog, recipe: Detection) -> Self:
        lists = ObjectLists(
            catalog.class_names,
            masks=recipe.masks,
            points=catalog.points,
            crowds=recipe.crowds != "clear",
            clips_all=recipe.trust_shapes,
            is_voc=catalog.is_voc,
            has_captions=catalog.has_captions,
        )
        return cls(lists, options_of(recipe, Placer))

    def schema(self, height: int | None, width: int | None) -> Schema:
        return {keys.SHA256: Feature("bytes"), **self.lists.schema(height, width)}

    def sizes(self, pictures: Pictures) -> Ints:
        assert pictures.annotations is not None
        objects = np.array([each.count(b'{"name":') for each in pictures.annotations], np.int64)
        return _LISTS_BYTES + objects * (_OBJECT_BYTES + self.lists.masks * _MASK_BYTES)

    def annotate(self, pictures: Pictures, row: int, data: bytes, stored: Stored) -> StoredRow:
        assert pictures.annotations is not None
        annotation = decode_annotation(pictures.annotations[row])
        placing = self.placer.place(pictures, annotation, data, stored)
        features = self.lists.features(annotation, placing, (stored.width, stored.height))
        features[keys.SHA256] = hashlib.sha256(stored.data).hexdigest()
        return StoredRow([stored], features, placing.repairs)


def _remarks(class_names: Sequence[str]) -> Iterator[str]:
    if classes := len(numbers_of(class_names)):
        highest = len(class_names) - 1
        yield (
            f"{LABEL_MAP} has {counted(classes, 'class', 'classes')}. Set num_classes to {highest}, "
            f"the highest id, or to {highest + 1} where the background counts, as in Model Garden"
        )
