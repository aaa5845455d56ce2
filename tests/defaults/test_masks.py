"""With no option, a class map holds the classes that its source means, or the build stops."""

import base64
import io
import json
from pathlib import Path

import numpy as np
import pytest
from defaults.cases import NAME, builds, column, photo, save, stops
from imaging.samples import saved
from PIL import Image, ImageFilter

import recordsmith as rs

BUILD = "segmentation src -o out"
MAP = "image/segmentation/class/encoded"


def bars(*values, dtype=np.uint8):
    """Upright bars of these values, side by side on 0."""
    mask = np.zeros((64, 96), dtype)
    width = 88 // max(len(values), 2)
    for at, value in enumerate(values):
        mask[8:56, 4 + at * width : 4 + (at + 1) * width] = value
    return mask


def softened(mask, radius=1):
    return np.asarray(Image.fromarray(mask).filter(ImageFilter.GaussianBlur(radius)))


def dotted(mask, value, count=1):
    mask = mask.copy()
    mask[20, 10 : 10 + 2 * count : 2] = value
    return mask


def save_set(*masks, mask="masks/{}.png", picture="images/{}.jpg", start=0):
    """A mask that is None is not written."""
    for number, each in enumerate(masks, start):
        save(Path("src", picture.format(number)), photo(number))
        if each is not None:
            save(Path("src", mask.format(number)), each)


def maps(out="out", split="train"):
    """The class maps, in the order of their pictures' names."""
    records = sorted(rs.open(out, split), key=lambda record: Path(record[NAME].decode()).name)
    return [record[MAP][..., 0] for record in records]


def hold(out, *wanted, split="train"):
    return np.array_equal(maps(out, split), wanted)


def counts(out="out"):
    return {split: len(names) for split, names in column(NAME, out).items()}


def class_names(out="out"):
    return json.loads(Path(out, "recordsmith.json").read_text())["class_names"]


THREAD = np.pad(np.full((64, 2), 255, np.uint8), [(0, 0), (40, 54)])
SOFT = {
    "blurred": softened(bars(255)),
    "very blurred": softened(bars(255), 4),
    "thin": np.maximum(THREAD, softened(THREAD)),
    "once a JPEG": np.asarray(Image.open(io.BytesIO(saved(softened(bars(255)), "JPEG")))),
    "enlarged": softened(bars(255))[::2, ::2].repeat(2, 0).repeat(2, 1),
    "one 254": dotted(bars(255), 254),
    "one 200": dotted(bars(255), 200),
    "in colour": np.dstack([softened(bars(255))] * 3),
}


@pytest.mark.parametrize("kind", SOFT)
def test_soft_edges_and_stray_greys_stop_with_a_cut_halfway(kind):
    save_set(SOFT[kind], SOFT[kind][::-1], bars())
    (out,) = stops(BUILD, "soft edges", commands=1)
    wanted = np.atleast_3d(SOFT[kind])[..., 0] > 127
    assert hold(out, wanted, wanted[::-1], bars())


def test_soft_edges_of_a_grey_object_stop():
    save_set(soft := softened(bars(100)))
    (out,) = stops(BUILD, "soft edges")
    assert hold(out, soft > 50)


def test_soft_edges_between_three_levels_keep_the_three():
    save_set(softened(bars(128, 255)))
    (out,) = stops(BUILD, "0, 128, 255")
    assert maps(out)[0][32, [0, 24, 70]].tolist() == [0, 1, 2]


@pytest.mark.parametrize("levels", [(128, 255), (85, 170, 255), (29, 76, 150, 255), (50, 100, 255)])
def test_levels_of_grey_up_to_white_stop(levels):
    save_set(bars(*levels), bars(255))
    classes, ignored = stops(BUILD, "255")
    numbers = range(1, len(levels) + 1)
    assert hold(classes, bars(*numbers), bars(len(levels)))
    assert hold(ignored, bars(*numbers[:-1], 255), bars(255))


def test_one_pixel_of_1_does_not_hide_a_white_object():
    save_set(dotted(bars(255), 1), bars(255))
    classes, ignored = stops(BUILD, "255")
    assert hold(classes, dotted(bars(1), 0), bars(1))
    assert hold(ignored, dotted(bars(255), 1), bars(255))


