"""Digits from CSV files of pixels."""

import numpy as np
import pytest
from support import contents, read_digits, run, save_digits

import recordsmith as rs
from recordsmith._formats.digits import open_digits

PIXELS = np.random.default_rng(0).integers(0, 256, (6, 12, 12), np.uint8)
LABELS = [3, 0, 1, 3, 12, 0]
FLAT = PIXELS.reshape(6, -1).tolist()
TITLES = [f"pixel{n}" for n in range(144)]
ROWS = [[label, *row] for label, row in zip(LABELS, FLAT, strict=True)]
TABLE = [["label", *TITLES], *ROWS]


def text(rows, separator=",", end="\n"):
    return "".join(separator.join(map(str, row)) + end for row in rows)


def save(path, rows):
    path.write_text(text(rows))
    return path


FORMS = {
    "header": text(TABLE),
    "no header": text(ROWS),
    "label last": text([*row[1:], row[0]] for row in TABLE),
    "another title": text([["letter", *TITLES], *ROWS]),
    "rows and columns": text([["y", *(f"{n // 12}x{n % 12}" for n in range(144))], *ROWS]),
    "numbers as titles": text([range(145), *ROWS]),
    "an index": text([n - 1 if n else "", *row] for n, row in enumerate(TABLE)),
    "sorted titles": text(zip(*sorted(zip(*TABLE, strict=True)), strict=True)),
    "a spreadsheet": "\ufeffMy digits, 2024\r\n\r\n" + text(TABLE, ";", ";\r\n") + ";;;\r\n",
    "quoted": text([f'"{cell}"' for cell in row] for row in TABLE),
    "savetxt": text(([f"{cell:.18e}" for cell in row] for row in ROWS), " "),
}


@pytest.mark.parametrize("form", FORMS)
def test_each_form_gives_the_same_digits(tmp_path, form):
    (tmp_path / "a.csv").write_bytes(FORMS[form].encode())
    digits = open_digits(tmp_path / "a.csv", pytest.fail).load("train")
    assert digits.labels.tolist() == LABELS and np.array_equal(digits.pixels, PIXELS)


@pytest.mark.parametrize(
    ("file", "split", "name"),
    [
        ("sign_mnist_test.csv", "test", "sign_mnist"),
        ("signsTest.CSV", "test", "signs"),
        ("latest.csv", "train", "latest"),
        ("train.csv", "train", "kaggle"),
    ],
)
def test_the_name_gives_the_split(tmp_path, file, split, name):
    (tmp_path / "kaggle").mkdir()
    source = open_digits(save(tmp_path / "kaggle" / file, TABLE), pytest.fail)
    assert (source.splits, source.name) == ((split,), name)


@pytest.mark.parametrize("other", ["train", "test"])
def test_validation_digits_are_a_split_of_their_own(tmp_path, other):
    save(tmp_path / "own_val.csv", TABLE[:3]), save(tmp_path / f"own_{other}.csv", TABLE)
    source = open_digits(tmp_path, pytest.fail)
    assert set(source.splits) == {"val", other} and source.name == "own"
    assert source.load("val").labels.tolist() == LABELS[:2]


def test_a_folder_builds_the_same_files_as_arrays(tmp_path):
    save(tmp_path / "own_train.csv", TABLE), save(tmp_path / "own_test.csv", ROWS)
    run("build", "classwise", tmp_path, "-o", tmp_path / "a")
    run(
        "build",
        "classwise",
        save_digits(tmp_path / "own.npz", PIXELS, LABELS),
        "-o",
        tmp_path / "b",
    )
    assert contents(tmp_path / "a") == contents(tmp_path / "b")


def test_mnist_is_known_in_this_form_too(data, tmp_path):
    pixels, labels = read_digits(data / "mnist", "test")
    file = save(tmp_path / "test.csv", np.column_stack([labels, pixels.reshape(-1, 784)]).tolist())
    source = open_digits(file, pytest.fail)
    assert source.name == "MNIST" and np.array_equal(source.load("test").pixels, pixels)


