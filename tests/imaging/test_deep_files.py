"""Deep and many-band files give the numbers that other writers put into them."""

import io
import random
import struct
import sys
import tracemalloc
import zlib

import numpy as np
import pytest
from PIL import Image
from support import WINDOWS

from recordsmith._imaging import (
    MAX_PIXELS,
    BadPicture,
    StoreOptions,
    decode,
    parse_background,
    store_any,
)
from recordsmith._imaging.alpha import is_transparent
from recordsmith._imaging.encode import encode_png
from recordsmith._imaging.kind import Kind
from recordsmith._imaging.picture import open_picture

tifffile = pytest.importorskip("tifffile")
imagecodecs = pytest.importorskip("imagecodecs")
BANDS = {"photometric": "minisblack", "planarconfig": "contig"}


def numbers(shape, dtype="uint16", seed=0):
    rng = np.random.default_rng(seed)
    if np.dtype(dtype).kind == "f":
        return rng.normal(0, 1000, shape).astype(dtype)
    return rng.integers(np.iinfo(dtype).min, np.iinfo(dtype).max, shape, dtype, endpoint=True)


def tiff(array, **options):
    tifffile.imwrite(file := io.BytesIO(), array, **options)
    return file.getvalue()


def npy(array):
    np.save(file := io.BytesIO(), array)
    return file.getvalue()


def opened(data):
    return open_picture(data, MAX_PIXELS)


def assert_holds(data, expected):
    picture = opened(data)
    assert (picture.height, picture.width, picture.bands) == expected.shape
    assert picture.dtype == expected.dtype.name
    assert picture.deep == (expected.dtype != np.uint8 or expected.shape[2] not in (1, 3))
    np.testing.assert_array_equal(picture.values(), expected, strict=True)
    picture.check()


def random_tiff(seed):
    rng = random.Random(seed)
    dtype = rng.choice(["uint8", "uint16", "int16", "float32"])
    bands = rng.choice([1, 2, 3, 4, 5, 13])
    array = numbers((rng.randint(2, 50), rng.randint(5, 50), bands), dtype, seed)
    form = rng.choice(["contig", "separate", "imagej", "ome", "shaped"])
    options = {
        "photometric": "minisblack",
        "byteorder": rng.choice("<>"),
        "compression": rng.choice([None, None, "zlib", "lzw", "zstd", "packbits"]),
        "bigtiff": form != "imagej" and rng.random() < 0.3,
        **rng.choice([{}, {"rowsperstrip": rng.randint(1, 9)}, {"tile": (16, 32)}]),
    }
    if options["compression"] in ("zlib", "lzw"):
        options["predictor"] = rng.random() < 0.5
    if bands == 1:
        return tiff(array[..., 0], **options), array
    if form in ("contig", "separate"):
        options["planarconfig"] = form
        if bands >= 3 and rng.random() < 0.5:
            options |= {"photometric": "rgb", "extrasamples": [0] * (bands - 3)}
    else:
        options |= {"metadata": {"axes": "CYX"}} | ({} if form == "shaped" else {form: True})
    return tiff(array if form == "contig" else array.transpose(2, 0, 1), **options), array


@pytest.mark.parametrize("seed", range(300))
def test_any_tiff_gives_its_numbers(seed):
    data, array = random_tiff(seed)
    assert_holds(data, array)
    if (picture := opened(data)).deep:
        strips = [picture.rows(top, top + 7) for top in range(0, len(array), 7)]
        assert np.array_equal(np.concatenate(strips), array)
    assert decode(data).shape == (*array.shape[:2], 3)


def test_a_cut_tiff_is_bad_or_whole_and_an_altered_one_raises_nothing_else(capfd):
    refused = 0
    for seed in range(200):
        (data, array), rng = random_tiff(seed), random.Random(seed)
        if not opened(data).deep:
            continue
        try:
            assert np.array_equal(opened(data[: rng.randrange(len(data))]).values(), array), seed
        except BadPicture:
            refused += 1
        for at in rng.sample(range(4, 200), 5):
            try:
                open_picture(data[:at] + rng.randbytes(1) + data[at + 1 :], 100_000).values()
            except BadPicture:
                refused += 1
    assert refused > 200
    if not WINDOWS:  # Pillow's wheel for Windows does not let us silence libtiff.
        assert capfd.readouterr().err == ""


