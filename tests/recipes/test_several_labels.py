"""Several labels for a picture, dividing such data sets, and other names for the keys."""

import re
from collections import Counter
from functools import partial

import numpy as np
import pytest
from sources.folders import folder
from sources.packed import LABEL, TEXT, Result, library
from support import contents, run
from test_tfds import offline  # noqa: F401

import recordsmith as rs

LABELS = {"a.jpg": [0, 2], "b.jpg": [], "c.jpg": [1], "d.jpg": [0, 1, 2]}
LISTS = {
    "separator": (
        "path,tags\na.jpg,owl|cat\nb.jpg,\nc.jpg,dog|dog\nd.jpg,cat| dog|owl|\n",
        {"label_separator": "|"},
    ),
    "columns": (
        "path,x,y,z\na.jpg,owl,cat,\nb.jpg,,,\nc.jpg,,dog,\nd.jpg,cat,dog,owl\n",
        {"label_column": "x,y,z"},
    ),
    "one-hot": ("path,cat,dog,owl\na.jpg,1,0,1\nb.jpg,0,0,0\nc.jpg,0,1,0\nd.jpg,1,1,1\n", {}),
}
RENAMES = {"image/encoded": "image", LABEL: "label"}


@pytest.fixture
def build(tmp_path):
    def from_list(text, **options):
        names = [line.split(",")[0] for line in text.splitlines()[1:]]
        (folder(tmp_path / "in", names) / "list.csv").write_text(text)
        return Result(tmp_path, tmp_path / "in/list.csv", **options)

    return from_list


@pytest.fixture
def several(build):
    return partial(build, LISTS["one-hot"][0])


def by_name(records, key=LABEL):
    return {each["image/filename"].decode(): each[key].tolist() for each in records}


@pytest.mark.parametrize("form", LISTS)
def test_each_way_to_write_several_labels(form, build):
    built = build(LISTS[form][0], **LISTS[form][1])
    assert (built.class_names, built.column(LABEL)) == (["cat", "dog", "owl"], LABELS)
    assert built.column(TEXT)["a.jpg"] == [b"cat", b"owl"]
    (batch,) = rs.open(built.out).batches(4)
    assert sorted(each.tolist() for each in batch[LABEL]) == sorted(LABELS.values())


@pytest.mark.parametrize("rename", [{}, RENAMES])
def test_tensorflow_and_tfds_read_lists_of_labels(rename, several, tf):
    out, key = several(rename=rename).out, rename.get(LABEL, LABEL)
    assert by_name(rs.tensorflow.load(out).as_numpy_iterator(), key) == LABELS
    builder = library("tensorflow_datasets").builder_from_directory(out)
    assert by_name(builder.as_dataset(split="train").as_numpy_iterator(), key) == LABELS
    assert builder.info.features[key].feature.num_classes == 3
    pairs = builder.as_dataset(split="train", as_supervised=True).as_numpy_iterator()
    expected = [((8, 12, 3), labels) for labels in sorted(LABELS.values())]
    assert sorted((image.shape, labels.tolist()) for image, labels in pairs) == expected


def test_tfds_reads_a_split_without_labels_beside_one_with_several(tf, tmp_path):
    root = folder(tmp_path / "in", [*LABELS, "e.jpg"])
    (root / "train.csv").write_text(LISTS["one-hot"][0])
    (root / "test.csv").write_text("path\ne.jpg\n")
    out = Result(tmp_path, {split: root / f"{split}.csv" for split in ("train", "test")}).out
    builder = library("tensorflow_datasets").builder_from_directory(out)
    assert by_name(builder.as_dataset(split="train").as_numpy_iterator()) == LABELS
    assert by_name(builder.as_dataset(split="test").as_numpy_iterator()) == {"e.jpg": []}


@pytest.mark.parametrize("rename", [{}, {"image/encoded": "x", LABEL: "y", "image/filename": "z"}])
def test_the_tools_count_and_show_every_label(rename, several, tmp_path):
    out = several(rename=rename).out
    assert rs.inspect(out).splits["train"].classes == {0: 2, 1: 2, 2: 2}
    rs.preview(out, tmp_path / "page.html")
    page = (tmp_path / "page.html").read_text()
    captions = {"0: cat + 2: owl", "no label", "1: dog", "0: cat + 1: dog + 2: owl"}
    assert set(re.findall("<b>(.*?)</b>", page)) == captions
    assert rs.verify(out, deep=True).ok


