"""What a file's name and content say about splits, whatever program wrote it."""

import io
import math
import re
import zlib
from collections import defaultdict
from collections.abc import Iterable, Iterator
from contextlib import suppress
from functools import partial
from typing import Any

from recordsmith._catalog.annotated.documents import MAX_YAML_BYTES, Broken, parse_json, parse_yaml
from recordsmith._catalog.names import base, is_picture, is_table, parent, raw, stem, suffix, text
from recordsmith._catalog.splits import is_split_word, names_held_out, plain_splits, split_in
from recordsmith._catalog.tables import TableFile
from recordsmith._catalog.tables.text import read_cells
from recordsmith._catalog.tables.titles import is_label_title
from recordsmith._errors import Error
from recordsmith._storage.whole import MAX_SIDECAR_BYTES

Division = dict[bytes, list[bytes]]
"""The values that a file lists under each of its names for a split."""

TEXTS = (b".json", b".yaml", b".yml", b".txt", b".csv", b".tsv")
BINARIES = (b".mat", b".pkl", b".pickle", b".npy", b".npz")
"""Such files are only searched for text, since loading one can run code."""

_SPLIT = re.compile(rb"(?:data(?:set)?)?splits?|partitions?|setids?")
_FOLDER_OF_SPLITS = re.compile(rb"(?:(?:data|train|val|test)[-_]?)*splits?", re.IGNORECASE)
_LIST = rb"(?:list|ids?|idxs?|inds?|index(?:es)?|indices|(?:file)?names|files|images|imgs|sets?)"
_ABOUT_A_RUN = re.compile(
    rb"logs?|results?|metrics?|history|pred(?:iction)?s?|scores?|stats|report|summary|config|cfg"
    rb"|args|params|readme|submission"
)
_OF_RECORDS = (b"recordsmith.json", b"dataset_info")
"""These list the shards of each split."""
_MENTIONS_HOLDING_OUT = re.compile(rb"val|test|dev|h[eo]ld|ood", re.IGNORECASE)
_FLAG_TITLE = re.compile(rb"[^\r\n]*\bis_?(?:train|val|test)", re.IGNORECASE)
_HELD_OUT_KEY = re.compile(rb"[\0-\x1f](?:test|val(?:id|idation)?)(?:_%b|[\0\x94qr])" % _LIST)
"""A key as pickles and MATLAB store it: after its length, and before padding or an opcode."""
_TOKEN = re.compile(rb"""[^\s,;:"'\[\]{}]+""")
_STORED_PICTURE = re.compile(rb"(?<![\w./-])[\w./-]+\.(?i:jpe?g|png|bmp|tiff?)")
_MAT_HEADER, _MAT_COMPRESSED = 128, b"\x0f\0\0\0"
_MOST_TITLE_ROWS = 2
_MOST_SECTIONS = 40
"""A list or mapping with more items is data, in which no further mapping to splits is sought."""


def is_about_a_run(name: bytes) -> bool:
    """Tell whether a file is named as a program's settings or output, like `split_log.txt`."""
    return base(name).startswith(_OF_RECORDS) or any(map(_ABOUT_A_RUN.fullmatch, _words(name)))


def is_named_as_splits(name: bytes) -> bool:
    """Tell whether a file is named like `setid.mat`, `splits/a.txt` or `test_ids.npy`."""
    if says_split(name) or lies_among_splits(name):
        return True
    if suffix(name) == b".mat":  # Labels and splits come together, as in `cars_test_annos.mat`.
        return names_held_out(base(name))
    words = [word for each in _words(name) if (word := re.sub(_LIST + b"$", b"", each))]
    return all(map(is_split_word, words)) and any(map(names_held_out, words))


def says_split(name: bytes) -> bool:
    """Tell whether a file's name has a word such as `split` or `partition`."""
    return any(map(_SPLIT.fullmatch, _words(name)))


def is_counterpart(name: bytes, other: bytes) -> bool:
    """Tell whether two names differ only in their splits, as `train.csv` and `val.csv` do."""
    differing = set(_words(name)) ^ set(_words(other))
    return suffix(name) == suffix(other) and all(map(is_split_word, differing))


def lies_among_splits(name: bytes) -> bool:
    """Tell whether a file's folder is named like `splits/`."""
    return bool(_FOLDER_OF_SPLITS.fullmatch(base(parent(name)[:-1])))


def has_split_field(name: bytes, content: bytes) -> bool:
    """Tell whether a table has a column such as `is_valid`, or a binary a key such as `test`."""
    if suffix(name) in BINARIES:
        return bool(_HELD_OUT_KEY.search(_inflated(content)))
    return is_table(name) and bool(_FLAG_TITLE.match(content))


