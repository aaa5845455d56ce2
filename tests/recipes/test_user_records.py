"""`Custom` and a `Repack` function store the same record alike."""

import numpy as np
import pytest

import recordsmith as rs

BOX = [f"image/object/bbox/{edge}" for edge in ("xmin", "ymin", "xmax", "ymax")]
LABEL, MASK = "image/object/class/label", "image/object/mask"


def by_custom(values, folder):
    rs.build(rs.recipes.Custom(range(20), lambda n: {"n": n, **values(n)}), folder / "out")
    return folder / "out"


def by_repack(values, folder):
    rs.build(rs.recipes.Custom(range(20), lambda n: {"n": n}), folder / "in")
    recipe = rs.recipes.Repack(folder / "in", transform=lambda r: r | values(r["n"]))
    rs.build(recipe, folder / "out")
    return folder / "out"


either_way = pytest.mark.parametrize("build", [by_custom, by_repack])


def arrays(n):
    return {
        "fixed": np.full((2, 3), n, np.uint16),
        "list": np.arange(n, dtype=np.float64) / 3,
        "ragged": np.arange(n * (n % 3 + 1), dtype=np.int16).reshape(n, n % 3 + 1),
    }


def objects(n):
    count = n % 3
    corners = dict(zip(BOX, np.outer([0, 0.25, 0.5, 1], np.ones(count)), strict=True))
    masks = np.arange(count * 12).reshape(count, 3, 4) % 5 == 0
    return {**corners, LABEL: np.array(list(range(1, count + 1))), MASK: masks}


@either_way
def test_arrays_come_back_whole_even_if_two_axes_vary(build, tmp_path):
    data = rs.open(build(arrays, tmp_path))
    for n, record in enumerate(data):
        for key, wanted in arrays(n).items():
            np.testing.assert_array_equal(record[key], wanted, strict=True)
    assert next(data.batches(4))["fixed"].shape == (4, 2, 3)
    assert rs.verify(tmp_path / "out", deep=True).ok


@either_way
def test_tensorflow_reads_the_arrays_and_the_standard_lists(tf, build, tmp_path):
    out = build(lambda n: arrays(n) | objects(n), tmp_path)
    kinds = dict.fromkeys(BOX, tf.float32) | {LABEL: tf.int64, MASK: tf.string, "ragged": tf.string}
    spec = {key: tf.io.VarLenFeature(kind) for key, kind in kinds.items()}
    payloads = list(tf.data.TFRecordDataset([str(path) for path in out.glob("*.tfrecord")]))
    assert len(payloads) == 20
    for n, payload in enumerate(payloads):
        found = {key: one.values for key, one in tf.io.parse_single_example(payload, spec).items()}
        for key in *BOX, LABEL:
            assert found[key].numpy().tolist() == objects(n)[key].tolist()
        masks = [tf.io.decode_png(file).numpy()[..., 0].tolist() for file in found[MASK]]
        assert masks == objects(n)[MASK].tolist()
        ragged = tf.io.parse_tensor(found["ragged"][0], tf.int16).numpy()
        np.testing.assert_array_equal(ragged, arrays(n)["ragged"], strict=True)


@either_way
def test_a_fraction_is_no_label_of_an_object(build, tmp_path):
    with pytest.raises(rs.Error, match=f"{LABEL}.*whole numbers"):
        build(lambda n: {LABEL: np.array([1.5])}, tmp_path)


def test_a_list_that_a_transform_changes_stays_a_list(tmp_path):
    rs.build(rs.recipes.Custom(range(4), lambda n: {"list": [n, 1]}), tmp_path / "in")

    def double_odd(record):
        return {"list": record["list"] * 2} if record["list"][0] % 2 else record

    rs.build(rs.recipes.Repack(tmp_path / "in", transform=double_odd), tmp_path / "out")
    lists = [record["list"].tolist() for record in rs.open(tmp_path / "out", decode=False)]
    assert lists == [[0, 1], [2, 2], [2, 1], [6, 2]]


@pytest.mark.parametrize("steps", [[None], [["test"], ["train"]]])
def test_a_split_of_one_shape_can_be_read_with_one_that_varies(tmp_path, steps):
    shapes = {"test": [(2, 2)], "train": [(1, 2), (3, 4), (2, 5)]}
    recipe = rs.recipes.Custom(shapes, lambda shape: {"x": np.ones(shape, "f4")}, version="1")
    for splits in steps:
        rs.build(recipe, tmp_path, splits=splits)
    read = [record["x"].shape for record in rs.open(tmp_path, "train+test")]
    assert read == shapes["train"] + shapes["test"]
