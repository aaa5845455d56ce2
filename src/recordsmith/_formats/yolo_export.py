"""Writing Ultralytics' layout: `images/SPLIT`, `labels/SPLIT` or `masks/SPLIT`, and `data.yaml`."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from functools import partial
from itertools import chain
from typing import Any, NamedTuple

import numpy as np
import yaml

from recordsmith import _native
from recordsmith._catalog.names import raw, text
from recordsmith._errors import Error
from recordsmith._formats.export import Export, main_picture
from recordsmith._formats.export.names import FileNames, stem_and_suffix
from recordsmith._formats.export.notes import ExportNote
from recordsmith._formats.export.objects import (
    ObjectClasses,
    checked_boxes,
    names_of_points,
    stored_objects,
)
from recordsmith._formats.format import AnnotationFormat, Format
from recordsmith._formats.yolo_settings import EXPORTED_SPLITS, SHY, split_keys
from recordsmith._imaging import MAX_PIXELS, BadPicture, decode
from recordsmith._imaging.encode import encode_png
from recordsmith._imaging.geometry import Floats
from recordsmith._imaging.masks import encode_mask, pixel_counts
from recordsmith._imaging.picture import open_picture
from recordsmith._imaging.pixels import Pixels
from recordsmith._sample import keys
from recordsmith._sample.annotations import class_names_of
from recordsmith._sample.codecs import BadValueError
from recordsmith._sample.objects import BadListError, ObjectClass, Objects, twins_by_name
from recordsmith._sample.sample import Sample
from recordsmith._text import counted
from recordsmith._threads import ordered_map

_READABLE = ("jpeg", "png", "bmp", "webp")
_MOST_GAP = 3
"""A polygon reaches out to its box over so many pixels, as the tip of a thin shape needs."""


class _Converted(NamedTuple):
    """A record as YOLO's two files."""

    name: str
    picture: bytes
    label: bytes
    """The lines of the objects, or the class map."""


class _Contents(NamedTuple):
    """What one record adds to the facts of the whole export."""

    objects: list[tuple[ObjectClass, list[str]]]
    """Each object's class, and the names of its keypoints."""
    has_masks: bool = False
    left_out: int = 0


def write_yolo(export: Export) -> ExportNote:
    if "images" in export.splits:
        raise Error("Ultralytics cannot find the labels of a split that is called images")
    labels = _Labels(export)
    folder, ending = ("masks", ".png") if labels.of_maps else ("labels", ".txt")

    def files(split: str, names: FileNames, converted: _Converted) -> dict[str, bytes]:
        name, picture, label = converted
        stem, suffix = stem_and_suffix(name, picture)
        stem = f"{split}/{names.free(stem, [''])}"
        return {f"images/{stem}{suffix}": picture, f"{folder}/{stem}{ending}": label}

    export.output.claim(["data.yaml"])
    lasting = export.has_groups() or export.note.is_needed_by_parts()
    export.begin_notes({split: f"images/{split}" for split in export.splits}, lasting=lasting)
    for split in export.splits:  # A classes.txt would be taken for a list of names.
        export.write_files(split, labels.convert, partial(files, split, FileNames("classes")))
    # With no `path`, Ultralytics starts from the file's own folder. It always asks for `train`.
    paths = {"train": None, **split_keys(list(export.splits))}
    settings = {**paths, **labels.settings(), EXPORTED_SPLITS: list(export.splits)}
    dumped = yaml.safe_dump(settings, allow_unicode=True, default_flow_style=None, sort_keys=False)
    export.output.write("data.yaml", dumped.encode())
    if labels.left_out:
        what = counted(labels.left_out, "crowd or empty box", "crowds or empty boxes")
        export.progress.notice(f"left out {what}, which YOLO would learn as objects")
    if "val" not in paths:
        export.progress.notice(
            "no split is for validation, so data.yaml has no val, without which Ultralytics does "
            "not train. Build or repack with --holdout val=0.2, and export that."
        )
    return export.note


