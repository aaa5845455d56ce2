"""Calling a user's function on one record, and checking what it returns."""

from collections.abc import Mapping
from dataclasses import replace
from types import MappingProxyType
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from recordsmith._imaging import BadPicture
from recordsmith._imaging.geometry import Floats, Geometry, Size
from recordsmith._imaging.masks import mask_numbers
from recordsmith._imaging.pixels import Pixels
from recordsmith._loader.annotated import Annotations, Following
from recordsmith._sample import keys
from recordsmith._sample.objects import CutMask, Objects
from recordsmith._sample.pictures import Raster
from recordsmith._sample.sample import Sample
from recordsmith._sample.schema import Feature
from recordsmith._text import counted
from recordsmith._transforms.steps import Function

_ROUNDING = 0.01
"""A library that turns boxes into fractions and back moves them by fewer pixels."""
_FAR = 2
"""A box that moves by more pixels cannot leave all else in its place."""
_VISIBLE = 2
_PARTS = {"layout", "record", "_main", "pictures", "objects", "class_map", "fields"}
"""The attributes that a sample has of its own."""


class FunctionError(Exception):
    """A function has failed, or has returned something unsound. The message follows its name."""


class Outcome(NamedTuple):
    """What a function has made of one record."""

    pictures: dict[str, Pixels]
    annotations: Annotations
    moved: bool
    """The size or some annotation's place has changed, so nothing leads back to the source."""


class _WatchedObjects(Objects):
    """Objects that tell which of their arrays a function has not set, even to the same values."""

    __slots__ = ("unset",)
    unset: set[str]

    def __setattr__(self, name: str, value: Any) -> None:
        getattr(self, "unset", set()).discard(name)
        super().__setattr__(name, value)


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
    arrays = pictures | {key: values.copy() for key, values in before.maps.items()}
    if objects or before.class_map is not None:  # The old pixels are needed for a comparison.
        arrays |= {key: pixels.copy() for key, pixels in pictures.items()}
    sample = Sample(following.layout, _read_only(record), main)
    sample.pictures = {key: Raster(array, Feature(None), key) for key, array in arrays.items()}
    sample.objects = None if objects is None else _editable(objects)
    sample.class_map = None if before.class_map is None else before.class_map.copy()
    result = _returned(function, sample, generator)
    after = {key: _picture(result.pictures[key].value, arrays[key]) for key in pictures}
    size = _size(after[main])
    if size != before.size and objects and not _keeps_corner(after[main], pictures[main]):
        _require_new_places(result.objects, _editable(objects))
    for key, old in pictures.items():
        if _size(old) == before.size:
            _map(f"sample[{key!r}]", after[key], size)
    new = replace(
        before,
        size=size,
        objects=_objects(result.objects, objects, size),
        class_map=_class_map(result.class_map, before, size, following),
        maps={
            key: _map(f"sample[{key!r}]", result.pictures[key].value, size).copy()
            for key in before.maps
        },
    )
    shift = _farthest_shift(new.objects, before.objects)
    moved = size != before.size or (
        (shift > _ROUNDING or not _same(new.class_map, before.class_map))
        and not _same(after[main], pictures[main])
    )
    if moved and shift > _FAR:
        _require_all_moved(Outcome(after, new, moved), Outcome(pictures, before, False))
    if objects and new.objects:
        if (most := following.max_objects) and len(new.objects) > most:
            raise FunctionError(f"made {len(new.objects):,} objects, and max_objects is {most:,}")
        settled = _settled(new.objects, objects, moved=shift > _ROUNDING)
        new = replace(new, objects=_refitted(settled) if moved else settled)
    return Outcome(after, new, moved)


def _read_only(record: Mapping[str, Any]) -> Any:
    """These values belong to the batch, and so to all its views."""

    def locked(value: Any) -> Any:
        if isinstance(value, np.ndarray):
            (value := value.view()).flags.writeable = False
        return tuple(value) if isinstance(value, list) else value

    return MappingProxyType({key: locked(value) for key, value in record.items()})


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


