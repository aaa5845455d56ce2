"""What is stored as it is, what is converted, and what is bad."""

import io
import struct
import subprocess
import sys
import zlib

import numpy as np
import pytest
from imaging.samples import chunk, claiming, distance, png, saved, scene, seen, store
from PIL import Image, ImageOps

from recordsmith._imaging import MAX_PIXELS, PICTURE_SUFFIXES, BadPicture, decode, probe, store_jpeg

SCENE = scene()
JPEG = saved(SCENE, "JPEG", quality=90)
PROGRESSIVE = saved(SCENE, "JPEG", quality=90, progressive=True)
PHOTO = saved(scene(240, 320), "JPEG", quality=95)
PNG = saved(SCENE, "PNG")
TABLES, SCAN = JPEG.index(b"\xff\xdb"), JPEG.index(b"\xff\xda")
ROWS = chunk(b"IDAT", zlib.compress(bytes(6)))


def imagenet(data, full_check=True):
    return store_jpeg(data, full_check=full_check, max_pixels=MAX_PIXELS)


@pytest.mark.parametrize(
    ("format", "options", "stored_as"),
    [
        ("GIF", {}, "png"),
        ("BMP", {}, "png"),
        ("PPM", {}, "png"),
        ("JPEG2000", {}, "png"),
        ("TIFF", {"compression": "tiff_lzw"}, "png"),
        ("TIFF", {"compression": "jpeg"}, "jpeg"),
        ("WEBP", {"lossless": True}, "png"),
        ("WEBP", {}, "jpeg"),
        ("AVIF", {}, "jpeg"),
    ],
)
def test_lossy_formats_become_jpeg_and_lossless_ones_png(format, options, stored_as):
    data = saved(SCENE, format, **options)
    stored = store(data)
    assert (stored.format, stored.height, stored.width) == (stored_as, 48, 64)
    assert Image.open(io.BytesIO(stored.data)).format == stored_as.upper()
    assert distance(seen(stored.data), seen(data)) <= (0 if stored_as == "png" else 3)
    assert probe(data) == (format.lower(), 48, 64)


@pytest.mark.parametrize("format", ["GIF", "WEBP", "AVIF", "MPO", "PNG"])
def test_an_animation_gives_its_first_frame(format):
    data = saved(SCENE, format, save_all=True, append_images=[Image.fromarray(255 - SCENE)])
    assert distance(seen(store(data).data), SCENE) < 8
    assert distance(seen(imagenet(data).data), SCENE) < 8


def test_a_lossy_animation_becomes_jpeg():
    data = saved(SCENE, "WEBP", save_all=True, append_images=[Image.fromarray(255 - SCENE)])
    assert store(data).format == "jpeg"


def test_cmyk_becomes_rgb_and_is_not_inverted():
    data = saved(Image.fromarray(SCENE).convert("CMYK"), "JPEG", quality=95)
    for stored in store(data), imagenet(data):
        assert Image.open(io.BytesIO(stored.data)).mode == "RGB"
        assert distance(seen(stored.data), SCENE) < 5


def test_cmyk_with_no_adobe_marker_is_read_as_tensorflow_reads_it(tf):
    data = saved(Image.fromarray(np.dstack([SCENE, SCENE[..., 0]]), "CMYK"), "JPEG")
    data = data.replace(b"Adobe", b"Other")
    assert np.array_equal(decode(data), tf.io.decode_jpeg(data, channels=3))


@pytest.mark.parametrize("format", ["PNG", "TIFF", "PPM"])
def test_sixteen_bits_are_scaled_not_clipped(format):
    data = saved(np.array([[0, 0x00FF, 0x8000, 0xFFFF]], np.uint16), format)
    assert decode(data, 1).ravel().tolist() == [0, 0, 128, 255]


