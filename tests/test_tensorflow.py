import io
import json
import zlib
from itertools import pairwise

import numpy as np
import pytest
from PIL import Image
from support import payloads, symlink, values

import recordsmith as rs

tf = pytest.importorskip("tensorflow", reason="needs TensorFlow")

from recordsmith.tensorflow import load  # noqa: E402


def lists(tensor):
    """`RaggedTensor.to_list` runs an op for each row, which is slow."""
    if not isinstance(tensor, tf.RaggedTensor):
        return tensor.numpy().tolist()
    inner = lists(tensor.values)
    return [inner[start:stop] for start, stop in pairwise(tensor.row_splits.numpy())]


def records(dataset):
    def plain(value):
        return lists(value) if isinstance(value, tf.RaggedTensor) else value.numpy()

    return [tf.nest.map_structure(plain, record) for record in dataset]


def shapes(dataset):
    return {key: tuple(spec.shape) for key, spec in dataset.element_spec.items()}


def write(path, items, **options):
    with rs.Writer(path, **options) as writer:
        for item in items:
            writer.write(item)
    return path


def assert_equal_to_open(dataset, data):
    assert dataset.cardinality() == len(data) > 0
    for ours, theirs in zip(dataset.as_numpy_iterator(), data, strict=True):
        assert ours.keys() == theirs.keys()
        for key, value in theirs.items():
            np.testing.assert_array_equal(ours[key], value, key, strict=True)


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    root, random = tmp_path_factory.mktemp("photos"), np.random.default_rng(0)
    kinds = [("RGB", "jpg"), ("L", "jpg"), ("RGBA", "png"), ("P", "png")]
    for split in ("train", "validation"):
        for number, (mode, suffix) in enumerate(kinds):
            path = root / split / f"n0{number % 2}" / f"{number}.{suffix}"
            path.parent.mkdir(parents=True, exist_ok=True)
            pixels = random.integers(0, 256, (21 + number, 30, 3), np.uint8)
            Image.fromarray(pixels).convert(mode).save(path)
    return root


RECIPES = {
    "multimnist": (
        lambda _: rs.recipes.MultiMNIST("sample", per_digit=1),
        {"image": (36, 36, 1), "label": (2,)},
    ),
    "nosaic": (lambda _: rs.recipes.Nosaic("sample"), {"video": (20, 28, 28, 1), "label": ()}),
    "classwise": (
        lambda _: rs.recipes.Classwise("sample"),
        {"img": (28, 28, 1), "label": (10,), "height": ()},
    ),
    "pyramid": (
        lambda photos: rs.recipes.Pyramid(photos, max_size=128),
        {"image_4": (3, 4, 4), "image_128": (3, 128, 128)},
    ),
    "imagenet": (
        lambda photos: rs.recipes.ImageNet(photos),
        {"image/encoded": (None, None, 3), "image/class/label": ()},
    ),
    "images": (
        lambda photos: rs.recipes.Images(photos),
        {"image/encoded": (None, None, 3), "image/filename": ()},
    ),
}


@pytest.mark.parametrize("name", RECIPES)
def test_a_recipe_loads_as_it_opens_with_or_without_its_manifest(name, photos, tmp_path):
    recipe, expected = RECIPES[name]
    rs.build(recipe(photos), tmp_path / "out", splits=["train"], shards=2)
    data = rs.open(tmp_path / "out")
    (tmp_path / "bare").mkdir()
    for file in data._records.files:
        (tmp_path / "bare" / file.path.name).hardlink_to(file.path.path)
    for folder in ("out", "bare"):
        dataset = load(tmp_path / folder)
        assert expected.items() <= shapes(dataset).items()
        assert_equal_to_open(dataset, data)


def test_resized_pictures_batch_and_the_graph_holds_no_python(photos, tmp_path):
    rs.build(rs.recipes.Images(photos, resize="16x12"), tmp_path)
    dataset = load(tmp_path, "validation")
    assert shapes(dataset)["image/encoded"] == (12, 16, 3)
    assert next(iter(dataset.batch(4)))["image/encoded"].shape == (4, 12, 16, 3)
    graph = tf.compat.v1.GraphDef.FromString(dataset._as_serialized_graph().numpy())
    ops = {node.op for node in graph.node}
    ops |= {node.op for function in graph.library.function for node in function.node_def}
    assert "DecodeImage" in ops
    assert not [op for op in ops if "PyFunc" in op or "Generator" in op]


def test_without_decoding_pictures_are_the_files_bytes(photos, tmp_path):
    rs.build(rs.recipes.Images(photos), tmp_path)
    found = records(load(tmp_path, "validation", decode=False))
    assert len(found) == 4
    for record in found:
        assert record["image/encoded"] == (photos / record["image/filename"].decode()).read_bytes()


