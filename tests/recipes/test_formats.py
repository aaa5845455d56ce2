"""Conformance files of many formats, all named .jpg, through each recipe that takes pictures."""

import csv
import io
import re
from pathlib import Path

import numpy as np
import pytest
from PIL import Image, ImageOps
from support import examples

import recordsmith as rs
from recordsmith._imaging.picture import open_picture

# What is wrong with each file that must be refused, as its collection describes it.
REASONS = {
    "bmp/pal2.bmp": "BMP .* depth",
    "bmp/rgb24png.bmp": "BMP .* Pillow cannot read",
    "bmp/rgb32bf.bmp": "BMP .* bitfields",
    "jpeg/baseline/32x32x8_dnl.jpg": "32×0",
    "jpeg/extended_huffman/32x32x12_grayscale.jpg": "12-bit JPEG",
    "jpeg/extended_huffman/32x32x12_ycbcr_interleaved.jpg": "12-bit JPEG",
    "jpeg/lossless_arithmetic/32x32x8_grayscale.jpg": "lossless JPEG with arithmetic coding",
    "jpeg/lossless_huffman/32x32x16_grayscale.jpg": "16-bit JPEG",
    "jpeg/ls/32x32x8_grayscale.jpg": "JPEG-LS",
    "jpeg/progressive_huffman/32x32x12_ycbcr.jpg": "12-bit JPEG",
    "pngsuite/xc1n0g08.png": "colour type 1 ",
    "pngsuite/xc9n2c08.png": "colour type 9 ",
    "pngsuite/xcrn0g04.png": "signature",
    "pngsuite/xcsn0g01.png": "CRC in its IDAT",
    "pngsuite/xd0n2c08.png": "of 0 bits",
    "pngsuite/xd3n2c08.png": "of 3 bits",
    "pngsuite/xd9n2c08.png": "of 99 bits",
    "pngsuite/xdtn0g01.png": "no pixel data",
    "pngsuite/xhdn0g08.png": "CRC in its IHDR",
    "pngsuite/xlfn0g04.png": "signature",
    "pngsuite/xs1n0g01.png": "signature",
    "pngsuite/xs2n0g01.png": "signature",
    "pngsuite/xs4n0g01.png": "signature",
    "pngsuite/xs7n0g01.png": "signature",
    "tiff/image-rs/hpredict_cmyk.tiff": "TIFF .* Pillow cannot read",
    "tiff/image-rs/rgb32f_color.tiff": "3 bands of float32",
}


@pytest.fixture(scope="module")
def files(data):
    """The rows of the table of decoders, each with the file's bytes, by a name in path order."""
    with (data / "formats/decoders.tsv").open() as table:
        rows = list(csv.DictReader(table, delimiter="\t"))
    return {
        f"{number:03}.jpg": row | {"data": (data / "formats" / row["path"]).read_bytes()}
        for number, row in enumerate(rows)
    }


@pytest.fixture(scope="module")
def source(files, tmp_path_factory):
    root = tmp_path_factory.mktemp("formats")
    folder = root / "validation/n01"
    folder.mkdir(parents=True)
    for name, file in files.items():
        (folder / name).write_bytes(file["data"])
    return root


def built(tf, recipe, out, pattern, files):
    """Each accepted file with its record, after checking that just the right ones were refused."""
    report = rs.build(recipe, out, on_error="skip")
    skipped = {files[Path(each.path).name]["path"]: each.reason for each in report.skipped}
    assert skipped.keys() == REASONS.keys() & {file["path"] for file in files.values()}
    for path, reason in skipped.items():
        assert re.search(REASONS[path], reason), (path, reason)
    accepted = [file for file in files.values() if file["path"] not in skipped]
    return zip(accepted, examples(tf, *sorted(out.glob(pattern))), strict=True)


def is_deep(file):
    if file["pillow_format"] == "PNG":
        return file["data"][24] == 16 and file["path"] not in REASONS
    return bool(re.match(r"tiff/.*(1[26]bit|32bit|32f)", file["path"]))


def tensorflow_reads(file):
    return file["pillow_format"] in ("JPEG", "MPO", "PNG") and file["tf_decode_image"] == "ok"


def plain_jpeg(file):
    return (
        tensorflow_reads(file) and file["pillow_format"] != "PNG" and file["pillow_mode"] != "CMYK"
    )


