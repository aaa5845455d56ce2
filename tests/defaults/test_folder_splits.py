"""Held-out words in the names of folders, archives and shards."""

import io
import shutil
import tarfile

import pytest
from defaults.cases import NAME, TEXT, builds, column, photo, save, save_photos, stops

HELD_OUT = {
    "dev": "dev",
    "eval": "eval",
    "Evaluation": "evaluation",
    "testing": "test",
    "holdout": "holdout",
    "ood.sketch": "ood_sketch",
    "test_a": "test_a",
    "train_extra": "train_extra",
}


def sizes(out="out"):
    return {split: len(names) for split, names in column(NAME, out).items()}


def classes(out="out"):
    return {split: sorted(set(texts), key=str) for split, texts in column(TEXT, out).items()}


def save_shard(path, numbers, name="{}"):
    save(path, b"")
    with tarfile.open(path, "w") as tar:
        for number in numbers:
            photo(number).save(file := io.BytesIO(), "JPEG")
            for ending, content in (".jpg", file.getvalue()), (".cls", b"%d" % (number % 2)):
                member = tarfile.TarInfo(name.format(number) + ending)
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))


@pytest.mark.parametrize(
    "form", ["classes", "flat", "in classes", "zip", "shards", "shard folders"]
)
def test_each_held_out_word_keeps_its_own_split(form):
    for at, name in enumerate(["train", *HELD_OUT]):
        numbers = range(4 * at, 4 * at + 4)
        if "shard" in form:
            for half in 0, 1:
                path = f"src/pets-{name}-00{half}" if form == "shards" else f"src/{name}/{half:05}"
                save_shard(f"{path}.tar", numbers[2 * half : 2 * half + 2])
        elif form == "in classes":
            save_photos("src", numbers, (f"cat/{name}", f"dog/{name}"))
        else:
            save_photos(f"src/{name}", numbers, () if form == "flat" else ("cat", "dog"))
    shutil.make_archive("src", "zip", ".", "src")
    builds(f"images {'src.zip' if form == 'zip' else 'src'} -o out")
    assert sizes() == dict.fromkeys(["train", *HELD_OUT.values()], 4)
    labels = ["0", "1"] if "shard" in form else [None] if form == "flat" else ["cat", "dog"]
    assert classes() == dict.fromkeys(sizes(), labels)


@pytest.mark.parametrize(
    ("names", "expected"),
    [
        ("train training test testing", "train training test testing"),
        ("train val2014 val2017", "train val2014 val2017"),
        ("train test sketch", "train test sketch"),
        ("train test_winter", "train test_winter"),
        ("train_faces val_faces", "train val"),
        ("test_a", "test_a"),
    ],
)
def test_folders_of_the_same_classes_never_merge(names, expected):
    for at, name in enumerate(names.split()):
        save_photos(f"src/{name}", range(2 * at, 2 * at + 2))
    builds("images src -o out")
    assert classes() == {split: ["cat", "dog"] for split in expected.split()}


@pytest.mark.parametrize("inner", ["", "/shoot_{}"])
@pytest.mark.parametrize(
    "names",
    [
        "bullet_train test_tube train train_station",
        "bus car train",
        "blood_test bullet_train",
        "invalid valid",
        "cat train_station",
    ],
)
def test_things_that_are_named_like_splits_are_classes(names, inner):
    save_photos("src", range(8), [name + inner.format(name) for name in names.split()])
    builds("images src -o out")
    assert classes() == {"train": names.split()}


def test_folders_that_may_be_splits_or_classes_stop():
    save_photos("src", range(6), ("train", "test_tube"))
    left_out, as_splits, as_classes = stops("images src -o out", "test_tube/", commands=3)
    assert sizes(left_out) == {"train": 3}
    assert sizes(as_splits) == {"train": 3, "test_tube": 3}
    assert classes(as_classes) == {"train": ["test_tube", "train"]}


def test_a_folder_of_other_pictures_beside_the_splits_stops():
    save_photos("src/train", range(4))
    save_photos("src/test", range(4, 6))
    save_photos("src/pred", range(6, 9), ())
    left_out, as_splits, _ = stops("images src -o out", "pred/", commands=3)
    assert sizes(left_out) == {"train": 4, "test": 2}
    assert sizes(as_splits) == {"train": 4, "test": 2, "pred": 3}


def test_pictures_outside_the_splits_of_a_class_stop():
    save_photos("src", range(10), ("cat/train", "cat/dev", "dog/train", "dog/dev", "dog/more"))
    only_splits, together = stops("images src -o out", "dog/more", commands=2)
    assert (sizes(only_splits), sizes(together)) == ({"train": 4, "dev": 4}, {"train": 10})


def test_splits_in_the_names_of_files():
    for number in range(6):
        save(
            f"src/{('cat', 'dog')[number % 2]}/{('train', 'test')[number > 3]}_{number}.jpg",
            photo(number),
        )
    builds("images src -o out")
    assert sizes() == {"train": 4, "test": 2}


def test_splits_in_the_folders_of_a_shard():
    save_shard("src/000.tar", range(4), "train/{}")
    save_shard("src/001.tar", range(4, 6), "dev/{}")
    builds("images src -o out")
    assert sizes() == {"train": 4, "dev": 2}


def test_a_series_of_shards_with_another_name_is_not_trained_on():
    save_shard("src/train-000.tar", range(4))
    save_shard("src/query-000.tar", range(4, 6))
    builds("images src -o out")
    assert sizes() == {"train": 4, "query": 2}


def test_a_readme_from_the_hub_says_which_folders_are_which_split():
    save_photos("src/2021", range(4))
    save_photos("src/2022", range(4, 6), ("dog",))
    save("src/logo.png", photo(9))
    files = "[{split: train, path: 2021/**}, {split: ood.later, path: 2022/**}]"
    save("src/README.md", f"---\nconfigs:\n- config_name: default\n  data_files: {files}\n---\n")
    builds("images src -o out")
    assert classes() == {"train": ["cat", "dog"], "ood_later": ["dog"]}


def test_unlabelled_pictures_beside_the_splits_are_a_split():
    save_photos("src/train", range(4))
    save_photos("src/test", range(4, 6))
    save_photos("src/unlabeled", range(6, 9), ())
    builds("images src -o out")
    assert sizes() == {"train": 4, "test": 2, "unlabeled": 3}


def test_a_test_folder_among_the_classes_stops():
    save_photos("src", range(4))
    save_photos("src/test", range(4, 6))
    left_out, *_ = stops("images src -o out", "To leave out test/")
    assert classes(left_out) == {"train": ["cat", "dog"]}
