"""Relating a row's annotation to its stored picture, under a recipe's options."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from recordsmith._catalog.annotated.project import Annotation
from recordsmith._catalog.annotated.turns import usual_view, with_usual_view
from recordsmith._catalog.catalog import Catalog, Pictures
from recordsmith._imaging import BadPicture, Stored
from recordsmith._imaging.picture import open_picture
from recordsmith.recipes._placing import DrawnOn, Placing, placing

if TYPE_CHECKING:
    from recordsmith.recipes import Detection, Segmentation


def with_annotated_view(catalog: Catalog, recipe: "Detection | Segmentation") -> Catalog:
    """Find out on which view turned photographs were annotated, unless the user has said it."""
    if recipe.drawn_on != "auto":
        return catalog
    return with_usual_view(catalog, each_split=isinstance(recipe.source, Mapping))


@dataclass(frozen=True, kw_only=True)
class Placer:
    """Finds each annotation's `Placing`, by the recipe's options of the same names."""

    drawn_on: DrawnOn
    scale_annotations: bool
    keep_orientation: bool
    max_pixels: int

    def place(
        self,
        pictures: Pictures,
        annotation: Annotation,
        data: bytes,
        stored: Stored,
        *,
        what: str = "it was annotated as",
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
