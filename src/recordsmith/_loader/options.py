"""Checking a loader's options, and finding the pictures that they apply to."""

from collections.abc import Sequence
from contextlib import suppress
from operator import index
from typing import Any, Literal

import numpy as np

from recordsmith import _imaging
from recordsmith._dataset.records import naming
from recordsmith._errors import Error, UsageError
from recordsmith._imaging.geometry import Size
from recordsmith._imaging.masks import size_of
from recordsmith._loader.annotated import is_annotation
from recordsmith._loader.dataset import Dataset
from recordsmith._sample import maps
from recordsmith._sample.columns import decode_value
from recordsmith._sample.keys import CLASS_MAP, OBJECT_LABEL, PICTURE, POINT_X, roles
from recordsmith._sample.keys import LABEL as PICTURE_LABEL
from recordsmith._sample.schema import Feature, Schema
from recordsmith._text import brief, counted, some

FITS = ("crop", "pad", "squash", "random")
_ANY_PICTURE = Feature("bytes", (None, None, 3), "image")
_SAMPLE = 8
"""So many records show what a key holds."""


def checked_size(value: Any) -> Size | None:
    try:
        size = None if value is None else _imaging.parse_size(value)
    except ValueError as error:
        raise UsageError(f"size: {error}") from None
    return (size, size) if isinstance(size, int) else size


def default_fit(schema: Schema) -> Literal["crop", "pad"]:
    """Keep every object in view, unless only the whole picture has a class, as in ImageNet."""
    names = roles(schema)
    annotated = any(is_annotation(key, schema) for key in schema)
    classified = PICTURE_LABEL in names and OBJECT_LABEL not in names and CLASS_MAP not in names
    return "pad" if annotated and not classified else "crop"


def twins_of(names: Sequence[bytes], schema: Schema, pairs: Any) -> tuple[int, ...]:
    """Give the point that each one becomes in a flip, or nothing if their names are to tell."""
    if pairs is not None:
        return _paired(len(names), pairs)
    twins = schema[roles(schema)[POINT_X]].mirrored if names else ()
    only_numbered = len({name.translate(None, b"0123456789") for name in names}) == 1
    if not twins and len(names) > 1 and only_numbered:
        raise Error(
            f"a flip exchanges left and right, and nothing says which of the {len(names)} "
            "keypoints are such pairs. Give their places, counted from 0, as in "
            "flip_pairs=[(0, 1)]. If none has a side, give flip_pairs=[]."
        )
    return twins


def _paired(points: int, pairs: Any) -> tuple[int, ...]:
    twins = list(range(points))
    with suppress(TypeError, ValueError, IndexError):
        places = [index(place) for pair in pairs for place in pair]
        for one, other in pairs:
            twins[one], twins[other] = index(other), index(one)
        if len(set(places)) == len(places) and min(places, default=0) >= 0:
            return tuple(twins)
    raise UsageError(
        f"flip_pairs needs pairs of different places among {counted(points, 'keypoint')}, "
        f"counted from 0, not {brief(pairs)}"
    )


def normalization(mean: Any, std: Any, channels: int) -> tuple[tuple[float, ...], ...]:
    """Return three means and three scales for samples from 0 to 255, or none of either."""
    if mean is None and std is None:
        return (), ()
    wanted = "a number or three" if channels == 3 else "a number"
    try:
        means, deviations = (
            np.broadcast_to(np.asarray(each, np.float64).reshape(-1), channels)
            for each in (mean, std)
        )
    except (TypeError, ValueError):
        raise UsageError(f"mean and std must each be {wanted} for these pictures") from None
    if not np.isfinite([means, deviations]).all() or deviations.min() <= 0:
        raise UsageError(f"give both mean and std, each as {wanted}, with std above 0")
    white = 1 if max(means.max(), deviations.max()) > 1 else 255
    means, scales = np.resize(white * means, 3), np.resize(1 / (white * deviations), 3)
    return tuple(means.tolist()), tuple(scales.tolist())


