import numpy as np
from tools.annotated import BOXES, HEIGHT, LABEL, MASK, SEEN, WIDTH, XMAX, XMIN, X, Y, patch
from tools.framed import encoded

from recordsmith._imaging.geometry import MIRRORED, Geometry
from recordsmith._sample.objects import Objects, as_list

AREA = "image/object/area"
MASKS = [patch(), patch(rows=slice(16, 32), columns=slice(32, 64))]


def two_objects():
    """A cat at 8, 8, 24, 24 and a dog at 32, 16, 64, 32, each with two points."""
    lists = {key: values for key, values in BOXES.items() if key.startswith("image/object/")}
    lists |= {X: [0.125, 0.25, 0.5, 1], Y: [0.25, 0.5, 0.5, 1], SEEN: [2, 1, 2, 2]}
    lists |= {AREA: [256.0, 512.0], MASK: list(map(encoded, MASKS))}
    arrays = {k: as_list(v) if isinstance(v[0], bytes) else np.array(v) for k, v in lists.items()}
    return lists, Objects.from_lists(arrays, (WIDTH, HEIGHT))


def test_lists_become_pixels_and_come_back_as_they_were():
    lists, objects = two_objects()
    assert objects.boxes.tolist() == [[8, 8, 24, 24], [32, 16, 64, 32]]
    assert objects.points.tolist() == [[[8, 8], [16, 16]], [[32, 16], [64, 32]]]
    assert np.array_equal([objects.mask(0), objects.mask(1)], MASKS)
    del lists[MASK]
    assert {name: values.tolist() for name, values in objects.to_lists().items()} == lists


def test_rows_are_selected_in_every_list():
    lists, objects = two_objects()
    chosen = {name: values.tolist() for name, values in objects[[1]].to_lists().items()}
    assert np.array_equal(objects[[1]].mask(0), MASKS[1])
    del lists[MASK]
    assert chosen == {name: values[len(values) // 2 :] for name, values in lists.items()}


def test_a_tile_and_then_a_flip_move_boxes_points_areas_and_masks_alike():
    tile = Geometry((12, 0, 32, 32), (20, 32), (20, 32))
    moved = two_objects()[1].moved(tile).moved(Geometry.whole((20, 32), MIRRORED), twins=(1, 0))
    assert moved.shown.tolist() == [0.75, 0]
    lists = moved.visible().to_lists()
    assert [lists[name].tolist() for name in (LABEL, XMIN, XMAX, AREA)] == [[1], [0.4], [1], [192]]
    assert [lists[name].tolist() for name in (X, Y, SEEN)] == [[0.8, 0], [0.5, 0], [1, 0]]
    assert np.array_equal(moved.visible().mask(0), MASKS[0][:, 12:32][:, ::-1])