@pytest.mark.parametrize(
    ("values", "dtype", "expected"),
    [
        ([0, 0.2, 0.6], np.float32, [0, 51, 153]),
        ([0, 20, 200], np.float32, [0, 20, 200]),
        ([0, 1, 1], np.int32, [0, 1, 1]),
        ([-1000, 0, 4000], np.int32, [0, 51, 255]),
        ([np.nan, 200, 1000], np.float32, [0, 51, 255]),
    ],
)
def test_values_with_no_agreed_white_are_scaled_by_their_range(values, dtype, expected):
    assert decode(saved(np.array([values], dtype), "TIFF"), 1).ravel().tolist() == expected


@pytest.mark.parametrize("format", ["PNG", "TIFF"])
def test_alpha_is_dropped_without_blending(format):
    data = saved(np.dstack([SCENE, SCENE[..., 1]]), format)
    assert np.array_equal(decode(data), SCENE)


@pytest.mark.parametrize("format", ["PNG", "BMP"])
@pytest.mark.parametrize("mode", ["1", "P", "L"])
def test_palettes_and_single_bits_keep_their_look(format, mode):
    image = Image.fromarray(SCENE).convert(mode)
    assert np.array_equal(decode(saved(image, format)), image.convert("RGB"))


def test_a_png_is_stored_as_it_is_with_its_opaque_alpha():
    for data in PNG, saved(np.dstack([SCENE, SCENE[..., 0] | 255]), "PNG"), PNG + b"more":
        assert store(data).data == store(data, image_format="png").data == data


QUIRKS = {
    "none": JPEG,
    "progressive": PROGRESSIVE,
    "stray bytes in the header": JPEG[:TABLES] + b"stray" + JPEG[TABLES:],
    "stray bytes before the scan": JPEG[:SCAN] + b"\0\xff\0" + JPEG[SCAN:],
    "fill bytes": JPEG[:SCAN] + b"\xff\xff" + JPEG[SCAN:],
    "stray bytes before the end": JPEG[:-2] + b"stray bytes" * 9 + JPEG[-2:],
    "zeros before the end": JPEG[:-2] + bytes(900) + JPEG[-2:],
    "bytes after the end": JPEG + b"\xff\xd8 and more" + bytes(900),
    "an unknown JFIF version": JPEG.replace(b"JFIF\0\1", b"JFIF\0\2"),
    "zeros in the scan header": JPEG[: SCAN + 12] + b"\0" + JPEG[SCAN + 13 :],
    "a broken colour profile": JPEG[:TABLES] + b"\xff\xe2\0\x12ICC_PROFILE\0\7\2ab" + JPEG[TABLES:],
    "broken EXIF": JPEG[:TABLES] + b"\xff\xe1\0\x10Exif\0\0II*\0\xff\xff\0\0" + JPEG[TABLES:],
}


@pytest.mark.parametrize("quirk", QUIRKS)
def test_a_jpeg_with_a_harmless_quirk_is_stored_as_it_is(quirk):
    data = QUIRKS[quirk]
    assert store(data).data == imagenet(data).data == data
    assert np.array_equal(decode(data), decode(JPEG))


@pytest.mark.parametrize("quirk", QUIRKS)
def test_tensorflow_agrees_that_the_quirk_is_harmless(tf, quirk):
    assert np.array_equal(decode(QUIRKS[quirk]), tf.io.decode_jpeg(QUIRKS[quirk], channels=3))


def tiff_with(tags):
    return saved(SCENE, "TIFF", tiffinfo=tags)


def far_back():
    """A PNG whose second row repeats the first from further back than its window allows."""
    row = b"\0" + np.random.default_rng(0).bytes(2000)
    return png(2000, 2, chunk(b"IDAT", b"\x08\x1d" + zlib.compress(row * 2)[2:]))