def find_pictures(
    data: Dataset, named: str | Sequence[str] | None, needed: bool, unmoved: Sequence[str]
) -> dict[str, Feature]:
    """Return the features that the loader fits. Unless they are `needed`, there may be none."""
    schema = {key: one for key, one in data.schema.items() if not is_annotation(key, data.schema)}
    if annotations := [key for key in unmoved if key not in schema]:
        raise UsageError(f"leave {annotations[0]!r} out of unmoved=; annotations always follow")
    if named is not None:
        keys = checked_keys(data, named or [named])
        for key in keys:
            if key not in schema:
                raise UsageError(f"leave {key!r} out of picture=; it follows the picture by itself")
            if not _may_hold_pictures(schema[key]) and not (keys[1:] and schema[key].shape):
                raise UsageError(f"the key {key!r} holds no pictures; {_keys_of(data)}")
        if all(schema[key].exact or not _may_hold_pictures(schema[key]) for key in keys):
            raise UsageError(f"name the picture with picture=, and not only the map {keys[0]!r}")
        return {key: _as_picture(schema[key]) for key in keys}
    schema = {key: feature for key, feature in schema.items() if key not in unmoved}
    found = [key for key, feature in schema.items() if feature.encoding == "image"]
    main = roles(schema).get(PICTURE)
    if main in found and all(schema[key].shape == schema[main].shape for key in found):
        return {key: schema[key] for key in (main, *found)}
    found = [key for key in found if not schema[key].exact]
    if not found:
        first = Dataset(data._records, decode=False)[0] if schema else {}
        found = [
            key
            for key, value in first.items()
            if key in schema
            and _may_hold_pictures(schema[key])
            and isinstance(value, bytes)
            and (needed if schema[key].encoding else _imaging.probe(value))
        ]
    if needed and not found:
        could = [key for key, feature in schema.items() if _may_hold_pictures(feature)]
        advice = " If a key holds picture files, name it with picture=." if could else ""
        raise Error(f"found no picture to fit in the first record; {_keys_of(data)}.{advice}")
    if needed and len(found) > 1:
        raise Error(
            f"the records hold the pictures {some(found)}. Name one with picture=, or a list of "
            "those that are to be cropped and flipped alike. Masks follow the one that you name."
        )
    return {key: _as_picture(schema[key]) for key in found if len(found) == 1}


def find_maps(
    data: Dataset, pictures: Schema, *, named: bool, moving: bool, unmoved: Sequence[str]
) -> dict[str, Feature]:
    """Return the masks and depth maps, among the `pictures` and beside them.

    If the pictures are `moving`, a value that may or may not be a map is an error.
    """
    schema = {
        key: feature
        for key, feature in data.schema.items()
        if key not in unmoved and not is_annotation(key, data.schema)
        if not feature.label and not feature.sequence and (feature.shape or feature.kind == "bytes")
    }
    found = {key: feature for key, feature in schema.items() if feature.exact}
    if not pictures or not schema.keys() - found.keys() - {next(iter(pictures))}:
        return found
    sample = Dataset(data._records, decode=False)._take(range(min(len(data), _SAMPLE)))

    def values(key: str) -> list[Any]:
        feature = data.schema[key]
        with naming(data._records, range(len(sample))):
            return [
                decode_value(record.get(key), feature, row, key)
                if feature.encoding in ("raw", "tensor")
                else record.get(key)
                for row, record in enumerate(sample)
            ]

    main, *others = (key for key in pictures if key not in found)
    if named and others and maps.look_like_maps(values(main), values(others[0])):
        main = next((k for k in others if not maps.look_like_maps(values(k), values(main))), main)
    shown = values(main)
    for key in (key for key in schema if key != main and key not in found):
        own = values(key)
        sized = zip(own, map(size_of, shown), strict=True)
        pairs = [(value, size) for value, size in sized if size and _is_filled(value)]
        files = [value for value in own if maps.is_file(value)]
        if key in pictures or files:
            follows = maps.look_like_maps(files or own, shown)
            follows = follows or (key in pictures and maps.would_be_marked(key, own, shown))
            # Whoever names the pictures has left out the other photographs on purpose.
            doubtful = key not in pictures and not (named and maps.any_in_colour(files))
        else:
            follows = any(maps.has_size(*pair) for pair in pairs)
            doubtful = bool(pairs) and all(maps.might_cover(*pair) for pair in pairs)
        if follows:
            found[key] = schema[key]
        elif doubtful and moving:
            raise Error(
                f"{key!r} may be a map of the picture. To crop and flip it with the picture, give "
                f"picture={[*pictures, key]}. To leave it as it is, give unmoved={[*unmoved, key]}."
            )
    return found


def checked_keys(data: Dataset, given: Any) -> list[str]:
    """Check one key or a list of them, as a user gave it."""
    keys = list(given) if isinstance(given, list | tuple) else [given]
    for key in keys:
        if not isinstance(key, str) or key not in data.schema:
            raise UsageError(f"the records have no key {brief(key)}; {_keys_of(data)}")
    return keys


def channels_of(feature: Feature) -> int:
    return 1 if len(feature.shape) == 2 else feature.shape[2] or 3


def stored_size(data: Dataset, key: str, feature: Feature) -> Size:
    """Return the size that the schema gives, or else that of the first record's picture."""
    height, width = feature.shape[:2]
    if height and width:
        return width, height
    value = Dataset(data._records, decode=feature.encoding != "image")[0].get(key)
    if not (size := size_of(value)):
        raise Error(f"{data._records.describe(0)} has no picture under {key!r}")
    return size


def _is_filled(value: Any) -> bool:
    return isinstance(value, bytes | list | np.ndarray) and len(value) > 0


def _may_hold_pictures(feature: Feature) -> bool:
    if not feature.encoding:
        return feature.kind == "bytes" and not feature.sequence
    pixels = len(feature.shape) == 2 or feature.shape[2:] in ((1,), (3,))
    return feature.encoding == "image" or (pixels and not feature.label)


def _as_picture(feature: Feature) -> Feature:
    return feature if feature.encoding else _ANY_PICTURE


def _keys_of(data: Dataset) -> str:
    return f"their keys are {some(sorted(data.schema), 20)}" if data.schema else "they have no keys"