def test_one_pixel_of_254_beside_numbered_classes_is_ignored_on_request():
    save_set(dotted(bars(1, 2, 255), 254))
    (out,) = stops(BUILD, "254")
    assert hold(out, dotted(bars(1, 2, 255), 255))


def test_black_and_white_masks_among_masks_of_0_and_1_stop():
    save_set(bars(1), bars(255), bars(1))
    classes, ignored = stops(BUILD, "only 0 and 255")
    assert hold(classes, *[bars(1)] * 3) and hold(ignored, bars(1), bars(255), bars(1))


def test_a_map_that_leaves_the_object_white_stops():
    save_set(dotted(bars(255), 254))
    classes, _ = stops(f"{BUILD} --map 254=0", "only 0 and 255")
    assert hold(classes, dotted(bars(1), 0))


@pytest.mark.parametrize(
    "masks",
    [
        [bars(1, 255), bars(15, 255), bars(255)],
        [bars(1, 255), bars(1), bars(255)],
        [bars(3, 96, 123, 156, 181, 255)],
        [bars(96, 128)],
        [bars(1), bars(1, 2), bars()],
        [bars(1), bars(1, 2), bars(1, 2, 3), bars(2, 3)],
        [dotted(bars(1, 2, 255), 3, 20)],
        [np.random.default_rng(0).choice(np.uint8([*range(150), 255]), (64, 96))],
    ],
)
def test_numbered_classes_are_kept(masks):
    save_set(*masks)
    builds(BUILD)
    assert hold("out", *masks)


def test_names_beside_the_masks_fit_the_values_once_they_are_mapped():
    save_set(bars(128, 255))
    save("src/classes.txt", "sky\ncar\ntree")
    assert class_names(stops(BUILD)[0]) == ["sky", "car", "tree"]


def test_a_name_for_255_does_not_make_it_a_class():
    save_set(bars(128, 255))
    save("src/classes.csv", "id,name\n0,sky\n128,car\n255,tree")
    classes, _ = stops(BUILD, "255")
    assert hold(classes, bars(1, 2)) and class_names(classes) == ["sky", "car", "tree"]


def test_stray_pixels_in_a_colour_mask_are_ignored_and_counted():
    colours = np.uint8([(0, 0, 0), (200, 0, 0), (1, 2, 3), (100, 0, 0)])
    save_set(colours[dotted(dotted(bars(1), 2, 5), 3)], colours[bars(1)])
    save("src/label_colors.txt", "0 0 0 sky\n200 0 0 car")
    assert "stored as 255: 5" in builds(BUILD)
    assert hold("out", dotted(bars(1), 255, 5), bars(1))
    region = bars(1)
    region[:8, :8] = 2
    save("src/masks/1.png", colours[region])
    stops(f"{BUILD} --overwrite", "its colour 1 2 3")


@pytest.mark.parametrize(
    ("folder", "sizes"),
    [("PedMasks", (1, 3, 2, 5)), ("masks", (30, 21)), ("SegmentationObject", (2, 2))],
)
def test_masks_that_number_their_objects_stop(folder, sizes):
    masks = [bars(*range(1, size + 1)) for size in sizes]
    save_set(*masks, mask=folder + "/{}.png")
    merged, kept = stops(BUILD, "single objects")
    assert hold(merged, *(each > 0 for each in masks)) and hold(kept, *masks)


@pytest.mark.parametrize("masks", [[bars(1), bars(1, 2), bars(1, 2, 3)], [bars(255)]])
def test_exported_class_maps_are_built_again_as_they_are(masks):
    save_set(*masks)
    builds(f"{BUILD} --map 255=255")
    rs.export("out", "files", format="folder")
    builds("segmentation files -o again")
    assert hold("again", *masks)


def test_counting_values_that_have_names_are_classes():
    save_set(bars(1), bars(1, 2), bars(1, 2, 3))
    save("src/classes.txt", "body\norgan\ntumour\ncyst")
    builds(BUILD)


def test_instance_ids_in_thousands_give_their_classes():
    save_set(bars(7, 24000, 24001, 26000, dtype=np.uint16), mask="gtFine/{}_instanceIds.png")
    classes, merged = stops(BUILD, "instanceIds")
    assert hold(classes, bars(7, 24, 24, 26)) and hold(merged, bars(1, 1, 1, 1))