def _editable(objects: Objects) -> Objects:
    """Copy objects. A point that is not labelled becomes NaN, which no arithmetic makes a place."""
    copy = objects.copy()
    own = _WatchedObjects(copy.source, copy.shown, copy.boxes, copy.points, copy.lists, copy.moves)
    own.unset = {"boxes", "points"}
    if own.points is not None:
        labelled = own.labelled
        own.lists.setdefault(keys.POINT_VISIBILITY, _VISIBLE * labelled)
        own.points[~labelled] = np.nan
    return own


def _returned(function: Function, sample: Sample, generator: np.random.Generator) -> Sample:
    try:
        result = function(sample, generator)
    except Exception as error:
        raise FunctionError(f"raised {type(error).__name__}: {error}") from error
    if not isinstance(result, Sample):
        raise FunctionError(f"returned {_kind(result)}. It must return the sample.")
    if result.record is not sample.record:
        raise FunctionError("returned another sample. It must return the one that it was given.")
    if unknown := vars(result).keys() - _PARTS:
        raise FunctionError(
            f"set sample.{min(unknown)}, which is no part of a sample. A function can set image, "
            "class_map, objects, and the objects' boxes, labels, masks, points and visibility."
        )
    return result


def _picture(pixels: Any, given: Pixels) -> Pixels:
    channels = given.shape[2]
    if not isinstance(pixels, np.ndarray) or pixels.dtype != np.uint8:
        raise FunctionError(
            f"gave {_kind(pixels)} as a picture, which must stay a NumPy array of uint8. For "
            "floats, give the loader mean= and std=."
        )
    if pixels.ndim < 2 or np.atleast_3d(pixels).shape[2:] != (channels,) or not pixels.size:
        raise FunctionError(
            f"gave a picture the shape {pixels.shape}, but its batch has "
            f"(height, width, {channels})"
        )
    # The function may fill an array of its own again in its next call.
    return np.array(np.atleast_3d(pixels), order="C", copy=pixels is not given or None)


def _map(name: str, values: Any, size: Size) -> NDArray[Any]:
    if not isinstance(values, np.ndarray) or values.dtype.kind not in "biuf":
        raise FunctionError(f"gave {_kind(values)} as {name}, which must stay an array of numbers")
    if _size(values) != size:
        raise FunctionError(
            f"left {name} with the shape {values.shape}, but the picture has {size[::-1]}. Move it "
            "with the picture."
        )
    return values


def _class_map(values: Any, before: Annotations, size: Size, following: Following) -> Pixels | None:
    if values is None and before.class_map is None:
        return None
    if not following.layout.class_map:
        raise FunctionError("set a class_map, but the records have none")
    try:
        return mask_numbers(_map("class_map", values, size), size).copy()
    except BadPicture as error:
        raise FunctionError(f"made an unsound class_map: {error}") from None


def _objects(given: object, before: Objects | None, size: Size) -> Objects | None:
    """Check and copy a function's objects. Their boxes and points may still lie outside."""
    if before is None:
        if given is None:
            return None
        raise FunctionError("set objects, but the records have none")
    if not isinstance(given, Objects):
        raise FunctionError(f"gave {_kind(given)} as the objects. For none, set objects[:0].")
    for name, old, new in (
        ("boxes", before.boxes, given.boxes),
        ("points", before.points, given.points),
        ("labels", before.labels, given.labels),
        ("masks", before.lists.get(keys.MASK), given.lists.get(keys.MASK)),
    ):
        if old is None and new is not None:
            raise FunctionError(f"set objects.{name}, but the record has none")
    own, count = Objects(size, given.shown, None, None, dict(given.lists)), len(given)
    if before.boxes is not None:
        own.boxes = _numbers("boxes", given.boxes, (count, 4))
        if not (own.boxes[:, :2] <= own.boxes[:, 2:]).all() or np.isinf(own.boxes).any():
            raise FunctionError("made boxes that are not left, top, right and bottom in pixels")
    if before.points is not None:
        own.points, own.visibility = _points(given, (count, before.points.shape[1]))
    if before.labels is not None:
        own.labels = _whole_numbers("labels", given.labels, (count,))
    if keys.MASK in before.lists:
        own.lists[keys.MASK] = _masks(given, size)
    return own