def test_twelve_bits_keep_their_values():
    array = numbers((9, 11, 1)) >> 4
    data = tiff(array[..., 0], bitspersample=12)
    assert_holds(data, array)
    assert np.array_equal(decode(data, 1), array >> 4)
    assert_holds(b"P5 11 9 4095\n" + array.astype(">u2").tobytes(), array)
    assert_holds(imagecodecs.jpeg2k_encode(array[..., 0], bitspersample=12, level=0), array)


def jpeg2000(array, **options):
    return bytes(imagecodecs.jpeg2k_encode(array.squeeze(), level=0, planar=False, **options))


@pytest.mark.parametrize("codec", ["jp2", "j2k"])
@pytest.mark.parametrize("bands", [1, 2, 3, 4, 13])
@pytest.mark.parametrize(("dtype", "bits"), [("u1", 8), ("u2", 12), ("u2", 16), ("i2", 14)])
def test_a_jpeg_2000_gives_its_numbers(codec, bands, dtype, bits):
    array = numbers((19, 23, bands), dtype)
    array >>= 8 * array.itemsize - bits
    assert_holds(data := jpeg2000(array, codecformat=codec, bitspersample=bits), array)
    for end in 50, len(data) // 2, len(data) - 9:
        with pytest.raises(BadPicture):
            opened(data[:end]).values()


@pytest.mark.parametrize("side", [10_000, 60_000])
def test_a_jpeg_2000_that_claims_too_much_is_not_decoded(side):
    data = jpeg2000(numbers((8, 8, 3)), codecformat="j2k")
    with pytest.raises(BadPicture, match=r"fewer tiles|--max-pixels"):
        opened(data[:8] + struct.pack(">II", side, side) + data[16:]).values()


def test_a_deep_colour_ppm_gives_its_numbers():
    array = numbers((9, 11, 3)) >> 4
    binary = b"P6\n# a remark\n11 9\n65535\n" + array.astype(">u2").tobytes()
    text = b"P3 11 9 4095\n" + b" ".join(b"%d" % each for each in array.flat)
    for data in binary, text:
        assert_holds(data, array)
        with pytest.raises(BadPicture, match="ends early"):
            opened(data[:-9]).values()


@pytest.mark.parametrize("bands", [1, 3])
@pytest.mark.parametrize("bits", [10, 12])
def test_a_lossless_avif_or_heic_gives_its_numbers(bands, bits):
    pillow_heif = pytest.importorskip("pillow_heif")
    array = numbers((64, 64, bands)) >> 16 - bits
    form = {"pixelformat": "yuv444", "matrix": 0} if bands == 3 else {}
    avif = imagecodecs.avif_encode(array.squeeze(), 100, bitspersample=bits, speed=10, **form)
    assert_holds(bytes(avif), array)
    with pytest.raises(BadPicture):
        opened(bytes(avif[:-200])).values()
    if bits == 10:
        mode = "I;16" if bands == 1 else "RGB;16"
        heif = pillow_heif.from_bytes(mode, (64, 64), (array << 6).tobytes())
        form = {"chroma": 444, "matrix_coefficients": 0} if bands == 3 else {}
        heif.save(file := io.BytesIO(), quality=-1, **form)
        assert_holds(file.getvalue(), array)


@pytest.mark.parametrize("format", ["avif", "heic"])
@pytest.mark.parametrize("bands", [1, 3])
@pytest.mark.parametrize("background", ["white", "none"])
def test_a_deep_avif_or_heic_with_alpha_keeps_its_opaque_values(format, bands, background):
    pillow_heif = pytest.importorskip("pillow_heif")
    array = numbers((64, 64, bands + 1)) >> 6
    array[:8, :, -1], array[8:, :, -1] = 0, 1023
    if format == "avif":
        form = {"pixelformat": "yuv444", "matrix": 0} if bands == 3 else {}
        data = bytes(imagecodecs.avif_encode(array, 100, bitspersample=10, speed=10, **form))
    else:
        mode = "LA;16" if bands == 1 else "RGBA;16"
        form = {"chroma": 444, "matrix_coefficients": 0} if bands == 3 else {}
        heif = pillow_heif.from_bytes(mode, (64, 64), (array << 6).tobytes())
        heif.save(file := io.BytesIO(), quality=-1, **form)
        data = file.getvalue()
    wanted = array[..., :bands].copy()
    assert_holds(data, wanted)
    if background == "white":
        wanted[:8] = 1023
    options = StoreOptions(kind=Kind("uint16", bands), background=parse_background(background))
    stored = imagecodecs.png_decode(store_any(data, options).data)
    np.testing.assert_array_equal(np.atleast_3d(stored), wanted)


