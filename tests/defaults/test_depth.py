"""Pictures of over 8 bits, or of more bands than colours, keep what they hold."""

import io
import json
from pathlib import Path

import numpy as np
import pytest
from defaults.cases import (
    NAME,
    PICTURE,
    builds,
    column,
    command,
    photo,
    save,
    save_photos,
    splits,
    stops,
)
from PIL import Image

import recordsmith as rs

tifffile = pytest.importorskip("tifffile", reason="needs the extra tiff")


def scan(number, bands=1, dtype="uint16", top=4095, size=(48, 32)):
    """A smooth picture with values from 0 to `top`, which is like no other number's."""
    planes = [photo(100 * number + band, size).convert("L") for band in range(bands)]
    return (np.dstack(planes) * (top / 255)).astype(dtype)


def write(path, values, **options):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    if path.endswith(".npy"):
        np.save(path, values)
    elif path.endswith(".png"):
        save(path, values.squeeze(), **options)
    else:
        planes = {"planarconfig": "contig"} if values.shape[2] > 1 else {}
        tifffile.imwrite(path, values.squeeze(), photometric="minisblack", **planes, **options)
    return values


def pictures(out="out", split="train"):
    return {record[NAME].decode(): record[PICTURE] for record in rs.open(out, split)}


def assert_holds(wanted, out="out"):
    found = pictures(out)
    assert found.keys() == wanted.keys()
    for name, values in wanted.items():
        np.testing.assert_array_equal(found[name], values, strict=True)


@pytest.mark.parametrize(
    ("suffix", "bands", "dtype", "top", "format"),
    [
        ("png", 1, "uint16", 4095, b"png"),
        ("tif", 1, "uint16", 4095, b"png"),
        ("tif", 1, "int16", -1000, b"tensor"),
        ("tif", 1, "float32", 1.1, b"tensor"),
        ("npy", 2, "float32", 0.9, b"tensor"),
        ("tif", 4, "uint8", 255, b"png"),
        ("tif", 4, "uint16", 9000, b"png"),
        ("tif", 13, "uint16", 9000, b"tensor"),
    ],
)
def test_types_and_bands_are_kept(tf, suffix, bands, dtype, top, format):
    wanted = {f"{n}.{suffix}": scan(n, bands, dtype, top / (n + 1)) for n in range(3)}
    for name, values in wanted.items():
        write(f"src/{name}", values)
    builds("images src -o out")
    assert_holds(wanted)
    for record in splits()["train"]:
        assert record["image/format"] == format
        if format == b"png":
            seen = tf.io.decode_png(record[PICTURE], bands, dtype)
        else:
            seen = tf.io.parse_tensor(record[PICTURE], dtype)
        np.testing.assert_array_equal(seen, wanted[record[NAME].decode()], strict=True)


def test_channels_of_an_imagej_stack_are_bands_and_other_pages_stop():
    values = scan(0, 5)
    Path("src").mkdir()
    tifffile.imwrite("src/a.tif", values.transpose(2, 0, 1), imagej=True, metadata={"axes": "CYX"})
    builds("images src -o out")
    assert_holds({"a.tif": values})
    tifffile.imwrite("src/a.tif", values.transpose(2, 0, 1), imagej=True, metadata={"axes": "ZYX"})
    stops("images src -o other", "a.tif")


def test_a_resize_keeps_the_scale_and_stores_raw_numbers():
    values = write("src/a.tif", scan(0, 2, "float32", 1.1))
    builds("images src -o out --resize 24x24 --fit pad")
    planes = [Image.fromarray(values[..., n]).resize((24, 16), Image.BICUBIC) for n in range(2)]
    seen = np.frombuffer(splits()["train"][0][PICTURE], "<f4").reshape(24, 24, 2)
    np.testing.assert_allclose(seen, np.pad(np.dstack(planes), [(4, 4), (0, 0), (0, 0)]), atol=1e-4)


def test_a_deep_picture_is_turned_upright():
    exif = Image.Exif()
    exif[0x0112] = 6
    values = write("src/a.png", scan(0), exif=exif)
    builds("images src -o out")
    assert_holds({"a.png": np.rot90(values, -1)})


