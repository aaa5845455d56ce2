"""Small sources, and commands run on them in the current folder, for the tests of defaults."""

import io
import json
import re
from contextlib import redirect_stderr, redirect_stdout
from pathlib import Path
from unittest.mock import patch

import numpy as np
from PIL import Image
from support import words_of

import recordsmith as rs
from recordsmith import _cli

PICTURE, NAME = "image/encoded", "image/filename"
LABEL, TEXT = "image/class/label", "image/class/text"


def photo(number, size=(96, 64)):
    """A smooth picture that is like no other number's, at any size."""
    patches = np.random.default_rng(number).integers(0, 256, (6, 8, 3), np.uint8)
    return Image.fromarray(patches).resize(size, Image.Resampling.BICUBIC)


def save(path, content, **options):
    """Write text, bytes, pixels or a Pillow picture, and make its folder."""
    (path := Path(path)).parent.mkdir(parents=True, exist_ok=True)
    if isinstance(content, str | bytes):
        path.write_bytes(content.encode() if isinstance(content, str) else content)
    else:
        picture = Image.fromarray(content) if isinstance(content, np.ndarray) else content
        picture.save(path, **options)


def save_photos(folder, numbers, classes=("cat", "dog")):
    """Write `CLASS/NNN.jpg`, taking the classes in turn. With no classes, the folder is flat."""
    for number in numbers:
        own = classes[number % len(classes)] if classes else ""
        save(Path(folder, own, f"{number:03}.jpg"), photo(number))


def save_table(path, header, rows):
    save(path, "".join(f"{line}\n" for line in [header, *(",".join(map(str, r)) for r in rows)]))


def command(line):
    """Run `recordsmith LINE` in this process. Return its status, its output and its messages."""
    out, messages = io.StringIO(), io.StringIO()
    arguments = ["recordsmith", *words_of(line)]
    with patch("sys.argv", arguments), redirect_stdout(out), redirect_stderr(messages):
        return _cli._run(), out.getvalue(), messages.getvalue()


def builds(line):
    """Run `recordsmith build LINE`, which must succeed with no notice. Return its summary."""
    status, summary, messages = command(f"build {line}")
    assert (status, messages) == (0, "")
    return summary


def stops(line, *subjects, commands=None):
    """Run `recordsmith build LINE`, which must publish nothing and name each subject.

    Every command that it prints is run, and must succeed. Returns their output folders.
    """
    manifest = Path(_out_of(line), "recordsmith.json")
    before = manifest.exists() and manifest.read_bytes()
    status, _, message = command(f"build {line}")
    assert status == 1, message
    assert before == (manifest.exists() and manifest.read_bytes())
    assert all(subject in message for subject in subjects), message
    printed = re.findall(r"^  recordsmith (.+)$", message, re.MULTILINE)
    assert commands in (None, len(printed)), message
    for each in printed:
        status, _, messages = command(each)
        assert status == 0, (each, messages)
    return list(map(_out_of, printed))


def splits(out="out"):
    """Each split's records, undecoded."""
    names = json.loads(Path(out, "recordsmith.json").read_text())["splits"]
    return {name: list(rs.open(out, name, decode=False)) for name in names}


def column(key, out="out"):
    """Each split's values of one key, with bytes as text."""
    return {
        name: [_plain(record.get(key)) for record in records]
        for name, records in splits(out).items()
    }


def _plain(value):
    return value.decode() if isinstance(value, bytes) else value


def _out_of(line):
    words = words_of(line)
    return words[words.index("-o") + 1]
