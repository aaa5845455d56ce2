"""`Loader.coco_results`, judged by pycocotools against the source's own JSON."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from annotated.projects import SIZE, coco, photo, project
from dataset import painted
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval

import recordsmith as rs
from recordsmith import transforms as T
from recordsmith.recipes import Detection, Repack

EDGES, TO_SOURCE = ("xmin", "ymin", "xmax", "ymax"), "image/to_source"
OBJECTS = [{"bbox": [4, 6, 20, 14]}, {"bbox": [22, 18, 25, 30]}]
FROM_ZERO = {0: "cat", 1: "dog"}


def document(names, categories=None, size=SIZE, ids=None):
    """Give each picture an object of the first category and one of the last."""
    first, *_, last = categories or (1, 2)
    objects = [OBJECTS[0] | {"category_id": first}, OBJECTS[1] | {"category_id": last}]
    made = coco(dict.fromkeys(names, objects), categories, size)
    for number, each in enumerate(made["annotations"], 1):
        each |= {"id": number, "area": each["bbox"][2] * each["bbox"][3], "iscrowd": 0}
        each["image_id"] = ids[each["image_id"] - 1] if ids else each["image_id"]
    for each in made["images"] if ids else ():
        each["id"] = ids[each["id"] - 1]
    return made


def built(root, truth, *parts, **options):
    names = [each["file_name"] for each in truth["images"]]
    source = project(root / "src", *names, {"train.json": truth}, *parts)
    rs.build(Detection(source, **options), root / "out", quiet=True)
    return root / "out"


def own_boxes(loader, batch, data):
    """Give the batch's own objects as a perfect detector would."""
    roles = {feature.role or key: key for key, feature in data.schema.items()}
    height, width = batch[roles["image/encoded"]].shape[1:3]
    boxes = np.stack([batch[f"image/object/bbox/{edge}"] for edge in EDGES], -1)
    labels = batch[roles["image/object/class/label"]]
    return loader.coco_results(batch, boxes * ((width, height) * 2), labels, np.ones(labels.shape))


def results(data, **options):
    loader = rs.Loader(data, 3, **{"size": (96, 80), "fit": "pad", "flip": True} | options)
    found = [each for batch in loader for each in own_boxes(loader, batch, data)]
    return json.loads(json.dumps(found))


def score(truth, found):
    judge = COCO()
    judge.dataset = json.loads(json.dumps(truth))
    judge.createIndex()
    evaluation = COCOeval(judge, judge.loadRes(found), "bbox")
    evaluation.evaluate()
    evaluation.accumulate()
    evaluation.summarize()
    return round(evaluation.stats[0], 6)


@pytest.mark.parametrize("resize", [None, 120, "200x150"])
@pytest.mark.parametrize(
    ("source", "split", "file"),
    [
        ("coco", "val", "annotations/instances_val2017.json"),
        ("roboflow-coco", "train", "train/_annotations.coco.json"),
    ],
)
def test_real_boxes_score_1(data, tmp_path, source, split, file, resize):
    folder = data / "annotated" / source
    rs.build(Detection(folder, resize=resize), tmp_path, splits=split, quiet=True)
    truth = json.loads((folder / file).read_text())
    for number, each in enumerate(truth["annotations"], 1):
        each["id"] = number  # pycocotools takes a match with the id 0 for none.
    assert score(truth, results(rs.open(tmp_path, split))) == 1


@pytest.mark.parametrize("resize", [None, "70x90"])
@pytest.mark.parametrize("view", ["upright", "stored"])
def test_turned_photographs_with_shifted_classes_score_1(tmp_path, view, resize):
    pictures = {f"{n}.jpg": photo(orientation=n, name=str(n)) for n in range(1, 9)}
    truth = document(pictures, FROM_ZERO)
    for each in truth["images"][4:] if view == "upright" else ():
        each["height"], each["width"] = SIZE
    assert score(truth, results(rs.open(built(tmp_path, truth, pictures, resize=resize)))) == 1


def test_boxes_score_1_after_steps_that_turn_and_flip(tmp_path):
    truth = document([f"{n}.jpg" for n in range(12)], FROM_ZERO)
    steps = [T.RandomQuarterTurn(), T.RandomVerticalFlip(), T.PadToSize(120), T.Resize((70, 90))]
    assert score(truth, results(rs.open(built(tmp_path, truth, resize=30)), transform=steps)) == 1


@pytest.mark.parametrize("ids", [["a", "b"], ["7", "8"], ["007", "8"], [1 << 40, -3], [0, 5]])
@pytest.mark.parametrize("categories", [{"1": "cat", "2": "dog"}, {"c": "cat", "d": "dog"}])
def test_ids_come_back_as_the_source_spells_them(tmp_path, ids, categories):
    truth = document(["a.jpg", "b.jpg"], categories, ids=ids)
    assert score(truth, results(rs.open(built(tmp_path, truth)))) == 1


