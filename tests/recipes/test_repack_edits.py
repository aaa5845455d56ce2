"""`repack` shuffles, chooses, relabels, renames, holds out and transforms."""

import io
import json
from collections import Counter

import numpy as np
import pytest
from annotated.projects import Detected, Segmented, read
from PIL import Image
from scenes import make_masks_folder
from sources.folders import picture, records
from support import assert_uniform, contents, framed, make_photos, payloads, run

import recordsmith as rs
from recordsmith._dataset import spool

LABEL, TEXT, NAME = "image/class/label", "image/class/text", "image/filename"


@pytest.fixture
def photos(tmp_path):
    rs.build(rs.recipes.Images(make_photos(tmp_path / "photos", 60, side=16)), tmp_path / "in")
    return tmp_path / "in"


def repack(source, out, build=None, **options):
    return rs.build(rs.recipes.Repack(source, **options), out, quiet=True, **build or {})


def files(out, split="train"):
    return sorted(out.glob(f"{split}-*"))


def classes(out, split="train"):
    """Count the records by their folder in the source, their label and their text."""
    names = json.loads((out / "recordsmith.json").read_text())["class_names"]
    found = records(*files(out, split))
    assert all(names[each[LABEL]] == each[TEXT].decode() for each in found)
    return names, Counter((each[NAME][:3].decode(), each[LABEL]) for each in found)