BAD = {
    "empty": (b"", "an empty file"),
    "zeros": (bytes(5000), "zeros"),
    "cut in the header": (JPEG[:100], "JPEG ends early, after 100 bytes"),
    "cut in the scan": (PHOTO[:18_204], "JPEG ends early, after 18,204 bytes"),
    "cut before the end marker": (JPEG[:-2], "JPEG ends early"),
    "cut progressive": (PROGRESSIVE[:-50], "JPEG ends early"),
    "cut and ended": (PHOTO[:9000] + b"\xff\xd9", "premature end"),
    "cut and ended, behind stray bytes": (
        QUIRKS["stray bytes in the header"][:-200] + b"\xff\xd9",
        "premature end",
    ),
    "cut and joined to another": (PHOTO[:9000] + JPEG, "another one starts within it"),
    "tail of zeros": (PHOTO[:9000] + bytes(20_000), "ends early, after 9,000 bytes; only zeros"),
    "tail of zeros, then the end": (PHOTO[:9000] + bytes(90_000) + b"\xff\xd9", "with zeros"),
    "a block of zeros": (PHOTO[:4096] + bytes(4096) + PHOTO[8192:], "JPEG is damaged"),
    "a false table behind stray bytes": (
        QUIRKS["stray bytes before the end"][:-2] + b"\xff\xdb\0\3\0\xff\xd9",
        "JPEG is damaged",
    ),
    "no scan": (JPEG[:SCAN] + b"\xff\xd9", "holds no picture"),
    "PNG, bad CRC": (PNG[:-13] + bytes([PNG[-13] ^ 1]) + PNG[-12:], "bad CRC in its IDAT"),
    "PNG, no end": (PNG[:-12], "PNG ends early"),
    "PNG, cut": (PNG[:500], "PNG ends early, after 500 bytes"),
    "PNG, tail of zeros": (PNG[:500].ljust(len(PNG), b"\0"), "bad CRC"),
    "PNG, too few rows": (png(2, 3, ROWS), "does not have the length"),
    "PNG, unknown filter": (png(2, 1, chunk(b"IDAT", zlib.compress(b"\5ab"))), "unknown filter"),
    "PNG, no palette": (png(2, 2, ROWS, colour=3), "no palette"),
    "PNG, unknown critical chunk": (png(2, 2, chunk(b"WHAT"), ROWS), "unexpected WHAT"),
    "PNG, window too small": (far_back(), "too far back"),
    "PNG, sent as text": (PNG.replace(b"\r\n", b"\n"), "signature is altered"),
    "GIF, cut": (saved(SCENE, "GIF")[:1500], "GIF is damaged"),
    "WebP, cut": (saved(SCENE, "WEBP")[:-40], "WEBP is damaged"),
    "HTML": (b"\n<!DOCTYPE html>\n<title>404</title>", "an HTML page, not an image"),
    "Git LFS": (b"version https://git-lfs.github.com/spec/v1\noid sha256:12\n", "Git LFS pointer"),
    "text": (b"Not Found\n", "text, not an image"),
    "HEIC": (b"\0\0\0\x18ftypheic\0\0\0\0mif1heic" + bytes(99), "HEIC"),
    "CR2": (b"II*\0\x10\0\0\0CR\x02\0" + bytes(99), "camera RAW"),
    "CR3": (b"\0\0\0\x18ftypcrx \0\0\0\1crx isom", "camera RAW"),
    "RAF": (b"FUJIFILMCCD-RAW 0201", "camera RAW"),
    "PEF": (b"MM\0*" + struct.pack(">IHHHIH6x", 8, 1, 262, 3, 1, 32803), "camera RAW"),
    "DNG": (tiff_with({50706: b"\1\4\0\0"}), "camera RAW"),
    "NEF": (tiff_with({254: 1, 271: "NIKON CORPORATION", 330: 8}), "camera RAW"),
}


@pytest.mark.parametrize("kind", BAD)
@pytest.mark.parametrize("use", [store, imagenet, decode, lambda data: store(data, resize=4)])
def test_a_bad_picture_is_refused_with_its_reason(kind, use):
    data, reason = BAD[kind]
    with pytest.raises(BadPicture, match=reason):
        use(data)


def test_tensorflow_too_holds_a_png_to_its_window(tf):
    with pytest.raises(tf.errors.InvalidArgumentError):
        tf.io.decode_png(far_back())


def test_pillows_leniency_in_the_host_program_changes_no_verdict(monkeypatch):
    monkeypatch.setattr("PIL.ImageFile.LOAD_TRUNCATED_IMAGES", True)
    for kind in "cut in the scan", "PNG, cut", "PNG, too few rows":
        with pytest.raises(BadPicture):
            decode(BAD[kind][0])


