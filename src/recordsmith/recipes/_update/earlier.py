"""The pictures of the data set that is being updated, and those that it once had."""

import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from recordsmith._arrays import Ints, Spans
from recordsmith._catalog.names import raw
from recordsmith._dataset import stamps
from recordsmith._dataset.fileset import FileSet
from recordsmith._dataset.locate import listed_splits
from recordsmith._dataset.manifest import Manifest
from recordsmith._dataset.stored import StoredRecords
from recordsmith._errors import Error
from recordsmith._imaging import Stored
from recordsmith._storage import StoragePath
from recordsmith._tfrecord.decode import decode

REMOVED = "removed.json"
"""This side file says where each removed picture was, in case it comes back."""
_BATCH_BYTES = 16 << 20


class Removed(NamedTuple):
    name: bytes
    content: int
    """This is the hash of the picture as it was stored."""
    split: str


@dataclass(frozen=True)
class RecordKeys:
    """The records have these keys, whatever `--rename` has made of them."""

    renamed: Mapping[str, str]
    second: str | None
    """The second picture of a pair has this key."""

    def __getitem__(self, key: str) -> str:
        return self.renamed.get(key, key)

    def pictures_in(self, payloads: Spans) -> list[list[Stored]]:
        """Return each record's picture, and its second one. Their sources' sizes are not known."""
        features = decode(payloads)
        columns = (
            features[self["image/encoded"]].strings.tolist(),
            map(bytes.decode, features[self["image/format"]].strings.tolist()),
            features[self["image/height"]].ints.tolist(),
            features[self["image/width"]].ints.tolist(),
        )
        rows = [[Stored(*values, (0, 0))] for values in zip(*columns, strict=True)]
        if self.second and (seconds := features.get(self[self.second])):
            for row, data in zip(seconds.rows.tolist(), seconds.strings.tolist(), strict=True):
                rows[row].append(Stored(data, "", 0, 0, (0, 0)))
        return rows


class EarlierRecords:
    """All records of a data set, numbered through its splits. The constructor reads them."""

    def __init__(
        self,
        root: StoragePath,
        manifest: Manifest,
        keys: RecordKeys,
        progress: Callable[[int], None],
    ) -> None:
        self.root, self.manifest, self.keys = root, manifest, keys
        self.names: list[bytes] = []
        self.labels: list[tuple[int, ...]] = []
        self.splits = [name for name, one in manifest.splits.items() for _ in range(one.records)]
        files = [file for each in listed_splits(root, manifest).values() for file in each]
        try:
            self.records = StoredRecords(FileSet(shown=str(root), files=files, splits={"": files}))
            for payloads in self.records.stream(0, None, bulk=True):
                self._add(payloads)
                progress(len(payloads))
            self.removed = _load_removed(root) if REMOVED in manifest.extras else []
        except Error as error:
            raise Error(
                f"{error}\n--update needs all of the data set, to know each picture's split. "
                "Restore it, or build anew with --overwrite."
            ) from None
        self.stamps = {name: stamps.load(root, split) for name, split in manifest.splits.items()}
        self.record_bytes = sum(file.size for file in files) / max(len(self.names), 1)

    def contents(self, rows: Sequence[int]) -> Iterator[int]:
        """Hash the pictures of these records, which are in rising order."""
        step = int(_BATCH_BYTES / self.record_bytes) + 1
        for at in range(0, len(rows), step):
            features = decode(self.records.take(np.array(rows[at : at + step])))
            yield from features[self.keys["image/encoded"]].strings.hashes().tolist()

    def stamped(self, split: str, wanted: Ints) -> np.ndarray:
        known = self.stamps[split]
        return np.zeros(len(wanted), bool) if known is None else np.isin(wanted, known)

    def _add(self, payloads: Spans) -> None:
        features = decode(payloads)
        self.names += features[self.keys["image/filename"]].strings.tolist()
        if not (labels := features.get(self.keys["image/class/label"])):
            self.labels += [()] * len(payloads)
        elif labels.all_have("int64", 1):
            self.labels += zip(labels.ints.tolist())
        else:
            self.labels += (tuple(each.tolist()) for each in labels.lists(len(payloads), "int64"))


def removed_file(removed: Sequence[Removed]) -> bytes:
    rows = [
        json.dumps([name.decode(errors="surrogateescape"), str(content), split])
        for name, content, split in sorted(set(removed))
    ]
    return ("[\n" + ",\n".join(rows) + "\n]\n").encode()


def _load_removed(root: StoragePath) -> list[Removed]:
    try:
        rows = json.loads((root / REMOVED).load() or b"")
        return [Removed(raw(name), int(content), str(split)) for name, content, split in rows]
    except (AttributeError, TypeError, ValueError):
        raise Error(f"{root / REMOVED} is missing or damaged; [] would do in its place") from None
