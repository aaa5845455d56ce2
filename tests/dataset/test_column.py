"""`Dataset.column` gives one key of every record."""

import tracemalloc

import numpy as np
import pytest
from PIL import Image

import recordsmith as rs
from recordsmith._errors import UsageError


def written(path, records):
    with rs.Writer(path) as writer:
        for record in records:
            writer.write(record)
    return rs.open(path)


@pytest.fixture
def data(tmp_path):
    records = (
        {"n": n, "pair": [n / 2, 1.0], "some": [7] * (n % 3 + 1), "name": f"r{n}"}
        | {"filler": bytes(9000)}
        for n in range(600)
    )
    return written(tmp_path / "a.tfrecord", records)


def test_a_fixed_shape_gives_an_array_and_any_other_a_list(data):
    assert data.column("n").dtype == np.int64
    assert data.column("n").tolist() == list(range(600))
    assert data.column("pair").tolist() == [[n / 2, 1] for n in range(600)]
    assert [one.tolist() for one in data.column("some")] == [[7] * (n % 3 + 1) for n in range(600)]
    assert data.column("name") == [b"r%d" % n for n in range(600)]


def test_views_give_their_own_records(data):
    assert data[590:].column("n").tolist() == list(range(590, 600))
    assert data[::-200].column("n").tolist() == [599, 399, 199]
    assert data[[5, 5, 2]].column("n").tolist() == [5, 5, 2]
    assert data[:0].column("pair").shape == (0, 2)
    assert data[:0].column("name") == []


@pytest.mark.parametrize("key", ["label", 3, ["n"]])
def test_an_unknown_key_is_refused_with_the_known_ones(data, key):
    with pytest.raises(UsageError, match=r"no key .*'name', 'pair'"):
        data.column(key)


def test_late_records_that_break_the_schema_give_a_list(tmp_path):
    records = [{"n": n, "filler": bytes(9000)} for n in range(900)] + [{"late": 4}]
    data = written(tmp_path / "a.tfrecord", records)
    assert "late" not in data.schema
    assert data.column("n") == [*range(900), None]
    *absent, late = data.column("late")
    assert absent == [None] * 900
    assert late.tolist() == [4]


def test_only_the_result_is_kept(data):
    tracemalloc.start()
    columns = data.column("n"), data.column("some"), data.column("name")
    held = tracemalloc.get_traced_memory()[0]
    tracemalloc.stop()
    assert held < 500 * len(columns[0]) * len(columns)


def test_pictures_stay_files_in_recipes_and_joined_splits(tmp_path):
    for split, names in {"train": "aab", "test": "ab"}.items():
        for number, name in enumerate(names):
            (folder := tmp_path / "in" / split / name).mkdir(parents=True, exist_ok=True)
            pixels = np.random.default_rng([number, len(split)]).integers(0, 256, (8, 8, 3), "u1")
            Image.fromarray(pixels).save(folder / f"{number}.png")
    recipe = rs.recipes.Images(tmp_path / "in")
    rs.build(recipe, tmp_path / "out")
    files = sorted(file.read_bytes() for file in tmp_path.rglob("*.png"))
    for both in recipe.open("train+test"), rs.open(tmp_path / "out", "train+test"):
        labels = both.column("image/class/label")
        assert (sorted(labels[:3]), sorted(labels[3:])) == ([0, 0, 1], [0, 1])
        assert sorted(both.column("image/encoded")) == files
        with pytest.raises(UsageError, match="no key 'label'"):
            both.column("label")
