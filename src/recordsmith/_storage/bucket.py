"""Objects in S3, Google Cloud Storage or Azure, through obstore."""

import os
import posixpath
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field, replace
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any, Self

import numpy as np

from recordsmith._arrays import Bytes, Data
from recordsmith._errors import Error, UsageError, import_extra
from recordsmith._storage.connection import connect, reason
from recordsmith._storage.pace import Pace, pace_of
from recordsmith._storage.path import Sink, StoragePath
from recordsmith._text import printable

# S3 takes at most 10,000 parts, each but the last of 5 MiB or more. Aiming at half as many leaves
# room for a file twice the size that was expected.
_SMALLEST_PART, _PARTS = 8 << 20, 5_000
_LARGEST_COPY = 5 << 30
_NEAR_BYTES = 64 << 10
"""Ranges that lie this close are asked for as one."""


class VersionedSize(int):
    """An object's size, with the ETag that the same answer gave, or else its time."""

    version: str

    @classmethod
    def of(cls, entry: Mapping[str, Any]) -> Self:
        size = cls(entry["size"])
        # Some servers quote an ETag in a header, and not in a listing, where times are finer too.
        tag = entry["e_tag"] or str(int(entry["last_modified"].timestamp()))
        size.version = tag.strip('"')
        return size


@dataclass(frozen=True)
class BucketPath(StoragePath):
    bucket: str
    """The bucket's name with its scheme, as in "s3://photos"."""
    key: str
    version: str | None = field(default=None, compare=False)
    """An ETag. If one is set, reads fail once the object has another."""

    read_size = 8 << 20

    @classmethod
    def parse(cls, url: str) -> Self:
        scheme, _, rest = url.partition("://")
        bucket, _, key = rest.partition("/")
        if scheme not in ("s3", "gs", "az") or not re.fullmatch(r"[\w.-]+", bucket):
            # The address is not repeated: it may hold a password.
            raise UsageError(
                "expected a local path, or s3://, gs:// or az:// with a bucket's name. "
                "Credentials go in the environment."
            )
        return cls(f"{scheme}://{bucket}", key.strip("/"))

    def __str__(self) -> str:
        return printable(self.absolute)

    def __truediv__(self, name: str) -> Self:
        return type(self)(self.bucket, posixpath.join(self.key, name))

    @property
    def parent(self) -> Self:
        return type(self)(self.bucket, posixpath.dirname(self.key))

    @property
    def name(self) -> str:
        return posixpath.basename(self.key)

    @property
    def absolute(self) -> str:
        return f"{self.bucket}/{self.key}"

    @property
    def pace(self) -> Pace:
        return pace_of(self.bucket)

    def pinned(self, size: int | None, is_intact: Callable[[], bool] | None = None) -> Self:
        return replace(self, version=size.version) if isinstance(size, VersionedSize) else self

    def size(self) -> VersionedSize | None:
        """A store with real folders answers for one as it does for an empty object."""
        size = None
        with self._store("read") as store, suppress(FileNotFoundError):
            size = VersionedSize.of(store.head(self.key)) if self.key else None
        with suppress(Error):  # The reader of one file may have no right to list.
            if size == 0 and self.has_children():
                return None
        return size

    def has_children(self) -> bool:
        with self._store("list") as store:
            return bool(next(iter(store.list(self.key or None, chunk_size=1)), None))

    def children(self) -> dict[str, int | None]:
        return dict(self.objects())

    def objects(self) -> dict[str, VersionedSize | None]:
        with self._store("list") as store:
            listing = store.list_with_delimiter(self.key or None)  # follows every page
        folders = dict.fromkeys(map(posixpath.basename, listing["common_prefixes"]))
        # Consoles and Hadoop mark a folder with an empty object, which is no file.
        return folders | {
            name: VersionedSize.of(entry)
            for entry in listing["objects"]
            if entry["path"] != self.key
            for name in [posixpath.basename(entry["path"])]
            if entry["size"] or not (name in folders or name.endswith("_$folder$"))
        }

    def glob(self) -> list[Self]:
        found = [type(self)(self.bucket, "")]
        for part in self.key.split("/"):
            if part == "**":
                found = [below for folder in found for below in folder._and_all_below()]
                continue
            found = [
                folder / name
                for folder in found
                for name in (folder.children() if re.search(r"[*?[]", part) else [part])
                if fnmatchcase(name, part) and (part.startswith(".") or not name.startswith("."))
            ]
        return sorted(set(found), key=lambda path: os.fsencode(path.key))

    def _and_all_below(self) -> Iterator[Self]:
        """Yield this folder and the visible ones under it, as `**` matches them."""
        yield self
        for name, size in self.children().items():
            if size is None and not name.startswith("."):
                yield from (self / name)._and_all_below()

    def read(self, ranges: Sequence[tuple[int, int]]) -> Bytes:
        wanted = [(start, stop) for start, stop in ranges if start < stop]
        if not wanted:
            return np.empty(0, np.uint8)
        spans, places = [list(wanted[0])], []
        for start, stop in wanted:
            if not spans[-1][0] <= start <= spans[-1][1] + _NEAR_BYTES:
                spans.append([start, stop])
            spans[-1][1] = max(spans[-1][1], stop)
            places.append((len(spans) - 1, slice(start - spans[-1][0], stop - spans[-1][0])))
        parts = list(
            self.pace.map(lambda span: np.frombuffer(self._get(*span)[0], np.uint8), spans)
        )
        return np.concatenate([parts[span][within] for span, within in places])

    def fetch(self, start: int, stop: int) -> tuple[bytes, VersionedSize]:
        """Read one range, which is not empty, and tell which version of the object it is from."""
        data, size = self._get(start, stop)
        return bytes(data), size

    def _get(self, start: int, stop: int) -> tuple[Any, VersionedSize]:
        with self._store("read") as store:
            answer = store.get(self.key, options={"range": (start, stop)})
            size = VersionedSize.of(answer.meta)
            if self.version and size.version != self.version:
                raise Error(f"{self} was replaced while it was being read; open it again")
            return answer.bytes(), size

    def load(self) -> bytes | None:
        with self._store("read") as store, suppress(FileNotFoundError):
            return bytes(store.get(self.key).bytes())
        return None

    def save(self, data: bytes, durable: bool = False) -> None:
        with self._store("write") as store:
            store.put(self.key, data)

    def create(self, expected_size: int = 0) -> Sink:
        return _BucketSink(self, max(_SMALLEST_PART, expected_size // _PARTS))

    def move(self, to: Self) -> None:
        """Copy on the server or, where that is refused, by way of this machine."""
        if (size := self.size()) is None:
            raise Error(f"cannot move {self}: it is not there")
        with suppress(Error), to._store("write") as store:
            if size <= _LARGEST_COPY:
                store.rename(self.key, to.key)
                return
        sink = to.create(size)
        try:
            for start in range(0, size, self.read_size):
                sink.write(self.read([(start, min(start + self.read_size, size))]))
            sink.commit()
        finally:
            sink.abandon()
        self.parent.delete([self.name])

    def delete(self, names: Iterable[str]) -> None:
        for name in names:
            with self._store("delete in") as store, suppress(FileNotFoundError):
                store.delete((self / name).key)

    def clear(self) -> None:
        with self._store("delete") as store:
            if keys := [entry["path"] for page in store.list(self.key) for entry in page]:
                store.delete(keys)

    @contextmanager
    def _store(self, verb: str) -> Iterator[Any]:
        obstore = import_extra("obstore", "cloud", "object storage")
        if _first_user() != os.getpid():
            raise Error(
                f"cannot {verb} {self} in a forked process, where obstore would hang. "
                'Give the DataLoader multiprocessing_context="spawn".'
            )
        try:
            yield connect(self.bucket, writing=verb == "write")
        except (obstore.exceptions.BaseError, OSError, ValueError) as error:
            raise Error(f"cannot {verb} {self}: {reason(error, self.bucket, self.key)}") from None


@lru_cache(maxsize=1)
def _first_user() -> int:
    """Return the process that runs obstore's threads. A fork inherits this, but no threads."""
    return os.getpid()


class _BucketSink:
    def __init__(self, path: BucketPath, part: int) -> None:
        self._path = path
        with path._store("write") as store:
            obstore = import_extra("obstore", "cloud", "object storage")
            self._writer = obstore.open_writer(store, path.key, buffer_size=part, max_concurrency=3)

    def write(self, data: Data) -> None:
        with self._path._store("write"):
            # A copy: obstore's threads would otherwise hold on to a buffer that the caller reuses.
            self._writer.write(bytes(data))

    def sync(self) -> None:
        pass

    def commit(self) -> None:
        with self._path._store("write"):
            self._writer.close()
        self._writer = None

    def abandon(self) -> None:
        # Only leaving the writer's `with` block by an exception aborts the upload.
        if self._writer:
            with suppress(Exception):
                self._writer.__exit__(Error, Error(), None)