def test_an_avif_of_10_bits_from_a_camera_is_a_photograph():
    array = np.full((16, 16, 3), (800, 400, 200), np.uint16)
    data = imagecodecs.avif_encode(array, 90, bitspersample=10, pixelformat="yuv420")
    np.testing.assert_allclose(opened(bytes(data)).values(), array / 4, atol=3)


def test_without_imagecodecs_only_deep_colour_jpeg_2000_is_refused(monkeypatch):
    array, four = numbers((8, 9, 3)) >> 1, numbers((8, 9, 4), "uint8")
    grey, colour = (jpeg2000(each, bitspersample=15) for each in (array[..., 0], array))
    packed = [tiff(four, photometric="rgb", extrasamples=[n], compression="lzw") for n in (0, 2)]
    monkeypatch.setitem(sys.modules, "imagecodecs", None)
    assert_holds(grey, array[..., :1])
    for data in packed:
        assert_holds(data, four)
    with pytest.raises(BadPicture, match=r"pip install '\.\[tiff\]'"):
        opened(colour).values()


@pytest.mark.parametrize("orientation", range(1, 9))
def test_a_deep_tiff_is_turned_as_pillow_turns_a_photograph(orientation):
    array, tag = numbers((6, 9), "uint8"), [(274, "H", 1, orientation)]
    upright = np.asarray(Image.open(io.BytesIO(tiff(array, extratags=tag))), np.uint16)
    assert_holds(tiff(array.astype(np.uint16), extratags=tag), upright[..., None])


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
@pytest.mark.parametrize("order", [1, -1])
@pytest.mark.parametrize("marked", [0, 1])
def test_overviews_and_thumbnails_are_no_pages(dtype, order, marked):
    array = numbers((40, 60, 3), dtype)
    with tifffile.TiffWriter(file := io.BytesIO()) as writer:
        for page, kind in [(array, 0), (array[::4, ::4], marked)][::order]:
            writer.write(page, subfiletype=kind, photometric="rgb")
    assert_holds(file.getvalue(), array)


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
@pytest.mark.parametrize(
    "options",
    [{}, {"imagej": True, "metadata": {"axes": "ZYX"}}, {"ome": True, "metadata": {"axes": "TYX"}}],
)
def test_pages_that_are_no_channels_are_refused(dtype, options):
    with pytest.raises(BadPicture, match="5 pages that are not marked as channels"):
        opened(tiff(numbers((5, 8, 9), dtype), **options))


def test_a_deep_fourth_sample_is_alpha_only_if_it_is_declared_and_mostly_opaque():
    array = numbers((8, 9, 4)) >> 3
    assert_holds(tiff(array, photometric="rgb", extrasamples=[2]), array)
    array[..., 3] = 65535
    array[0, :, 3] = 0
    assert_holds(tiff(array, photometric="rgb", extrasamples=[0]), array)
    assert_holds(data := tiff(array, photometric="rgb", extrasamples=[2]), array[..., :3])
    assert is_transparent(opened(data))


@pytest.mark.parametrize("write", [tiff, npy])
def test_other_types_are_converted_unless_values_would_be_lost(write):
    small = np.arange(-6, 6).reshape(3, 4)
    for own, kept in {"i1": "i2", "i4": "f4", "i8": "f4", "f2": "f4", "f8": "f4"}.items():
        assert_holds(write(small.astype(own)), small.astype(kept)[..., None])
    for array, name in (
        (small + 2**25, "int64"),
        (small * 1e300, "float64"),
        (small * 1j, "complex"),
    ):
        with pytest.raises(BadPicture, match=name):
            opened(write(array)).values()


@pytest.mark.parametrize("shape", [(20, 30, 1), (20, 30, 3), (20, 30, 13), (16, 16, 200)])
def test_an_array_has_its_bands_first_or_last(shape):
    array = numbers(shape, "float32")
    for stored in array, array.transpose(2, 0, 1).copy(), np.asfortranarray(array, ">f4"):
        assert_holds(npy(stored), array)