RENAMES = {"image/source/matrix": "m", "image/source_id": "id", "image/object/class/label": "y"}


@pytest.mark.parametrize(
    "options",
    [{"renumber": True}, {"class_names": ["dog", "owl", "cat"]}, {"resize": 30, "rename": RENAMES}],
)
def test_other_labels_and_keys_score_1(tmp_path, options):
    truth = document(["a.jpg", "b.jpg"], {3: "cat", 9: "dog"})
    assert score(truth, results(rs.open(built(tmp_path, truth, **options)))) == 1
    assert score(truth, results(Detection(tmp_path / "src", **options).open()[::-1])) == 1


def test_holdouts_updates_and_repacks_score_1(tmp_path):
    names, options = [f"{n}.jpg" for n in range(8)], {"holdout": "val=0.5", "resize": 40}
    built(tmp_path, document(names[:6], FROM_ZERO), **options)
    truth = document(names, {0: "dog", 1: "cat", 2: "owl"}, ids=list("abcdefgh"))
    out = built(tmp_path, truth, update=True, **options)
    assert rs.open(out, "val").class_names == ["background", "cat", "dog", "owl"]
    assert score(truth, results(rs.open(out, "train[:]+val[:9]"))) == 1
    edit = Repack(out, classes="owl,hound", relabel={"dog": "hound"}, shuffle=True)
    rs.build(edit, tmp_path / "edited", quiet=True)
    assert score(truth, results(rs.open(tmp_path / "edited", "train+val"))) == 1


def test_each_split_scores_against_its_own_file(tmp_path):
    truths = {
        "train": document(["a.jpg"], {1: "cat", 2: "dog"}),
        "val": document(["b.jpg"], {1: "Dog", 2: "cat"}),
    }
    sources = {
        name: project(tmp_path / name, truth["images"][0]["file_name"], {"boxes.json": truth})
        for name, truth in truths.items()
    }
    rs.build(Detection(sources), tmp_path / "out", quiet=True)
    for name, truth in truths.items():
        assert score(truth, results(rs.open(tmp_path / "out", name))) == 1
    with pytest.raises(rs.Error, match="other ids for their classes"):
        results(rs.open(tmp_path / "out", "train+val"))


def test_splits_whose_pictures_share_ids_are_scored_apart(tmp_path):
    truth, val = document(["a.jpg", "b.jpg"]), document(["c.jpg"])
    out = built(tmp_path, truth, "c.jpg", {"val.json": val}, holdout="test=0.5")
    assert score(truth, results(rs.open(out, "train+test"))) == 1
    assert score(val, results(rs.open(out, "val"))) == 1
    for split in "train+val", "test[:1]+val":
        with pytest.raises(rs.Error, match="the same ids"):
            results(rs.open(out, split))


def test_a_picture_that_the_file_does_not_list_takes_no_other_ones_id(tmp_path):
    truth = document(["b.jpg", "c.jpg"])
    source = project(tmp_path / "src", "a.jpg", "b.jpg", "c.jpg", {"boxes.json": truth})
    rs.build(Detection({"val": source}, keep_unannotated=True), tmp_path / "out", quiet=True)
    loader = rs.Loader(rs.open(tmp_path / "out", "val"), 3, size=64)
    guesses = np.tile([1, 2, 30, 40], (3, 1, 1)), np.ones((3, 1)), np.ones((3, 1))
    assert [each["image_id"] for each in loader.coco_results(next(iter(loader)), *guesses)] == [
        1,
        2,
    ]


def test_a_repack_that_picks_keys_still_scores_1(tmp_path):
    def picked(record):
        return {key: value for key, value in record.items() if "/source/" not in key}

    truth = document(["a.jpg", "b.jpg"], ids=["x", "y"])
    recipe = Repack(built(tmp_path, truth, resize=20), transform=picked)
    rs.build(recipe, tmp_path / "picked", quiet=True)
    assert score(truth, results(rs.open(tmp_path / "picked"))) == 1
    assert score(truth, results(recipe.open())) == 1


def joined(how, tmp_path, *outs):
    if how == "open":
        return rs.open(list(outs))
    rs.build(Repack(list(outs)), tmp_path / "joined", quiet=True)
    return rs.open(tmp_path / "joined")


@pytest.mark.parametrize("how", ["open", "repack"])
def test_a_resized_and_a_plain_part_of_one_source_score_1(tmp_path, how):
    first = built(tmp_path / "a", document(["a.jpg"], FROM_ZERO), resize=30)
    second = built(tmp_path / "b", document(["b.jpg"], FROM_ZERO, ids=[2]))
    truth = document(["a.jpg", "b.jpg"], FROM_ZERO)
    assert score(truth, results(joined(how, tmp_path, first, second))) == 1


