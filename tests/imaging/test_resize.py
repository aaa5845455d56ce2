import io

import numpy as np
import pytest
import simplejpeg
from imaging.samples import distance, saved, scene, seen, store
from PIL import Image, ImageOps

from recordsmith._imaging import BadPicture
from recordsmith._imaging.jpeg import Jpeg

LARGE = scene(403, 611)
LARGE[100:200, 150:300] = 255
IMAGE = Image.fromarray(LARGE)
FORMS = {
    "png": saved(LARGE, "PNG"),
    "jpeg": saved(LARGE, "JPEG", quality=95),
    "progressive": saved(LARGE, "JPEG", quality=95, progressive=True),
    "cmyk": saved(IMAGE.convert("CMYK"), "JPEG", quality=95),
}


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("side", "width"), [(300, 455), (150, 227), (90, 136), (40, 61)])
def test_the_shorter_side_is_brought_to_size(form, side, width):
    stored = store(FORMS[form], resize=side)
    assert (stored.height, stored.width) == (side, width)
    assert stored.format == ("png" if form == "png" else "jpeg")
    assert distance(seen(stored.data), np.asarray(IMAGE.resize((width, side)))) < 3


def test_a_picture_that_is_small_enough_or_the_right_size_is_left_alone():
    for resize in 403, 1000, (611, 403):
        assert store(FORMS["jpeg"], resize=resize).data == FORMS["jpeg"]


@pytest.mark.parametrize("form", ["png", "jpeg"])
@pytest.mark.parametrize("size", [(64, 64), (120, 30), (31, 90), (700, 700)])
@pytest.mark.parametrize(
    ("fit", "plain"),
    [("crop", ImageOps.fit), ("pad", ImageOps.pad), ("squash", Image.Image.resize)],
)
def test_an_exact_size_is_cropped_padded_or_squashed_to(form, size, fit, plain):
    stored = store(FORMS[form], resize=size, fit=fit, image_format="png")
    assert (stored.width, stored.height) == size
    # Where the margins cannot be equal, Pillow may put the odd line on the other side.
    shifts = [(0, 0), (1, 0), (0, 1)] if fit == "pad" else [(0, 0)]
    moved = [np.roll(seen(stored.data), shift, (0, 1)) for shift in shifts]
    expected = np.asarray(plain(Image.open(io.BytesIO(FORMS[form])), size))
    assert min(distance(each, expected) for each in moved) < 2


@pytest.mark.parametrize("format", ["PNG", "JPEG"])
def test_fine_stripes_turn_grey_rather_than_alias(format):
    stripes = np.tile(np.array([0, 255], np.uint8), (300, 150))
    pixels = seen(store(saved(stripes, format), resize=43).data)
    assert 110 < pixels.min() <= pixels.max() < 145


def test_the_size_is_that_of_the_upright_picture():
    exif = Image.Exif()
    exif[0x0112] = 6
    data = saved(IMAGE.rotate(90, expand=True), "JPEG", exif=exif, quality=95)
    stored = store(data, resize=(80, 40))
    assert distance(seen(stored.data), np.asarray(ImageOps.fit(IMAGE, (80, 40)))) < 3


@pytest.mark.parametrize("shape", [(1, 1), (1, 900), (900, 2), (9, 17)])
@pytest.mark.parametrize("fit", ["crop", "pad", "squash"])
@pytest.mark.parametrize("size", [(1, 1), (5, 3)])
def test_slivers_can_be_resized(shape, fit, size):
    stored = store(saved(scene(*shape), "JPEG"), resize=size, fit=fit)
    assert Image.open(io.BytesIO(stored.data)).size == size


def test_grey_stays_grey():
    for format in "JPEG", "PNG":
        stored = store(saved(LARGE[..., 0], format), resize=32)
        assert Image.open(io.BytesIO(stored.data)).mode == "L"


def test_a_format_and_a_quality_apply_to_every_picture():
    tables = Image.open(io.BytesIO(saved(LARGE, "JPEG", quality=40))).quantization
    for data in FORMS.values():
        stored = store(data, image_format="jpeg", quality=40)
        assert Image.open(io.BytesIO(stored.data)).quantization == tables
        assert Image.open(io.BytesIO(store(data, image_format="png").data)).format == "PNG"


@pytest.mark.parametrize("sampling", ["4:4:4", "4:2:2", "4:2:0", "grey"])
def test_leaving_out_the_fine_scans_changes_no_pixel_at_one_eighth_scale(sampling):
    busy = scene(203, 311, noise=120)
    if sampling == "grey":
        data, colours = saved(busy[..., 0], "JPEG", progressive=True), "GRAY"
    else:
        data, colours = saved(busy, "JPEG", progressive=True, subsampling=sampling), "RGB"
    whole = simplejpeg.decode_jpeg(data, colours, fastdct=True, min_height=1, min_width=1)
    assert np.array_equal(Jpeg(data).decoded(8), whole)
    assert len(Jpeg(data)._without_detail()) < len(data) / 2
    with pytest.raises(BadPicture, match="ends early"):
        Jpeg(data[:-100]).decoded(8)
