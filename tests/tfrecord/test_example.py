"""What we write TensorFlow reads, and what it writes we read."""

import struct

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from support import examples, framed, payloads, values

import recordsmith as rs

INTS = st.integers(-(2**63), 2**63 - 1)
FLOATS = st.floats(width=32)
BYTES = st.binary(max_size=40) | st.integers(100, 70_000).map(bytes)
LISTS = st.one_of(*(st.lists(each, max_size=5) for each in (INTS, FLOATS, BYTES)))
RECORDS = st.lists(st.dictionaries(st.text(max_size=6), LISTS, max_size=5), min_size=1, max_size=4)
COMPRESSIONS = st.sampled_from(["", "GZIP", "ZLIB"])
EDGES = [{"größe/名": [-1, 2**63 - 1, -(2**63)], "": [b""], "n": [float("nan")], "none": []}, {}]


def comparable(record):
    """Lists whose NaNs are equal, and whose integers differ from their floats."""
    listed = {k: v.tolist() if isinstance(v, np.ndarray) else v for k, v in record.items()}
    return {k: list(map(repr, v if isinstance(v, list) else [v])) for k, v in listed.items()}


def tf_example(tf, record):
    message = tf.train.Example()
    message.features.SetInParent()
    for key, items in record.items():
        feature = message.features.feature[key]
        if items:
            kind = {int: "int64_list", float: "float_list", bytes: "bytes_list"}[type(items[0])]
            getattr(feature, kind).value.extend(items)
    return message


@pytest.fixture(scope="module")
def path(tmp_path_factory):
    return tmp_path_factory.mktemp("examples") / "a.tfrecord"


@given(RECORDS, COMPRESSIONS, st.booleans())
@example(EDGES, "", False)
@example(EDGES, "GZIP", True)
def test_tensorflow_reads_what_we_write(tf, path, records, compression, as_tuples):
    with rs.Writer(path, compression=compression) as writer:
        for record in records:
            writer.write({k: tuple(v) for k, v in record.items()} if as_tuples else record)
    found = examples(tf, path, compression=compression)
    assert list(map(comparable, found)) == list(map(comparable, records))


@given(RECORDS, COMPRESSIONS)
@example(EDGES, "ZLIB")
def test_we_read_what_tensorflow_writes(tf, path, records, compression):
    with tf.io.TFRecordWriter(str(path), compression) as writer:
        for record in records:
            writer.write(tf_example(tf, record).SerializeToString())
    data = rs.open(path)
    assert list(map(comparable, data)) == list(map(comparable, records))
    assert comparable(data[-1]) == comparable(records[-1])


@given(st.lists(st.tuples(*(st.none() | st.lists(e) for e in (INTS, FLOATS, BYTES))), max_size=5))
def test_a_batch_is_its_records(tf, path, rows):
    columns = {key: [row[n] for row in rows] for n, key in enumerate("ifb")}
    with rs.Writer(path) as writer:
        writer.write_batch(columns)
    wanted = [{k: v for k, v in zip("ifb", row, strict=True) if v is not None} for row in rows]
    assert list(map(comparable, examples(tf, path))) == list(map(comparable, wanted))


def test_bytes_equal_protobufs_with_features_sorted(tf, path):
    record = {"z": [1, 300, -2], "a": [b"x" * 200], "m": [0.5, 2.0]}
    with rs.Writer(path) as writer:
        writer.write(record)
    assert path.read_bytes() == framed(tf_example(tf, record).SerializeToString(deterministic=True))


def sized(number, *parts):
    content = b"".join(parts)
    return bytes([number << 3 | 2, len(content)]) + content


def entry(key, *features):
    return sized(1, sized(1, key), *(sized(2, feature) for feature in features))


ONE, TWO = sized(3, sized(1, b"\x01")), sized(3, sized(1, b"\x02"))
UNKNOWN = (
    b"\x78\x05" + b"\x79" + bytes(8) + b"\x7d" + bytes(4) + b"\x7b\x08\x01\x7c" + sized(9, b"?")
)
UNUSUAL = {
    "unpacked ints": sized(1, entry(b"a", sized(3, b"\x08\x05\x08\x06", sized(1, b"\x07")))),
    "unpacked floats": sized(1, entry(b"a", sized(2, b"\x0d" + struct.pack("<f", 1.5)))),
    "value before key": sized(1, sized(1, sized(2, ONE), sized(1, b"a"))),
    "no key": sized(1, sized(1, sized(2, ONE))),
    "no value": sized(1, sized(1, sized(1, b"a"))),
    "a key twice": sized(1, entry(b"a", ONE), entry(b"b", ONE), entry(b"a", TWO)),
    "features twice": sized(1, entry(b"a", ONE)) + sized(1, entry(b"b", TWO)),
    "a list twice": sized(1, entry(b"a", ONE + TWO)),
    "a value twice": sized(1, entry(b"a", ONE, TWO)),
    "two kinds": sized(1, entry(b"a", ONE + sized(1, sized(1, b"x")))),
    "unknown fields": UNKNOWN
    + sized(1, UNKNOWN, entry(b"a", UNKNOWN + sized(3, UNKNOWN, b"\x08\x01"))),
    "an unknown second field": sized(1, entry(b"a", ONE)) + sized(2, b"\xff"),
}