def has_other_labels(name: bytes, content: bytes, classes: Iterable[bytes]) -> bool:
    """Tell whether a file is a table with a column of labels, which lacks some of these classes."""
    titles = _TOKEN.findall(content.partition(b"\n")[0]) if is_table(name) else []
    labelled = any(is_label_title(text(title)) for title in titles)
    own = set(_TOKEN.findall(b" ".join(classes)))
    return labelled and not (own and own <= tokens_in(name, content))


def tokens_in(name: bytes, content: bytes) -> set[bytes]:
    """Return the words of a text, or the names of pictures in a binary."""
    if suffix(name) in BINARIES:
        return set(_STORED_PICTURE.findall(_inflated(content)))
    return set(_TOKEN.findall(content))


def has_digit(value: bytes) -> bool:
    return bool(re.search(rb"\d", value))


def find_divisions(name: bytes, content: bytes) -> list[Division]:
    """Find each mapping from splits to lists, and each table with a split in every row.

    A file that cannot be parsed has none.
    """
    if not _MENTIONS_HOLDING_OUT.search(content):
        return []
    found: list[Division] = []
    if suffix(name) == b".json":
        with suppress(Broken):
            found += _divisions_in(parse_json(content, object))
    elif suffix(name) in (b".yaml", b".yml"):
        with suppress(Broken):
            if len(content) <= MAX_YAML_BYTES:
                found += _divisions_in(parse_yaml(content, None))
    else:
        count = len(list(filter(bytes.strip, content.splitlines())))
        for attempt in content, content.replace(b'"', b""):  # A quotation mark may be stray.
            with suppress(Error):
                rows = read_cells(TableFile("", "", partial(io.BytesIO, attempt)))
                found.append(_by_cells((list(map(raw, row.cells)) for row in rows), count))
                break
    return [division for division in found if any(map(names_held_out, division))]


def _words(name: bytes) -> list[bytes]:
    return [word.lower() for word in re.findall(rb"[A-Z]+(?![a-z])|[A-Z]?[a-z]+", stem(name))]


def _inflated(content: bytes) -> bytes:
    """Unpack the start of each variable that a MATLAB file has compressed."""
    parts, rest, room = [], memoryview(content)[_MAT_HEADER:], MAX_SIDECAR_BYTES
    with suppress(zlib.error):
        while rest[:4] == _MAT_COMPRESSED and room:
            end = 8 + int.from_bytes(rest[4:8], "little")
            parts.append(zlib.decompressobj().decompress(rest[8:end], -(-room // 4)))
            rest, room = rest[end:], room - len(parts[-1])
    return b"".join(parts) or content


def _divisions_in(document: Any) -> Iterator[Division]:
    for value in _containers(document, widest=_MOST_SECTIONS):
        if isinstance(value, list):
            yield _by_cells(map(_scalars, value), len(value))
            continue
        keys = {raw(str(key)): inner for key, inner in value.items()}
        if splits := sorted(plain_splits(filter(split_in, keys))):
            yield {key: values for key in splits if (values := _listed(keys[key]))}
        if len(splits) < 2:
            yield _by_cells(([key, *_scalars(inner)] for key, inner in keys.items()), len(keys))


def _by_cells(rows: Iterable[list[bytes]], count: int) -> Division:
    """Sort the rows' other cells by the one that names a split, if all rows but titles have one."""
    division: Division = defaultdict(list)
    without = 0
    for row in rows:
        splits = [cell for cell in row if cell.isalpha() and is_split_word(cell)]
        if len(splits) == 1:
            division[splits[0].lower()] += (cell for cell in row if cell != splits[0])
        elif (without := without + 1) > _MOST_TITLE_ROWS + count // 10:
            return {}
    return dict(division) if len(division) > 1 and 2 * without < count else {}


def _listed(value: Any) -> list[bytes]:
    """Return all that lies in lists within a value, and any keys that are pictures' names."""
    found: list[bytes] = []
    for inner in _containers(value):
        if isinstance(inner, list):
            found += _scalars(inner)
            found += (cell for row in inner if isinstance(row, dict) for cell in _scalars(row))
        else:
            found += filter(is_picture, (raw(str(key)) for key in inner))
    return found


def _scalars(value: Any) -> list[bytes]:
    """Return a text or number, or those that a list or mapping holds directly."""
    items = value.values() if isinstance(value, dict) else value
    items = items if isinstance(value, dict | list) else [value]
    return [raw(str(item)) for item in items if isinstance(item, str | int | float)]


def _containers(top: Any, widest: float = math.inf) -> Iterator[list[Any] | dict[Any, Any]]:
    """Yield a document's mappings and lists, but none within one of over `widest` items."""
    waiting, seen = [top], set()
    while waiting:
        value = waiting.pop()
        # YAML's aliases can repeat a value without end.
        if isinstance(value, dict | list) and id(value) not in seen:
            seen.add(id(value))
            yield value
            if len(value) <= widest:
                waiting += value.values() if isinstance(value, dict) else value