@pytest.mark.parametrize(
    "mask", ["masks/{name}/{{}}.png", "{name}_masks/{{}}.png", "masks/{{}}_{name}.png"]
)
def test_a_mask_for_each_class_stops_and_can_be_put_together(mask):
    cup = np.pad(np.full((8, 8), 255, np.uint8), [(20, 36), (20, 68)])
    save_set(bars(255), bars(255), None, mask=mask.format(name="hedge"))
    save_set(cup, None, cup, mask=mask.format(name="cup"))
    classes, cups, hedges = stops(BUILD, "several masks")
    assert class_names(classes) == ["background", "cup", "hedge"]
    assert hold(classes, np.where(cup, 1, bars(2)), bars(2), cup // 255)
    assert np.array_equal(maps(cups)[0], cup // 255) and np.array_equal(maps(hedges)[0], bars(1))


def test_folders_of_classes_that_share_no_picture_stop_too():
    for split, start in ("train", 0), ("val", 2):
        for at, name in enumerate(["cat", "dog"]):
            paths = {
                "mask": f"{split}/masks/{name}/{{}}.png",
                "picture": f"{split}/images/{{}}.jpg",
            }
            save_set(bars(255), start=start + at, **paths)
    classes, one = stops(BUILD, "cat", "dog")
    assert hold(classes, bars(1), bars(2), split="val") and hold(one, bars(1), bars(1))
    save("names.txt", "background\ndog\ncat")
    (out,) = stops(f"{BUILD} --label-from folder --class-names names.txt", "another order")
    assert hold(out, bars(2), bars(1))


def test_folders_of_classes_may_lie_outside_the_source_and_be_called_train():
    save_set(bars(255), bars(255), mask="../truth/car/{}.png")
    save_set(bars(0, 255), None, mask="../truth/train/{}.png")
    classes, cars, trains = stops(f"{BUILD} --masks truth", "several masks")
    assert hold(classes, bars(1, 2), bars(1))
    assert hold(cars, bars(1), bars(1)) and hold(trains, bars(0, 1))


def test_pictures_in_with_mask_find_masks_outside_the_source():
    save_set(bars(1), picture="with_mask/{}.png", mask="../truth/{}.png")
    save_set(bars(2), picture="plain/{}.png", mask="../truth/{}.png", start=1)
    builds(f"{BUILD} --masks truth")
    assert hold("out", bars(1), bars(2))


def test_an_update_sees_a_change_in_any_of_a_pictures_masks():
    save_set(bars(255), mask="masks/a/{}.png")
    save_set(bars(0, 255), mask="masks/b/{}.png")
    builds(f"{BUILD} --label-from folder")
    save("src/masks/b/0.png", bars())
    builds(f"{BUILD} --label-from folder --update")
    assert hold("out", bars(1))


@pytest.mark.parametrize(
    ("mask", "picture", "second"),
    [
        ("masks/{name}/{{}}.png", "images/{name}/{{}}.jpg", bars(255)),
        ("{name}_masks/{{}}.png", "{name}_images/{{}}.jpg", bars(255)),
        ("masks/{name}/{{}}.png", "images/{{}}.jpg", bars(1, 2)),
    ],
)
def test_folders_that_mirror_the_pictures_or_hold_several_classes_are_read(mask, picture, second):
    for start, name in enumerate(["monday", "friday"]):
        save_set(
            second, start=start, mask=mask.format(name=name), picture=picture.format(name=name)
        )
    builds(BUILD)
    assert counts() == {"train": 2}


def test_cityscapes_training_ids_are_preferred():
    kinds = {"labelIds": bars(7, 26), "labelTrainIds": bars(255, 13), "instanceIds": bars(9)}
    for start, split in enumerate(["train", "val"]):
        picture = f"leftImg8bit/{split}/ulm/ulm_{{}}_leftImg8bit.png"
        for kind, values in kinds.items():
            mask = f"gtFine/{split}/ulm/ulm_{{}}_gtFine_{kind}.png"
            save_set(values, mask=mask, picture=picture, start=start)
    builds(BUILD)
    assert hold("out", bars(255, 13)) and hold("out", bars(255, 13), split="val")


YAML = """path: /elsewhere/streets
train: images/a
val: images/b
masks_dir: truth
names: {0: road, 1: car}
label_mapping:
  -1: ignore_label
  0: ignore_label
  7: 0
  26: 1
"""


@pytest.mark.parametrize("source", ["src", "src/streets.yaml"])
def test_ultralytics_yaml_is_obeyed(source):
    for start, part in enumerate("ab"):
        picture = f"images/{part}/{{}}.jpg"
        save_set(bars(7, 26), mask=f"truth/{part}/{{}}.png", picture=picture, start=start)
        save(f"src/masks/{part}/{start}.png", bars(3))
    save("src/streets.yaml", YAML)
    builds(f"segmentation {source} -o out")
    wanted = np.where(bars(1, 1), bars(0, 1), 255)
    assert hold("out", wanted) and hold("out", wanted, split="val")
    assert class_names() == ["road", "car"]
    save("src/truth/a/0.png", bars(7, 9))
    stops(f"segmentation {source} -o other", "hold 9", "streets.yaml")


@pytest.mark.parametrize(
    ("line", "said"),
    [
        ("masks_dir: gone", "gone"),
        ("label_mapping: [1]", "label_mapping"),
        ("label_mapping: {1: x}", "1"),
    ],
)
def test_a_yaml_that_cannot_be_obeyed_stops(line, said):
    save_set(bars(1))
    save("src/data.yaml", f"train: images\n{line}")
    stops(BUILD, "data.yaml", said)


def test_a_yaml_without_masks_dir_still_gives_splits_and_names():
    save_set(bars(1), mask="masks/a/{}.png", picture="images/a/{}.jpg")
    save_set(bars(1), mask="masks/b/{}.png", picture="images/b/{}.jpg", start=1)
    save("src/data.yaml", "train: images/a\nval: images/b\nnames: [crack]")
    builds(BUILD)
    assert (counts(), class_names()) == ({"train": 1, "val": 1}, ["background", "crack"])


def test_pictures_without_masks_stop():
    save_set(bars(255), None, None)
    outs = sorted(
        stops(f"{BUILD} --resize 96x80", "2 pictures", commands=2), key=lambda o: len(maps(o))
    )
    padded = [np.pad(each, [(8, 8), (0, 0)], constant_values=255) for each in (bars(1), bars())]
    assert hold(outs[0], padded[0]) and hold(outs[1], *padded, padded[1])


def test_a_list_says_which_pictures_need_masks():
    save_set(bars(1), bars(1), None)
    save("src/train.txt", "0")
    save("src/val.txt", "1")
    builds(BUILD)
    assert counts() == {"train": 1, "val": 1}


@pytest.mark.parametrize(
    ("picture", "mask"),
    [
        ("{name}/{{}}.jpg", "masks/{{}}.png"),
        ("{name}/{{}}.png", "masks/{name}/{{}}.png"),
        ("images/{name}/{{}}.png", "masks/{name}/{{}}.png"),
        ("{name}/{{}}.jpg", "{name}/{{}}_mask.png"),
        ("{name}/images/{{}}.jpg", "{name}/masks/{{}}.png"),
    ],
)
@pytest.mark.parametrize("names", [("with_mask", "without_mask"), ("price_label", "plain")])
def test_folders_of_pictures_may_be_named_like_those_of_masks(names, picture, mask):
    for start, name in enumerate(names):
        save_set(
            bars(1), start=start, mask=mask.format(name=name), picture=picture.format(name=name)
        )
    builds(BUILD)
    assert hold("out", bars(1), bars(1))


@pytest.mark.parametrize("stem", ["0", "other"])
def test_a_folder_called_unlabeled_is_asked_about(stem):
    save_set(bars(1))
    save(f"src/unlabeled/{stem}.jpg", photo(5))
    outs = stops(BUILD, f"unlabeled/{stem}.jpg")
    assert sorted(sum(counts(out).values()) for out in outs) == [1, 2]


@pytest.mark.parametrize("held_out", ["dev", "eval", "holdout", "test_a", "evaluation"])
@pytest.mark.parametrize(
    ("picture", "mask"),
    [
        ("{split}/images", "{split}/masks"),
        ("images/{split}", "masks/{split}"),
        ("{split}", "{split}_masks"),
    ],
)
def test_held_out_folders_keep_their_splits(picture, mask, held_out):
    for start, split in enumerate(["train", held_out]):
        paths = (each.format(split=split) for each in (picture + "/0.jpg", mask + "/0.png"))
        save_set(bars(255), start=start, **dict(zip(("picture", "mask"), paths, strict=True)))
    builds(BUILD)
    assert counts() == {"train": 1, held_out: 1}


def save_labelme(*shapes):
    save("src/a.jpg", photo(0))
    save("src/a.json", json.dumps({"shapes": shapes, "imageWidth": 96, "imageHeight": 64}))


def test_labelme_paints_a_groups_later_shape_over_what_lies_between():
    def bar(label, left, right, group=None):
        points = [[left, 0], [right, 64]]
        return {"label": label, "shape_type": "rectangle", "points": points, "group_id": group}

    save_labelme(bar("cat", 0, 30, 1), bar("dog", 20, 70), bar("cat", 60, 96, 1))
    builds(BUILD)
    assert maps()[0][0].tolist() == [1] * 20 + [2] * 40 + [1] * 36
    builds("detection src -o boxes --masks")
    assert sorted(rs.open("boxes")[0]["image/object/class/text"]) == [b"cat", b"dog"]


@pytest.mark.parametrize(
    ("points", "box"),
    [
        ([[10.6, 4.7], [15.6, 8.7]], (11, 5, 17, 10)),
        ([[10.5, 5.5], [15.5, 9.5]], (10, 6, 16, 11)),
        ([[-1.6, 4.2], [3.4, 8.2]], (0, 4, 4, 9)),
        ([[10, 4], [13, 6]], (10, 4, 14, 7)),
    ],
)
def test_labelme_rounds_the_place_of_a_mask(points, box):
    patch = base64.b64encode(saved(np.full((5, 6), 255, np.uint8), "PNG")).decode()
    save_labelme({"label": "cat", "shape_type": "mask", "points": points, "mask": patch})
    builds(BUILD)
    assert Image.fromarray(maps()[0]).getbbox() == box
    builds("detection src -o boxes")
    edges = (
        rs.open("boxes")[0][f"image/object/bbox/{e}"][0] for e in ("xmin", "ymin", "xmax", "ymax")
    )
    assert [*edges] == pytest.approx(np.divide(box, (96, 64, 96, 64)))


def test_a_further_mask_of_one_picture_is_added_to_its_first():
    save_set(*[bars(255)] * 4, mask="{}_mask.png", picture="{}.png")
    save("src/2_mask_1.png", bars(0, 255))
    builds(BUILD)
    assert hold("out", bars(1), bars(1), bars(1, 1), bars(1))


CITY_NAMES = (
    "unlabeled ego rectification roi static dynamic ground road sidewalk parking rail building "
    "wall fence guard bridge tunnel pole polegroup light sign vegetation terrain sky person rider "
    "car truck bus caravan trailer train motorcycle bicycle"
)
CITY_FILES = {
    "colors.txt": "".join(
        f"{n} {name} {n // 5} 64 128\n" for n, name in enumerate(CITY_NAMES.split())
    ),
    "labels.txt": CITY_NAMES.replace(" ", "\n"),
}


@pytest.mark.parametrize("file", CITY_FILES)
def test_cityscapes_names_of_label_ids_follow_its_training_ids(file):
    save_set(bars(255, 13, 18), mask="masks/{}_labelTrainIds.png")
    save(f"src/{file}", CITY_FILES[file])
    builds(BUILD)
    assert hold("out", bars(255, 13, 18))
    assert [class_names()[n] for n in (0, 13, 18)] == ["road", "car", "bicycle"]


@pytest.mark.parametrize("file", CITY_FILES)
def test_cityscapes_names_of_label_ids_stop_masks_that_may_hold_training_ids(file):
    save_set(bars(2, 13))
    save(f"src/{file}", CITY_FILES[file])
    stops(BUILD, "trainIds", "--class-names")
    save("mine.txt", "road\nsidewalk\nbuilding\n" + "".join(f"c{n}\n" for n in range(3, 19)))
    builds(f"{BUILD} --class-names mine.txt")
    assert hold("out", bars(2, 13)) and class_names()[2] == "building"


@pytest.mark.parametrize(("mask", "last"), [("{}", 26), ("{}_labelIds", 8)])
def test_cityscapes_names_of_label_ids_stay_for_such_masks(mask, last):
    save_set(bars(7, last), mask=f"masks/{mask}.png")
    save("src/colors.txt", CITY_FILES["colors.txt"])
    builds(BUILD)
    assert class_names() == CITY_NAMES.split()


def test_a_tables_names_follow_the_label_mapping():
    save_set(bars(1, 2))
    save("src/colors.txt", "0 void 0 0 0\n1 road 200 0 0\n2 car 0 200 0\n")
    save("src/data.yaml", "train: images\nlabel_mapping:\n  0: ignore_label\n  1: 0\n  2: 1\n")
    builds(BUILD)
    assert class_names() == ["road", "car"]


@pytest.mark.parametrize(
    "table",
    [
        "class_name,label_key,has_instance,hex\nsoil,0,0,#000000\ncar,2,1,#ff0000\nsea,1,0,#0000ff",
        "name,color,id\nsoil,#000000,0\ncar,#ff0000,2\nsea,#0000ff,1",
        "r,g,b,name,id\n0,0,0,soil,0\n255,0,0,car,2\n0,0,255,sea,1",
        "name,r_value,g_value,b_value\nsoil,0,0,0\nsea,1,0,255\ncar,255,2,9",
    ],
)
def test_a_titled_column_of_ids_counts_wherever_it_stands(table):
    save_set(bars(1, 2))
    save("src/label_mapping.csv", table)
    builds(BUILD)
    assert class_names() == ["soil", "sea", "car"]


TWO_NUMBERINGS = {
    "colors.csv": (
        "name,id,trainId,r,g,b\nsoil,0,255,0,0,0\nsea,1,0,0,0,9\ncar,2,1,9,0,0\nvan,3,1,0,9,0"
    ),
    "labels.csv": "id,train_id,name\n0,255,soil\n1,0,sea\n2,1,car\n3,1,van",
}


@pytest.mark.parametrize("file", TWO_NUMBERINGS)
@pytest.mark.parametrize(
    ("mask", "value", "names"),
    [("{}_trainIds", 1, ["sea", "car + van"]), ("{}", 3, ["soil", "sea", "car", "van"])],
)
def test_of_two_columns_of_ids_the_one_that_fits_the_masks_counts(file, mask, value, names):
    save_set(bars(value), mask=f"masks/{mask}.png")
    save(f"src/{file}", TWO_NUMBERINGS[file])
    builds(BUILD)
    assert hold("out", bars(value)) and class_names() == names


@pytest.mark.parametrize("file", TWO_NUMBERINGS)
def test_two_columns_of_ids_that_both_fit_stop(file):
    save_set(bars(1, 255))
    save(f"src/{file}", TWO_NUMBERINGS[file])
    (out,) = stops(BUILD, file, "--class-names", commands=1)
    assert hold(out, bars(1, 255)) and class_names(out)[:2] == ["soil", "sea"]


def test_two_tables_that_differ_only_in_spelling_are_one_numbering():
    save_set(bars(1))
    save("src/class_colors.csv", table := "id,name,r,g,b\n0,soil,0,0,0\n1,sea,0,0,9")
    save("src/class_dict.csv", table.title())
    builds(BUILD)
    assert class_names() == ["soil", "sea"]


def test_a_name_that_a_titled_list_repeats_stays_two_classes():
    save_set(bars(1, 2))
    save("src/classes.csv", "id,name\n0,wall\n1,screen\n2,screen")
    builds(BUILD)
    assert class_names() == ["wall", "screen (1)", "screen (2)"]


def table_of(names):
    return "".join(f"{n + 1} 64 128 {name}\n" for n, name in enumerate(names))


LONG = [f"{letter}-thing" for letter in "abcdefghijklmnopqrstuvwx"]
STUFF = "0: unlabeled\n1: person\n2: bicycle\n3: car\n"


@pytest.mark.parametrize(
    ("file", "text", "values"),
    [
        ("label_colors.txt", table_of(LONG), range(1, 12)),
        ("classes.txt", "\n".join(LONG), [1, 2, 3, 4, 5, 6, 8, 9, 11]),
        ("labels.txt", STUFF, [1, 2, 255]),
    ],
    ids=["CamVid", "a part of CamVid", "COCO-Stuff"],
)
def test_masks_that_seem_renumbered_for_training_stop(file, text, values):
    save_set(bars(*values))
    save(f"src/{file}", text)
    (out,) = stops(BUILD, "--class-names", commands=1)
    assert hold(out, bars(*values))
    save("mine.txt", "\n".join(LONG[::-1]))
    builds("segmentation src -o named --class-names mine.txt")
    assert class_names("named") == LONG[::-1]


def test_a_second_copy_of_the_table_does_not_hide_a_renumbering():
    save_set(bars(*range(1, 12)))
    rows = "".join(f"{n},{name},{n},64,128\n" for n, name in enumerate(LONG))
    for file in "class_dict.csv", "colors.csv":
        save(f"src/{file}", f"id,name,r,g,b\n{rows}")
    stops(BUILD, "24 classes", commands=1)


@pytest.mark.parametrize(
    ("text", "values"),
    [
        (table_of(LONG), [1, 2, 3]),
        (table_of(LONG), [1, 2, 4, 5, 7, 9, 11, 20]),
        (table_of(LONG[:14]), range(1, 12)),
        (table_of(f"Label {n}" for n in range(30)), range(1, 12)),
        (STUFF, [1, 2]),
        (STUFF, [1, 3, 255]),
        (STUFF.replace("unlabeled", "background"), [1, 255]),
    ],
    ids=["few", "scattered", "most", "placeholders", "no 255", "the last", "background"],
)
def test_masks_that_merely_lack_some_classes_keep_the_names(text, values):
    save_set(bars(*values))
    save("src/labels.txt", text)
    builds(BUILD)
    assert text.splitlines()[1].endswith(f" {class_names()[1]}")


def test_a_palette_confirms_the_first_names_of_a_long_table():
    mask = Image.fromarray(bars(*range(1, 12)))
    mask.putpalette([level for n in range(24) for level in (n + 1, 64, 128)])
    save_set(mask)
    save("src/colors.txt", table_of(LONG))
    builds(BUILD)
    assert class_names() == LONG


def deep_bars(*reds):
    return bars(*reds, dtype=np.uint16)


def save_deep_reds(*masks):
    encode = pytest.importorskip("imagecodecs").png_encode
    save_set(*(bytes(encode(np.dstack([red, 0 * red, 0 * red]))) for red in masks))
    save("src/colors.txt", "0 0 0 soil\n1 0 0 weed\n200 0 0 crop\n")


@pytest.mark.parametrize("reds", [(300, 301), (300,), (200, 51300), (51300, 51301)], ids=str)
def test_colours_of_16_bits_that_8_bits_may_merge_stop(reds):
    save_deep_reds(deep_bars(*reds))
    stops(BUILD, "masks/0.png", "16 bits")


@pytest.mark.parametrize("red", [200 * 257, 200 * 256, 51300])
def test_distinct_colours_of_16_bits_go_by_the_table(red):
    save_deep_reds(deep_bars(red))
    builds(BUILD)
    assert hold("out", bars(2))


@pytest.mark.parametrize(
    "masks",
    [
        [deep_bars(51300), deep_bars(51301)],
        [deep_bars(51400), deep_bars(51301)],
        [dotted(deep_bars(51300), 51301, 9)],
    ],
    ids=["two files", "one made from 8 bits", "thin"],
)
def test_colours_of_16_bits_never_merge_anywhere_in_a_set(masks):
    save_deep_reds(*masks)
    stops(BUILD, "51301 0 0", "16 bits")


def test_a_colour_widened_in_two_ways_or_with_a_soft_edge_is_one_class():
    soft = deep_bars(200 * 257)
    soft[8, 10:13] = 51390, 40000, 20000
    save_deep_reds(deep_bars(200 * 256), soft)
    builds(BUILD)
    assert [set(np.unique(each)) for each in maps()] == [{0, 2}, {0, 2, 255}]
