"""Pictures of one patient, folder or photograph stay on one side, with no option."""

import json
import shutil
from collections import Counter, defaultdict
from pathlib import Path

import pytest
from defaults.cases import (
    NAME,
    TEXT,
    builds,
    column,
    photo,
    save,
    save_photos,
    save_table,
    stops,
)

import recordsmith as rs

DIVISIONS = ["--holdout validation=0.2", "--folds 5"]


def sides(group_of, out="out"):
    """Count the splits that each group is in, given the group of a file's name."""
    found = defaultdict(set)
    for split, names in column(NAME, out).items():
        for name in names:
            found[group_of(name)].add(split)
    return Counter(map(len, found.values()))


def number(name):
    return int(Path(name).name[:3])


def patient(name):
    return number(name) // 5


def sizes(out="out"):
    return {split: len(names) for split, names in column(NAME, out).items()}


def save_visits(template, count=100):
    """Each patient has five pictures, and patients take the two classes in turn."""
    for n in range(count):
        folder = template.format(kind=("ill", "well")[n // 5 % 2], patient=f"p{n // 5}", n=n)
        save(f"src/{folder}/{n:03}.jpg", photo(n))


def save_list(patient_of=lambda n: n // 5, title="patient_id", split_of=None, count=100):
    save_photos("src", range(count), classes=())
    rows = [(f"{n:03}.jpg", "ab"[n // 5 % 2], f"p{patient_of(n)}") for n in range(count)]
    if split_of:
        rows, title = [(*row, split_of(n)) for n, row in enumerate(rows)], f"{title},split"
    save_table("src/list.csv", f"image,label,{title}", rows)


@pytest.mark.parametrize("division", DIVISIONS)
@pytest.mark.parametrize(
    "template", ["{kind}/{patient}", "{kind}/{patient}/visit{n}", "{kind}/images/{patient}"]
)
def test_a_subfolder_of_a_class_is_a_group(template, division):
    save_visits(template)
    assert "100 pictures together in 20 groups" in builds(f"images src -o out {division}")
    assert sides(patient) == {1: 20}
    assert min(sizes().values()) == 20
    assert all(Counter(own)["ill"] == len(own) / 2 for own in column(TEXT).values())


def test_a_subfolder_in_two_classes_is_one_group():
    for n in range(100):
        save(f"src/{'ab'[n % 2]}/p{n // 5}/{n:03}.jpg", photo(n))
    builds("images src -o out --holdout validation=0.2")
    assert sides(patient) == {1: 20}


def test_the_folders_of_a_list_are_groups():
    save_visits("scans/{patient}")
    rows = [(p.relative_to("src").as_posix(), number(p) % 2) for p in Path("src").rglob("*.jpg")]
    save_table("src/list.csv", "path,label", rows)
    builds("images src/list.csv -o out --holdout validation=0.2")
    assert sides(patient) == {1: 20}


@pytest.mark.parametrize("template", ["{kind}", "{kind}/images", "{kind}/part_{half}", "{kind}/x"])
def test_folders_that_only_hold_pictures_are_no_groups(template):
    for n in range(40):
        save(f"src/{template.format(kind='ab'[n % 2], half=n // 20)}/{n:03}.jpg", photo(n))
    assert "together" not in builds("images src -o out --holdout validation=0.2")
    assert sizes() == {"train": 32, "validation": 8}


def test_group_from_takes_a_pattern_the_whole_folder_or_nothing():
    save_visits("{kind}/{patient}")
    builds("images src -o none --holdout validation=0.2 --group-from none")
    assert sides(patient, "none")[2] > 5
    builds("images src -o folder --holdout validation=0.2 --group-from folder")
    assert sides(patient, "folder") == {1: 20}
    builds('images src -o tens --holdout validation=0.2 --group-from "(..).[.]jpg"')
    assert sides(lambda name: number(name) // 10, "tens") == {1: 10}
    stops('images src -o out --holdout validation=0.2 --group-from "(x)"', "finds no group")


def test_roboflows_copies_of_one_photograph_are_a_group():
    for n in range(30):
        for turn in range(3):
            name = f"src/{'ab'[n % 2]}/{n:03}_jpg.rf.{n * 3 + turn:032x}.jpg"
            save(name, photo(n).rotate(15 * turn))
    builds("images src -o out --holdout validation=0.2")
    assert sides(number) == {1: 30} and sizes()["validation"] == 18


def test_signs_of_groups_are_joined():
    save_list()
    shutil.copy("src/000.jpg", "src/099.jpg")
    for seed in range(4):
        builds(f"images src/list.csv -o out --folds 5 --seed {seed} --overwrite")
        assert sides(lambda name: patient(name) % 19) == {1: 19}


@pytest.mark.parametrize(("division", "ways"), [("--holdout validation=0.1", 2), ("--folds 5", 2)])
def test_groups_too_few_for_the_shares_stop(division, ways):
    for n in range(60):
        save(f"src/{'ab'[n % 2]}/camera{n % 3}/{n:03}.jpg", photo(n))
    kept, ungrouped = stops(f"images src -o out {division}", "3 groups", commands=ways)
    assert sides(lambda name: number(name) % 3, kept) == {1: 3}
    assert min(sizes(ungrouped).values()) == (12 if "folds" in division else 6)


def test_a_printed_command_writes_as_the_build_was_asked_to():
    for n in range(60):
        save(f"src/{'ab'[n % 2]}/camera{n % 3}/{n:03}.jpg", photo(n))
    save("src/a/camera0/bad.jpg", b"")
    more = "--on-error skip --compression gzip --shards 2"
    for out in stops(f"images src -o out --holdout validation=0.1 {more}", commands=2):
        files = sorted(Path(out).glob("train-*"))
        assert [file.read_bytes()[:2] for file in files] == [b"\x1f\x8b"] * 2


def test_groups_that_leave_a_holdout_only_one_class_stop():
    for n in range(90):
        save(f"src/{'ab'[n % 2]}/breed{n % 6}/{n:03}.jpg", photo(n))
    for out in stops("images src -o out --holdout validation=0.2", "one class", commands=2):
        assert set(column(TEXT, out)["validation"]) == {"a", "b"}


def test_one_unbroken_video_is_not_divided():
    scene = photo(1, (900, 240))
    for n in range(60):
        save(f"src/frame_{n:04}.jpg", scene.crop((6 * n, 0, 6 * n + 320, 240)))
    stops("images src -o out --holdout validation=0.2", "1 group", "clips", commands=1)


def test_every_class_of_objects_stays_in_train_while_other_pictures_can_be_held_out(data):
    for seed in range(3):
        source = data / "annotated" / "coco"
        rs.build(rs.recipes.Detection(source, holdout={"held": 0.2}, seed=seed), str(seed))
        train, held = (
            [set(each["image/object/class/label"]) for each in rs.open(str(seed), split)]
            for split in ("train", "held")
        )
        assert len(held) == 3 and set().union(*held) <= set().union(*train)


def test_a_group_that_fits_the_share_is_chosen_over_a_larger_one():
    save_list(lambda n: (n >= 50) + (n >= 80))
    builds("images src/list.csv -o out --holdout validation=0.2")
    assert sorted(map(number, column(NAME)["validation"])) == list(range(80, 100))


@pytest.mark.parametrize("division", DIVISIONS)
def test_groups_that_would_take_a_class_out_of_train_stop(division):
    save_photos("src", range(100), classes=())
    rows = [(f"{n:03}.jpg", f"rare{n // 5}" if n < 40 else "common", n // 5) for n in range(100)]
    save_table("src/list.csv", "image,label,owner", rows)
    stops(f"images src/list.csv -o out {division} --group-column owner", "rare0", commands=1)


def test_a_small_class_of_one_group_stays_in_train():
    save_photos("src", range(100), classes=())
    rows = [(f"{n:03}.jpg", "rare" if n < 5 else "common", n // 5) for n in range(100)]
    save_table("src/list.csv", "image,label,owner", rows)
    for seed in range(8):
        line = f"images src/list.csv -o {seed} --holdout val=0.4 --group-column owner --seed {seed}"
        builds(line)
        assert column(TEXT, str(seed))["train"].count("rare") == 5


@pytest.mark.parametrize("more", ["", "--holdout validation=0.2"])
def test_the_sources_splits_may_not_cut_a_group_that_the_user_named(more):
    save_list(split_of=lambda n: "train" if n % 5 else "test")
    line = f"images src/list.csv -o out {more}"
    stops(f"{line} --group-column patient_id", "share 20 groups", commands=1)
    stops(f'{line} --group-from "(..).[.]jpg"', "share 10 groups", commands=1)
    assert "share 20 groups" in builds(line)


def test_no_patient_of_a_second_training_split_is_held_out():
    save_list(split_of=lambda n: "train_extra" if n < 60 and n % 5 == 0 else "train")
    builds("images src/list.csv -o out --holdout validation=0.2")
    held = set(map(patient, column(NAME)["validation"]))
    assert len(held) >= 3 and min(held) >= 12
    stops("images src/list.csv -o folds --folds 4", "train_extra", commands=1)


@pytest.mark.parametrize("first", ["", "--holdout test=0.2", "--compression gzip --shards 3"])
def test_repack_obeys_the_stored_groups(first):
    save_list(title="owner")
    builds(f"images src/list.csv -o first --group-column owner {first}")
    builds("repack first -o second --shuffle --shards 2")
    shutil.rmtree("second/.recordsmith")
    builds("repack second -o out --holdout validation=0.25")
    assert sides(patient) == {1: 20}
    builds("repack second -o loose --holdout validation=0.25 --group-column none")
    assert sides(patient, "loose")[2] > 5


def test_the_folders_of_merged_classes_are_no_groups():
    save_photos("src", range(120), classes="abcdef")
    builds("images src -o first")
    merges = " ".join(f"--relabel {name}=x" for name in "abcde")
    builds(f"repack first -o merged {merges}")
    for out, line in {"at_once": f"first {merges}", "later": "merged"}.items():
        builds(f"repack {line} -o {out} --holdout validation=0.5")
        assert sides(lambda name: name[0], out) == {2: 6}


def test_repack_finds_subfolders_only_where_no_build_has_ruled_on_them():
    save_visits("{kind}/{patient}")
    builds("images src -o first --group-from none")
    assert "together" not in builds("repack first -o loose --holdout validation=0.2")
    manifest = json.loads(Path("first/recordsmith.json").read_text())
    save("first/recordsmith.json", json.dumps(manifest | {"format": 2}))
    save_photos("more", range(100, 110), classes=("ill", "well"))
    builds("images more -o second")
    builds("repack first second -o joined")
    builds("repack joined -o out --holdout validation=0.2")
    assert sides(lambda name: Path(name).parent.name if number(name) < 100 else name) == {1: 30}


def test_sets_of_one_subfolder_each_are_groups_once_joined():
    for n in range(25):
        save(f"src{n // 5}/ill/p{n // 5}/{n:03}.jpg", photo(n))
    for n in range(5):
        builds(f"images src{n} -o set{n} --label-from top")
    builds("repack set0 set1 set2 set3 set4 -o out --holdout validation=0.2")
    assert sides(patient) == {1: 5}


def test_stored_groups_fit_their_records_after_skips_and_a_transform():
    save_list(title="owner")
    for n in range(0, 100, 7):
        save(f"src/{n:03}.jpg", b"")
    builds("images src/list.csv -o first --group-column owner --on-error skip --shards 3")

    def without_some(record):
        return None if number(record[NAME].decode()) % 11 == 0 else record

    rs.build(rs.recipes.Repack("first", transform=without_some), "second")
    builds("repack second -o out --holdout validation=0.25")
    assert sides(patient) == {1: 20}


def test_a_patient_in_two_joined_sets_is_one_group():
    save_list(title="owner")
    rows = Path("src/list.csv").read_text().splitlines()
    for name, own in ("a", rows[1::2]), ("b", rows[2::2]):
        save(f"src/{name}.csv", "\n".join([rows[0], *own]))
        builds(f"images src/{name}.csv -o {name} --group-column owner")
    builds("repack a b -o out --holdout validation=0.2")
    assert sides(patient) == {1: 20}


@pytest.mark.parametrize(("key", "option"), [("patient_id", ""), ("who", "--group-column who")])
def test_repack_groups_foreign_records_by_a_key(key, option):
    save_photos("src", range(100), classes=())
    with rs.Writer("train.tfrecord") as writer:
        for n, path in enumerate(sorted(Path("src").iterdir())):
            writer.write({"image": path.read_bytes(), NAME: path.name, key: n // 5, "label": n % 2})
    builds(f"repack train.tfrecord -o out --holdout validation=0.2 {option}")
    assert sides(patient) == {1: 20} and sizes()["validation"] == 20


def test_repack_stops_if_a_sets_groups_were_not_stored():
    save_list(title="owner")
    builds("images src/list.csv -o first --group-column owner")
    manifest = json.loads(Path("first/recordsmith.json").read_text())
    manifest["format"] = 2
    save("first/recordsmith.json", json.dumps(manifest))
    stops("repack first -o out --holdout validation=0.2", "--group-column owner")


def test_an_update_that_forgets_the_group_column_stops():
    save_list(title="owner")
    builds("images src/list.csv -o out --holdout validation=0.2 --group-column owner")
    stops("images src/list.csv -o out --holdout validation=0.2 --update", "--group-column is owner")


def test_an_update_that_joins_two_groups_stops():
    line = "images src/list.csv -o out --holdout validation=0.25 --group-column owner"
    save_list(lambda n: n, "owner", count=40)
    builds(line)
    before = column(NAME)
    save_list(lambda n: n // 4, "owner", count=40)
    anew, ungrouped = stops(f"{line} --update", "one group")
    assert sides(lambda name: number(name) // 4, anew) == {1: 10}
    assert ungrouped == "out" and column(NAME) == before


def test_our_holdouts_are_shuffled():
    save_photos("src", range(100), classes="abcd")
    builds("images src -o out --holdout test=0.4")
    builds("images src -o whole")
    builds("repack whole -o repacked --holdout test=0.4")
    for out in "out", "repacked":
        for half in "test[:50%]", "test[50%:]":
            assert {record[TEXT] for record in rs.open(out, half)} == {b"a", b"b", b"c", b"d"}