def _points(objects: Objects, shape: tuple[int, int]) -> tuple[Floats, NDArray[np.int64]]:
    points = _numbers("points", objects.points, (*shape, 2))
    visibility = _whole_numbers("visibility", objects.visibility, shape)
    placed, labelled = np.isfinite(points).all(axis=-1), visibility != 0
    if ((placed > labelled).any(axis=1) & (placed < labelled).any(axis=1)).any():
        raise FunctionError("exchanged objects.points, but not objects.visibility. Exchange both.")
    return np.where((placed & labelled)[..., None], points, 0), visibility * placed


def _masks(objects: Objects, size: Size) -> NDArray[Any]:
    masks, shape = objects.lists[keys.MASK], (len(objects), *size[::-1])
    if masks.dtype.hasobject and masks.ndim == 1:  # The function has not looked at them.
        if not len(masks) or objects.size == size:
            return masks
        raise FunctionError("changed the picture's size, but not objects.masks. Move them too.")
    masks = _sized("masks", masks, shape)
    if masks.dtype.kind not in "biu" and not np.isin(masks, (0, 1)).all():
        raise FunctionError("made masks with other values than 0 and 1. Use nearest neighbours.")
    return np.fromiter(map(CutMask.of, masks), object, len(masks))


def _sized(name: str, values: NDArray[Any], shape: tuple[int, ...]) -> NDArray[Any]:
    """Check an array of the objects. For no objects, an empty one of any shape will do."""
    if values.shape == shape or not (values.size or shape[0]):
        return values.reshape(shape)
    miscounted = values.ndim == len(shape) and len(values) != shape[0]
    advice = " To drop or repeat objects, first set sample.objects = sample.objects[rows]."
    raise FunctionError(
        f"left {counted(shape[0], 'object')}, whose {name} must have the shape {shape}, not "
        f"{values.shape}.{advice * miscounted}"
    )


def _numbers(name: str, values: Any, shape: tuple[int, ...]) -> Floats:
    try:
        return _sized(name, np.array(values, np.float64), shape)
    except (TypeError, ValueError):
        raise FunctionError(f"made {name} that are no array of numbers") from None


def _whole_numbers(name: str, values: Any, shape: tuple[int, ...]) -> NDArray[np.int64]:
    numbers = _numbers(name, values, shape)
    if (wrong := ~np.isfinite(numbers) | (numbers != numbers.round())).any():
        raise FunctionError(f"put {numbers[wrong][0]} in objects.{name}, which takes whole numbers")
    return np.asarray(values).astype(np.int64).reshape(shape)


def _farthest_shift(objects: Objects | None, before: Objects | None) -> float:
    """Tell how far some box, or else some object's points, lie from all earlier ones."""
    if not objects or not before:
        return 0
    new, old = (own.points if own.boxes is None else own.boxes for own in (objects, before))
    if new is None or old is None:
        return 0
    distances = abs(new[:, None] - old).reshape(len(new), len(old), -1)
    return float(distances.max(axis=2).min(axis=1).max())


def _require_new_places(objects: Any, before: Objects) -> None:
    """Refuse boxes or points that a function has neither set nor changed."""
    for name in "boxes", "points":
        old, unset = getattr(before, name), name in getattr(objects, "unset", ())
        placed = unset and old is not None and np.isfinite(old).any()
        if placed and np.array_equal(getattr(objects, name), old, equal_nan=True):
            raise FunctionError(
                f"changed the picture's size, but not objects.{name}. Set them, even if they stay."
            )


def _keeps_corner(new: Pixels, old: Pixels) -> bool:
    """Tell whether a picture was only cut or padded at its right and its bottom."""
    shared = tuple(map(slice, np.minimum(new.shape, old.shape)))
    return _same(new[shared], old[shared])


def _require_all_moved(after: Outcome, before: Outcome) -> None:
    """Name what a function has left behind, which has moved the picture and its boxes."""
    new, old = after.annotations, before.annotations
    left = _unmoved_parts(new.objects, old.objects) if new.objects and old.objects else []
    if new.size == old.size:
        maps = {"class_map": (new.class_map, old.class_map)}
        now, earlier = {**after.pictures, **new.maps}, {**before.pictures, **old.maps}
        maps |= {f"sample[{key!r}]": (own, earlier[key]) for key, own in now.items()}
        left += [name for name, (own, was) in maps.items() if _same(own, was) and _is_uneven(was)]
    if left:
        raise FunctionError(f"moved the picture, but not {' or '.join(left)}. Move all with it.")