class _Labels:
    """Looks through all records first, since any may add a class, masks or points."""

    def __init__(self, export: Export) -> None:
        self._export = export
        layout = export.layout
        self.of_maps = not layout.roles.keys() >= set(keys.BOX)
        if self.of_maps and not layout.class_map:
            raise Error(
                "--format yolo is for records with boxes or class maps. For classes of whole "
                "pictures, Ultralytics reads --format folder."
            )
        self._classes = ObjectClasses(layout)
        if self.of_maps:  # There the background is a class to learn.
            listed = class_names_of(keys.CLASS_MAP, layout)[: keys.IGNORE]
            self._classes.names = {value: name for value, name in enumerate(listed) if name}
        self.left_out = 0
        self._has_masks = False
        blocks = chain.from_iterable(map(export.blocks, export.splits))
        of_block = partial(export.map_samples, self._contents)
        for contents in chain.from_iterable(ordered_map(of_block, blocks, export.workers)):
            self._has_masks |= contents.has_masks
            self.left_out += contents.left_out
            for of_object, point_names in contents.objects:
                self._classes.add(of_object, point_names)
        self._numbers = {id: number for number, id in enumerate(sorted(self._classes.names))}
        self._point_count = max(map(len, self._classes.point_names.values()), default=0)
        if self._has_masks and self._classes.point_names:
            raise Error(
                "a YOLO line holds a polygon or points, and these objects have both. Build with "
                "only one of --masks and --keypoints, or export both with --format coco."
            )

    def _contents(self, _: int, sample: Sample) -> _Contents:
        file = _readable_picture(sample, convert=False)
        if self.of_maps:
            values = pixel_counts(_class_map(sample)).keys() - {keys.IGNORE}
            return _Contents([(ObjectClass(value, ""), []) for value in values])
        with stored_objects(sample, file) as objects:
            points = (names_of_points(objects, row) for row in range(len(objects)))
            return _Contents(
                list(zip(objects.classes(), points, strict=True)),
                has_masks=keys.MASK in objects.lists,
                left_out=len(objects) - len(_to_learn(objects)),
            )

    def convert(self, number: int, sample: Sample) -> _Converted:
        name, file = text(sample.name) or f"{number:08}", _readable_picture(sample, convert=True)
        self._export.note_conversion(main_picture(sample), file)
        if self.of_maps:
            table = np.array([self._numbers.get(n, keys.IGNORE) for n in range(256)], np.uint8)
            return _Converted(name, file, encode_mask(table[_class_map(sample)]))
        with stored_objects(sample, file) as objects:
            return _Converted(name, file, "".join(self._lines(_to_learn(objects))).encode())

    def _lines(self, objects: Objects) -> Iterator[str]:
        size, boxes = np.array(objects.size), objects.boxes
        for row, of_object in enumerate(objects.classes()):
            assert boxes is not None
            corners = boxes[row].reshape(2, 2)
            if not self._has_masks:
                # The centre needs one more digit, or a box at the edge could reach past it.
                start, stop = (corners / size).round(6)
                numbers = np.ravel([(start + stop) / 2, stop - start])
            elif keys.MASK in objects.lists:
                numbers = np.ravel(_polygon(objects.mask(row), corners) / size)
            else:
                raise BadListError(keys.MASK, "the objects have no masks, as those of others do")
            label = self._numbers[self._classes.id_of(*of_object)]
            words = [str(label), *map(_word, numbers.tolist())]
            points = ["0 0 0"] * self._point_count
            if objects.points is not None:
                places = objects.points[row] / size
                seen = objects.labelled[row] & ((places >= 0) & (places <= 1)).all(axis=1)
                for at in np.flatnonzero(seen):
                    is_hidden = objects.visibility is not None and objects.visibility[row, at] == 1
                    points[at] = " ".join(map(_word, [*places[at], 1 if is_hidden else 2]))
            yield " ".join(words + points) + "\n"

    def settings(self) -> dict[str, Any]:
        """Give what `data.yaml` says of classes and points."""
        names = [self._classes.names[id] for id in self._numbers]
        uses = Counter(names)
        titles = {n: name if uses[name] == 1 else f"{name} ({n})" for n, name in enumerate(names)}
        settings: dict[str, Any] = {"masks_dir": "masks"} if self.of_maps else {}
        if by_id := self._classes.point_names:
            point_names = {self._numbers[id]: by_id[id] for id in sorted(by_id)}
            settings |= {"kpt_shape": [self._point_count, 3], "kpt_names": point_names}
            # Without flip_idx Ultralytics does not flip, which is right if the sides are unknown.
            if len(twins := self._mirrored_points()) == self._point_count:
                settings["flip_idx"] = list(twins)
        return {"names": titles, **settings}

    def _mirrored_points(self) -> tuple[int, ...]:
        """Give the point that takes each one's place in a flip, if the schema or the names tell."""
        layout = self._export.layout
        if stated := layout.schema[layout.roles[keys.POINT_X]].mirrored:
            return stated
        of_classes = self._classes.point_names.values()
        orders = {tuple(twins_by_name(tuple(map(raw, names)))) for names in of_classes}
        is_told = len(orders) == 1 and orders != {tuple(range(self._point_count))}
        return orders.pop() if is_told else ()