def test_renamed_keys_in_every_reader(build, tf):
    built = build("path,label,age\na.jpg,1,4\n", keep_columns="age", rename=RENAMES | {"age": "y"})
    recipe = rs.recipes.Images(built.out.parents[1] / "in/list.csv", rename=RENAMES)
    builder = library("tensorflow_datasets").builder_from_directory(built.out)
    assert builder.info.supervised_keys == ("image", "label")
    loaded = rs.tensorflow.load(built.out), builder.as_dataset(split="train")
    for (record,) in rs.open(built.out), recipe.open(), *loaded:
        assert (tuple(record["image"].shape), int(record["label"])) == ((8, 12, 3), 1)
        assert "image/encoded" not in record
    assert rs.open(built.out)[0]["y"] == 4


@pytest.mark.parametrize(
    ("rename", "message"),
    [
        ("picture=image", "no picture, only .*image/encoded"),
        ("image/encoded=image/format", "two keys would be called image/format"),
        (["image/width=a", "image/height=a"], "--rename"),
        ("image/encoded", "OLD=NEW"),
        ("image/encoded=", "OLD=NEW"),
    ],
)
def test_renames_that_cannot_work(rename, message, several):
    with pytest.raises(rs.Error, match=message):
        several(rename=rename)


def test_a_rerun_needs_the_same_names_in_any_order(tmp_path):
    source, out = folder(tmp_path / "in", ["cat/1.jpg", "dog/1.jpg"]), tmp_path / "out"
    flags = [f"--rename={old}={new}" for old, new in RENAMES.items()]
    run("build", "images", source, "-o", out, *flags)
    before = contents(out)
    assert rs.build(rs.recipes.Images(source, rename=dict(reversed(RENAMES.items()))), out).reused
    with pytest.raises(rs.Error, match="rename"):
        rs.build(rs.recipes.Images(source), out)
    assert contents(out) == before


def listed(tags, groups=None):
    rows = (f"{n}.jpg,{each},{groups[n] if groups else ''}\n" for n, each in enumerate(tags))
    return "path,label,patient\n" + "".join(rows)


def parts(built):
    """The numbers of the pictures in each split."""
    return {
        split: [int(each["image/filename"][:-4]) for each in rs.open(built.out, split=split)]
        for split in built.report.records
    }


def random_tags(count):
    drawn = np.random.default_rng(0).random((count, 5)) < [0.6, 0.4, 0.3, 0.1, 0.04]
    return [" ".join(np.array(list("abcde"))[row]) for row in drawn]


@pytest.mark.parametrize("grouped", [False, True])
def test_every_label_keeps_its_share_of_each_part(grouped, build):
    tags, groups = random_tags(600), [n // 3 for n in range(600)]
    options = {"group_column": "patient" if grouped else "none"}
    text = listed(tags, groups)
    found = parts(build(text, label_separator=" ", holdout={"val": 0.2}, folds=4, **options))
    assert sorted(n for part in found.values() for n in part) == list(range(600))
    totals = Counter(" ".join(tags).split())
    for part in found.values():
        assert abs(len(part) - 120) <= (6 if grouped else 1)
        counts = Counter(" ".join(tags[n] for n in part).split())
        assert all(abs(counts[tag] - total / 5) <= 3 for tag, total in totals.items()), counts
    if grouped:
        assert sum(len({groups[n] for n in part}) for part in found.values()) == 200


def test_classes_of_one_picture_leave_the_holdout_its_share(build):
    tags = [f"whale{n}" for n in range(160)] + ["common"] * 40
    found = parts(build(listed(tags, range(200)), holdout={"val": 0.2}, folds=2))
    for split, share in {"val": 0.2, "fold0": 0.4, "fold1": 0.4}.items():
        assert abs(len(found[split]) - 200 * share) <= 2
        assert abs(sum(n >= 160 for n in found[split]) - 40 * share) <= 2


@pytest.mark.parametrize("patients", [None, ("", "p{}"), ("p{}", ""), ("p{}", "q{}")])
def test_a_file_that_is_listed_twice_stays_in_one_part(patients, build):
    rows = [
        f"{n}.jpg,{n % 2},{each.format(n // 2)}" for each in patients or ("", "") for n in range(30)
    ]
    options = {"group_column": "patient"} if patients else {}
    found = parts(build("\n".join(["path,label,patient", *rows]), folds=3, **options))
    for part in found.values():
        assert set(Counter(part).values()) == {2}
        assert not patients or all(n ^ 1 in part for n in part)


def test_a_file_under_two_spellings_stays_in_one_part(build, tmp_path):
    starts = ["", "./", f"{tmp_path}/in/"]
    rows = [f"{start}{n}.jpg,{n % 2}" for start in starts for n in range(12)]
    built = build("\n".join(["path,label", *rows]), folds=3)
    for split in built.report.records:
        copies = Counter(e["image/encoded"] for e in rs.open(built.out, split=split, decode=False))
        assert set(copies.values()) == {3}
