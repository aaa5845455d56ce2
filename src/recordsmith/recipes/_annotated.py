"""What `detection` and `segmentation` share."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

from recordsmith._catalog.annotated.project import Annotation
from recordsmith._catalog.annotated.turns import usual_view, with_usual_view
from recordsmith._catalog.catalog import Catalog, Pictures
from recordsmith._catalog.names import text
from recordsmith._engine.plan import Chunk, Plan, Request
from recordsmith._engine.recipe import option
from recordsmith._engine.report import Repair, added
from recordsmith._errors import UsageError
from recordsmith._frames import is_frame
from recordsmith._imaging import BadPicture, Stored
from recordsmith._imaging.picture import open_picture
from recordsmith._sample.schema import Schema
from recordsmith._storage import PathLike
from recordsmith.recipes._convert import chunk_of, convert_each, picture_repairs
from recordsmith.recipes._general import GeneralRecipe, picture_columns
from recordsmith.recipes._pictures import path_option
from recordsmith.recipes._placing import DrawnOn, Placing, placing
from recordsmith.recipes._source_options import parse_class_names
from recordsmith.recipes._update.update import Copied


class Annotated(NamedTuple):
    """One picture's annotations, as the features of its record."""

    features: Mapping[str, Any]
    repairs: Mapping[str, int]


Annotate = Callable[[Pictures, int, bytes, Stored], Annotated]
"""This takes a picture's row in a table, its file, and what is stored of it."""


@dataclass(frozen=True)
class AnnotatedRecipe(GeneralRecipe):
    _default_fit = "pad"  # A crop would cut objects away.

    source: PathLike | Mapping[str, PathLike]  # type: ignore[assignment]
    root: PathLike | None = path_option(
        "The folder or archive of the pictures, if SOURCE holds only annotations.", "DIR"
    )
    annotations: PathLike | None = path_option(
        "Read only this file or folder of annotations, in SOURCE or outside it.", "PATH"
    )
    class_names: PathLike | Sequence[str] | Mapping[int, str] | None = option(
        None,
        "One class a line, a table of numbers and names, or a label map; fixes the numbering.",
        metavar="FILE",
        parse=parse_class_names,
        shapes_bytes=False,
    )
    renumber: bool = option(False, "Close the gaps between the ids of the objects' classes.")
    keep_unannotated: bool = option(
        False, "Keep the pictures that no annotation mentions, as having no objects."
    )
    drop_unannotated: bool = option(False, "Leave out the pictures that no annotation mentions.")
    drawn_on: DrawnOn = option(
        "auto", "Whether a picture with an EXIF turn was annotated upright, or as it is stored."
    )
    scale_annotations: bool = option(
        False, "Scale annotations that were made for another size, which is otherwise bad."
    )
    landmarks: int | None = option(
        None,
        "In YOLO's lines, N points of two numbers follow each box. [default: the YAML's kpt_shape]",
        metavar="N",
        between=(1, 9999),
        shapes_bytes=False,
    )
    trust_shapes: bool = option(
        False,
        "Take boxes and polygons as written, though they look misread or lie far past the edge.",
        shapes_bytes=False,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.keep_unannotated and self.drop_unannotated:
            raise UsageError("give either --keep-unannotated or --drop-unannotated")
        sources = self.source.values() if isinstance(self.source, Mapping) else [self.source]
        if any(map(is_frame, sources)):
            raise UsageError(f"{self._name} reads files. Save the data frame as a CSV.")

    def _plan_annotated(
        self, source: Catalog, more: Schema, annotate: Annotate, request: Request
    ) -> Plan:
        """Plan records that have `more` features, which `annotate` makes."""

        def schema(pictures: Pictures) -> Schema:
            return {**self._picture_schema(pictures), **more}

        if self.drawn_on == "auto":
            source = with_usual_view(source, each_split=isinstance(self.source, Mapping))
        return self._plan_with(source, schema, partial(self._make, list(more), annotate), request)

    def _make(
        self, keys: Sequence[str], annotate: Annotate, pictures: Pictures, copied: Copied
    ) -> Chunk:
        def convert(data: bytes, row: int) -> tuple[Stored, Annotated]:
            stored = self._store(
                data, copied[row][0] if row in copied else None, checked=pictures.is_checked(row)
            )
            return stored, annotate(pictures, row, data, stored)

        good, made, skipped = convert_each(pictures, convert)
        stored = [each for each, _ in made]
        columns = picture_columns(good, stored)
        for key in keys:
            columns[key] = [each.features[key] for _, each in made]
        repairs = [
            {what: Repair(count, (text(name),)) for what, count in each.repairs.items() if count}
            for name, (_, each) in zip(good.files.names.tolist(), made, strict=True)
            if each.repairs
        ]
        transparency = picture_repairs(good.files, stored)
        return replace(chunk_of(columns, stored, skipped), repairs=added(*repairs, transparency))

    def _placing(
        self,
        pictures: Pictures,
        annotation: Annotation,
        data: bytes,
        stored: Stored,
        what: str,
        *,
        scale: bool = False,
    ) -> Placing:
        """Relate an annotation to the stored picture, or raise. `what` states its size."""
        if _looks_like_fractions(annotation):
            raise BadPicture(
                "all its boxes lie within the first two pixels, so they seem to be fractions of "
                "the picture; this format needs pixels"
            )
        orientation = stored.geometry.orientation if stored.geometry else 1
        if self.keep_orientation:
            orientation = open_picture(data, self.max_pixels).orientation
        width, height = annotation.size or (0, 0)
        found = placing(
            annotation.size,
            stored.source_size,
            orientation,
            stored.geometry,
            drawn_on=self.drawn_on,
            usual=usual_view(pictures),
            size_misleads=annotation.size_misleads,
            may_scale=(scale or self.scale_annotations) and width * height <= self.max_pixels,
        )
        if found is None:
            across, down = stored.source_size
            remedy = "if the picture was only resized since, add --scale-annotations"
            if (round(height), round(width)) == stored.source_size:
                remedy = "one of them was turned, or width and height are swapped"
            stated = f"{what} {width:.10g}×{height:.10g}"
            raise BadPicture(f"{across}×{down} pixels, but {stated}; {remedy}")
        return found


def _looks_like_fractions(annotation: Annotation) -> bool:
    corners = [value for each in annotation.objects for value in each.box or ()]
    return not annotation.fractions and max(corners, default=2) < 2 and any(n % 1 for n in corners)