@pytest.mark.parametrize("how", ["open", "repack"])
@pytest.mark.parametrize(
    ("other", "problem"),
    [({}, "the same ids"), ({"categories": FROM_ZERO, "ids": [2]}, "other ids for their classes")],
)
def test_a_join_that_fits_no_one_file_is_refused(tmp_path, how, other, problem):
    first = built(tmp_path / "a", document(["a.jpg"]))
    second = built(tmp_path / "b", document(["b.jpg"], **other))
    with pytest.raises(rs.Error, match=problem):
        results(joined(how, tmp_path, first, second))


def test_merged_classes_are_refused(tmp_path):
    merged = Repack(built(tmp_path, document(["a.jpg"])), relabel={"dog": "cat"})
    with pytest.raises(rs.Error, match="merged classes"):
        results(merged.open())


def test_an_older_data_set_is_refused_until_it_is_updated(tmp_path):
    out = shutil.copytree(Path(__file__).parents[1] / "compatibility/format2", tmp_path / "out")
    with pytest.raises(rs.Error, match=r"earlier version.*--update"):
        results(rs.open(out))
    painted.save_as_coco(source := tmp_path / "source", 4)
    options = {"masks": True, "keypoints": True, "rename": {"image/encoded": "picture"}}
    rs.build(Detection(source, update=True, **options), out, quiet=True)
    (file,) = source.rglob("*.json")
    truth = json.loads(file.read_text())
    for number, each in enumerate(truth["annotations"], 1):
        each |= {"id": number, "area": 1, "iscrowd": 0}
    assert score(truth, results(rs.open(out))) == 1


@pytest.fixture(scope="module")
def padded(tmp_path_factory):
    """A loader and its batch of one picture, which has 25 rows of padding above it."""
    out = built(tmp_path_factory.mktemp("one"), document(["a.jpg"], {1: "cat", 3: "dog"}))
    loader = rs.Loader(rs.open(out), 1, size=100)
    return loader, next(iter(loader))


def test_boxes_are_cut_off_and_padding_and_gaps_are_left_out(padded):
    loader, batch = padded
    boxes = [[[-5, 10, 30, 90], [np.nan] * 4, [1, 2, 3, 4]]]
    assert loader.coco_results(batch, boxes, [[3, 0, 2]], [[0.5, np.nan, 1]]) == [
        {"image_id": 1, "category_id": 3, "bbox": [0, 0, 30, 50], "score": 0.5}
    ]
    assert loader.coco_results(batch, [np.empty((0, 4))], [[]], [[]]) == []


def test_a_list_of_tensors_with_gradients_is_taken(padded):
    torch = pytest.importorskip("torch", reason="needs PyTorch")
    loader, batch = padded
    boxes = torch.tensor([[10, 30, 20, 50]], dtype=torch.bfloat16, requires_grad=True)
    (found,) = loader.coco_results(batch, [boxes], [torch.tensor([1])], torch.ones(1, 1))
    assert found == {"image_id": 1, "category_id": 1, "bbox": [10, 5, 10, 20], "score": 1}


@pytest.mark.parametrize(
    ("change", "problem"),
    [
        ({"boxes": np.zeros((2, 1, 4))}, "1 picture, but boxes has a length of 2"),
        ({"boxes": np.zeros((1, 4))}, r"boxes of \[M, 4\].* has \[4\], \[1\] and \[1\]"),
        ({"scores": [[1, 1]]}, r"has \[1, 4\], \[1\] and \[2\]"),
        ({"scores": [[np.nan]]}, "not finite"),
        ({"boxes": [{"boxes": 1}]}, "boxes: expected an array of numbers"),
        ({"labels": [[4]]}, "no label 4: classes count from 1 to 3"),
        ({"labels": [[-1]]}, "no label -1"),
        ({"labels": [[0.9]]}, "no whole number"),
        ({TO_SOURCE: np.full((1, 2, 3), np.nan)}, "id 1: a function of yours has moved it"),
        ({TO_SOURCE: [np.zeros((1, 2, 3))] * 2}, "several views"),
        ({"image/source_id": []}, "whole batch"),
    ],
)
def test_wrong_arguments_get_a_clear_error(padded, change, problem):
    loader, batch = padded
    given = batch | {"boxes": [[[1, 2, 3, 4]]], "labels": [[1]], "scores": [[1]]} | change
    with pytest.raises(rs.Error, match=problem):
        loader.coco_results(given, given["boxes"], given["labels"], given["scores"])
