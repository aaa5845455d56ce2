"""Pictures with a class for each pixel."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import partial
from typing import cast

from recordsmith._catalog.catalog import Catalog
from recordsmith._catalog.classes import Numbers, numbers_of
from recordsmith._engine.plan import Plan, Request
from recordsmith._engine.recipe import Recipe, option
from recordsmith._errors import Error, UsageError
from recordsmith._formats.export.notes import load_export_note
from recordsmith._formats.exported import AS_EXPORTED, exported_splits, with_export_options
from recordsmith._formats.masks.class_maps import PaintedCatalog, read_class_maps
from recordsmith._formats.objects import ObjectOptions
from recordsmith._sample.keys import IGNORE
from recordsmith._storage import PathLike
from recordsmith._text import some
from recordsmith.recipes._class_maps import ClassMapAnnotator
from recordsmith.recipes._options import (
    AnnotationOptions,
    DatasetOptions,
    FileOptions,
    ValueMap,
    check_annotation_options,
    check_sizes,
    map_option,
    options_of,
    path_option,
)
from recordsmith.recipes._parsers import parse_sources
from recordsmith.recipes._placing import Placer, with_annotated_view
from recordsmith.recipes._source_frames import with_source_frames
from recordsmith.recipes._steps import (
    keep_class_numbers,
    plan_dataset,
    read_dataset,
    record_maker,
)


@dataclass(frozen=True)
class Segmentation(AnnotationOptions, DatasetOptions, FileOptions, Recipe):
    """Pictures with a class map each, under the keys that TensorFlow's segmentation models read.

    SOURCE is a folder or archive in Pascal VOC's layout, with pictures beside a folder of masks,
    with a table of run lengths, or with polygons or masks of COCO, YOLO, LabelMe, CVAT, Label
    Studio, VIA or Hugging Face. For one source for each split, give train=SOURCE test=SOURCE. In
    Python that is a dict.
    """

    _name = "segmentation"
    _takes = ("shards", "compression", "on_error")
    _many_sources = True

    source: PathLike | Mapping[str, PathLike]
    masks: PathLike | None = path_option(
        "The folder of masks, in SOURCE or outside it. [default: found by its name]",
        "DIR",
        topic="Masks",
    )
    map: ValueMap = map_option()
    label_column: str | None = option(
        None,
        "The column of classes in a table of run-length masks, or VIA's attribute, or 'none'. "
        "[default: found by its title]",
        topic="Labels",
        metavar="NAME",
        parse=str,
        shapes_bytes=False,
    )

    def __post_init__(self) -> None:
        object.__setattr__(self, "source", parse_sources(self.source))
        super().__post_init__()
        check_sizes(self)
        check_annotation_options(self, self.source, self._name)
        if self.annotations and (self.masks or self.colors or self.label_from):
            raise UsageError(
                "--annotations is for polygons, but --masks, --colors and --label-from are not"
            )

    def _plan(self, request: Request) -> Plan:
        recipe = with_export_options(self)
        exported = exported_splits(self.source)
        if exported or load_export_note(self.source).split_names:  # Store the values as they are.
            source = exported or self.source
            recipe = replace(recipe, source=source, map=self.map or {IGNORE: IGNORE})
        polygons = ObjectOptions(renumber=self.renumber, boxes=False, outlines=True)
        catalog, recipe = read_dataset(
            partial(read_class_maps, self.max_pixels, polygons), recipe, request
        )
        catalog = _keep_painted_numbers(catalog, recipe, request)
        catalog = with_annotated_view(catalog, recipe)
        catalog, frames = with_source_frames(catalog, recipe, request)
        painted = catalog.values if isinstance(catalog, PaintedCatalog) else None
        maps = ClassMapAnnotator(options_of(recipe, Placer), painted, resizes=bool(self.resize))
        records = replace(record_maker(recipe), annotator=maps, source_frames=frames)
        plan = plan_dataset(catalog, records, recipe, request)
        layout = AS_EXPORTED if exported else plan.layout
        return replace(plan, layout=layout, remarks=[*plan.remarks, *_remarks(catalog)])


def _keep_painted_numbers(catalog: Catalog, recipe: Segmentation, request: Request) -> Catalog:
    """In an update, only polygons can be given other numbers. A mask's values are what they are."""
    if not request.published or recipe.map or not isinstance(catalog, PaintedCatalog):
        return catalog
    numbered = keep_class_numbers(catalog, recipe, request)
    if len(numbered.class_names) > IGNORE:
        raise Error(f"a class map holds ids up to {IGNORE - 1}, and new classes would pass that")
    values = Numbers({**catalog.values, **numbers_of(numbered.class_names)})
    return replace(cast(PaintedCatalog, numbered), values=values)


def _remarks(source: Catalog) -> list[str]:
    """Say which values the class maps hold, and how to close any gaps between them."""
    sets = (each for part in source.splits.values() for each in part.label_sets or ())
    values = sorted({value for each in sets for value in each})
    count = max(len(source.class_names), max(values, default=0) + 1)
    listed = f"The class maps hold {some(list(map(str, values)), 30) or 'no class'}"
    lines = [f"{listed}, and any {IGNORE} is to be ignored. Set num_classes to {count}"]
    if not source.class_names and len(values) < count:
        pairs = [f"--map {old}={new}" for new, old in enumerate(values) if old != new]
        if pairs and len(pairs) <= 12:
            lines.append(f"To number them from 0 with no gaps, add {' '.join(pairs)}")
    return lines
