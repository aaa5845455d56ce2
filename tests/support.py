"""Ways to run the product and to read its output that do not go through the product."""

import json
import struct
import subprocess
import sys
from pathlib import Path

COMMAND = [sys.executable, "-m", "recordsmith"]


def run(*arguments, status=0, **options):
    """Run the command as a user would."""
    result = subprocess.run(
        [*COMMAND, *map(str, arguments)], capture_output=True, text=True, timeout=300, **options
    )
    assert "Traceback" not in result.stderr, result.stderr
    assert result.returncode == status, result.stderr
    return result


def payloads(*paths):
    """The records of uncompressed files."""
    found = []
    for path in paths:
        content, at = Path(path).read_bytes(), 0
        while at < len(content):
            (length,) = struct.unpack_from("<Q", content, at)
            found.append(content[at + 12 : at + 12 + length])
            at += length + 16
    return found


def values(feature):
    """Of a `tf.train.Feature`, as a list."""
    kind = feature.WhichOneof("kind")
    return list(getattr(feature, kind).value) if kind else []


def examples(tf, *paths, compression=""):
    """The records as TensorFlow reads and parses them: a list of values for each key."""
    records = tf.data.TFRecordDataset([str(path) for path in paths], compression)
    parsed = (tf.train.Example.FromString(record) for record in records.as_numpy_iterator())
    return [{key: values(one) for key, one in each.features.feature.items()} for each in parsed]


def contents(folder, hidden=False):
    """The bytes of each file, by relative name."""
    files = {path.relative_to(folder).as_posix(): path for path in Path(folder).rglob("*")}
    return {
        name: path.read_bytes()
        for name, path in files.items()
        if path.is_file() and (hidden or not name.startswith(".recordsmith"))
    }


def assert_expected_digests(shared, build, out):
    """Hold the files in `out` against the original script's output for that build."""
    for pattern, expected in json.loads((shared / "expected.json").read_text())["builds"][
        build
    ].items():
        order = ["--unordered"] if expected.get("unordered") else []
        tool = [sys.executable, shared / "tools/feature_digest.py", *order]
        printed = subprocess.check_output([*tool, *sorted(out.glob(pattern))], text=True)
        assert printed.split() == [str(expected["records"]), expected["digest"]], pattern
