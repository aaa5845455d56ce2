"""A `Layout` says what each key is, and turns payloads into `Sample`s and back."""

import hashlib
import pickle

import numpy as np
import pytest
from dataset import painted
from dataset.painted import BOX, CLASS_MAP, MASK, PICTURE
from dataset.samples import encoded, noise, pillow

import recordsmith as rs
from recordsmith._dataset.records import layout_of
from recordsmith._imaging.geometry import MIRRORED, Geometry
from recordsmith._sample.codecs import BadValueError
from recordsmith._sample.layout import Layout
from recordsmith._sample.schema import Feature

LABEL, TEXT = "image/class/label", "image/class/text"
FILE = Feature("bytes", (None, None, 3), "image")


def decoded(data):
    layout, payloads = layout_of(data._records), data._records.take(np.arange(len(data)))
    return layout, layout.decode(payloads)


def written(layout, samples, folder):
    """Store samples, and read them as any user would."""
    (folder / "again.tfrecord").write_bytes(layout.encode(samples).data.tobytes())
    return rs.open(folder / "again.tfrecord", decode=False)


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


@pytest.mark.parametrize("looked_at", [False, True])
def test_unchanged_samples_keep_their_bytes(tmp_path, looked_at):
    records = [
        {**painted.record(n), painted.TEXT: np.array(painted.COLOURS[:n])} for n in (1, 2, 3)
    ]
    data = painted.foreign(tmp_path, [*records, {"id": 9, PICTURE: encoded(noise(0))}])
    layout, samples = decoded(data)
    for number, sample in enumerate(samples[:3] if looked_at else (), 1):
        size, boxes = painted.rectangles(number)
        assert np.allclose(sample.objects.boxes, boxes, atol=1e-4)
        assert sample.class_map.array.shape == (*size[::-1], 1)
    assert layout.encode(samples).payloads.tolist() == list(data.payloads())


def test_moved_and_dropped_objects_are_stored(tmp_path):
    layout, samples = decoded(painted.foreign(tmp_path, [painted.record(3)] * 2))
    size, boxes = painted.rectangles(3)
    samples[0].objects = samples[0].objects.moved(Geometry.fitting(size, size, "crop", MIRRORED))
    samples[1].objects = samples[1].objects[:0]
    flipped, emptied = written(layout, samples, tmp_path)
    assert np.allclose(flipped[BOX[0]], 1 - boxes[:, 2] / size[0])
    mask = np.asarray(pillow(flipped[MASK][2], "L")).reshape(size[::-1])
    assert np.array_equal(mask, painted.masks_of(3)[2, :, ::-1])
    assert len(emptied[BOX[0]]) == len(emptied[MASK]) == 0
    assert emptied[CLASS_MAP] == painted.record(3)[CLASS_MAP]


def test_lists_that_do_not_fit_are_refused_and_not_dropped(tmp_path):
    _, (sample,) = decoded(painted.foreign(tmp_path, [{**painted.record(2), painted.AREA: [1.0]}]))
    with pytest.raises(BadValueError) as error:
        _ = sample.objects
    assert error.value.key == painted.AREA


def test_what_describes_a_new_picture_or_label_follows_it(tmp_path):
    facts = {"image/format": "jpeg", "image/height": 0, "image/key/sha256": "old"}
    records = [
        {PICTURE: encoded(noise(n, 20 + n, 20 + n), "JPEG"), LABEL: 0, TEXT: "cat", **facts}
        for n in range(2)
    ]
    layout, samples = decoded(
        built(tmp_path, records, pictures=[PICTURE], class_names=["cat", "dog"])
    )
    samples[0].image, samples[0].labels = noise(5), [1]
    new, old = written(layout, samples, tmp_path)
    assert np.array_equal(pillow(new[PICTURE]), noise(5))
    assert (new["image/format"], new["image/height"], new[LABEL], new[TEXT]) == (
        b"png",
        32,
        1,
        b"dog",
    )
    assert new["image/key/sha256"].decode() == hashlib.sha256(new[PICTURE]).hexdigest()
    assert (old["image/format"], old[TEXT]) == (b"jpeg", b"cat")
    samples[0].labels = [2]
    with pytest.raises(rs.Error, match="numbered up to 1"):
        layout.encode(samples)


def test_an_array_keeps_its_type_and_must_fit_the_schema(tmp_path):
    heights = np.linspace(-5, 900, 16 * 12, dtype="f4").reshape(16, 12)
    layout, (sample,) = decoded(built(tmp_path, [{"terrain": heights}]))
    sample.image = 2 * sample.image
    assert written(layout, [sample], tmp_path)[0]["terrain"] == (2 * heights).tobytes()
    sample.image = heights.astype(np.float64)
    with pytest.raises(rs.Error, match=r"'terrain'.*expected float32"):
        layout.encode([sample])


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
