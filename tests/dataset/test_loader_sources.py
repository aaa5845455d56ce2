"""A loader takes any `Dataset`."""

import numpy as np
import pytest
from dataset.painted import foreign
from dataset.samples import KEY, column, decoded, encoded, ids, noise, opened, plain, write
from support import framed, make_photos

import recordsmith as rs

TRAINING = {"size": 20, "fit": "random", "flip": True}
PIXELS = np.stack([noise(n) for n in range(12)])
FILES = list(map(encoded, PIXELS))


@pytest.mark.parametrize("resize", [None, "24x16"])
def test_a_build_its_gzipped_twin_and_its_recipe_give_the_same(tmp_path, resize):
    recipe = rs.recipes.Images(make_photos(tmp_path / "photos"), resize=resize)
    rs.build(recipe, tmp_path / "plain", shards=3)
    rs.build(recipe, tmp_path / "gzip", shards=2, compression="gzip")
    stored, *others = rs.open(tmp_path / "plain"), rs.open(tmp_path / "gzip"), recipe.open()
    files = [record[KEY] for record in rs.open(tmp_path / "plain", decode=False)]
    assert np.array_equal(column(rs.Loader(stored, 5), KEY), list(map(decoded, files)))
    for other in others:
        for options in {}, TRAINING:
            assert plain(rs.Loader(other, 5, **options)) == plain(rs.Loader(stored, 5, **options))
        loader = rs.Loader(other, 5, shuffle=True, **TRAINING)
        whole = plain(loader)
        loader.load_state_dict({**loader.state_dict(), "epoch": 0, "batch": 2})
        assert plain(loader) == whole[2:]


@pytest.mark.parametrize(("key", "named"), [("image", None), ("jpg", None), ("jpg", "jpg")])
def test_a_foreign_picture_is_found_or_named(tmp_path, key, named):
    foreign = rs.open(write(tmp_path / "a", {key: FILES, "name": [b"x"] * 12}))
    (batch,) = rs.Loader(foreign, 12, picture=named)
    assert np.array_equal(batch[key], PIXELS) and batch["name"] == [b"x"] * 12


def test_a_key_whose_first_value_is_no_picture_stays_bytes(tmp_path):
    values = [b"not a picture", *FILES[:3]]
    (batch,) = rs.Loader(foreign(tmp_path, [{"attachment": each} for each in values]), 4)
    assert batch["attachment"] == values


def test_views_give_their_own_records(tmp_path):
    pictures = opened(tmp_path, FILES)
    for rows in slice(3, 9), slice(None, None, -2), [7, 7, 0, 11, 2]:
        batches = list(rs.Loader(pictures[rows], 2, shuffle=True))
        assert sorted(ids(batches)) == sorted(np.arange(12)[rows])
        assert np.array_equal(column(batches, KEY), PIXELS[ids(batches)])


@pytest.mark.parametrize("layout", ["png", "capsules"])
@pytest.mark.parametrize("split", ["test[:70]", "test[-40:]+train[5:35]"])
def test_multimnist_is_the_same_with_and_without_files(tmp_path, layout, split):
    recipe = rs.recipes.MultiMNIST("sample", per_digit=1, layout=layout)
    rs.build(recipe, tmp_path)
    stored, made = rs.open(tmp_path, split), recipe.open(split)
    key = {"png": "image", "capsules": "merged_raw"}[layout]
    wanted = np.stack([record[key] for record in stored])
    for source in stored, made:
        assert plain(column(rs.Loader(source, 16), key)) == plain(wanted)
        padded = column(rs.Loader(source, 16, size=(40, 36), fit="pad", picture=key), key)
        assert np.array_equal(padded, np.pad(wanted, [(0, 0), (0, 0), (2, 2), (0, 0)]))
    options = {**TRAINING, "picture": key, "mean": 0.1, "std": 0.3, "channels_first": True}
    assert plain(rs.Loader(stored, 16, **options)) == plain(rs.Loader(made, 16, **options))


def test_raw_floats_stay_floats(tmp_path):
    rs.build(rs.recipes.Classwise("sample"), tmp_path, splits=["val"])
    stored = rs.open(tmp_path)[::20]
    floats = np.stack([record["img"] for record in stored])
    assert plain(column(rs.Loader(stored, 16), "img")) == plain(floats)
    found = column(rs.Loader(stored, 16, channels_first=True), "img")
    assert plain(found) == plain(floats.transpose(0, 3, 1, 2))


@pytest.mark.parametrize("form", [encoded, np.asarray, lambda pixels: np.float32(pixels / 255)])
def test_a_custom_recipes_pictures_may_be_files_or_arrays(tmp_path, form):
    items = [{"photo": form(pixels), "id": n} for n, pixels in enumerate(PIXELS)]
    made = rs.recipes.Custom({"train": items}, dict).open()
    wanted = column(rs.Loader(opened(tmp_path, FILES), 5, **TRAINING), KEY)
    found = column(rs.Loader(made, 5, **TRAINING), "photo")
    if found.dtype == np.float32:  # Floats are neither rounded nor clipped.
        assert abs(found.clip(0, 1) * 255 - wanted).max() < 1
    else:
        assert np.array_equal(found, wanted)


def test_no_records_give_no_batches(tmp_path):
    (tmp_path / "empty").touch()
    for empty in opened(tmp_path, FILES)[:0], rs.open(tmp_path / "empty"):
        loader = rs.Loader(empty, 4, shuffle=True, rank=1, world_size=2, **TRAINING)
        loader.load_state_dict(loader.state_dict())
        assert (len(loader), list(loader), list(empty.batches(4, shuffle=True))) == (0, [], [])


def test_records_without_pictures_load_but_cannot_be_resized(tmp_path):
    (tmp_path / "a").write_bytes(framed(b"\xff1", b"\xff2"))
    assert list(rs.Loader(rs.open(tmp_path / "a"), 2)) == [{"payload": [b"\xff1", b"\xff2"]}]
    for path in tmp_path / "a", write(tmp_path / "b", {"name": [b"x"]}):
        with pytest.raises(rs.Error, match="found no picture"):
            rs.Loader(rs.open(path), 2, size=8)
