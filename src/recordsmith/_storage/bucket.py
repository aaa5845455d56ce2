"""Objects in S3, Google Cloud Storage or Azure, through obstore."""

import os
import posixpath
import re
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from datetime import timedelta
from fnmatch import fnmatchcase
from functools import lru_cache
from typing import Any, Self

import numpy as np

from recordsmith._arrays import Bytes, Data
from recordsmith._errors import Error, UsageError, import_extra
from recordsmith._storage.path import Sink, StoragePath
from recordsmith._text import printable

# S3 takes at most 10,000 parts, each but the last of 5 MiB or more. Aiming at half as many leaves
# room for a file twice the size that was expected.
_SMALLEST_PART, _PARTS = 8 << 20, 5_000
_RETRIES = {
    "max_retries": 8,
    "retry_timeout": timedelta(seconds=60),
    "backoff": {"init_backoff": timedelta(seconds=0.2), "max_backoff": timedelta(seconds=4)},
}
_KEYS = "Check the keys and the region in the environment."


@dataclass(frozen=True)
class BucketPath(StoragePath):
    bucket: str
    """This includes the scheme, as in "s3://photos"."""
    key: str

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

    def size(self) -> int | None:
        with self._store("read") as store, suppress(FileNotFoundError):
            return int(store.head(self.key)["size"]) if self.key else None
        return None

    def children(self) -> dict[str, int | None]:
        with self._store("list") as store:
            listing = store.list_with_delimiter(self.key or None)  # follows every page
        folders = dict.fromkeys(map(posixpath.basename, listing["common_prefixes"]))
        return folders | {posixpath.basename(o["path"]): o["size"] for o in listing["objects"]}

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
                if fnmatchcase(name, part) and name.startswith(".") <= part.startswith(".")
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
        starts, ends = zip(*wanted, strict=True)
        with self._store("read") as store:
            parts = store.get_ranges(self.key, starts=starts, ends=ends, coalesce=64 << 10)
        return np.concatenate([np.frombuffer(part, np.uint8) for part in parts])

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
        with to._store("write") as store:
            store.rename(self.key, to.key)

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
        settings = [item for item in os.environ.items() if re.match("AWS|GOOGLE|AZURE", item[0])]
        try:
            yield _connect(self.bucket, frozenset(settings))
        except (obstore.exceptions.BaseError, OSError, ValueError) as error:
            raise Error(f"cannot {verb} {self}: {_reason(error)}") from None


@lru_cache(maxsize=1)
def _first_user() -> int:
    """Return the process that runs obstore's threads. A fork inherits this, but no threads."""
    return os.getpid()


@lru_cache(maxsize=16)
def _connect(bucket: str, settings: frozenset[tuple[str, str]]) -> Any:
    """obstore reads the environment itself; `settings` only tells when to connect anew."""
    stores = import_extra("obstore.store", "cloud", "object storage")
    return stores.from_url(bucket, retry_config=_RETRIES)


def _reason(error: Exception) -> str:
    """Explain an error in our own words, since a server's answer can quote the credentials."""
    text = str(error)
    code = re.search(r"<Code>(\w+)</Code>", text)
    status = re.search(r"status code: (\d{3})", text)
    said = code[1] if code else f"HTTP {status[1]}" if status else type(error).__name__
    if said in ("NoSuchBucket", "ContainerNotFound"):
        return "there is no such bucket"
    if isinstance(error, FileNotFoundError):
        return "it is not there"
    if (status and status[1] in ("401", "403")) or said.startswith(("Permission", "Unauth")):
        return f"access is denied ({said}). {_KEYS}"
    if code or status:
        return f"the server answered {said}"
    if "BadScheme" in text:
        return "the endpoint is not https. To allow that, set AWS_ALLOW_HTTP=true."
    if re.search(r"169\.254\.169\.254|[Cc]redential|[Tt]oken", text):
        return f"no credentials were found. {_KEYS}"
    if re.search(r"error sending request|timed out|HTTP error|body error", text):
        return "the server does not answer, even after retries"
    return f"the store could not be used ({said}). {_KEYS}"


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
