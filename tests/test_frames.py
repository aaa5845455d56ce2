"""Data frames as plain columns."""

import subprocess
import sys

import pytest

from recordsmith._frames import frame_columns, is_frame

pd, pl, pa = map(pytest.importorskip, ["pandas", "polars", "pyarrow"])

COLUMNS = {"file": ["a.jpg", None, "c.jpg"], "age": [1.5, 2.0, None], "tags": [[1], [], [2, 3]]}


class OnlyArrow:
    def __arrow_c_stream__(self, requested_schema=None):
        return pa.table(COLUMNS).__arrow_c_stream__(requested_schema)


@pytest.mark.parametrize(
    "make", [pd.DataFrame, pl.DataFrame, pl.LazyFrame, pa.table, lambda _: OnlyArrow()]
)
def test_every_kind_of_frame_gives_the_same_columns(make):
    assert is_frame(make(COLUMNS))
    assert frame_columns(make(COLUMNS)) == COLUMNS


def test_a_single_column_is_no_frame():
    values = [pd.Series([1]), pl.Series([1]), pa.chunked_array([[1]]), COLUMNS, [1], "a.csv", None]
    assert not any(map(is_frame, values))


def test_all_that_pandas_calls_missing_is_none():
    frame = pd.DataFrame(
        {
            "whole": pd.array([7, None], "Int64"),
            "kind": pd.Categorical(["cat", None]),
            "day": pd.to_datetime([None, None]),
        }
    )
    columns = frame_columns(frame)
    assert columns == {"whole": [7, None], "kind": ["cat", None], "day": [None, None]}
    assert type(columns["whole"][0]) is int


@pytest.mark.parametrize(
    ("index", "expected"),
    [
        (pd.Index([9, 9]), {}),
        (pd.Index([9, 4], name="id"), {"id": [9, 4]}),
        (pd.Index(["p", "q"]), {"index": ["p", "q"]}),
        (pd.Index(["p", "q"], name="x"), {"x.1": ["p", "q"]}),
        (pd.MultiIndex.from_tuples([("p", 5), ("q", 3)], names=["who", None]), {"who": ["p", "q"]}),
    ],
)
def test_an_index_that_means_something_is_the_first_column(index, expected):
    columns = frame_columns(pd.DataFrame({"x": [1, 2]}, index=index))
    assert list(columns.items()) == [*expected.items(), ("x", [1, 2])]


def test_titles_become_distinct_texts():
    frame = pd.DataFrame([[1, 2, 3, 4, 5]], columns=["a", "a", "a.1", 0, "0"])
    assert frame_columns(frame) == {"a": [1], "a.2": [2], "a.1": [3], "0": [4], "0.1": [5]}
    levels = pd.MultiIndex.from_tuples([("box", "x"), ("file", "")])
    assert list(frame_columns(pd.DataFrame([[1, 2]], columns=levels))) == ["box/x", "file"]
    assert frame_columns(pa.table([[1], [2]], names=["a", "a"])) == {"a": [1], "a.1": [2]}


def test_asking_imports_no_library():
    code = (
        "import sys; from recordsmith._frames import is_frame; is_frame([]);"
        "assert not {'pandas', 'polars', 'pyarrow'} & set(sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
