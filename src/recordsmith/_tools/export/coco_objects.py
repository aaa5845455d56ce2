"""One record's boxes, masks and points as COCO spells them."""

import re
from typing import Any, NamedTuple

import numpy as np

from recordsmith._catalog.names import text
from recordsmith._dataset.records import naming
from recordsmith._errors import Error
from recordsmith._formats.export import RecordBlock
from recordsmith._imaging.geometry import Floats
from recordsmith._imaging.masks import grey_values
from recordsmith._imaging.outlines import Region
from recordsmith._sample import keys
from recordsmith._sample.annotations import Annotations, annotations_in
from recordsmith._sample.columns import BadValueError
from recordsmith._sample.faults import require_readable
from recordsmith._sample.objects import BadListError, ObjectClass
from recordsmith._tfrecord.decode import decode
from recordsmith._tools.export.columns import Columns
from recordsmith._tools.export.items import Item, items_of

_ATTRIBUTES = {
    "difficult": keys.DIFFICULT,
    "truncated": keys.TRUNCATED,
    "pose": keys.VIEW,
}


class Described(NamedTuple):
    """One record, with each of its objects as a class and the other fields of an annotation."""

    item: Item
    id: int | None
    width: int
    height: int
    objects: list[tuple[ObjectClass, dict[str, Any]]]
    point_names: list[str]
    captions: list[str]


def describe(part: RecordBlock, columns: Columns) -> list[Described]:
    items, described = items_of(part, columns), []
    found = annotations_in(decode(part.payloads), len(items), columns.schema)
    with naming(part.records, part.rows):
        for row, (item, lists) in enumerate(zip(items, found, strict=True)):
            try:
                described.append(_described(item, lists))
            except BadListError as error:
                key = lists.keys.get(error.name, error.name)
                raise BadValueError(row, key, error.reason) from None
            except Error as error:
                raise BadValueError(row, "image/object", f"{error}; see verify --deep") from None
    return described


def _described(item: Item, lists: Annotations) -> Described:
    if not (size := lists.size):
        raise Error("the picture's size is not known")
    require_readable(lists.object_lists, keys.BOX)
    count = len(found := lists.objects)
    width, height = size
    corners = _in_pixels(np.array([lists[k] for k in keys.BOX], np.float64).T, (width, height) * 2)
    corners[:, 2:] -= corners[:, :2]
    fields: dict[str, list[Any]] = {
        "bbox": corners.round(10).tolist(),
        "area": [float(str(each)) for each in lists[keys.AREA]]
        or (corners[:, 2] * corners[:, 3]).tolist(),
        "iscrowd": list(map(int, lists[keys.IS_CROWD])) or [0] * count,
        "segmentation": list(map(_runs, lists[keys.MASK])),
        "keypoints": (points := _points(lists, count, (width, height))),
        "num_keypoints": [sum(map(bool, each[2::3])) for each in points],
    }
    attributes = {name: lists[key] for name, key in _ATTRIBUTES.items() if len(lists[key]) == count}
    fields["attributes"] = [
        {k: text(own[at]) if k == "pose" else bool(own[at]) for k, own in attributes.items()}
        for at in range(count if attributes else 0)
    ]
    given = {name: values for name, values in fields.items() if len(values) == count}
    objects = [
        (own, {k: v[at] for k, v in given.items()}) for at, own in enumerate(found.classes())
    ]
    each = len(points[0]) // 3 if points else 0
    names = list(map(text, lists[keys.POINT_TEXT][:each])) or list(map(str, range(each)))
    id = item.record.get(lists.keys.get(keys.SOURCE_ID, keys.SOURCE_ID))
    captions = item.record.get(lists.keys.get(keys.CAPTION, keys.CAPTION), [])
    number = int(id) if isinstance(id, bytes) and re.fullmatch(rb"\d{1,15}", id) else None
    captions = [captions] if isinstance(captions, bytes) else captions
    return Described(item, number, width, height, objects, names, list(map(text, captions)))


def _in_pixels(fractions: Floats, sizes: tuple[int, ...]) -> Floats:
    """Round to two decimals wherever that gives the same stored fraction again."""
    pixels = fractions * sizes
    same = (pixels.round(2) / sizes).astype(np.float32) == fractions.astype(np.float32)
    return np.where(same, pixels.round(2), pixels)


def _points(lists: Annotations, objects: int, size: tuple[int, int]) -> list[list[float]]:
    x, y, seen = lists[keys.POINT_X], lists[keys.POINT_Y], lists[keys.POINT_VISIBILITY]
    if not len(x) or not objects:
        return []
    if len(x) % objects or len(x) != len(y) or len(seen) not in (0, len(x)):
        raise Error("its keypoints do not fit its objects")
    places = np.stack([x, y], axis=1).astype(np.float64)
    seen = np.isfinite(places).all(axis=1) * (seen if len(seen) else 2)
    triples = np.column_stack([_in_pixels(np.nan_to_num(places), size), seen]).astype(object)
    triples[:, 2] = seen.tolist()
    return list(triples.reshape(objects, -1).tolist())


def _runs(mask: bytes) -> dict[str, Any]:
    region = Region.of_pixels((grey_values(mask) > 0).view(np.uint8))
    return {"size": region.size[::-1], "counts": region.text()}