def test_the_header_check_promises_less():
    cut = PHOTO[:9000]
    assert store(cut, full_check=False).data == imagenet(cut, full_check=False).data == cut
    assert store(PNG[:500], full_check=False).data == PNG[:500]
    with pytest.raises(BadPicture, match="HTML"):
        store(BAD["HTML"][0], full_check=False)


def test_unreadable_kinds_count_as_pictures_so_that_they_are_reported():
    assert {".jpg", ".jfif", ".heic", ".cr2", ".nef", ".dng"} <= PICTURE_SUFFIXES


@pytest.mark.parametrize("format", ["JPEG", "PNG", "WEBP", "TIFF", "AVIF"])
@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_rotated_picture_is_stored_upright(format, orientation):
    exif = Image.Exif()
    exif[0x0112] = orientation
    data = saved(SCENE, format, exif=exif.tobytes())
    upright = np.asarray(ImageOps.exif_transpose(Image.open(io.BytesIO(data))))
    stored = store(data)
    assert (stored.height, stored.width) == ((64, 48) if orientation >= 5 else (48, 64))
    assert distance(seen(stored.data), upright) < 3
    assert Image.open(io.BytesIO(stored.data)).getexif().get(0x0112, 1) == 1
    if format in ("JPEG", "PNG"):
        assert store(data, upright=False).data == data


def test_imagenet_converts_to_tensorflows_bytes(tf):
    cmyk = saved(Image.fromarray(SCENE).convert("CMYK"), "JPEG")
    grey = saved(SCENE[..., 0].astype(np.uint16) * 257, "PNG")
    for data in PNG, cmyk, grey, saved(np.dstack([SCENE, SCENE[..., 0]]), "PNG"):
        expected = tf.io.encode_jpeg(tf.io.decode_image(data, 3), format="rgb", quality=100)
        assert imagenet(data).data == expected.numpy()


@pytest.mark.parametrize("channels", [1, 3])
def test_decoding_gives_tensorflows_pixels_in_an_array_of_its_own(tf, channels):
    grey = SCENE[..., 0]
    unfiltered = png(64, 48, chunk(b"IDAT", zlib.compress(np.pad(grey, [(0, 0), (1, 0)]).data)))
    for data in JPEG, PROGRESSIVE, PNG, unfiltered, saved(grey, "JPEG"), saved(grey, "PNG"):
        pixels = decode(data, channels)
        assert np.array_equal(pixels, tf.io.decode_image(data, channels))
        assert pixels.dtype == np.uint8 and pixels.flags.writeable and pixels.flags.c_contiguous


def test_probing_needs_only_the_header_and_passes_over_other_bytes():
    assert probe(JPEG[: SCAN + 14]) == ("jpeg", 48, 64)
    assert probe(PNG[:33]) == ("png", 48, 64)
    assert probe(claiming(JPEG, 60_000, 50_000)) == ("jpeg", 60_000, 50_000)
    for data in b"", b"BMW", b"P1 12", b"\xff\xd8\xff", b"II*\0", SCENE.tobytes(), PNG[:20]:
        assert probe(data) is None


def test_judging_an_ordinary_jpeg_or_png_does_not_load_pillow(tmp_path):
    (tmp_path / "a").write_bytes(JPEG)
    (tmp_path / "b").write_bytes(PNG)
    script = """
import sys
from recordsmith._imaging import StoreOptions, store_any
for name in "ab":
    store_any(open(name, "rb").read(), StoreOptions())
sys.exit("PIL" in sys.modules)
"""
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, check=True)


def test_a_surplus_of_rows_is_passed_over_as_tensorflow_does(tf):
    data = png(2, 1, chunk(b"IDAT", zlib.compress(struct.pack("6B", 0, 7, 9, 0, 1, 2))))
    assert store(data).data == data
    assert decode(data, 1).ravel().tolist() == [7, 9]
    assert tf.io.decode_png(data).numpy().ravel().tolist() == [7, 9]