def _readable_picture(sample: Sample, *, convert: bool) -> bytes:
    """Give a file in which Ultralytics sees the stored pixels. Unlike records, it obeys EXIF."""
    key, file = sample.layout.picture or "", main_picture(sample)
    try:
        picture = open_picture(file, MAX_PIXELS)
        if picture.deep or sample.layout.schema[key].is_deep_file:
            raise BadPicture("Ultralytics reads 8-bit grey or RGB; --format coco keeps all values")
        fits = picture.format in _READABLE and picture.orientation == 1
        return encode_png(decode(file)) if convert and not fits else file
    except BadPicture as error:
        raise BadValueError(0, key, str(error)) from None


def _class_map(sample: Sample) -> Pixels:
    try:
        if sample.class_map is None:
            raise BadPicture("the record has no class map")
    except BadPicture as error:
        raise BadValueError(0, sample.layout.class_map or "", str(error)) from None
    return sample.class_map


def _to_learn(objects: Objects) -> Objects:
    """Clip the boxes to the picture, and leave out crowds and what has no area there."""
    if not objects:
        return objects
    corners = np.sort(checked_boxes(objects).reshape(-1, 2, 2), axis=1).clip(0, objects.size)
    is_crowd = np.logical_or(
        objects.lists.get(keys.IS_CROWD, 0), objects.lists.get(keys.GROUP_OF, 0)
    )
    kept = (corners[:, 1] > corners[:, 0]).all(axis=1) & ~is_crowd
    return replace(objects, boxes=corners.reshape(-1, 4))[kept]


def _polygon(mask: Pixels, box: Floats) -> Floats:
    """Trace a mask, or if that is empty its box, whose rows are two opposite corners.

    Readers take a polygon's bounds for its box, so spurs of no width lead out to the box's edges.
    """
    if not len(halves := _native.trace_mask(mask).reshape(-1, 2)):
        return np.column_stack([box[[0, 1, 1, 0], 0], box[[0, 0, 1, 1], 1]])
    # Whether a reader rounds a corner or cuts off its fraction, it gets a pixel of the mask.
    shy = SHY * np.array(mask.shape[::-1])
    path: Floats = halves / 2 + np.where(halves % 2, -shy, shy)
    bounds = np.array([halves.min(axis=0), halves.max(axis=0) + 1]) / 2
    gaps = (box - bounds) * [[-1], [1]]
    bounds = np.where((gaps > -0.501) & (gaps <= _MOST_GAP), box, bounds)
    # A box may run through the centres of the mask's outermost pixels, and must not cut them off.
    bounds[0] = np.minimum(bounds[0], halves.min(axis=0) / 2 + 0.5 - 3 * shy)
    bounds[1] = np.maximum(bounds[1], path.max(axis=0))
    path = path.clip(*bounds)
    for axis in range(2):
        for edge, outermost in zip(bounds[:, axis], (np.argmin, np.argmax), strict=True):
            at = int(outermost(path[:, axis]))
            spur = path[[at, at]]
            spur[1, axis] = edge
            path = np.insert(path, at, spur, axis=0)
    return path


def _word(number: float) -> str:
    return f"{number:.7f}".rstrip("0").rstrip(".")


FORMAT: AnnotationFormat = Format(name="YOLO", write=write_yolo)
