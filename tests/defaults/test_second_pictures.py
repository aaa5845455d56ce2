"""A mask or depth map as the second picture follows the first, and keeps its values."""

from pathlib import Path

import numpy as np
import pytest
from defaults.cases import PICTURE, builds, photo, save, save_table, splits
from PIL import Image

import recordsmith as rs

DOWN, ACROSS = np.indices((64, 96))
CLASSES = ((ACROSS // 12 + DOWN // 16) % 3 * 10).astype(np.uint8)
DEPTHS = (ACROSS // 2 + DOWN + 100 * (ACROSS // 24 % 2)).astype(np.uint8)
COLOURS = np.array([(0, 0, 0), (200, 0, 0), (0, 128, 90)], np.uint8)


def save_pairs(*seconds, title="target", **options):
    for number, second in enumerate(seconds):
        save(f"src/{number}.jpg", photo(number))
        save(f"src/{number}b.png", second, **options)
    rows = [(f"{number}.jpg", f"{number}b.png", "test") for number in range(len(seconds))]
    save_table("src/pairs.csv", f"image,{title},split", rows)
    return f"images src/pairs.csv --picture-column {title} -o out"


def seconds(title="target"):
    return [record[title] for record in rs.open("out", "test")]


def is_exact(title="target", out="out"):
    return rs.open(out, "test").schema[title].exact


def indexed(values, colours=COLOURS):
    image = Image.fromarray(values)
    image.putpalette(colours.tobytes())
    return image


def halved(values):
    return np.asarray(Image.fromarray(values).resize((48, 32), Image.Resampling.NEAREST))


@pytest.mark.parametrize("options", ["", "--image-format jpeg"])
@pytest.mark.parametrize(
    ("second", "values"),
    [
        (CLASSES, CLASSES),
        (DEPTHS, DEPTHS),
        (CLASSES.astype(np.uint16), CLASSES),
        (indexed(CLASSES // 10), CLASSES // 10),
        (COLOURS[CLASSES // 10], COLOURS[CLASSES // 10]),
    ],
    ids=["classes", "depths", "16 bits", "palette", "colours"],
)
def test_values_are_moved_and_never_mixed(second, values, options):
    line = f"{save_pairs(second)} {options}"
    assert "keep their values" in builds(line)
    assert is_exact() and (seconds()[0] == np.atleast_3d(values)).all()
    builds(f"{line} --resize 32 --overwrite")
    assert (seconds()[0] == np.atleast_3d(halved(values))).all()


def test_a_mask_gets_the_first_pictures_turn_and_padding():
    line, exif = save_pairs(CLASSES + 1), Image.Exif()
    exif[0x0112] = 6
    save("src/0.jpg", photo(0), exif=exif)
    builds(f"{line} --resize 96x96 --fit pad")
    assert (seconds()[0][..., 0] == np.pad(np.rot90(CLASSES + 1, -1), [(0, 0), (16, 16)])).all()


def test_a_transparent_index_is_not_blended():
    builds(save_pairs(indexed(CLASSES // 10), transparency=0))
    assert (seconds()[0][..., 0] == CLASSES // 10).all()


def test_palettes_that_an_optimiser_made_count_by_their_colours():
    builds(save_pairs(indexed(CLASSES // 10), indexed(2 - CLASSES // 10, COLOURS[::-1])))
    assert all((each == COLOURS[CLASSES // 10]).all() for each in seconds())


def test_the_set_decides_for_its_blank_and_its_smooth_members():
    smooth = np.asarray(photo(9).convert("L"))
    builds(save_pairs(smooth, *[0 * CLASSES] * 20, CLASSES, DEPTHS) + " --resize 32")
    assert (seconds()[0][..., 0] == halved(smooth)).all()


@pytest.mark.parametrize(
    ("title", "option"), [("depth_map", ""), ("target", "--picture-kind exact")]
)
def test_a_map_without_edges_is_known_by_its_title_or_an_option(title, option):
    smooth = np.asarray(photo(9).convert("L"))
    builds(f"{save_pairs(smooth, title=title)} --resize 32 {option}")
    assert (seconds(title)[0][..., 0] == halved(smooth)).all()


@pytest.mark.parametrize(("title", "mode"), [("label", "L"), ("clean", "RGB"), ("mask", "RGB")])
def test_photographs_are_resampled(title, mode):
    second = photo(9).convert(mode)
    builds(save_pairs(second, title=title) + " --resize 32")
    wanted = np.asarray(second.resize((48, 32), Image.Resampling.BICUBIC).convert("RGB"))
    assert not is_exact(title) and abs(seconds(title)[0] - wanted.astype(int)).max() <= 8


def test_real_photographs_are_no_masks(data):
    for number, path in enumerate(sorted((data / "photos/flowers").glob("*/*.jpg"))[::40]):
        builds(save_pairs(Image.open(path).convert("L" if number % 2 else "RGB")) + " --overwrite")
        assert not is_exact(), path


def test_depths_past_8_bits_are_kept_and_never_mixed():
    depths = DEPTHS.astype(np.uint16) * 16
    builds(line := save_pairs(depths))
    assert is_exact() and splits()["test"][0]["target"] == Path("src/0b.png").read_bytes()
    builds(f"{line} --resize 32 --overwrite")
    assert seconds()[0].dtype == np.uint16 and (seconds()[0][..., 0] == halved(depths)).all()


def test_an_update_remakes_masks_that_were_resampled():
    line = save_pairs(CLASSES) + " --resize 32"
    builds(f"{line} --picture-kind photo")
    first = splits()["test"][0][PICTURE]
    builds(f"{line} --update")
    assert (seconds()[0][..., 0] == halved(CLASSES)).all()
    assert splits()["test"][0][PICTURE] == first