def test_every_kind_of_picture_has_the_same_pixels_as_in_open(data, tmp_path):
    source = tmp_path / "source"
    source.mkdir()
    for kind in ("pngsuite", "exif_orientation", "gif"):
        for number, path in enumerate(sorted((data / "formats" / kind).rglob("*.*"))):
            symlink(source / f"{kind}{number}{path.suffix}", path)
    rs.build(rs.recipes.Images(source, label_column="none"), tmp_path / "out", on_error="skip")
    assert_equal_to_open(load(tmp_path / "out"), rs.open(tmp_path / "out"))


@pytest.mark.parametrize("compression", ["none", "gzip", "zlib"])
def test_slices_cross_shards_in_the_stored_order(compression, tmp_path):
    recipe = rs.recipes.Custom({"train": range(2000), "test": range(5)}, lambda n: {"id": n})
    rs.build(recipe, tmp_path, shards=3, compression=compression)
    for text, rows in {
        "": slice(None),
        "[:700]": slice(700),
        "[600:1400]": slice(600, 1400),
        "[-5:]": slice(-5, None),
        "[1990:9000]": slice(1990, None),
        "[9:3]": slice(0),
    }.items():
        dataset, expected = load(tmp_path, "train" + text), list(range(2000)[rows])
        assert dataset.cardinality() == len(expected)
        assert [n for batch in records(dataset.batch(999)) for n in batch["id"]] == expected


def test_custom_arrays_come_back_with_their_type_and_shape(tmp_path):
    types = "bool int8 int16 int32 int64 uint8 uint16 uint32 uint64 float16 float32 float64"

    def to_record(n):
        numbers = np.arange(6).reshape(2, 3) - n
        return {
            **{name: numbers.astype(name) for name in types.split()},
            "complex": numbers * (1 + 2j),
            "big-endian": numbers.astype(">i4"),
            "scalar": np.array(n / 3),
            "none": np.zeros((0, 2), np.int16),
            "boxes": np.full((n, 4), n, np.float32),
            "tokens": np.arange(n, dtype=np.uint32),
        }

    rs.build(rs.recipes.Custom({"train": range(4)}, to_record), tmp_path)
    dataset = load(tmp_path)
    assert shapes(dataset)["boxes"] == (None, 4)
    assert shapes(dataset)["uint64"] == (2, 3)
    assert shapes(dataset)["none"] == (0, 2)
    for n, record in zip(range(4), records(dataset), strict=True):
        for key, array in to_record(n).items():
            native = array.astype(array.dtype.newbyteorder("="))
            np.testing.assert_array_equal(record[key], native, key, strict=True)


def test_what_a_record_lacks_is_empty(tmp_path):
    items = [
        {"id": 0, "mask": np.eye(2, dtype=np.uint8), "score": 0.5, "day": np.array(3, "M8[D]")},
        {"id": 1, "words": ["a", "b"], "day": np.array(4, "M8[D]")},
    ]
    rs.build(rs.recipes.Custom({"train": items}, dict), tmp_path)
    dataset = load(tmp_path)
    assert shapes(dataset)["mask"] == (None, 2, 2)
    assert all(isinstance(spec, tf.TensorSpec) for spec in dataset.element_spec.values())
    assert [{key: one.tolist() for key, one in each.items()} for each in records(dataset)] == [
        {"id": 0, "mask": [[[1, 0], [0, 1]]], "score": [0.5], "words": [], "day": 3},
        {"id": 1, "mask": [], "score": [], "words": [b"a", b"b"], "day": 4},
    ]


def test_numbers_that_tensorflow_has_no_type_for_are_refused(tmp_path):
    if np.dtype(np.longdouble).itemsize != 16:
        pytest.skip("needs a 128-bit long double")
    items = [{"wide": np.ones(2, np.longdouble)}]
    rs.build(rs.recipes.Custom({"train": items}, dict), tmp_path)
    with pytest.raises(rs.Error, match="'wide' holds float128"):
        load(tmp_path)
    assert len(records(load(tmp_path, decode=False))[0]["wide"]) == 32


def test_records_beyond_the_sample_of_a_foreign_file_shape_the_result(tmp_path):
    picture = io.BytesIO()
    Image.new("RGB", (3, 2), (1, 2, 3)).save(picture, "png")
    usual = {"id": 1, "box": [1.0, 2.0], "image/encoded": picture.getvalue(), "pad": bytes(50_000)}
    last = {"id": 2, "box": [3.0], "late": "new", "pad": b""}
    path = write(tmp_path / "a.tfrecord", [usual] * 200 + [last])
    assert "late" not in rs.open(path)._records.schema
    dataset = load(path, "train[-2:]")
    assert shapes(dataset)["id"] == ()
    found = [
        {key: record[key].tolist() for key in ("box", "late", "image/encoded")}
        for record in records(dataset)
    ]
    assert found == [
        {"box": [1, 2], "late": [], "image/encoded": [[[[1, 2, 3]] * 3] * 2]},
        {"box": [3], "late": [b"new"], "image/encoded": []},
    ]


def test_each_foreign_file_has_its_own_compression(tmp_path):
    paths = [
        write(tmp_path / f"[{n}]*", [{"id": n}] * n, compression=kind)
        for n, kind in enumerate(["gzip", "zlib", "none", "gzip"])
    ]
    assert [record["id"] for record in records(load(paths))] == [1, 2, 2, 3, 3, 3]