@pytest.mark.parametrize("compression", ["none", "gzip"])
def test_a_shuffle_is_global_repeatable_and_loses_nothing(tmp_path, monkeypatch, compression):
    monkeypatch.setattr(spool, "_LEAST_BUCKET_BYTES", 1)
    numbers = rs.recipes.Custom(range(20_000), lambda n: {"n": n, "pad": bytes(n % 300)})
    rs.build(numbers, tmp_path / "in", shards=4, compression=compression)
    for workers in 1, 3:
        repack(
            tmp_path / "in",
            tmp_path / f"{workers}",
            {"workers": workers, "shards": 3},
            shuffle=True,
        )
    assert contents(tmp_path / "1") == contents(tmp_path / "3")
    stored = payloads(*files(tmp_path / "1"))
    assert sorted(stored) == sorted(numbers.open().payloads())
    assert stored == list(rs.recipes.Repack(tmp_path / "in", shuffle=True).open().payloads())
    order = np.array([each["n"] for each in records(*files(tmp_path / "1"))])
    assert_uniform(order // 1000 * 20 + np.arange(20_000) // 1000, 400)
    assert_uniform(np.diff(order) % 20_000 // 100, 200)
    repack(tmp_path / "in", tmp_path / "other", shuffle=True, seed=1)
    assert payloads(*files(tmp_path / "other")) != stored
    assert not (tmp_path / "1/.recordsmith/scratch").exists()


def test_large_foreign_records_are_shuffled_within_their_splits(tmp_path):
    written = {s: [bytes([n, len(s)]) * 40_000 for n in range(150)] for s in ("train", "test")}
    for split, own in written.items():
        (tmp_path / f"{split}.tfrecord").write_bytes(framed(*own))
    run("build", "repack", tmp_path / "*.tfrecord", "-o", tmp_path / "out", "--shuffle")
    for split, own in written.items():
        assert sorted(stored := payloads(*files(tmp_path / "out", split))) == own != stored
    with pytest.raises(rs.Error, match="no plain Examples"):
        repack(tmp_path / "*.tfrecord", tmp_path / "no", rename={"a": "b"})


def test_chosen_classes_are_numbered_as_given_and_keep_their_pictures(photos, tmp_path):
    said = run("build", "repack", photos, "-o", tmp_path / "out", "--classes", "owl, cat").stdout
    assert classes(tmp_path / "out") == (["owl", "cat"], {("owl", 0): 20, ("cat", 1): 20})
    assert "cat 0 is now 1, owl 2 is now 0" in said and "leaves out 20 records of train" in said
    for record in records(*files(tmp_path / "out")):
        assert record["image/encoded"] == (tmp_path / "photos" / record[NAME].decode()).read_bytes()
    assert rs.open(tmp_path / "out").schema == rs.open(photos).schema
    assert '"numClasses": 2' in (tmp_path / "out/features.json").read_text()
    with pytest.raises(rs.Error, match="there is no class eel; there are cat, dog, owl"):
        repack(photos, tmp_path / "no", classes=["eel"])


@pytest.mark.parametrize(
    ("options", "names", "labels"),
    [
        ({"relabel": "dog=wolf"}, ["cat", "wolf", "owl"], [0, 1, 2]),
        ({"relabel": "cat=dog"}, ["cat", "dog", "owl"], [1, 1, 2]),
        ({"relabel": {0: 2}}, ["cat", "dog", "owl"], [2, 1, 2]),
        ({"relabel": ["cat=dog", "dog=cat"]}, ["cat", "dog", "owl"], [1, 0, 2]),
        ({"relabel": ["cat=dog", "dog=eel"]}, ["cat", "dog", "owl", "eel"], [1, 3, 2]),
        ({"relabel": ["cat=pet", "dog=pet"], "classes": "pet,owl"}, ["pet", "owl"], [0, 0, 1]),
    ],
)
def test_a_class_is_renamed_or_merged(photos, tmp_path, options, names, labels):
    repack(photos, tmp_path / "out", **options)
    counts = dict.fromkeys(zip(["cat", "dog", "owl"], labels, strict=True), 20)
    assert classes(tmp_path / "out") == (names, counts)


def test_several_labels_lose_those_that_go_and_count_merged_ones_once(tmp_path):
    lists = [[0, 1], [1, 2], [2], [], [0, 3]]
    names = ["a", "b", "c", "d"]
    rs.build(
        rs.recipes.Custom(lists, lambda each: {"labels": each}, class_names=names), tmp_path / "in"
    )
    repack(tmp_path / "in", tmp_path / "out", relabel="b=a", classes="d,a")
    assert [each["labels"] for each in read(*files(tmp_path / "out"))] == [[1], [1], [], [0, 1]]


def test_a_pair_of_digits_stays_only_if_both_do(tmp_path):
    rs.build(rs.recipes.MultiMNIST("sample", per_digit=20), tmp_path / "in", splits=["test"])
    repack(tmp_path / "in", tmp_path / "out", classes=[8, 3])
    before, after = (rs.open(tmp_path / name, decode=False) for name in ("in", "out"))
    wanted = [
        (r["image"], [[8, 3].index(n) for n in r["label"]])
        for r in before
        if {*r["label"]} == {3, 8}
    ]
    assert [(r["image"], r["label"].tolist()) for r in after] == wanted != []


def test_objects_of_other_classes_go_with_their_masks_and_points(data, tmp_path):
    built = Detected(data / "annotated/coco", tmp_path / "in", masks=True, keypoints=True)
    repack(built.out, tmp_path / "out", classes="car,person")
    wanted = []
    for record in read(*built.files("val")):
        kept = [at for at, name in enumerate(record.names) if name in ("car", "person")]
        count = len(record.names)
        for key, values in record.items():
            if key.startswith("image/object/") and count:
                record[key] = np.array(values, object).reshape(count, -1)[kept].ravel().tolist()
        record["image/object/class/label"] = [1 + (name == "person") for name in record.names]
        wanted += [record] if kept or not count else []
    assert read(*files(tmp_path / "out", "val")) == wanted
    label_map = (tmp_path / "out/label_map.pbtxt").read_text().split()
    assert [word for word in label_map if word[0] in '"12'] == ["1", '"car"', "2", '"person"']
    assert rs.verify(tmp_path / "out", deep=True).ok


def test_foreign_records_name_their_classes_themselves(data, tmp_path):
    source = data / "annotated/roboflow-tfrecord/test/pieces.tfrecord"
    repack(source, tmp_path / "out", relabel="black-king=white-king", classes="white-king")
    found = read(*(tmp_path / "out").glob("*.tfrecord"))
    assert Counter(name for record in found for name in record.names) == {"white-king": 32}
    assert {label for record in found for label in record.of_objects("class/label")} == {1}


def test_foreign_labels_with_no_names_are_numbers(tmp_path):
    with rs.Writer(tmp_path / "a.tfrecord") as writer:
        writer.write_batch({"label": np.array([5, 7, -1, 9]), "x": np.arange(4.0)})
    repack(tmp_path / "a.tfrecord", tmp_path / "out", relabel="7=2")
    assert [each["label"] for each in records(*files(tmp_path / "out"))] == [5, 2, -1, 9]
    with pytest.raises(rs.Error, match="so cat must be a number"):
        repack(tmp_path / "a.tfrecord", tmp_path / "no", relabel="7=cat")


def test_class_maps_and_one_hot_labels_are_refused(tmp_path):
    make_masks_folder(tmp_path / "streets")
    with pytest.raises(rs.Error, match="with --map"):
        repack(Segmented(tmp_path / "streets", tmp_path / "maps").out, tmp_path / "no", classes="1")
    rs.build(rs.recipes.Classwise("sample"), tmp_path / "digits")
    with pytest.raises(rs.Error, match="need integer labels"):
        repack(tmp_path / "digits", tmp_path / "no", classes="1")


def test_renamed_keys_keep_their_values_and_their_meaning_through_two_repacks(photos, tmp_path):
    names = {"image/encoded": "image", LABEL: "y", TEXT: "word"}
    repack(photos, tmp_path / "one", rename=names)
    renamed = [{names.get(k, k): v for k, v in each.items()} for each in records(*files(photos))]
    assert records(*files(tmp_path / "one")) == renamed
    repack(tmp_path / "one", tmp_path / "two", relabel="cat=lion", classes="lion")
    (batch,) = rs.Loader(rs.open(tmp_path / "two"), 20, size=8)
    assert batch["image"].shape == (20, 8, 8, 3) and set(batch["word"]) == {b"lion"}
    assert '"featureKey": "y"' in (tmp_path / "two/dataset_info.json").read_text()


def test_a_holdout_takes_its_share_of_each_class_and_can_be_built_alone(photos, tmp_path):
    options = {"holdout": {"val": 0.25}, "classes": "cat,dog", "shuffle": True}
    assert repack(photos, tmp_path / "out", **options).records == {"train": 30, "val": 10}
    assert classes(tmp_path / "out", "val")[1] == {("cat", 0): 5, ("dog", 1): 5}
    assert len({each[NAME] for each in records(*(tmp_path / "out").glob("*.tfrecord"))}) == 40
    for split in "val", "train":
        repack(photos, tmp_path / "parts", {"splits": [split]}, **options)
    assert contents(tmp_path / "parts") == contents(tmp_path / "out")


def test_copies_of_one_picture_stay_on_one_side_of_a_holdout(tmp_path):
    with rs.Writer(tmp_path / "a.tfrecord") as writer:
        for number in range(60):
            writer.write({NAME: f"p{number % 20}_jpg.rf.{number:032}.jpg", "n": number % 20})
    repack(tmp_path / "a.tfrecord", tmp_path / "out", holdout="val=0.25")
    train, val = ({r["n"] for r in records(*files(tmp_path / "out", s))} for s in ("train", "val"))
    assert (len(train), len(val), train & val) == (15, 5, set())


def test_a_transform_drops_mends_and_adds_and_pictures_stay_files(photos, tmp_path):
    def mend(record):
        assert record["image/encoded"].startswith(b"\xff\xd8")
        if record[NAME].startswith(b"owl"):
            return None
        if record[NAME] == b"cat/000.jpg":
            record[LABEL] = 1
        if record[NAME] == b"dog/001.jpg":
            record[TEXT] = "cat"
        return record | {"weight": 0.5}

    report = repack(photos, tmp_path / "out", {"shards": 30}, transform=mend, version=1)
    counts = {("cat", 0): 19, ("cat", 1): 1, ("dog", 1): 19, ("dog", 0): 1}
    assert (report.records, classes(tmp_path / "out")[1]) == ({"train": 40}, counts)
    data = rs.open(tmp_path / "out")
    assert data[0]["image/encoded"].shape == (16, 24, 3) and data[0]["weight"] == 0.5
    assert repack(photos, tmp_path / "out", {"shards": 30}, transform=mend, version=1).reused == 60
    for version, message in (2, "not the same"), (None, "version="):
        with pytest.raises(rs.Error, match=message):
            repack(photos, tmp_path / "out", {"shards": 30}, transform=mend, version=version)


def test_a_transformed_picture_gets_its_new_size_and_format(photos, tmp_path):
    def halve(record):
        return record | {
            "image/encoded": np.asarray(Image.open(io.BytesIO(record["image/encoded"])))[:8]
        }

    repack(photos, tmp_path / "out", transform=halve)
    record = records(*files(tmp_path / "out"))[0]
    assert (record["image/format"], record["image/height"], record["image/width"]) == (
        b"png",
        8,
        24,
    )
    assert rs.verify(tmp_path / "out", deep=True).ok


@pytest.mark.parametrize(
    ("function", "message"),
    [
        (lambda record: 1 / 0, "ZeroDivisionError"),
        (lambda record: record | {LABEL: 3}, "is 3, but the classes are numbered up to 2"),
        (lambda record: [record], "must return a dict or None"),
        (lambda record: None, "no record to write"),
    ],
)
def test_a_faulty_transform_publishes_nothing(photos, tmp_path, function, message):
    with pytest.raises(rs.Error, match=message):
        repack(photos, tmp_path / "out", transform=function)
    assert not files(tmp_path / "out")


def test_an_idle_transform_changes_no_byte_of_a_record(data, tmp_path):
    built = Detected(data / "annotated/coco", tmp_path / "in", masks=True, keypoints=True)
    repack(built.out, tmp_path / "out", transform=lambda record: record)
    assert payloads(*files(tmp_path / "out", "val")) == payloads(*built.files("val"))
    assert rs.open(tmp_path / "out", "val").schema == rs.open(built.out, "val").schema


def foreign(path, *names):
    with rs.Writer(path) as writer:
        for label, name in enumerate(names):
            writer.write({"image/encoded": picture(name), LABEL: label, TEXT: name})
    return path


def test_files_that_number_their_classes_differently_are_never_taken_for_alike(tmp_path):
    paths = [
        foreign(tmp_path / "train.tfrecord", "cat", "dog"),
        foreign(tmp_path / "test.tfrecord", "dog"),
    ]
    with pytest.raises(rs.Error, match="label 0 is cat in one and dog in the other"):
        repack(paths, tmp_path / "no", classes="dog")
    with pytest.raises(rs.Error, match="number their classes differently"):
        rs.export(paths, tmp_path / "out", quiet=True)
    (mixed := tmp_path / "mixed").write_bytes(b"".join(path.read_bytes() for path in paths))
    with pytest.raises(rs.Error, match="label 0 is cat in some records and dog in others"):
        rs.export(mixed, tmp_path / "out", quiet=True)


def test_a_label_and_its_text_never_part_in_a_transform(tmp_path):
    source = foreign(tmp_path / "a.tfrecord", "cat", "dog")
    changes = [{TEXT: "dog", LABEL: np.int64(0)}, {TEXT: "cat", LABEL: 1}]
    for at, change in enumerate(changes):
        repack(
            source, tmp_path / f"{at}", transform=lambda r, c=change: None if r[LABEL] else r | c
        )
        (record,) = records(*files(tmp_path / f"{at}"))
        assert (record[LABEL], record[TEXT]) == (1, b"dog")
    with pytest.raises(rs.Error, match="does not fit"):
        repack(source, tmp_path / "no", transform=lambda r: r | {TEXT: "owl", LABEL: 1})


def test_sources_with_two_keys_for_one_thing_are_refused(photos, tmp_path):
    rs.build(rs.recipes.Images(tmp_path / "photos", rename={LABEL: "y"}), tmp_path / "other")
    with pytest.raises(rs.Error, match="keep image/class/label under different keys"):
        repack([photos, tmp_path / "other"], tmp_path / "no", classes="dog")


def class_maps(folder, names, values):
    """Build one record whose class map has a column for each of the values."""
    for part in "images", "masks":
        (folder / part).mkdir(parents=True)
    noise = np.random.default_rng(values).integers(0, 256, (16, 8 * len(values), 3), np.uint8)
    Image.fromarray(noise).save(folder / f"images/{folder.name}.png")
    mask = np.tile(np.repeat(np.array(values, np.uint8), 8), (16, 1))
    Image.fromarray(mask).save(folder / f"masks/{folder.name}.png")
    recipe = rs.recipes.Segmentation(folder, class_names=names, map={255: 255})
    rs.build(recipe, out := folder.with_suffix(".out"))
    return out


def test_joined_class_maps_get_the_numbers_of_the_united_classes(tmp_path):
    first = class_maps(tmp_path / "a", ["background", "cat", "dog"], [0, 1, 2, 255])
    second = class_maps(tmp_path / "b", ["background", "owl", "cat"], [2, 1, 0, 255])
    repack([first, second], tmp_path / "out")
    data = rs.open(tmp_path / "out")
    assert list(data.class_names) == ["background", "cat", "dog", "owl"]
    rows = [record["image/segmentation/class/encoded"][0, ::8, 0].tolist() for record in data]
    assert rows == [[0, 1, 2, 255], [1, 3, 0, 255]]
    assert rs.verify(tmp_path / "out", deep=True).ok


def test_joined_class_maps_must_have_room_for_all_classes(tmp_path):
    first = class_maps(tmp_path / "a", [f"class {n}" for n in range(255)], [0, 1])
    second = class_maps(tmp_path / "b", ["class 1", "owl"], [1, 0])
    with pytest.raises(rs.Error, match="ids up to 254, and owl"):
        repack([first, second], tmp_path / "out")


def test_class_maps_without_names_never_take_those_of_another_set(tmp_path):
    named = class_maps(tmp_path / "a", ["background", "cat", "dog"], [0, 1, 2])
    other = class_maps(tmp_path / "b", ["background", "owl"], [1, 0])
    nameless = class_maps(tmp_path / "c", None, [2, 1, 0])
    repack([named, nameless], tmp_path / "out")
    assert not rs.open(tmp_path / "out").class_names
    assert not rs.open([named, nameless]).class_names
    with pytest.raises(rs.Error, match="nothing names those of"):
        repack([named, other, nameless], tmp_path / "no")


def test_joined_class_maps_keep_their_classes_across_gaps(tmp_path):
    first = class_maps(tmp_path / "a", {0: "background", 3: "cat", 5: "emu"}, [0, 3, 5])
    second = class_maps(tmp_path / "b", {0: "road", 1: "emu", 4: "dog"}, [4, 255, 1, 0])
    repack([first, second], tmp_path / "out")
    data = rs.open(tmp_path / "out")
    names = dict(enumerate(data.class_names)) | {255: None}
    rows = [record["image/segmentation/class/encoded"][0, ::8, 0].tolist() for record in data]
    assert [[names[value] for value in row] for row in rows] == [
        ["background", "cat", "emu"],
        ["dog", None, "emu", "road"],
    ]


def test_the_old_name_of_a_renamed_key_can_be_used_again(tmp_path):
    rs.build(rs.recipes.Custom(range(2), lambda n: {"x": n}), tmp_path / "a")
    repack(tmp_path / "a", tmp_path / "b", rename={"x": "old"}, transform=lambda r: r | {"x": 5})
    repack(tmp_path / "b", tmp_path / "c", rename={"x": "new"})
    assert list(rs.open(tmp_path / "c")) == [{"old": 0, "new": 5}, {"old": 1, "new": 5}]


def test_a_class_called_background_is_kept_only_if_it_is_chosen(photos, tmp_path):
    first, second, _ = rs.open(photos).class_names
    repack(photos, tmp_path / "named", relabel={first: "background"})
    repack(tmp_path / "named", tmp_path / "out", classes=[second])
    assert classes(tmp_path / "out") == ([second], {(second, 0): 20})


def test_a_background_with_no_records_keeps_the_number_0(tmp_path):
    names = ["background", "cat", "dog"]
    source = rs.recipes.Custom([1, 2, 2], lambda n: {"label": n}, class_names=names)
    rs.build(source, tmp_path / "in")
    repack(tmp_path / "in", tmp_path / "out", classes="dog")
    assert list(rs.open(tmp_path / "out").class_names) == ["background", "dog"]
    assert [each["label"] for each in records(*files(tmp_path / "out"))] == [1, 1]


def densepose(out, counts):
    """Build one record of a cat, a dog and a cat, with six of DensePose's points."""
    record = {"image/object/class/label": [1, 2, 1], "image/object/densepose/u": [*range(6)]}
    record |= {"image/object/densepose/num": counts} if counts else {}
    rs.build(rs.recipes.Custom([record], dict, class_names=["background", "cat", "dog"]), out)
    return out


def test_denseposes_points_go_with_their_own_objects(tmp_path):
    repack(densepose(tmp_path / "in", [1, 3, 2]), tmp_path / "out", classes="cat")
    [record] = read(*files(tmp_path / "out"))
    assert record["image/object/densepose/num"] == [1, 2]
    assert record["image/object/densepose/u"] == [0, 4, 5]


@pytest.mark.parametrize("counts", [None, [1, 3, 1], [3, 3]])
def test_denseposes_points_of_unknown_objects_are_not_cut(tmp_path, counts):
    with pytest.raises(rs.Error, match="densepose/"):
        repack(densepose(tmp_path / "in", counts), tmp_path / "out", classes="cat")


@pytest.mark.parametrize("label", [2.0, np.array([0.1, 0.1, 0.8], np.float32), [0, 0, 1]])
def test_a_text_follows_a_label_that_is_a_float_or_one_hot(photos, tmp_path, label):
    repack(photos, tmp_path / "out", transform=lambda record: record | {LABEL: label})
    assert [each[TEXT] for each in read(*files(tmp_path / "out"))] == [[b"owl"]] * 60


@pytest.mark.parametrize("label", [0.5, "owl"])
def test_a_label_that_is_no_class_cannot_keep_its_text(photos, tmp_path, label):
    with pytest.raises(rs.Error, match="no longer holds class numbers"):
        repack(photos, tmp_path / "no", transform=lambda record: record | {LABEL: label})
    repack(photos, tmp_path / "out", transform=lambda record: record | {LABEL: label, TEXT: None})
    assert TEXT not in records(*files(tmp_path / "out"))[0]
