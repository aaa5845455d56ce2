"""`--tile`: the tiles give the picture and its annotations again, and stay together."""

import json
import os
import shutil
import threading
from collections import defaultdict

import numpy as np
import pytest
from PIL import Image, ImageOps

import recordsmith as rs
from recordsmith._imaging import tiles as imaging
from recordsmith.recipes import Detection, Images, Repack, Segmentation, _scenes, _tiles

PICTURE, SOURCE = "image/encoded", "image/source/filename"
CLASS_MAP = "image/segmentation/class/encoded"
SIZES = [(100, 70), (64, 48), (33, 97), (20, 10), (32, 32), (65, 33)]


def noise(seed, width, height, bands=3, dtype="uint8"):
    return np.random.default_rng(seed).integers(0, 256, (height, width, bands)).astype(dtype)


def save(path, pixels, **options):
    path.parent.mkdir(parents=True, exist_ok=True)
    Image.fromarray(pixels).save(path, **options)
    return pixels


def scenes(folder, sizes=SIZES):
    names = [f"{'ab'[n % 2]}/{n}.png" for n in range(len(sizes))]
    return {name: save(folder / name, noise(n, *sizes[n])) for n, name in enumerate(names)}


def corner(record):
    a, b, left, c, d, top = record["image/source/matrix"]
    assert (a, b, c, d) == (1, 0, 0, 1)
    return int(left), int(top)


def stitched(records, key=PICTURE):
    """Put the tiles together. Where they overlap they must agree, and none may be missing."""
    wholes = {}
    for record in records:
        (left, top), tile = corner(record), record[key]
        shape = record["image/source/height"], record["image/source/width"], tile.shape[2]
        whole = wholes.setdefault(record[SOURCE].decode(), np.full(shape, -1e9))
        place = whole[top : top + tile.shape[0], left : left + tile.shape[1]]
        tile = tile[: place.shape[0], : place.shape[1]]
        assert ((place == -1e9) | (place == tile)).all()
        place[...] = tile
    return wholes


def assert_same(found, expected):
    assert found.keys() == expected.keys()
    for name, pixels in expected.items():
        np.testing.assert_array_equal(found[name], np.atleast_3d(pixels))


def built(recipe, out, **options):
    rs.build(recipe, out, quiet=True, **options)
    return rs.open(out, split="train")


def files(out):
    return {path.name: path.read_bytes() for path in out.glob("*.tfrecord")}


def splits_of(out):
    found = defaultdict(set)
    for split in json.loads((out / "recordsmith.json").read_text())["splits"]:
        for record in rs.open(out, split=split, decode=False):
            found[record[SOURCE].decode()].add(split)
    assert all(len(own) == 1 for own in found.values())
    return {name: own.pop() for name, own in found.items()}


@pytest.fixture
def decodes(monkeypatch):
    """Lists the sizes of the files that are decoded for tiling."""
    seen = []

    def counting(data, options):
        seen.append(len(data))
        return imaging.open_scene(data, options)

    monkeypatch.setattr(_tiles, "open_scene", counting)
    return seen


@pytest.mark.parametrize(("tile", "overlap"), [(32, 0), ("40x24", 7), ((16, 50), 15)])
def test_tiles_give_the_pictures_again(tmp_path, tile, overlap):
    pictures = scenes(tmp_path / "in")
    recipe = Images(tmp_path / "in", tile=tile, overlap=overlap)
    records = list(built(recipe, tmp_path / "out"))
    assert_same(stitched(records), pictures)
    assert {record[PICTURE].shape for record in records} == {(*recipe.tile[::-1], 3)}
    for key in "image/filename", "image/source_id":
        assert len({record[key] for record in records}) == len(records)
    assert all(record["image/class/text"] == record[SOURCE][:1] for record in records)
    assert_same(stitched(recipe.open()), pictures)
    assert rs.verify(tmp_path / "out", deep=True).ok


def test_another_tile_size_is_another_data_set(tmp_path):
    scenes(tmp_path / "in", SIZES[:2])
    built(Images(tmp_path / "in", tile="32x16"), tmp_path / "out")
    with pytest.raises(rs.Error, match="--tile is 32x16 there and 32x32 here"):
        built(Images(tmp_path / "in", tile=32), tmp_path / "out")


