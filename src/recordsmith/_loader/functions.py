"""Calling a user's function on one record, and checking what it returns."""

from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recordsmith._imaging.geometry import Floats, Size
from recordsmith._imaging.masks import mask_numbers
from recordsmith._imaging.pixels import Pixels
from recordsmith._loader.annotated import Annotations, Following
from recordsmith._sample import keys
from recordsmith._sample.objects import Objects
from recordsmith._sample.pictures import Raster
from recordsmith._sample.sample import Sample
from recordsmith._sample.schema import Feature
from recordsmith._text import brief, counted
from recordsmith._transforms.steps import Function

_ROUNDING = 0.01
"""A library that turns boxes into fractions and back moves them by fewer pixels."""


class FunctionError(Exception):
    """A function has failed, or has returned something unsound. The message follows its name."""


class Outcome(NamedTuple):
    """What a function has made of one record."""

    pictures: dict[str, Pixels]
    annotations: Annotations
    moved: bool
    """The size or some object's place has changed, so nothing leads back to the source."""


def call(
    function: Function,
    generator: np.random.Generator,
    record: dict[str, Any],
    pictures: dict[str, Pixels],
    before: Annotations,
    following: Following,
) -> Outcome:
    """The main picture comes first. The function gets its own copies of the annotations."""
    main, objects = next(iter(pictures)), before.objects or _no_objects(following, before.size)
    sample = Sample(following.layout, record, main)
    arrays = pictures | {key: values.copy() for key, values in before.maps.items()}
    sample.pictures = {key: Raster(array, Feature(None), key) for key, array in arrays.items()}
    sample.objects = None if objects is None else objects.copy()
    sample.class_map = None if before.class_map is None else before.class_map.copy()
    given = (sample.objects.boxes, sample.objects.points) if sample.objects else (None, None)
    try:
        result = function(sample, generator)
    except Exception as error:
        raise FunctionError(f"raised {type(error).__name__}: {error}") from error
    if not isinstance(result, Sample):
        raise FunctionError(f"returned {_kind(result)}. It must return the sample.")
    pictures = {key: _picture(result.pictures[key].value, own) for key, own in pictures.items()}
    size = pictures[main].shape[1], pictures[main].shape[0]
    if size != before.size and objects and _is_untouched(result.objects, given, objects):
        raise FunctionError(
            "changed the picture's size, but not its objects. Set objects.boxes and any points."
        )
    own = _objects(result.objects, objects, size) if objects else None
    moved = bool(objects and own and _have_moved(own, objects))
    after = replace(
        before,
        size=size,
        objects=_with_new_areas(own) if own and moved else own,
        class_map=None if before.class_map is None else _class_map(result.class_map, size),
        maps={key: _map(repr(key), result.pictures[key].value, size) for key in before.maps},
    )
    return Outcome(pictures, after, moved or size != before.size)


def _no_objects(following: Following, size: Size) -> Objects | None:
    """Give a record with no objects the same arrays as the others, so that one function serves."""
    if not (roles := following.layout.object_keys):
        return None
    lists = {keys.OBJECT_LABEL: np.zeros(0, np.int64), keys.MASK: np.zeros(0, object)}
    return Objects(
        size,
        np.ones(0),
        np.zeros((0, 4)) if keys.BOX[0] in roles else None,
        np.zeros((0, following.points, 2)) if keys.POINT_X in roles else None,
        {role: values for role, values in lists.items() if role in roles},
    )


def _picture(pixels: Any, before: Pixels) -> Pixels:
    channels = before.shape[2]
    if not isinstance(pixels, np.ndarray) or pixels.dtype != np.uint8:
        raise FunctionError(
            f"made a picture {_kind(pixels)}, but it must stay an array of uint8. For floats, "
            "give the loader mean= and std=."
        )
    if pixels.ndim < 2 or np.atleast_3d(pixels).shape[2:] != (channels,) or not pixels.size:
        raise FunctionError(
            f"gave a picture the shape {pixels.shape}, but its batch has "
            f"(height, width, {channels})"
        )
    return np.atleast_3d(pixels)


def _map(name: str, given: Any, size: Size) -> NDArray[Any]:
    values = np.asarray(given)
    if values.shape[1::-1] != size or values.dtype.kind not in "biuf":
        raise FunctionError(
            f"left {name} as {_kind(values)}, but the picture has the shape {size[::-1]}. Move it "
            "with the picture."
        )
    return values


def _class_map(values: Any, size: Size) -> Pixels:
    return mask_numbers(_map("class_map", values, size), size)


def _objects(given: object, before: Objects, size: Size) -> Objects | None:
    if not isinstance(given, Objects):
        raise FunctionError(f"made the objects {_kind(given)}. For none, set objects[:0].")
    if not len(given):
        return None
    objects = replace(given, lists=dict(given.lists))
    if before.boxes is not None:
        objects.boxes = _places("boxes", objects.boxes, (len(objects), 4)).clip(0, size * 2)
        if (objects.boxes[:, :2] > objects.boxes[:, 2:]).any():
            raise FunctionError("made boxes that are not left, top, right and bottom")
    if before.points is not None:
        objects.points = _places("points", objects.points, (len(objects), *before.points.shape[1:]))
    if objects.labels is not None:
        labels = _places("labels", objects.labels, (len(objects),))
        objects.labels = labels.astype(np.int64)
    if (masks := objects.lists.get(keys.MASK)) is not None:
        own = objects.size if masks.dtype.hasobject else masks.shape[2:0:-1]
        if (len(masks), own) != (len(objects), size):
            raise FunctionError(
                f"left no masks of the shape {(len(objects), *size[::-1])}. Move objects.masks "
                "with the picture."
            )
    return replace(objects, source=size, moves=())


def _places(name: str, values: Any, shape: tuple[int, ...]) -> Floats:
    try:
        numbers = np.asarray(values, np.float64)
    except (TypeError, ValueError):
        numbers = np.array(np.nan)
    if numbers.shape != shape or not np.isfinite(numbers).all():
        raise FunctionError(
            f"left {counted(shape[0], 'object')}, whose {name} must be finite numbers of the shape "
            f"{shape}, not {_kind(values)}. To drop objects, set sample.objects = "
            "sample.objects[kept] first."
        )
    return numbers


def _is_untouched(objects: Any, given: tuple[Any, Any], before: Objects) -> bool:
    """Tell whether the boxes or the points are still the `given` arrays, with their old values."""
    now = getattr(objects, "boxes", None), getattr(objects, "points", None)
    return any(
        old is not None and new is own and np.array_equal(own, old)
        for new, own, old in zip(now, given, (before.boxes, before.points), strict=True)
    )


def _have_moved(objects: Objects, before: Objects) -> bool:
    """Tell whether some box is none of the earlier ones."""
    if objects.boxes is None or before.boxes is None:
        return False
    return bool(
        abs(objects.boxes[:, None] - before.boxes).max(axis=2).min(axis=1).max() > _ROUNDING
    )


def _with_new_areas(objects: Objects) -> Objects:
    if keys.AREA in objects.lists and objects.boxes is not None:
        masks, sides = objects.masks, objects.boxes[:, 2:] - objects.boxes[:, :2]
        areas = sides.prod(axis=1) if masks is None else np.count_nonzero(masks, axis=(1, 2))
        objects.lists[keys.AREA] = areas.astype(np.float64)
    return objects


def _kind(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"{value.dtype} of the shape {value.shape}"
    return brief(value) if value is None else f"a {type(value).__name__}"