@pytest.mark.parametrize(
    ("data", "reason"),
    [
        (npy(np.array([[{}]])), "type object"),
        (npy(np.zeros((2, 2, 2, 2))), "two or three axes"),
        (npy(np.zeros((40, 50, 60), "u1")), "first or last"),
        (npy(np.ones((9, 9)))[:-1], "ends early"),
        (npy(np.ones((9, 9)))[:30], "damaged"),
        (npy(np.ones((2, 2, 1025), "u1")), "1,025 bands"),
        (bytes(128) + b"DICM", "DICOM.*docs/science.md"),
        (zlib.compress(bytes(344) + b"n+1\0", wbits=31), "NIfTI.*docs/science.md"),
        (b"\0\0\0\x18ftypmp42", "video.*docs/science.md"),
        (b"\0\0\0\x08wide\0\0\0\0mdat", "video"),
        (b"\x08\0\x05\0\x0a\0\0\0ISO_IR 100", "DICOM"),
    ],
    ids=range(11),
)
def test_what_is_no_picture_is_named(data, reason):
    with pytest.raises(BadPicture, match=reason):
        opened(data).values()


def peak_of(work):
    tracemalloc.start()
    try:
        work()
        return tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("compression", [None, "zlib", "zstd"])
@pytest.mark.parametrize("side", [10_000, 20_000, 60_000])
def test_a_header_that_claims_too_much_takes_no_memory(compression, side):
    file = io.BytesIO(tiff(numbers((8, 8, 13)), compression=compression, **BANDS))
    with tifffile.TiffFile(file) as written:
        for name in "ImageWidth", "ImageLength", "RowsPerStrip":
            written.pages[0].tags[name].overwrite(side)

    def read():
        with pytest.raises(BadPicture, match=r"too short|--max-pixels"):
            opened(file.getvalue()).values()

    assert peak_of(read) < 1 << 20


@pytest.mark.parametrize("options", [{}, {"byteorder": ">"}, {"compression": "zstd"}])
def test_rows_need_no_memory_for_the_whole(options):
    picture = opened(tiff(numbers((2048, 256, 4)), rowsperstrip=16, **BANDS, **options))
    picture.rows(0, 1)
    assert peak_of(lambda: picture.rows(1000, 1064)) < 2048 * 256 * 8 / 10


def test_without_the_extra_only_compressed_numbers_are_refused(monkeypatch):
    array, photo = numbers((8, 9, 5)), numbers((8, 9, 3), "uint8")
    bare, packed = (tiff(array, compression=each, **BANDS) for each in (None, "lzw"))
    plain, grey = tiff(photo, compression="lzw"), tiff(array[..., 0], compression="lzw")
    monkeypatch.setitem(sys.modules, "tifffile", None)
    assert_holds(bare, array)
    assert_holds(plain, photo)
    assert np.array_equal(decode(grey, 1), array[..., :1] >> 8)
    with pytest.raises(BadPicture, match=r"pip install '\.\[tiff\]'"):
        opened(packed).values()


def interlaced_png(array):
    passes = zip((0, 4, 0, 2, 0, 1, 0), (0, 0, 4, 0, 2, 0, 1), strict=True)
    steps = zip((8, 8, 4, 4, 2, 2, 1), (8, 8, 8, 4, 4, 2, 2), strict=True)
    parts = [array[y::dy, x::dx] for (x, y), (dx, dy) in zip(passes, steps, strict=True)]
    rows = b"".join(b"\0" + row.astype(">u2").tobytes() for part in parts for row in part)
    height, width, samples = array.shape
    header = struct.pack(">IIBBxxB", width, height, 16, (0, 4, 2, 6)[samples - 1], 1)
    chunks = b"IHDR" + header, b"IDAT" + zlib.compress(rows), b"IEND"
    framed = ((len(c) - 4).to_bytes(4) + c + zlib.crc32(c).to_bytes(4) for c in chunks)
    return b"\x89PNG\r\n\x1a\n" + b"".join(framed)


@pytest.mark.parametrize("write", [imagecodecs.png_encode, interlaced_png])
@pytest.mark.parametrize(("samples", "bands"), [(1, 1), (2, 1), (3, 3), (4, 3)])
def test_a_16_bit_png_gives_its_numbers_without_alpha(write, samples, bands):
    array = numbers((19, 23, samples))
    assert_holds(data := bytes(write(array)), array[..., :bands])
    with pytest.raises(BadPicture, match="ends early"):
        opened(data[:-40]).values()


@pytest.mark.parametrize("dtype", ["uint8", "uint16"])
@pytest.mark.parametrize("shape", [(9, 7, 1), (9, 7, 3), (9, 7, 4), (600, 1000, 4)])
def test_our_png_is_read_by_libpng_and_its_fourth_band_is_no_alpha(dtype, shape):
    data = encode_png(array := numbers(shape, dtype))
    assert np.array_equal(np.atleast_3d(imagecodecs.png_decode(data)), array)
    assert_holds(data, array)
    assert not is_transparent(opened(data))