def test_the_last_tile_moves_back_and_a_small_picture_is_padded(tmp_path):
    scenes(tmp_path / "in", [(100, 32), (20, 10)])
    records = built(Images(tmp_path / "in", tile=32, overlap=4), tmp_path / "out")
    tiles = {record["image/filename"].decode(): record[PICTURE] for record in records}
    assert tiles.keys() == {*(f"a/0_x{x}_y0.png" for x in (0, 28, 56, 68)), "b/1_x0_y0.png"}
    assert not tiles["b/1_x0_y0.png"][10:].any() and not tiles["b/1_x0_y0.png"][:, 20:].any()


@pytest.mark.parametrize(
    "options", [{"overlap": 4}, {"tile": 8, "overlap": 8}, {"tile": 8, "resize": 4}]
)
def test_options_that_contradict_each_other(options):
    with pytest.raises(rs.Error, match=r"--overlap|--resize"):
        Images("pictures", **options)


@pytest.mark.parametrize("orientation", [2, 6, 7])
def test_a_turned_photograph_is_tiled_upright(tmp_path, orientation):
    (exif := Image.Exif())[274] = orientation
    save(tmp_path / "in/0.png", noise(0, 70, 40), exif=exif)
    with Image.open(tmp_path / "in/0.png") as image:
        upright = np.asarray(ImageOps.exif_transpose(image))
    records = built(Images(tmp_path / "in", tile=32), tmp_path / "out")
    assert_same(stitched(records), {"0.png": upright})


@pytest.mark.parametrize("spooled", [False, True])
@pytest.mark.parametrize(("dtype", "bands"), [("uint16", 4), ("float32", 1), ("int16", 13)])
def test_deep_pictures_keep_their_values(tmp_path, monkeypatch, dtype, bands, spooled):
    tifffile = pytest.importorskip("tifffile", reason="needs the extra tiff")
    if spooled:
        monkeypatch.setattr(imaging, "SCENES_BYTES", 0)
    (tmp_path / "in").mkdir()
    pictures = {f"{n}.tif": noise(n, 50 + n, 70, bands, dtype) * 9 for n in range(2)}
    for name, values in pictures.items():
        form = {"photometric": "minisblack", "planarconfig": "contig" if bands > 1 else None}
        tifffile.imwrite(tmp_path / "in" / name, values, compression="zlib", **form)
    records = list(built(Images(tmp_path / "in", tile=32, overlap=3), tmp_path / "out"))
    assert records[0][PICTURE].dtype == dtype
    assert_same(stitched(records), pictures)
    chosen = Images(tmp_path / "in", tile=32, bands=[1, 1, 1], range=(0, 9 * 255)).open()
    assert_same(stitched(chosen), {n: own[..., [0, 0, 0]] / 9 for n, own in pictures.items()})


