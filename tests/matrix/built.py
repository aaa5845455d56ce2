"""A case's data set, and how to hold whatever comes out of it against the source."""

from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
from matrix.cases import CLASS_MAP, MASK, Case

import recordsmith as rs


@dataclass(frozen=True)
class Built:
    name: str
    case: Case
    folder: Path
    records: dict
    """Each split's right values, under the keys that they have with no `rename`."""
    rename: dict

    @property
    def options(self):
        return {"rename": self.rename} if self.rename else {}

    def with_class_names(self, names=None):
        """Expect a manifest that lists these names, by default the source's."""
        names = names or self.case.class_names
        return replace(self, case=replace(self.case, class_names=names, names_listed=True))

    def key(self, standard):
        return self.rename.get(standard, standard)

    def has(self, standard):
        return standard in self.records["train"][0]

    def plain(self, record):
        """Give a record or a batch the keys that it would have with no `rename`."""
        standard = {new: old for old, new in self.rename.items()}
        assert not record.keys() & self.rename.keys()
        return {standard.get(key, key): value for key, value in record.items()}

    def frames(self, record, key=None):
        """Give a picture, by default the main one, as frames of uint8 [height, width, channels]."""
        key = key or self.case.pictures[0]
        pixels = np.asarray(record[key])
        if self.name == "pyramid":
            pixels = pixels.T
        if pixels.dtype.kind == "f":
            pixels = np.rint(255 * pixels).astype(np.uint8)
        return list(pixels) if pixels.ndim == 4 else [pixels]

    def all_pictures(self, record):
        """Give every frame of every picture, the class map, and each object's mask."""
        pictures = [frame for key in self.case.pictures for frame in self.frames(record, key)]
        pictures += [record[CLASS_MAP]] if CLASS_MAP in record else []
        return pictures + [mask[..., None] for mask in record.get(MASK, ())]

    def labels(self, record):
        """List the classes under the first key of labels."""
        if not self.case.labels:
            return []
        value = np.ravel(record[self.case.labels[0]])
        return [int(value.argmax())] if self.name == "classwise" else value.tolist()

    def classes(self, record):
        return [self.case.class_names[label] for label in self.labels(record)]

    def same_pixels(self, found, right):
        """Tell whether two pictures are the same, though one may be grey stored as RGB."""
        same_size = found.shape[:2] == right.shape[:2]
        return same_size and abs(found.astype(int) - right).max() <= self.case.tolerance

    def pair_off(self, split, found, picture_of):
        """Pair each of `found` with the source's record that has its picture, and miss none."""
        left, pairs = list(self.records[split]), []
        for each in found:
            fits = (self.shows(record, picture_of(each)) for record in left)
            at = next((at for at, fit in enumerate(fits) if fit), None)
            assert at is not None, f"{split} has a picture that its source lacks"
            pairs.append((each, left.pop(at)))
        assert not left, f"{split} lacks {len(left)} of its source's pictures"
        return pairs

    def shows(self, record, pixels):
        return any(self.same_pixels(pixels, frame) for frame in self.frames(record))

    def assert_holds_source(self, folder, but=()):
        """The data set in this folder has the source's classes, splits, keys and values."""
        assert rs.inspect(folder).splits.keys() == self.records.keys()
        for split in self.records:
            data = rs.open(folder, split)
            assert tuple(data.class_names) == self.case.listed_names
            found = map(self.plain, data)
            for record, right in self.pair_off(split, found, lambda each: self.frames(each)[-1]):
                assert record.keys() == right.keys()
                for key in right.keys() - set(but):
                    tolerance = self.case.tolerance if key in self.case.pictures else 0
                    assert_same(record[key], right[key], key, tolerance)


def assert_same(found, right, key, tolerance=0):
    found, right = np.asarray(found), np.asarray(right)
    if not right.size:
        assert not found.size, key
    elif right.dtype.kind == "S":
        assert found.tolist() == right.tolist(), key
    else:
        assert found.shape == right.shape, key
        np.testing.assert_allclose(found, right, 1e-6, tolerance or 1e-6, err_msg=key)