def test_bands_are_chosen_and_one_range_serves_all_pictures():
    wanted = {f"{n}.tif": write(f"src/{n}.tif", scan(n, 5, top=1500 * n)) for n in (1, 3)}
    builds("images src -o out --bands 4,3,2")
    assert_holds({name: values[..., [3, 2, 1]] for name, values in wanted.items()})
    builds("images src -o eight --bands 4,3,2 --range -100-2450")
    for name, seen in pictures("eight").items():
        levels = (wanted[name][..., [3, 2, 1]].clip(0, 2450) + 100) / 10
        assert seen.dtype == np.uint8 and abs(seen - levels).max() <= 0.5
    stops("images src -o none --bands 6", "band 6", "5 bands")


def test_a_format_that_cannot_hold_the_values_stops():
    values = write("src/a.tif", scan(0, 13))
    kept, *eight = stops("images src -o out --image-format jpeg", "13 bands", commands=2)
    assert_holds({"a.tif": values}, kept)
    assert column("image/format", eight[0]) == {"train": ["jpeg"]}


@pytest.mark.parametrize("photos", [3, 200], ids=["sampled", "unsampled"])
def test_a_rare_picture_of_full_range_becomes_a_photograph_and_a_dark_one_stops(photos):
    save_photos("src", range(photos), classes=())
    values = write("src/deep.png", scan(0, top=65535))
    builds("images src -o out")
    assert (pictures()["deep.png"] == values >> 8).all()
    dark = scan(0)
    dark[0, 0] = 65535  # a hot pixel
    write("src/deep.png", dark)
    stops("images src -o other --on-error skip", "deep.png", "uint16", "--range", commands=1)


def test_one_rule_holds_for_all_splits():
    write("src/train/a.tif", scan(0, 4))
    write("src/test/b.tif", scan(1, 13))
    outs = stops("images src -o out --split train", "4 bands", "13 bands", commands=2)
    assert pictures(outs[0])["train/a.tif"].dtype == np.uint16


def test_dark_pictures_are_no_copies_and_equal_ones_are():
    def dark(number):
        values = scan(number, 5, "float32", 0.001)
        values[0, 0], values[1, 1] = -9999, np.nan
        return values

    for number in range(30):
        write(f"src/train/{number}.tif", dark(number))
    write("src/test/same.tif", dark(7), byteorder=">", tile=(16, 16))
    write("src/test/other.tif", dark(99))
    assert command("build images src -o out")[0] == 0
    assert {f"train/{n}.tif" for n in range(30)} - pictures().keys() == {"train/7.tif"}


def test_a_set_of_8_bits_is_stored_anew_by_an_update():
    wanted = {f"{n}.png": write(f"src/{n}.png", scan(n)) for n in range(3)}
    builds("images src -o out --resize 99")
    manifest = json.loads(Path("out/recordsmith.json").read_text())
    manifest["splits"]["train"]["schema"][PICTURE] = {
        "kind": "bytes",
        "shape": [None, None, 3],
        "encoding": "image",
    }
    Path("out/recordsmith.json").write_text(json.dumps(manifest))
    stops("images src -o out --resize 99", "8-bit", "--update")
    builds("images src -o out --resize 99 --update")
    assert_holds(wanted)


def test_an_update_copies_numbers_and_refuses_another_kind():
    wanted = {f"{n}.tif": write(f"src/{n}.tif", scan(n, 6)) for n in range(3)}
    builds("images src -o out")
    wanted["new.tif"] = write("src/new.tif", scan(9, 6))
    builds("images src -o out --update")
    assert_holds(wanted)
    write("src/odd.tif", scan(8, 7))
    status, _, message = command("build images src -o out --update")
    assert status == 1 and "odd.tif" in message


def test_class_maps_follow_deep_pictures():
    values = write("src/images/a.tif", scan(0, 6))
    save("src/masks/a.png", classes := np.uint8(values[..., 0] > 2000))
    builds("segmentation src -o out")
    (record,) = rs.open("out")
    assert (record[PICTURE] == values).all()
    assert (record["image/segmentation/class/encoded"][..., 0] == classes).all()


def test_a_repack_keeps_numbers_finds_their_copies_and_joins_no_other_kind():
    for number in range(4):
        write(f"a/train/{number}.tif", scan(number, 6))
    write("b/test/same.tif", scan(2, 6))
    write("c/train/grey.png", scan(0))
    for name in "abc":
        builds(f"images {name} -o set_{name}")
    stops("repack set_a set_c -o out", "6 bands", "1 band")
    files = " ".join(str(path.as_posix()) for path in Path().glob("set_[ab]/*.tfrecord*"))
    assert command(f"build repack {files} -o out")[0] == 0
    assert_holds({f"train/{n}.tif": scan(n, 6) for n in (0, 1, 3)})


