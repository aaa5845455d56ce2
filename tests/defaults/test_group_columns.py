"""A list's column of patients, lesions or videos keeps their pictures on one side."""

import pytest
from defaults.cases import NAME, TEXT, builds, column, save_photos, save_table, stops

COUNT = 60
HOLDOUT = "images src/list.csv -o out --holdout validation=0.25"


def write(**columns):
    """Each column is a function of the picture's number."""
    save_photos("src", range(COUNT), classes=())
    rows = [(f"{n:03}.jpg", *(cell(n) for cell in columns.values())) for n in range(COUNT)]
    save_table("src/list.csv", ",".join(["image", *columns]), rows)


def shared(group, out="out"):
    """The groups that train and validation both have."""
    own = {s: {group(int(name[:3])) for name in names} for s, names in column(NAME, out).items()}
    assert own["validation"]
    return own["train"] & own["validation"]


def label(n):
    return n // 5 % 2


def patient(n):
    return f"p{n // 5}"


@pytest.mark.parametrize(
    "title",
    ["patient_id", "Patient ID", "anon_patient_id", "lesion", "study", "video", "video_file"],
)
def test_a_column_whose_values_repeat_is_the_group(title):
    write(label=label, **{title: patient})
    assert title in builds(HOLDOUT)
    assert not shared(patient)


@pytest.mark.parametrize("more", ["", "--group-column none"])
def test_a_list_that_agrees_with_class_folders_gives_their_groups(more):
    for n in range(COUNT):
        save_photos(f"src/{label(n)}", [n], classes=())
    rows = [(f"{n:03}.jpg", label(n), patient(n)) for n in range(COUNT)]
    save_table("src/data.csv", "image,label,patient_id", rows)
    builds(f"images src -o out --holdout validation=0.25 {more}")
    train, held = ({patient(int(n[2:5])) for n in own} for own in column(NAME).values())
    assert train.isdisjoint(held) == (not more)


def test_groups_are_stored_without_a_holdout():
    write(label=label, patient=patient)
    builds("images src/list.csv -o first")
    builds("repack first -o out --holdout validation=0.25")
    assert not shared(patient)


def test_a_list_for_each_split_has_groups():
    write(label=label, patient=patient)
    save_photos("src", [90, 91], classes=())
    save_table("src/test.csv", "image,patient", [("090.jpg", "q"), ("091.jpg", "q")])
    line = "images train=src/list.csv test=src/test.csv -o out --holdout validation=0.25"
    assert "patient" in builds(line)
    assert not shared(patient)
    assert column(TEXT)["test"] == [None, None]


@pytest.mark.parametrize(
    "others",
    [
        {"lesion_id": lambda n: f"l{n // 5}_{n % 5 // 3}", "study": lambda n: f"s{n // 5}_{n % 2}"},
        {"lesion": lambda n: n % 5 // 2 + 1},  # Numbered within each patient.
        {"study": lambda n: "abc"[n // 20]},  # Cohorts.
    ],
)
def test_the_patient_goes_before_other_columns(others):
    write(**others, label=label, patient_id=patient)
    builds(HOLDOUT)
    assert not shared(patient)


def test_a_video_goes_before_its_clips_and_its_counter():
    write(label=label, clip=lambda n: f"c{n // 5}{n % 2}", seq=lambda n: n % 5, video=patient)
    builds(HOLDOUT)
    assert not shared(patient)


def test_a_lesion_is_kept_whole_where_the_patient_is_unknown():
    write(
        label=label,
        patient_id=lambda n: patient(n) if n < 30 else ("NA", "", "-1")[n % 3],
        lesion_id=lambda n: f"l{n // 5}" if n >= 30 else f"m{n}",
    )
    builds(HOLDOUT)
    assert not shared(patient)


def test_a_number_is_one_group_however_pandas_spelled_it():
    write(label=label, patient=lambda n: f"{n // 5}" + ".0" * (n % 2))
    builds(HOLDOUT)
    assert not shared(patient)


@pytest.mark.parametrize(
    "columns",
    [
        {"lesion": lambda n: ("nevus", "melanoma")[n % 2]},
        {"label": lambda n: n % 3, "subject": lambda n: "xyz"[n % 3]},
        {"label": lambda n: n % 2, "study": lambda n: "pilot" if n == 0 else "main"},
        {"label": lambda n: n % 2, "video": lambda n: n < 30},
    ],
)
def test_a_label_a_constant_or_a_flag_is_no_group(columns):
    write(**columns)
    builds(HOLDOUT)
    classes = column(TEXT)
    assert len(classes["validation"]) == 15
    assert set(classes["validation"]) == set(classes["train"]) != {None}


def test_a_lone_column_of_patients_is_no_label():
    write(patient_id=patient)
    builds(HOLDOUT)
    assert not shared(patient)
    assert set(column(TEXT)["train"]) == {None}


def test_a_lone_numbered_subject_may_be_either():
    write(subject=lambda n: f"s{n // 5}")
    labelled, grouped = stops(HOLDOUT, "subject", commands=2)
    assert len(set(column(TEXT, labelled)["validation"])) == 12
    assert not shared(patient, grouped)


def test_the_column_can_be_named_or_turned_off():
    write(label=label, patient=patient, farm=lambda n: n // 15)
    builds(f"{HOLDOUT} --group-column farm")
    assert not shared(lambda n: n // 15)
    builds(f"{HOLDOUT} --group-column none --overwrite")
    assert shared(patient)


def test_own_splits_that_cut_a_group_stop_only_if_the_user_named_it():
    write(label=label, patient=patient, split=lambda n: "train" if n % 5 else "test")
    stops("images src/list.csv -o out --group-column patient", "patient", commands=1)
    builds("images src/list.csv -o out")