def _unmoved_parts(objects: Objects, before: Objects) -> list[str]:
    """Name what has stayed while boxes moved. Points may stay, as on a mirror's axis, in a box."""
    if objects.boxes is None or before.boxes is None:
        return []
    left, masks = [], objects.lists.get(keys.MASK)
    if objects.points is not None and before.points is not None:
        stayed = (objects.points[:, None] == before.points).all(axis=-1).any(axis=1)
        strays = _stray_points(objects) > _stray_points(before)
        left += ["objects.points"] * bool(strays and stayed[objects.labelled].all())
    if masks is not None and objects.size == before.size:
        filled = [own for own in masks if own.pixels.size]
        earlier = {(own.box, own.pixels.tobytes()) for own in before.lists[keys.MASK]}
        if filled and all((own.box, own.pixels.tobytes()) in earlier for own in filled):
            left.append("objects.masks")
    return left


def _stray_points(objects: Objects) -> int:
    """Count the labelled points that lie outside their boxes."""
    assert objects.boxes is not None and objects.points is not None
    inside = objects.points.clip(objects.boxes[:, None, :2], objects.boxes[:, None, 2:])
    return int((abs(objects.points - inside) > _FAR).any(axis=-1)[objects.labelled].sum())


def _stray_masks(objects: Objects) -> bool:
    """Tell whether some mask has pixels, and none of them near its box."""
    if objects.boxes is None or not len(objects):
        return False
    bounds = np.array([own.box for own in objects.lists[keys.MASK]])
    gaps = np.maximum(bounds[:, :2] - objects.boxes[:, 2:], objects.boxes[:, :2] - bounds[:, 2:])
    return bool((gaps[bounds.any(axis=1)] > _FAR).any())


def _settled(objects: Objects, before: Objects, *, moved: bool) -> Objects:
    """Cut off what lies outside, renew areas, and leave out the objects whose masks are gone."""
    masks = objects.lists.get(keys.MASK)
    if masks is not None:
        pixels = np.array([np.count_nonzero(mask.pixels) for mask in masks], np.float64)
        earlier = [np.count_nonzero(mask.pixels) for mask in before.lists[keys.MASK]]
        if keys.AREA in objects.lists and (moved or not np.isin(pixels, earlier).all()):
            objects.lists[keys.AREA] = pixels
        objects = objects[pixels > 0] if all(earlier) else objects
        if _stray_masks(objects) and not _stray_masks(before):
            raise FunctionError("left a mask outside its box. Move objects.boxes and masks alike.")
    elif moved and keys.AREA in objects.lists and objects.boxes is not None:
        objects.lists[keys.AREA] = (objects.boxes[:, 2:] - objects.boxes[:, :2]).prod(axis=1)
    return objects.moved(Geometry.whole(objects.size))


def _refitted(objects: Objects) -> Objects:
    """Fit the boxes at the picture's edges to their masks, since a crop may have cut those."""
    if objects.boxes is not None and keys.MASK in objects.lists:
        margins = np.hstack([objects.boxes[:, :2], objects.size - objects.boxes[:, 2:]])
        for row, mask in enumerate(objects.lists[keys.MASK]):
            if mask.pixels.size and margins[row].min() < _ROUNDING:
                objects.fit(row, mask)
    return objects


def _is_uneven(values: Any) -> bool:
    """Tell whether there is a map that every flip would change."""
    turned = (np.flip(values, axes) for axes in (0, 1, (0, 1)))
    return values is not None and not any(_same(values, own) for own in turned)


def _same(one: Any, other: Any) -> bool:
    return one is other or np.array_equal(one, other)


def _size(values: NDArray[Any]) -> Any:
    return values.shape[1::-1]


def _kind(value: Any) -> str:
    if isinstance(value, np.ndarray):
        return f"an array of {value.dtype}"
    return "None" if value is None else f"a value of the type {type(value).__name__}"