def test_a_feature_list_may_share_its_name_with_a_context_feature(tmp_path):
    example = tf.train.SequenceExample()
    example.context.feature["x"].int64_list.value.append(7)
    for step in ([1.0], [], [2.0, 3.0]):
        example.feature_lists.feature_list["x"].feature.add().float_list.value.extend(step)
    path = write(tmp_path / "a.tfrecord", [example.SerializeToString()])
    assert records(load(path)) == [{"x": 7, "x/steps": [[1], [], [2, 3]]}]


def test_a_key_of_two_kinds_is_refused(tmp_path):
    path = write(tmp_path / "a.tfrecord", [{"x": 1}, {"x": 1.5}])
    with pytest.raises(rs.Error, match=r"a\.tfrecord: 'x' is float and int64"):
        load(path)


def test_a_second_zlib_stream_is_never_lost_in_silence(tmp_path):
    plain = write(tmp_path / "plain", [{"id": 1}]).read_bytes()
    (tmp_path / "joined").write_bytes(zlib.compress(plain) * 2)
    with pytest.raises((rs.Error, tf.errors.OpError)):
        records(load(tmp_path / "joined"))


def test_damage_is_an_error(tmp_path):
    rs.build(rs.recipes.Custom({"train": range(9)}, lambda n: {"pad": bytes(400_000)}), tmp_path)
    (path,) = tmp_path.glob("train*")
    content = bytearray(path.read_bytes())
    content[-100] ^= 1
    path.write_bytes(content)
    dataset = load(tmp_path)
    with pytest.raises(tf.errors.DataLossError):
        records(dataset)


def test_records_that_are_no_examples_are_bytes(tmp_path):
    path = write(tmp_path / "a.tfrecord", [b"\xff\xfe one", b"", b"two"])
    assert records(load(path)) == payloads(path)


def test_public_files_give_what_protobuf_parses(data):
    folder = data / "tfrecords"
    for name, expected in json.loads((folder / "expected.json").read_text()).items():
        compression = expected["compression"].upper().removeprefix("NONE")
        stored = records(tf.data.TFRecordDataset(str(folder / name), compression))
        dataset = load(folder / name)
        assert dataset.cardinality() == expected["records"] == len(stored), name
        if expected["kind"] == "other":
            assert records(dataset) == stored, name
            continue
        context = expected.get("features") or expected["context"]
        assert dataset.element_spec.keys() == {*context, *expected.get("feature_lists", ())}, name
        for key, facts in context.items():
            fixed = facts["min_values"] == facts["max_values"] > 0
            fixed = fixed and facts["records"] == expected["records"]
            assert dataset.element_spec[key].shape.is_fully_defined() == fixed, (name, key)
        (batch,) = records(dataset.ragged_batch(len(stored)))
        for row, payload in enumerate(stored):
            # An Example's features have the field number of a SequenceExample's context.
            example = tf.train.SequenceExample.FromString(payload)
            for key in context:
                value = batch[key][row]
                found = (
                    value if isinstance(value, list) else batch[key][row : row + 1].ravel().tolist()
                )
                # As text, since NaN equals nothing.
                assert repr(found) == repr(values(example.context.feature[key])), (name, key)
            for key, steps in example.feature_lists.feature_list.items():
                assert batch[key][row] == list(map(values, steps.feature)), name


@pytest.mark.parametrize(("files", "workers"), [(1, 2), (2, 5), (64, 3)])
def test_auto_sharding_gives_each_record_to_one_worker(tmp_path, files, workers):
    recipe = rs.recipes.Custom({"train": range(3000)}, lambda n: {"n": n})
    rs.build(recipe, tmp_path, shards=files)
    dataset = load(tmp_path, "train[10:]").shuffle(100).batch(32)
    shares = []
    for index in range(workers):
        # This is the op that `tf.distribute` applies on each worker.
        sharded = tf.raw_ops.AutoShardDataset(
            input_dataset=tf.data.experimental.to_variant(dataset),
            num_workers=workers,
            index=index,
            output_types=[tf.int64],
            output_shapes=[[None]],
        )
        batches = tf.data.experimental.from_variant(sharded, dataset.element_spec)
        shares.append(np.concatenate([batch["n"] for batch in batches]))
    assert sorted(np.concatenate(shares)) == list(range(10, 3000))
    assert min(map(len, shares)) > 0.9 * 2990 / workers


def test_declared_pictures_and_empty_lists_load(tmp_path):
    items = [{"p": np.full((2 + n, 5 - n, 3), n, np.uint8), "tags": []} for n in range(3)]
    rs.build(rs.recipes.Custom({"train": items}, dict, pictures="p"), tmp_path)
    for record, item in zip(load(tmp_path).as_numpy_iterator(), items, strict=True):
        np.testing.assert_array_equal(record["p"], item["p"], strict=True)
        assert not len(record["tags"])
