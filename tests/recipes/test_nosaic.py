import hashlib
import shutil

import numpy as np
import pytest
from support import assert_expected_digests, save_digits

import recordsmith as rs


def test_the_output_is_the_scripts(shared, tmp_path):
    rs.build(rs.recipes.Nosaic(shared / "data/mnist"), tmp_path / "out")
    assert_expected_digests(shared, "nosaic data/mnist", tmp_path / "out")
    shutil.rmtree(tmp_path / "out")


@pytest.mark.parametrize(("step", "frames"), [(40, 20), (1, 784), (784, 1), (300, 3)])
def test_videos_follow_the_definition_and_read_back_by_their_keys(tmp_path, step, frames):
    pixels = np.random.default_rng(0).integers(0, 255, (12, 28, 28), np.uint8)
    source = save_digits(tmp_path / "d.npz", pixels, range(12))
    rs.build(rs.recipes.Nosaic(source, pixels_per_frame=step, seed=3), tmp_path / "out")
    bare = shutil.copy(tmp_path / "out/nosaic_mnist_test.tfrecords", tmp_path)
    order = sorted(range(12), key=lambda n: hashlib.md5(b"test%d" % n).digest())
    generator = np.random.RandomState(3)
    for row, record in zip(order, rs.open(bare), strict=True):
        turns, wanted = generator.permutation(784), np.full((frames, 784), 255, np.uint8)
        for t in range(frames):
            wanted[t, turns[: step * (t + 1)]] = pixels[row].flat[turns[: step * (t + 1)]]
        assert record["label"] == row
        np.testing.assert_array_equal(record["video"], wanted.reshape(-1, 28, 28, 1), strict=True)


def test_it_parses_as_its_users_parse_it(tf, tmp_path):
    recipe = rs.recipes.Nosaic("sample")
    rs.build(recipe, tmp_path, splits=["test"])
    (stored,) = tf.data.TFRecordDataset(str(tmp_path / "nosaic_mnist_test.tfrecords")).batch(200)
    fixed = tf.io.FixedLenFeature
    parsed = tf.io.parse_example(
        stored, {"video": fixed([], tf.string), "label": fixed([], tf.int64)}
    )
    videos = tf.reshape(tf.io.decode_raw(parsed["video"], tf.uint8), (-1, 20, 28, 28, 1))
    for data in rs.open(tmp_path), recipe.open("test"):
        (batch,) = data.batches(200)
        np.testing.assert_array_equal(batch["video"], videos.numpy(), strict=True)
        np.testing.assert_array_equal(batch["label"], parsed["label"].numpy(), strict=True)