@pytest.mark.parametrize("payload", UNUSUAL.values(), ids=UNUSUAL)
def test_all_that_protobuf_allows_is_read(tf, path, payload):
    path.write_bytes(framed(payload))
    features = tf.train.Example.FromString(payload).features.feature
    assert features
    assert comparable(rs.open(path)[0]) == comparable({k: values(f) for k, f in features.items()})


USUAL = sized(1, entry(b"a", ONE))
HALF, WORD = sized(2, sized(1, struct.pack("<f", 0.5))), sized(1, sized(1, b"x"))
UNLIKE = UNUSUAL | {
    "another key": sized(1, entry(b"b", ONE)),
    "a longer key": sized(1, entry(b"ab", ONE)),
    "a further key": sized(1, entry(b"a", TWO), entry(b"b", ONE)),
    "two ints": sized(1, entry(b"a", sized(3, sized(1, b"\x03\x04")))),
    "ints in two parts": sized(1, entry(b"a", sized(3, sized(1, b"\x03"), sized(1, b"\x04")))),
    "no int": sized(1, entry(b"a", sized(3))),
    "a float": sized(1, entry(b"a", HALF)),
    "two floats": sized(1, entry(b"a", sized(2, sized(1, struct.pack("<2f", 1, 2))))),
    "a string": sized(1, entry(b"a", WORD)),
    "two strings": sized(1, entry(b"a", sized(1, sized(1, b"y"), sized(1, b"z")))),
}


@pytest.mark.parametrize("odd", UNLIKE.values(), ids=UNLIKE)
def test_a_record_among_others_that_are_alike_keeps_its_own_form(tf, path, odd):
    for usual in (USUAL, UNLIKE["a float"], UNLIKE["a string"], UNLIKE["no int"]):
        for records in ([usual] * 3 + [odd, usual], [odd] * 3 + [usual, odd]):
            path.write_bytes(framed(*records))
            assert list(map(comparable, rs.open(path))) == list(map(comparable, examples(tf, path)))


def test_numpy_values_are_flattened_into_the_list_of_their_kind(tf, path):
    with rs.Writer(path) as writer:
        writer.write(
            {"i": np.eye(2, dtype=np.uint8).T, "f": np.float64(0.5), "b": np.array([True])}
        )
        writer.write({"s": np.array(["é", "b"]), "mixed": [1, 0.5], "gone": None, "t": True})
        writer.write_batch({"m": np.arange(4).reshape(2, 2)[:, ::-1], "s": np.array(["x", "yy"])})
    assert examples(tf, path) == [
        {"i": [1, 0, 0, 1], "f": [0.5], "b": [1]},
        {"s": ["é".encode(), b"b"], "mixed": [1.0, 0.5], "t": [1]},
        {"m": [1, 0], "s": [b"x"]},
        {"m": [3, 2], "s": [b"yy"]},
    ]


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        (2**63, "64 bits"),
        ([-(2**63) - 1], "64 bits"),
        (np.array([2**63], np.uint64), "64 bits"),
        ({"a": 1}, "dict"),
        ([1, "a"], "int and str"),
        ([[1]], "list of list"),
        (np.ma.masked_equal([1, 2], 2), "mask"),
        (np.array([1j]), "complex128"),
        ("\udc80", "UTF-8"),
    ],
)
def test_a_value_that_cannot_be_stored_is_named_and_costs_no_other_record(path, value, cause):
    with rs.Writer(path) as writer:
        with pytest.raises(rs.Error, match=f"'odd'.*{cause}"):
            writer.write({"fine": 1, "odd": value})
        with pytest.raises(rs.Error, match=f"'odd'.*{cause}"):
            writer.write_batch({"fine": [1], "odd": [value]})
        writer.write(b"kept")
    assert payloads(path) == [b"kept"]


def test_an_empty_row_does_not_turn_integers_into_floats(tf, path):
    with rs.Writer(path) as writer:
        writer.write_batch({"ids": [np.array([16_777_217]), np.array([])]})
    assert examples(tf, path) == [{"ids": [16_777_217]}, {"ids": []}]
