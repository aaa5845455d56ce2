"""A painted shape stays under its box, mask and point through every turn and fit."""

import numpy as np
import pytest
from annotated.projects import coco, detect, encoded, segment
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageOps

FITS = [{}, {"resize": 30}, *({"fit": fit} for fit in ("crop", "pad", "squash"))]


@st.composite
def scenes(draw):
    """A size, a box that no centred crop takes away whole, and a size to fit."""
    width, height = draw(st.tuples(st.integers(40, 120), st.integers(40, 120)))
    left, top = draw(st.integers(0, width // 2 - 6)), draw(st.integers(0, height // 2 - 6))
    right, bottom = (draw(st.integers(side // 2 + 3, side - 9)) for side in (width, height))
    resize = draw(st.tuples(st.integers(24, 90), st.integers(24, 90)))
    return (width, height), (left, top, right, bottom), resize


def painted(size, box):
    """The box is red, and green in a patch around the point near its top left corner."""
    image = Image.new("RGB", size)
    image.paste((255, 0, 0), box)
    image.paste((255, 255, 0), (box[0], box[1], box[0] + 6, box[1] + 6))
    image.putpixel((1, 0), (*image.getpixel((1, 0))[:2], 9))  # No turn leaves it as it is.
    return image


def extent(pixels):
    return Image.fromarray(pixels).getbbox()


@pytest.mark.parametrize("drawn_on", ["upright", "stored"])
@pytest.mark.parametrize("fit", FITS, ids=["as it is", "shorter side", "crop", "pad", "squash"])
@given(scene=scenes())
@settings(max_examples=6)
def test_annotations_follow_the_pixels(tmp_path_factory, drawn_on, fit, scene):
    size, box, resize = scene
    left, top, right, bottom = box
    view, files, masks = painted(size, box), {}, {}
    for orientation in range(1, 9):
        stored = view
        if drawn_on == "upright":  # Pillow finds the pixels that this tag turns into the view.
            turns = [view, *map(view.transpose, Image.Transpose)]
            stored = next(one for one in turns if shown(one, orientation) == view)
        files[f"images/{orientation}.png"] = encoded(stored, "PNG", orientation)
        masks[f"masks/{orientation}.png"] = encoded(view.getchannel("R"), "PNG")
    found = {
        "bbox": [left, top, right - left, bottom - top],
        "segmentation": [[left, top, right, top, right, bottom, left, bottom]],
        "keypoints": [left + 3, top + 3, 2],
    }
    document = {"a.json": coco({name: [found] for name in files}, size=size)}
    options = {"drawn_on": drawn_on, **({"resize": resize} if "fit" in fit else {}), **fit}
    folder = tmp_path_factory.mktemp("turns")
    objects = detect(folder, files, document, masks=True, keypoints=True, **options).records()
    maps = segment(folder, files, masks, **options).records()
    assert len(objects) == len(maps) == 8
    for name, record in objects.items():
        red, green = (record.pixels[..., channel] >= 128 for channel in (0, 1))
        assert maps[name]["image/encoded"] == record["image/encoded"]
        for ours in record.boxes[0], extent(record.masks[0]), extent(maps[name].class_map == 1):
            assert ours == pytest.approx(extent(red), abs=1), name
        x, y, seen = (record.of_objects(f"keypoint/{key}")[0] for key in ("x", "y", "visibility"))
        if seen:
            x, y = np.multiply((x, y), record.size)
            patch = extent(record.pixels[..., 1] >= 64)
            assert patch[0] - 1 <= x <= patch[2] + 1 and patch[1] - 1 <= y <= patch[3] + 1, name
        else:
            assert fit == {"fit": "crop"} and not green[1:-1, 1:-1][6:-6, 6:-6].any()


def shown(image, orientation):
    image = image.copy()
    image.getexif()[0x0112] = orientation
    upright = ImageOps.exif_transpose(image)
    return Image.frombytes("RGB", upright.size, upright.tobytes())