@pytest.mark.parametrize(
    "unlabelled",
    [[TITLES, *FLAT], FLAT, [["id", *TITLES], *([n, *row] for n, row in enumerate(FLAT))]],
    ids=["header", "no header", "ids"],
)
def test_a_competitions_other_files_are_left_out_with_notices(tmp_path, unlabelled):
    save(tmp_path / "train.csv", TABLE)
    save(tmp_path / "test.csv", unlabelled)
    save(tmp_path / "sample_submission.csv", [["ImageId", "Label"], [1, 0]])
    notices = []
    source = open_digits(tmp_path, notices.append)
    assert source.splits == ("train",) and source.load("train").labels.tolist() == LABELS
    for name in "test.csv", "sample_submission.csv":
        assert sum(name in notice for notice in notices) == 1
    with pytest.raises(rs.Error, match="144 pixels, but no label"):
        open_digits(tmp_path / "test.csv", pytest.fail)


def test_a_folder_with_a_doubtful_split_is_an_error(tmp_path):
    save(tmp_path / "a_train.csv", TABLE), save(tmp_path / "b_train.csv", TABLE)
    with pytest.raises(rs.Error, match=r"several files for train: a_train.csv, b_train.csv"):
        open_digits(tmp_path, pytest.fail)
    (tmp_path / "b_train.csv").write_text("<html>Sign in</html>")
    with pytest.raises(rs.Error, match=r"b_train.csv holds no rows of pixels"):
        open_digits(tmp_path, pytest.fail)


@pytest.mark.parametrize("cell", ["256", "-1", "0.5", "", "nan", "#N/A"])
@pytest.mark.parametrize("line", [1, 4])
def test_a_bad_cell_is_named(tmp_path, cell, line):
    rows = [list(row) for row in ROWS]
    rows[line - 1][9] = cell
    with pytest.raises(rs.Error, match=f"line {line}, column 10: a pixel .* not '{cell}'"):
        open_digits(save(tmp_path / "a.csv", rows), pytest.fail)


@pytest.mark.parametrize(
    ("rows", "message"),
    [
        ([*TABLE, [], ROWS[0][:50]], "line 9: the row has 50 cells, but the first has 145"),
        ([*TABLE, [*ROWS[0], 1]], "line 8: the row has 146 cells"),
        ([[1, 2], *ROWS], "line 1: expected a label and a square number"),
        ([*TABLE, ["cat", *FLAT[0]]], "line 8, column 1: a label"),
        ([[0, *row[1:], n] for n, row in enumerate(FLAT)], "labels may be in the last"),
        ([range(145), *([0, *row[1:], n] for n, row in enumerate(FLAT))], "may be in the last"),
        ([[int(n == 7), *FLAT[0][1:], n % 10] for n in range(200)], "labels may be in the last"),
        (TABLE[:1], "no rows"),
    ],
)
def test_a_bad_row_is_named(tmp_path, rows, message):
    with pytest.raises(rs.Error, match=message):
        open_digits(save(tmp_path / "a.csv", rows), pytest.fail)


def pictures_of(kind, count):
    noise = np.random.default_rng(1).integers(0, 256, (count, 6, 6))
    return {
        "noise": noise,
        "sparse": noise * (noise > 230),
        "two tones": noise // 128,
        "framed": np.pad(noise[:, 1:-1, 1:-1], [(0, 0), (1, 1), (1, 1)]),
    }[kind].reshape(count, -1)


@pytest.mark.parametrize("count", [30, 1000])
@pytest.mark.parametrize("kind", ["noise", "sparse", "two tones", "framed"])
def test_untitled_labels_are_read_first_and_refused_last(tmp_path, kind, count):
    pixels, labels = pictures_of(kind, count), np.arange(count) % 10
    first = save(tmp_path / "a.csv", np.column_stack([labels, pixels]))
    assert np.array_equal(open_digits(first, pytest.fail).load("train").labels, labels)
    with pytest.raises(rs.Error, match="labels may be in the last"):
        open_digits(save(tmp_path / "b.csv", np.column_stack([pixels, labels])), pytest.fail)


@pytest.mark.parametrize("count", [1, 2, 6, 200])
@pytest.mark.parametrize("name", ["mnist", "fashion-mnist"])
def test_few_rows_or_those_of_one_class_are_judged_too(data, tmp_path, name, count):
    pixels, labels = read_digits(data / name, "test")
    rows, eights = pixels[labels == 8][:count].reshape(count, -1), np.full(count, 8)
    first = save(tmp_path / "a.csv", np.column_stack([eights, rows]))
    assert np.array_equal(open_digits(first, pytest.fail).load("train").labels, eights)
    with pytest.raises(rs.Error, match="labels may be in the last"):
        open_digits(save(tmp_path / "b.csv", np.column_stack([rows, eights])), pytest.fail)