@pytest.mark.parametrize(("bands", "dtype"), [(1, "uint16"), (4, "uint8"), (7, "float32")])
def test_custom_keeps_arrays_and_files_and_refuses_a_stranger(bands, dtype):
    def build(items, out):
        rs.build(rs.recipes.Custom(items, lambda one: {"x": one}, pictures="x"), out, quiet=True)

    arrays = [scan(n, bands, dtype, 200, (20 + n, 16)) for n in range(3)]
    np.save(file := io.BytesIO(), arrays[2])
    build([*arrays[:2], file.getvalue()], "out")
    for record, values in zip(rs.open("out"), arrays, strict=True):
        np.testing.assert_array_equal(record["x"], values, strict=True)
    with pytest.raises(rs.Error, match=r"item 3 of train.*one number of bands"):
        build([*arrays, scan(0, 3, dtype, 200)], "other")


def test_custom_refuses_an_array_whose_bands_come_first():
    recipe = rs.recipes.Custom([np.ones((13, 64, 64), np.uint16)], lambda x: {"x": x}, pictures="x")
    with pytest.raises(rs.Error, match="bands last"):
        rs.build(recipe, "out", quiet=True)


@pytest.mark.parametrize(
    ("dtype", "mark"), [("f4", -9999), ("f4", -3.4e38), ("f4", 1e36), ("i2", -9999), ("i2", -32768)]
)
def test_a_suggested_range_leaves_out_no_data(dtype, mark):
    heights = np.linspace(-20, 900, 48 * 48).reshape(48, 48).astype(dtype)
    heights[10:20] = mark
    Path("src").mkdir()
    np.save("src/a.npy", heights)
    stops("images src -o out --image-format jpeg", "from -20 to 900")


def write_with_gap(path, dtype, mark, bands=1):
    """Write a raster of 100 with a hole of no data in its last band."""
    values = np.full((32, 48, bands), 100, dtype)
    values[9:20, 11:30, -1] = mark
    tags = [(42113, "s", 0, str(mark), True)]
    if (dtype, bands) != ("u1", 3):
        return write(path, values, extratags=tags)
    Path(path).parent.mkdir(exist_ok=True)
    tifffile.imwrite(path, values, photometric="rgb", extratags=tags)
    return values


@pytest.mark.parametrize(
    ("dtype", "mark", "bands"),
    [
        ("i2", -9999, 1),
        ("i2", -32768, 2),
        ("u2", 0, 5),
        ("u2", 65535, 1),
        ("i4", -99999, 1),
        ("f4", -32768, 1),
        ("u1", 255, 1),
        ("u1", 0, 3),
    ],
)
def test_a_declared_mark_of_no_data_is_not_blended(dtype, mark, bands):
    values = write_with_gap("src/a.tif", dtype, mark, bands)
    builds("images src -o out --resize 16")
    np.testing.assert_allclose(pictures()["a.tif"][..., -bands:], values[1::2, 1::2], rtol=1e-6)


@pytest.mark.parametrize(
    ("dtype", "mark", "options", "levels"),
    [
        ("u2", 65535, "--tile 32 --resize 13", {100, 65535}),
        ("u2", 65535, "--resize 70x50 --fit pad", {0, 100, 65535}),
        ("u2", 65535, "--resize 13 --bands 2 --range 0-255", {100, 255}),
        ("f4", np.nan, "--resize 13 --bands 2 --range 0-255", {0, 100}),
    ],
)
def test_no_data_stays_apart_under_other_options(dtype, mark, options, levels):
    write_with_gap("src/a.tif", dtype, mark, 2)
    builds(f"images src -o out {options}")
    assert set(np.unique(list(pictures().values()))) == levels


def test_values_away_from_no_data_are_blended_as_without_the_tag():
    values = scan(1) + 1
    values[:4, :4] = 0
    write("src/a.tif", values, extratags=[(42113, "s", 0, "0", True)])
    write("plain/a.tif", values)
    builds("images src -o out --resize 16")
    builds("images plain -o blended --resize 16")
    differs = pictures()["a.tif"] != pictures("blended")["a.tif"]
    assert 0 < differs[:4, :4].sum() == differs.sum()
