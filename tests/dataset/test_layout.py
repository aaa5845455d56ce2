"""A `Layout` says what each key is, and turns payloads into `Sample`s."""

import pickle

import numpy as np
import pytest
from dataset import painted
from dataset.painted import BOX, PICTURE
from dataset.samples import encoded, noise

import recordsmith as rs
from recordsmith._dataset.records import layout_of
from recordsmith._sample.codecs import BadValueError
from recordsmith._sample.layout import Layout
from recordsmith._sample.schema import Feature

LABEL, TEXT = "image/class/label", "image/class/text"
FILE = Feature("bytes", (None, None, 3), "image")


def decoded(data):
    layout, payloads = layout_of(data._records), data._records.take(np.arange(len(data)))
    return layout, layout.decode(payloads)


def built(folder, records, **options):
    rs.build(rs.recipes.Custom(records, dict, version="1", **options), folder / "out", quiet=True)
    return rs.open(folder / "out")


def test_roles_go_before_names_and_a_full_schema_needs_no_records():
    schema = {
        "a_depth": Feature("bytes", (None, None, 3), "image", exact=True),
        PICTURE: FILE,  # The second picture has taken the name that the first gave up.
        "x": Feature("bytes", (None, None, 3), "image", role=PICTURE),
        "file_name": Feature("int64"),
        "n": Feature("bytes", role="image/filename"),
        "t": Feature("bytes", role=TEXT),
        "kind": Feature("int64", role=LABEL),
        "left": Feature("float", (None,), role=BOX[0]),
    }
    layout = Layout(schema, read_examples=lambda: pytest.fail("records were read"))
    assert [(key, how.exact) for key, how in layout.pictures.items()] == [
        ("x", False),
        (PICTURE, False),
        ("a_depth", True),
    ]
    assert (layout.name, layout.label, layout.text_of("kind")) == ("n", "kind", "t")
    assert layout.object_keys == {BOX[0]: "left"}


def test_another_writers_keys_are_found_from_the_records(tmp_path):
    grey = noise(1)[..., 0]
    record = {
        "a_mask": encoded(grey),
        "photo": encoded(noise(0)),
        "raw": grey.astype("<u2").tobytes(),
        "height": 32,
        "width": 40,
        "matrix": np.eye(3),
        "img_path": "a.png",
        "class_id": 4,
    }
    layout, (sample,) = decoded(painted.foreign(tmp_path, [record]))
    assert list(sample.pictures) == ["photo", "raw", "a_mask"]
    assert np.array_equal(sample.image, noise(0))
    assert sample.pictures["raw"].array.dtype == np.uint16
    assert np.array_equal(sample.pictures["raw"].array[..., 0], grey)
    assert (sample.name, sample.labels, sample.objects) == (b"a.png", [4], None)
    assert sample.fields.keys() == {"height", "width", "matrix"}
    assert pickle.loads(pickle.dumps(layout)).pictures == layout.pictures


def test_objects_are_in_pixels_and_the_class_map_is_grey(tmp_path):
    records = [*map(painted.record, (1, 2, 3)), {"id": 9, PICTURE: encoded(noise(0))}]
    _, (*samples, bare) = decoded(painted.foreign(tmp_path, records))
    for number, sample in enumerate(samples, 1):
        size, boxes = painted.rectangles(number)
        assert np.allclose(sample.objects.boxes, boxes, atol=1e-4)
        assert np.array_equal(sample.objects.mask(0), painted.masks_of(number)[0])
        assert sample.class_map.shape == size[::-1]
    assert (bare.objects, bare.class_map) == (None, None)


def test_lists_that_do_not_fit_are_refused_and_not_dropped(tmp_path):
    _, (sample,) = decoded(painted.foreign(tmp_path, [{**painted.record(2), painted.AREA: [1.0]}]))
    with pytest.raises(BadValueError) as error:
        _ = sample.objects
    assert error.value.key == painted.AREA


def test_an_array_keeps_its_type_and_may_be_changed_or_replaced(tmp_path):
    heights = np.linspace(-5, 900, 16 * 12, dtype="f4").reshape(16, 12)
    _, (sample,) = decoded(built(tmp_path, [{"terrain": heights}]))
    sample.image[0] = 0
    assert sample.image.dtype == np.float32
    assert np.array_equal(sample.image, np.vstack([np.zeros(12), heights[1:]]))
    sample.image = heights[:8]
    assert np.array_equal(sample.image, heights[:8])
    assert sample.pictures["terrain"].size == (12, 8)
    assert sample.record["terrain"] == heights.tobytes()


def test_a_key_that_ends_in_thousands_of_digits_is_no_level_of_a_pyramid(tmp_path):
    record = {"image_" + "9" * 5000: b"text"}
    assert list(painted.foreign(tmp_path, [record])) == [record]


@pytest.mark.parametrize(
    ("first", "second"), [("x", "after"), (PICTURE, "y"), ("z", "a"), ("after", PICTURE)]
)
@pytest.mark.parametrize("kind", ["photo", "exact"])
def test_renamed_pairs_load_as_they_do_under_their_own_names(tmp_path, first, second, kind):
    for name in "a", "b":
        (tmp_path / f"{name}.png").write_bytes(encoded(noise(ord(name))))
    (source := tmp_path / "pairs.csv").write_text("file,after\na.png,b.png\n")
    renames = {old: new for old, new in [(PICTURE, first), ("after", second)] if old != new}
    batches = []
    for out, rename in ("plain", {}), ("renamed", renames):
        recipe = rs.recipes.Images(source, picture_column="after", picture_kind=kind, rename=rename)
        rs.build(recipe, tmp_path / out, quiet=True)
        batches += rs.Loader(data := rs.open(tmp_path / out), 1, size=16, fit="random", flip=True)
    plain, renamed = batches
    assert list(layout_of(data._records).pictures) == [first, second]
    assert np.array_equal(renamed[first], plain[PICTURE])
    assert np.array_equal(renamed[second], plain["after"])
