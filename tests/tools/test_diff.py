import gzip
import json
import random
from collections import Counter

import pytest
from support import run
from tools.framed import example, framed, numbered, sized, write

import recordsmith as rs

RECORDS = [example(id=[n], box=[float("nan"), n / 2], name=[b"a" * n]) for n in range(50)]
REORDERED = [example(name=[b"a" * n], id=[n], box=[float("nan"), n / 2]) for n in range(50)]


def diff(folder, a, b, **options):
    return rs.diff(write(folder / "a", a), write(folder / "b", b), **options)


@pytest.mark.parametrize("unordered", [False, True])
def test_sharding_compression_and_the_order_of_keys_do_not_count(tmp_path, unordered):
    write(tmp_path / "b/0.tfrecord", REORDERED[:7])
    (tmp_path / "b/1.tfrecord").write_bytes(gzip.compress(framed(REORDERED[7:])))
    result = rs.diff(write(tmp_path / "a", RECORDS), tmp_path / "b", unordered=unordered)
    assert result.same and "50 records" in str(result)


@pytest.mark.parametrize(
    ("changed", "feature", "words"),
    [
        ({"id": [4]}, "id", "A has 3, B has 4"),
        ({"id": [3.0]}, "id", "A has an int64 list, B has a float list"),
        ({"id": [3, 3]}, "id", "A has [3], B has [3, 3]"),
        ({"box": [float("nan"), 1.25]}, "box", "value 1: A has 1.5, B has 1.25"),
        ({"name": [b"aab"]}, "name", "byte 2"),
        ({"more": [1]}, "more", "A has no such feature"),
    ],
)
def test_the_first_differing_record_and_feature_are_named(tmp_path, changed, feature, words):
    other = list(REORDERED)
    other[3] = example(**{"id": [3], "box": [float("nan"), 1.5], "name": [b"aaa"]} | changed)
    other[40] = RECORDS[0]
    result = diff(tmp_path, RECORDS, other)
    assert (result.same, result.record, result.feature) == (False, 3, feature)
    assert words in result.reason


def test_steps_of_a_sequence_are_compared(tmp_path):
    def sequence(*steps):
        features = b"".join(sized(1, sized(3, sized(1, bytes([step])))) for step in steps)
        return example(id=[1]) + sized(2, sized(1, sized(1, b"s") + sized(2, features)))

    result = diff(tmp_path, [sequence(1, 2)], [sequence(1, 3)])
    assert (result.feature, result.reason) == ("s", "step 1: A has 2, B has 3")


def test_other_payloads_are_compared_as_bytes(tmp_path):
    result = diff(tmp_path, [b"\xff one", b"\xff two"], [b"\xff one", b"\xff twin"])
    assert (result.record, result.feature) == (1, None)
    assert "byte 4" in result.reason


@pytest.mark.parametrize("unordered", [False, True])
def test_a_shorter_side_differs(tmp_path, unordered):
    for a, b in [(RECORDS, RECORDS[:44]), (RECORDS[:44], RECORDS)]:
        assert diff(tmp_path, a, b, unordered=unordered).record == 44
    assert diff(tmp_path, [], RECORDS, unordered=unordered).record == 0


def test_unordered_counts_every_copy(tmp_path):
    chance = random.Random(0)
    for _ in range(60):
        a, b = (chance.choices(range(3), k=chance.randint(3, 4)) for _ in "ab")
        sides = ([chance.choice([RECORDS, REORDERED])[n] for n in side] for side in (a, b))
        result = diff(tmp_path, *sides, unordered=True)
        assert result.same == (sorted(a) == sorted(b))
        only_b = (Counter(b) - Counter(a)).total()
        assert result.same or result.reason.endswith(f" {only_b} only in B")


def test_a_shuffled_build_has_the_same_records(tmp_path):
    for name, shuffle in (("a", False), ("b", True)):
        recipe = rs.recipes.MultiMNIST("sample", per_digit=9, shuffle=shuffle)
        rs.build(recipe, tmp_path / name, quiet=True)
    assert "10,800 records" in run("diff", tmp_path / "a", tmp_path / "b", "--unordered").stdout
    result = json.loads(run("diff", tmp_path / "a", tmp_path / "b", "--json", status=1).stdout)
    assert (result["same"], result["split"], result["record"]) == (False, "train", 0)


def test_splits_must_agree(tmp_path):
    numbered(tmp_path / "a", splits=["train", "test"])
    numbered(tmp_path / "b")
    result = rs.diff(tmp_path / "a", tmp_path / "b")
    assert not result.same and "train, test" in result.reason


def test_index_arrays_are_compared_by_row(tmp_path):
    for name in "ab":
        rs.build(rs.recipes.MultiMNISTIndex("sample", per_digit=2), tmp_path / name, quiet=True)
    assert rs.diff(tmp_path / "a", tmp_path / "b").same
    with (tmp_path / "b/MultiMNIST_index_test.npf").open("r+b") as file:
        file.seek(17 * 2 * 24 + 8)
        file.write(b"\x63")
    result = rs.diff(tmp_path / "a", tmp_path / "b")
    assert (result.split, result.record) == ("test", 17)
