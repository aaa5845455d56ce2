"""Pictures with boxes, and perhaps masks and keypoints."""

import hashlib
from dataclasses import dataclass, replace
from functools import partial
from typing import ClassVar, Literal, cast

import numpy as np

from recordsmith._arrays import Ints
from recordsmith._catalog.annotated.project import decode_annotation
from recordsmith._catalog.catalog import Pictures
from recordsmith._catalog.context import Context
from recordsmith._catalog.label_map import write_label_map
from recordsmith._dataset.manifest import Manifest
from recordsmith._engine.plan import Plan, Request, SideFiles
from recordsmith._engine.recipe import option
from recordsmith._formats.choice import ObjectOptions
from recordsmith._formats.objects import ObjectCatalog, with_objects
from recordsmith._imaging import Stored
from recordsmith._sample.schema import Feature
from recordsmith._text import counted
from recordsmith.recipes._annotated import Annotated, AnnotatedRecipe
from recordsmith.recipes._exported import export_note, with_noted_options
from recordsmith.recipes._objects import ObjectLists
from recordsmith.recipes._pictures import column_option
from recordsmith.recipes._tfds import TFDS_FILES

LABEL_MAP = "label_map.pbtxt"
_SHA256 = "image/key/sha256"
_LISTS_BYTES, _OBJECT_BYTES, _MASK_BYTES = 400, 40, 1500


def _label_map(manifest: Manifest) -> bytes:
    return write_label_map(manifest.class_names)


LABEL_MAP_FILES: SideFiles = {LABEL_MAP: _label_map}


@dataclass(frozen=True)
class Detection(AnnotatedRecipe):
    """Pictures with boxes, under the keys that TensorFlow's detection models read.

    SOURCE is a folder or archive with COCO JSON, Pascal VOC or LabelImg XML, YOLO label files,
    LabelMe JSON or a CSV of boxes, or one such JSON, CSV or YAML file. For one source for each
    split, give train=SOURCE test=SOURCE. In Python that is a dict.
    """

    _name = "detection"
    _side_files: ClassVar[SideFiles] = {**TFDS_FILES, **LABEL_MAP_FILES}

    masks: bool = option(False, "Store each object's mask, from its polygons or RLE.")
    keypoints: bool = option(False, "Store each object's keypoints.")
    crowds: Literal["auto", "keep", "clear"] = option(
        "auto",
        "Keep or clear the marks of crowds. auto keeps them, but stops if nearly all have one.",
    )
    label_column: str | None = column_option(
        "The column of classes in a table of boxes, or 'none'. [default: found by its title]"
    )

    def _plan(self, request: Request) -> Plan:
        return with_noted_options(self, export_note(self.source))._plan_objects(request)

    def _plan_objects(self, request: Request) -> Plan:
        source = cast(ObjectCatalog, self._read(self._read_objects, request))
        lists = ObjectLists(
            source.class_names,
            masks=self.masks,
            points=source.points,
            crowds=self.crowds != "clear",
            clips_all=self.trust_shapes,
            is_voc=source.is_voc,
            has_captions=source.has_captions,
        )
        schema = {_SHA256: Feature("bytes"), **lists.schema(*self._size)}
        plan = self._plan_annotated(source, schema, partial(self._annotate, lists), request)
        highest = len(source.class_names) - 1
        remark = (
            f"{LABEL_MAP} has {counted(len(lists.numbers), 'class', 'classes')}. Set num_classes "
            f"to {highest}, the highest id, or to {highest + 1} where the background counts, as in "
            "Model Garden"
        )
        return replace(plan, remarks=[*plan.remarks, remark]) if lists.numbers else plan

    def _read_objects(self, context: Context) -> ObjectCatalog:
        options = ObjectOptions(renumber=self.renumber, boxes=True, outlines=self.masks)
        return with_objects(options, context)

    def _record_sizes(self, pictures: Pictures) -> Ints:
        assert pictures.annotations is not None
        objects = np.array([each.count(b'{"name":') for each in pictures.annotations], np.int64)
        each = _OBJECT_BYTES + self.masks * _MASK_BYTES
        return super()._record_sizes(pictures) + _LISTS_BYTES + each * objects

    def _annotate(
        self, lists: ObjectLists, pictures: Pictures, row: int, data: bytes, stored: Stored
    ) -> Annotated:
        assert pictures.annotations is not None
        annotation = decode_annotation(pictures.annotations[row])
        placing = self._placing(pictures, annotation, data, stored, "it was annotated as")
        features = lists.features(annotation, placing, (stored.width, stored.height))
        features[_SHA256] = hashlib.sha256(stored.data).hexdigest()
        return Annotated(features, placing.repairs)