def rotated(file):
    return Image.open(io.BytesIO(file["data"])).getexif().get(0x0112, 1) != 1


def right_picture(tf, file, upright=False):
    if tensorflow_reads(file) and not (upright and rotated(file)):
        return tf.io.decode_image(file["data"], channels=3).numpy()
    image = Image.open(io.BytesIO(file["data"]))
    if image.mode == "F":
        values = np.asarray(image, float)
        image = Image.fromarray(np.uint8(np.rint((values - values.min()) / np.ptp(values) * 255)))
    elif image.mode.startswith("I;16"):
        image = Image.fromarray(
            np.uint8(np.asarray(image) // (16 if "12bit" in file["path"] else 256))
        )
    return np.asarray((ImageOps.exif_transpose(image) if upright else image).convert("RGB"))


def assert_shows(pixels, expected, file, within):
    assert pixels.shape == expected.shape, file["path"]
    assert np.abs(pixels.astype(np.float32) - expected).mean() <= within, file["path"]


def test_only_what_pillow_cannot_read_or_is_corrupt_is_refused(files):
    unreadable = {file["path"] for file in files.values() if file["pillow_load"] != "ok"}
    assert REASONS.keys() == unreadable | {"pngsuite/xcsn0g01.png"}


def test_images(tf, files, source, tmp_path):
    deep = [name for name, file in files.items() if is_deep(file)]
    files = {name: file for name, file in files.items() if name not in deep}
    recipe = rs.recipes.Images(source, background="none", keep_profile=True, exclude=deep)
    for file, record in built(tf, recipe, tmp_path, "validation-*", files):
        [stored], [format] = record["image/encoded"], record["image/format"]
        as_it_is = tensorflow_reads(file) and file["pillow_mode"] != "CMYK" and not rotated(file)
        assert (stored == file["data"]) == as_it_is, file["path"]
        assert stored.startswith({b"jpeg": b"\xff\xd8", b"png": b"\x89PNG"}[format])
        pixels = tf.io.decode_image(stored, channels=3).numpy()
        assert [*record["image/height"], *record["image/width"], 3] == list(pixels.shape)
        exact = as_it_is or format == b"png"
        assert_shows(pixels, right_picture(tf, file, upright=True), file, 0 if exact else 4)


def test_16_bit_pngs_give_the_values_that_tensorflow_gives(tf, files):
    pngs = [file for file in files.values() if is_deep(file) and file["pillow_format"] == "PNG"]
    assert len(pngs) > 30
    for file in pngs:
        values = open_picture(file["data"], 10_000).values()
        expected = tf.io.decode_png(file["data"], dtype=tf.uint16).numpy()
        bands = 3 if expected.shape[2] >= 3 else 1
        assert np.array_equal(values, expected[..., :bands]), file["path"]


def test_no_transparency_is_left_with_no_option(files, source, tmp_path):
    deep = {name: file["path"] for name, file in files.items() if is_deep(file)}
    recipe = rs.recipes.Images(source, exclude=list(deep))
    report = rs.build(recipe, tmp_path, on_error="skip", quiet=True)
    assert len(report.skipped) == len(REASONS.keys() - deep.values())
    for record in rs.open(tmp_path, "validation", decode=False):
        image = Image.open(io.BytesIO(record["image/encoded"]))
        assert image.convert("RGBA").getchannel("A").getextrema() == (255, 255)


def test_imagenet(tf, files, source, tmp_path):
    for file, record in built(tf, rs.recipes.ImageNet(source), tmp_path, "validation/*", files):
        expected = file["data"]
        if not plain_jpeg(file):
            expected = tf.io.encode_jpeg(right_picture(tf, file), format="rgb", quality=100).numpy()
        assert record["image/encoded"] == [expected], file["path"]


def test_pyramid(tf, files, source, tmp_path):
    recipe = rs.recipes.Pyramid(source / "validation/n01", max_size=32)
    for file, record in built(tf, recipe, tmp_path, "*.tfrecords", files):
        level = tf.io.parse_tensor(record["image_32"][0], tf.float32).numpy()
        image = tf.image.convert_image_dtype(right_picture(tf, file), tf.float32)
        rare_sampling = "2x2_2x1_1x2" in file["path"]
        expected = tf.image.resize(image, (32, 32)).numpy().T
        assert_shows(level, expected, file, 4 / 255 if rare_sampling else 0)
