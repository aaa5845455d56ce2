import shutil

import numpy as np
import pytest
from support import assert_expected_digests, run, save_digits

import recordsmith as rs

PIXELS = np.random.default_rng(0).integers(0, 256, (30, 28, 28), np.uint8)
LABELS = np.arange(30) % 10


@pytest.fixture
def source(tmp_path):
    return save_digits(tmp_path / "mine.npz", PIXELS, LABELS)


@pytest.mark.parametrize("name", ["mnist", "fashion-mnist"])
def test_the_output_is_the_scripts(shared, tmp_path, name):
    rs.build(rs.recipes.Classwise(shared / "data" / name), tmp_path / "out")
    assert_expected_digests(shared, f"classwise data/{name}", tmp_path / "out")
    shutil.rmtree(tmp_path / "out")


def test_chosen_classes_come_in_order_and_read_back_by_their_keys(source, tmp_path):
    run("build", "classwise", source, "-o", tmp_path / "out", "--classes", "7,4")
    bare = shutil.copy(tmp_path / "out/x_val_mine_c74.tfrecords", tmp_path)
    rows = [7, 17, 27, 4, 14, 24]
    made = rs.recipes.Classwise(source, classes=[7, 4]).open("val")
    for data in rs.open(bare), rs.open(tmp_path / "out", "train"), made:
        (batch,) = data.batches(10)
        images = PIXELS[rows, ..., None].astype(np.float32) / np.float32(255)
        np.testing.assert_array_equal(batch["img"], images, strict=True)
        np.testing.assert_array_equal(
            batch["label"], np.eye(10, dtype="f4")[LABELS[rows]], strict=True
        )


def test_it_parses_as_its_users_parse_it(tf, source, tmp_path):
    rs.build(rs.recipes.Classwise(source), tmp_path / "out")
    stored = next(
        iter(tf.data.TFRecordDataset(f"{tmp_path}/out/x_train_mine_c0123456789.tfrecords"))
    )
    spec = {key: tf.io.FixedLenFeature([], tf.int64) for key in ("height", "width", "depth")}
    spec |= {key: tf.io.FixedLenFeature([], tf.string) for key in ("img", "label")}
    parsed = tf.io.parse_single_example(stored, spec)
    shape = [parsed["height"], parsed["width"], parsed["depth"]]
    image = tf.reshape(tf.io.decode_raw(parsed["img"], tf.float32), shape)
    assert np.array_equal(image, PIXELS[0, ..., None].astype("f4") / 255)
    assert tf.io.decode_raw(parsed["label"], tf.float32).numpy().tolist() == [1] + [0] * 9


def test_file_names(source, tmp_path):
    recipe = rs.recipes.Classwise(source, classes="3,1", per_class=True, name="X")
    assert rs.build(recipe, tmp_path / "a", splits=["val"]).files == (
        "x_val_X_c3.tfrecords",
        "x_val_X_c1.tfrecords",
    )
    letters = save_digits(tmp_path / "letters.npz", PIXELS, np.arange(30) % 12 + 1)
    report = rs.build(rs.recipes.Classwise(letters, classes="1,12"), tmp_path / "b", splits=["val"])
    assert report.files == ("x_val_letters_c1-12.tfrecords",)
    data = rs.open(tmp_path / "b")
    assert data.class_names[data[-1]["label"].argmax()] == "12"


def test_a_class_that_the_source_lacks_is_named_before_writing(source, tmp_path):
    result = run(
        "build", "classwise", source, "-o", tmp_path / "out", "--classes", "3,11", status=1
    )
    assert "the source has no class 11" in result.stderr
    assert not (tmp_path / "out").exists()
