"""Pyramids, held against TensorFlow's own decode, resize and serialize."""

import io

import numpy as np
import pytest
from PIL import Image
from sources.folders import Built, folder, pack
from support import assert_expected_digests, contents, examples, run

import recordsmith as rs


def encoded(pixels, kind="JPEG"):
    file = io.BytesIO()
    Image.fromarray(np.asarray(pixels, np.uint8)).save(file, kind)
    return file.getvalue()


def levels(tf, content, channels, sizes):
    image = tf.io.decode_jpeg(content, channels=3)
    if channels == 1:
        image = tf.image.rgb_to_grayscale(image)
    image = tf.image.convert_image_dtype(image, tf.float32)
    resized = {size: tf.transpose(tf.image.resize(image, [size, size])) for size in sizes}
    return {f"image_{n}": [tf.io.serialize_tensor(level).numpy()] for n, level in resized.items()}


@pytest.mark.parametrize("options", ["", " --channels 1"])
def test_the_daisies_give_the_scripts_records(shared, tmp_path, options):
    build = f"pyramid data/photos/flowers/daisy{options}"
    run("build", *build.split(), "-o", tmp_path / "out", cwd=shared)
    assert_expected_digests(shared, build, tmp_path / "out")
    (tmp_path / "out/pyramid.tfrecords").unlink()


@pytest.mark.parametrize("channels", [1, 3])
def test_tall_wide_tiny_and_grey_pictures_equal_tensorflows(tf, tmp_path, channels):
    random = np.random.default_rng(0)
    shapes = [(301, 17, 3), (9, 250, 3), (1, 1, 3), (2, 3, 3), (45, 70)]
    files = {f"{n}.jpg": encoded(random.integers(0, 256, shape)) for n, shape in enumerate(shapes)}
    built = Built(
        rs.recipes.Pyramid(folder(tmp_path / "in", files), max_size=64, channels=channels)
    )
    expected = [levels(tf, content, channels, (4, 8, 16, 32, 64)) for content in files.values()]
    assert examples(tf, built.out / "pyramid.tfrecords") == expected
    level = tf.io.parse_tensor(expected[0]["image_16"][0], tf.float32).numpy()
    np.testing.assert_array_equal(rs.open(built.out)[0]["image_16"], level, strict=True)


def test_large_photographs_equal_tensorflows(tf, data, tmp_path):
    built = Built(rs.recipes.Pyramid(data / "photos/large"), tmp_path / "out")
    sizes = (4, 8, 16, 32, 64, 128, 256)
    files = sorted((data / "photos/large").glob("*.jpg"))
    expected = [levels(tf, file.read_bytes(), 3, sizes) for file in files]
    assert examples(tf, built.out / "pyramid.tfrecords") == expected


def test_any_source_is_taken_in_path_order_whatever_its_labels(tmp_path):
    names = ["a.png", "test/x/1.png", "train/1.png", "train/y/1.png"]
    files = {name: encoded(np.full((5, 5), 50 * n), "PNG") for n, name in enumerate(names)}
    source = folder(tmp_path / "source", files)
    table = tmp_path / "list.csv"
    table.write_text("file,p,q,split\n" + "".join(f"{name},,x,test\n" for name in names[::-1]))
    built = Built(rs.recipes.Pyramid(source, max_size=4), shards=2)
    assert built.report.files == tuple(f"pyramid.tfrecords-0000{n}-of-00002" for n in (0, 1))
    greys = [record["image_4"].mean() * 255 for record in rs.open(built.out)]
    assert greys == pytest.approx([0, 50, 100, 150], abs=0.01)
    for other, root in ((pack(source, tmp_path / "a.zip"), None), (table, source)):
        again = Built(rs.recipes.Pyramid(other, root=root, max_size=4), shards=2)
        assert contents(again.out) == contents(built.out)


def test_fit_and_antialias_reach_the_pixels(tmp_path):
    def level(pixels, **options):
        source = folder(tmp_path / "source", {"1.png": encoded(pixels, "PNG")})
        return rs.recipes.Pyramid(source, max_size=4, **options).open()[0]["image_4"][0].round(3)

    stripe = [[0, 0, 255, 255, 255, 255, 0, 0]] * 4
    assert level(stripe)[:, 0].tolist() == [0, 1, 1, 0]
    assert level(stripe, fit="crop")[:, 0].tolist() == [1, 1, 1, 1]
    assert level(stripe, fit="pad")[1].tolist() == [0, 1, 1, 0]
    lines = [[255, 0, 0, 0] * 4] * 16
    assert level(lines)[1, 1] == 0
    assert level(lines, antialias=True)[1, 1] == 0.25


@pytest.mark.parametrize("size", [2, 100, 8192, "big"])
def test_a_size_must_be_a_power_of_two(tmp_path, size):
    result = run("build", "pyramid", tmp_path, "-o", tmp_path / "out", "--max-size", size, status=2)
    assert "power of two" in result.stderr
    assert not (tmp_path / "out").exists()