@pytest.mark.parametrize("kind", ["photo", "mask", "depth"])
def test_pairs_are_tiled_alike(tmp_path, kind):
    pictures, seconds = scenes(tmp_path / "in", SIZES[:3]), {}
    for name, pixels in pictures.items():
        depths = pixels[..., 0].astype(np.uint16) * 11
        second = {"photo": 255 - pixels, "mask": pixels[..., 0] // 64, "depth": depths}[kind]
        seconds[name] = save(tmp_path / "in/second" / name, second)
    rows = "".join(f"{name},second/{name}\n" for name in pictures)
    (tmp_path / "in/list.csv").write_text(f"path,{kind}\n{rows}")
    recipe = Images(tmp_path / "in/list.csv", path_column="path", picture_column=kind, tile=32)
    records = list(built(recipe, tmp_path / "out"))
    assert_same(stitched(records), pictures)
    found = stitched(records, kind)
    assert_same(
        {name: own[..., :1] for name, own in found.items()},
        {n: np.atleast_3d(own)[..., :1] for n, own in seconds.items()},
    )
    save(tmp_path / "in/second/a/0.png", seconds["a/0.png"][:50])
    with pytest.raises(rs.Error, match="cannot be tiled alike"):
        built(recipe, tmp_path / "other")


def test_class_maps_are_cut_with_the_tiles(tmp_path):
    pictures, maps = {}, {}
    for n, size in enumerate(SIZES):
        name = f"images/{n}.png"
        pictures[name] = save(tmp_path / "in" / name, noise(n, *size))
        blocks = (noise(n, *size)[..., 0] % 3).repeat(5, 0).repeat(5, 1)
        maps[name] = save(tmp_path / f"in/masks/{n}.png", blocks[: size[1], : size[0]].copy())
    records = list(built(Segmentation(tmp_path / "in", tile=32, overlap=5), tmp_path / "out"))
    assert_same(stitched(records), pictures)
    assert_same(stitched(records, CLASS_MAP), maps)
    (small,) = (record[CLASS_MAP] for record in records if record[SOURCE] == b"images/3.png")
    assert (small[10:] == 255).all() and (small[:, 20:] == 255).all()
    assert rs.verify(tmp_path / "out", deep=True).ok


SHAPES = {
    "corner": [(4, 4, 60, 10), (4, 4, 10, 60)],  # Its box reaches into a tile that it does not.
    "dot": [(88, 62, 90, 64)],
    "square": [(36, 36, 44, 44)],
}


@pytest.fixture
def coco(tmp_path):
    save(tmp_path / "in/scene.png", noise(0, 90, 64))
    annotations, masks = [], {}
    for number, (name, parts) in enumerate(SHAPES.items(), 1):
        masks[name] = mask = np.zeros((64, 90), np.uint8)
        for left, top, right, bottom in parts:
            mask[top:bottom, left:right] = 1
        left, top, right, bottom = Image.fromarray(mask).getbbox()
        annotations.append(
            {
                "id": number,
                "image_id": 77,
                "category_id": 10 * number,
                "area": int(mask.sum()),
                "bbox": [left, top, right - left, bottom - top],
                "segmentation": [[a, b, c, b, c, d, a, d] for a, b, c, d in parts],
                "keypoints": [left + 1, top + 1, 2, right - 1, top + 1, 2],
            }
        )
    document = {
        "images": [{"id": 77, "file_name": "scene.png", "width": 90, "height": 64}],
        "annotations": annotations,
        "categories": [
            {"id": 10 * n, "name": name, "keypoints": ["one", "two"]}
            for n, name in enumerate(SHAPES, 1)
        ],
    }
    (tmp_path / "in/objects.json").write_text(json.dumps(document))
    return masks, dict(zip(SHAPES, annotations, strict=True))


def boxes_of(record):
    edges = [record[f"image/object/bbox/{edge}"] for edge in ("xmin", "ymin", "xmax", "ymax")]
    return np.stack(edges, axis=-1)


@pytest.mark.parametrize("with_masks", [True, False])
def test_objects_are_cut_with_the_tiles(tmp_path, coco, with_masks):
    (masks, stated), seen = coco, set()
    recipe = Detection(tmp_path / "in", tile=32, masks=with_masks, keypoints=True)
    for record in built(recipe, tmp_path / "out"):
        left, top = corner(record)
        parts = {name: mask[top : top + 32, left : left + 32] for name, mask in masks.items()}
        parts = {name: part for name, part in parts.items() if part.any()}
        assert [name.decode() for name in record["image/object/class/text"]] == list(parts)
        seen |= parts.keys()
        for row, (name, part) in enumerate(parts.items()):
            assert tuple(boxes_of(record)[row] * 32) == Image.fromarray(part).getbbox()
            assert record["image/object/area"][row] == part.sum()
            if with_masks:
                np.testing.assert_array_equal(record["image/object/mask"][row], part)
            points = np.reshape(stated[name]["keypoints"], (2, 3)) - (left, top, 0)
            points[((points[:, :2] < 0) | (points[:, :2] > 32)).any(axis=1)] = 0
            found = [record[f"image/object/keypoint/{key}"] for key in ("x", "y", "visibility")]
            found = np.stack(found, axis=-1).reshape(-1, 2, 3)[row] * (32, 32, 1)
            np.testing.assert_array_equal(found, points)
    assert seen == SHAPES.keys()
    assert rs.verify(tmp_path / "out", deep=True).ok


def test_predictions_lead_back_to_the_picture(tmp_path, coco):
    data = built(Detection(tmp_path / "in", tile=32, renumber=True), tmp_path / "out")
    loader, results = rs.Loader(data, 2, size=64, flip=True), []
    for batch in loader:
        labels = batch["image/object/class/label"]
        results += loader.coco_results(batch, boxes_of(batch) * 64, labels, np.ones(labels.shape))
    assert {each["image_id"] for each in results} == {77}
    assert [each["bbox"] for each in results if each["category_id"] == 20] == [[88, 62, 2, 2]]
    assert [each["bbox"] for each in results if each["category_id"] == 30] == [[36, 36, 8, 8]]
    rs.export(tmp_path / "out", tmp_path / "coco", format="coco")
    again = Detection(tmp_path / "coco").open()
    assert len(again) == 6 and sum(len(boxes_of(record)) for record in again) == 6


def test_a_batch_of_plain_tiles_leads_back(tmp_path):
    pictures = scenes(tmp_path / "in", SIZES[:3])
    data = built(Images(tmp_path / "in", tile=32), tmp_path / "out")
    loader = rs.Loader(data, 4, flip=True)
    for batch in loader:
        for tile, matrix, name in zip(
            batch[PICTURE], batch["image/to_source"], batch[SOURCE], strict=True
        ):
            x, y = (matrix @ (3.5, 7.5, 1)).astype(int)
            assert (tile[7, 3] == pictures[name.decode()][y, x]).all()
        ones = np.ones((len(batch[SOURCE]), 1))
        results = loader.coco_results(batch, np.tile([0, 0, 4, 4], (len(ones), 1, 1)), ones, ones)
        assert [each["image_id"].encode() for each in results] == list(batch[SOURCE])


def test_a_function_that_changes_a_plain_tile_loses_the_way_back(tmp_path):
    scenes(tmp_path / "in", [(64, 32)])
    built(Images(tmp_path / "in", tile=32), tmp_path / "out")

    def crop_one(record):
        return record | {PICTURE: noise(0, 9, 9)} if corner(record) == (0, 0) else record

    records = built(Repack(tmp_path / "out", transform=crop_one, version=1), tmp_path / "new")
    lefts = np.sort([record["image/source/matrix"][2] for record in records])
    np.testing.assert_array_equal(lefts, [32, np.nan])


def test_the_tiles_of_a_picture_stay_in_one_split(tmp_path):
    pictures = scenes(tmp_path / "in", [(64, 64)] * 12)
    for name, options in {"held": {"holdout": "val=0.3"}, "folds": {"folds": 3}}.items():
        rs.build(Images(tmp_path / "in", tile=32, **options), tmp_path / name, quiet=True)
        assert splits_of(tmp_path / name).keys() == pictures.keys()
    built(Images(tmp_path / "in", tile=32), tmp_path / "out")
    with pytest.raises(rs.Error, match="would cut 1 group"):
        rs.open(tmp_path / "out", split="train[:30%]")
    built(Repack(tmp_path / "out", shuffle=True), tmp_path / "mixed")
    built(Repack(tmp_path / "mixed", holdout="val=0.3"), tmp_path / "dealt")
    assert set(splits_of(tmp_path / "dealt").values()) == {"train", "val"}


@pytest.mark.parametrize(
    ("recipe", "format", "stem"),
    [
        (Images, "folder", ""),
        (Images, "sorted", ""),
        (Images, "parquet", ""),
        (Images, "webdataset", ""),
        (Segmentation, "folder", ""),
        (Detection, "coco", ""),
        (Detection, "coco", "long" * 45),
    ],
)
def test_tiles_stay_in_one_split_through_exports(tmp_path, recipe, format, stem):
    source, listed = tmp_path / "in", []
    for n in range(12):
        pixels = noise(n, 64, 64)
        pixels[..., 0] = n  # Every tile tells its picture, whatever becomes of its name.
        name = f"{'ab'[n % 2] if recipe is Images else 'images'}/{n}{stem}.png"
        save(source / name, pixels)
        if recipe is Segmentation:
            save(source / f"masks/{n}.png", noise(n, 64, 64)[..., 0] % 3)
        listed.append({"id": n, "file_name": name, "width": 64, "height": 64})
    if recipe is Detection:
        boxes = [
            {"id": n, "image_id": n, "category_id": 1, "bbox": [9, 9, 40, 40]} for n in range(12)
        ]
        document = {"images": listed, "annotations": boxes, "categories": [{"id": 1, "name": "a"}]}
        (source / "train.json").write_text(json.dumps(document))
    built(recipe(source, tile=32), out := tmp_path / "out")
    for turn in "first", "second":
        rs.export(out, exported := tmp_path / turn, format=format.replace("sorted", "folder"))
        if format == "sorted":
            (exported / "train/metadata.csv").unlink()
            for path in exported.glob("train/a/*_x0_y0.png"):
                path.rename(exported / "train/b" / path.name)
        train = built(recipe(exported, holdout="val=0.3"), dealt := tmp_path / f"{turn}-dealt")
        val = rs.open(dealt, split="val")
        trained, held = ({int(each[PICTURE][0, 0, 0]) for each in part} for part in (train, val))
        assert len(train) + len(val) == 48 and held and not trained & held
        built(recipe(exported), out := tmp_path / f"{turn}-whole")


@pytest.mark.parametrize("room", [0, 1 << 30])
def test_a_picture_is_decoded_once_on_any_threads(tmp_path, monkeypatch, decodes, room):
    monkeypatch.setattr(_scenes, "SCENES_BYTES", room)
    scenes(tmp_path / "in", [(400, 400), (20, 20), (500, 300), (300, 300)])
    built(Images(tmp_path / "in", tile=64), tmp_path / "one", workers=1, shards=3)
    built(Images(tmp_path / "in", tile=64), tmp_path / "many", workers=8, shards=3)
    assert len(list(Images(tmp_path / "in", tile=64).open())) == 49 + 1 + 40 + 25
    assert len(decodes) == 3 * 4
    assert files(tmp_path / "one") == files(tmp_path / "many")


def test_large_scenes_wait_for_each_other():
    held, decoded = _scenes.Scenes(), threading.Event()
    first, second = held.claim(dict.fromkeys("ab", imaging.SCENES_BYTES))
    thread = threading.Thread(target=held.get, args=(second, lambda: [decoded.set()]))
    thread.start()
    assert held.get(first, lambda: [1]) == [1]
    assert not decoded.wait(0.1)
    held.release(first)
    thread.join()
    assert decoded.is_set() and first.scene is None


def test_a_bad_picture_is_one_bad_input(tmp_path):
    pictures = scenes(tmp_path / "in", [(300, 300)] * 6)
    (tmp_path / "in/a/0.png").write_bytes(b"no picture")
    data = bytearray((tmp_path / "in/b/1.png").read_bytes())
    data[-5000:-4000] = bytes(1000)
    (tmp_path / "in/b/1.png").write_bytes(data)
    recipe = Images(tmp_path / "in", tile=64)
    with pytest.raises(rs.Error, match=r"(?s)^2 of .*a/0\.png.*b/1\.png"):
        built(recipe, tmp_path / "out")
    report = rs.build(recipe, tmp_path / "out", on_error="skip", quiet=True)
    assert [each.path for each in report.skipped] == ["a/0.png", "b/1.png"]
    assert_same(stitched(rs.open(tmp_path / "out")), dict(list(pictures.items())[2:]))
    with pytest.raises(rs.Error, match="would cut 1 group"):
        rs.open(tmp_path / "out", split="train[:26%]")
    on_demand, faults = recipe.open(), 0
    for row in range(len(on_demand)):
        try:
            on_demand[row]
        except rs.Error as error:
            faults += "b/1.png" in str(error)
    assert faults == 25


def test_an_interrupted_build_goes_on(tmp_path, monkeypatch, decodes):
    scenes(tmp_path / "in", [(400, 400)] * 3)
    recipe, cut, calls = Images(tmp_path / "in", tile=64), _tiles._cut, iter(range(90))
    built(recipe, tmp_path / "whole", shards=4)

    def failing(*arguments):
        if next(calls, None) is None:
            raise KeyboardInterrupt
        return cut(*arguments)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(_tiles, "_cut", failing)
        built(recipe, tmp_path / "out", shards=4, workers=1)
    decodes.clear()
    built(recipe, tmp_path / "out", shards=4)
    assert files(tmp_path / "out") == files(tmp_path / "whole")
    assert len(decodes) == 2


def test_an_update_keeps_each_picture_in_its_split(tmp_path):
    source, out = tmp_path / "in", tmp_path / "out"
    pictures = scenes(source, [(64, 50)] * 12)
    recipe = Images(source, tile=32, holdout="val=0.5", update=True)
    built(recipe, out)
    before = splits_of(out)
    os.rename(source / "a/0.png", source / "b/moved.png")
    shutil.move(source / "a/2.png", tmp_path / "away.png")
    pictures["b/1.png"] = save(source / "b/1.png", noise(50, 100, 40))
    pictures["a/new.png"] = save(source / "a/new.png", noise(51, 40, 40))
    changes = rs.build(recipe, out, quiet=True).changes
    assert {change: names for change, names in changes.items() if names} == {
        "added": ("a/new.png",),
        "removed": ("a/2.png",),
        "relabelled": ("b/moved.png",),
        "changed": ("b/1.png",),
    }
    shutil.move(tmp_path / "away.png", source / "a/back.png")
    built(recipe, out)
    for old, new in {"a/0.png": "b/moved.png", "a/2.png": "a/back.png"}.items():
        before[new], pictures[new] = before.pop(old), pictures.pop(old)
    assert before.items() <= splits_of(out).items()
    assert_same(stitched(rs.open(out, split="train+val")), pictures)
