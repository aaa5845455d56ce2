"""Every recipe's records, read by `rs.open` and by the loader."""

import numpy as np
import pytest
from matrix.built import assert_same
from matrix.cases import CLASS_MAP, MASK, OBJECT, POINTS

import recordsmith as rs


def test_records_hold_the_source(built):
    built.assert_holds_source(built.folder)


def test_a_recipe_opens_to_the_records_that_it_writes(built):
    recipe = built.case.recipe(**built.options)
    assert rs.diff(recipe.open("train"), rs.open(built.folder, "train")).same


def _mirrored(built, record):
    """Work out what a flip from left to right makes of a record."""
    flipped = dict(record)
    for key in built.case.pictures:
        flipped[key] = built.frames(record, key)[0][:, ::-1]
    if CLASS_MAP in record:
        flipped[CLASS_MAP] = record[CLASS_MAP][:, ::-1]
    if MASK in record:
        flipped[MASK] = record[MASK][..., ::-1]
        for one, other in ("xmin", "xmax"), ("xmax", "xmin"):
            flipped[f"{OBJECT}bbox/{one}"] = 1 - np.array(record[f"{OBJECT}bbox/{other}"])
        for name in "x", "y", "visibility":  # The left eye becomes the right one.
            key = f"{OBJECT}keypoint/{name}"
            swapped = np.reshape(record[key], (-1, len(POINTS)))[:, ::-1].ravel()
            flipped[key] = 1 - swapped if name == "x" else swapped
    return flipped


def _rows(built, batch):
    """Split a batch into records, without the padding of their objects."""
    batch = built.plain(batch)
    counts = batch.pop(f"{OBJECT}count", None)
    for row in range(len(batch[built.case.pictures[0]])):
        record = {key: column[row] for key, column in batch.items()}
        for key in (key for key in record if key.startswith(OBJECT)):
            own = record[key][: counts[row]]
            record[key] = own if key == MASK else own.ravel()
        yield record


def test_the_loader_moves_labels_and_annotations_with_their_pixels(built):
    data, options = rs.open(built.folder, "train"), {}
    if built.name in ("nosaic", "pyramid"):  # Neither a video nor a level is [height, width, 3].
        with pytest.raises(rs.Error, match=built.case.pictures[0]):
            next(iter(rs.Loader(data, 4, picture=built.case.pictures[0])))
        return
    if built.name == "capsules":  # None of its three pictures is the main one.
        with pytest.raises(rs.Error, match="picture="):
            next(iter(rs.Loader(data, 4, flip=True)))
        options = {"picture": list(built.case.pictures)}
    loader, main = rs.Loader(data, 4, flip=True, shuffle=True, **options), built.case.pictures[0]
    found = [row for _ in range(2) for batch in loader for row in _rows(built, batch)]
    plain = [
        record | {key: built.frames(record, key)[0] for key in built.case.pictures}
        for record in built.records["train"]
    ]
    candidates = [*plain, *(_mirrored(built, record) for record in plain)]
    places = []
    for record in found:
        assert record[main].dtype == built.plain(data[0])[main].dtype
        record[main] = built.frames(record, main)[0]
        (at,) = (
            n for n, one in enumerate(candidates) if built.same_pixels(record[main], one[main])
        )
        assert np.isfinite(record.pop("image/to_source")).all()
        assert record.keys() == candidates[at].keys()
        for key in record.keys() - {main}:
            assert_same(record[key], candidates[at][key], key)
        places.append(at)
    assert sorted(at % len(plain) for at in places) == sorted(2 * list(range(len(plain))))
    assert min(places) < len(plain) <= max(places), "some pictures are flipped, and some are not"
