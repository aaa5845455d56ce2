"""Reading the pictures inside a Parquet file at random.

Parquet compresses many values together, so each row group is copied out once, when it is first
needed, as a file that starts with the offsets of its values.
"""

import os
import threading
from bisect import bisect_right
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from copy import copy as shallow_copy
from functools import partial
from pathlib import Path
from typing import Any, Self

import numpy as np
import xxhash

from recordsmith._arrays import Ints
from recordsmith._errors import Error, Translating, import_extra, os_errors
from recordsmith._storage.files import DiskFile, damaged, read_unchanged
from recordsmith._storage.remote import source_path
from recordsmith._storage.system import call_in_forked_child, read_range
from recordsmith._text import printable
from recordsmith._threads import Workers

_LARGE_GROUP_BYTES = 64 << 20
_AT_ONCE = 4
_BATCH_ROWS = 16


class _Turns:
    """Lets each row group be copied by one thread, a few at a time, and large ones alone.

    Arrow's allocator keeps memory for every thread that has used it, so only these few copy.
    """

    def __init__(self) -> None:
        self.reset()
        call_in_forked_child(self.reset)

    def reset(self) -> None:
        self.groups = [threading.Lock() for _ in range(64)]
        self.copiers, self.large = Workers(_AT_ONCE, "recordsmith-parquet"), threading.Lock()


_turns = _Turns()


def pyarrow_parquet(title: str) -> Any:
    return import_extra("pyarrow.parquet", "tables", f"reading {title}")


def parquet_errors(title: str) -> Translating:
    def translate(error: Exception) -> None:
        if not isinstance(error, Error | MemoryError):  # Arrow raises many kinds for damage.
            raise damaged(title, printable(str(error).strip().rstrip("."))[:200]) from None

    return Translating(translate)


class ParquetColumn:
    """A column of bytes, as an archive whose members are the rows."""

    def __init__(self, file: DiskFile, title: str, column: str, metadata: Any, scratch: Path):
        """`column` is the name of a binary column, or a path such as `image.bytes`."""
        self._file, self._title, self._column, self._scratch = file, title, column, scratch
        self._metadata, self.mtime = metadata, file.mtime
        self._name = xxhash.xxh3_64_hexdigest(ascii((file, column)).encode())
        groups = [metadata.row_group(number) for number in range(metadata.num_row_groups)]
        counts = [group.num_rows for group in groups]
        self._starts = np.cumsum([0, *counts]).tolist()
        # A column's own size would be closer, but asking for it aborts Python if it is damaged.
        self._bytes = [group.total_byte_size for group in groups]
        if self._starts[-1] != metadata.num_rows or min([0, *counts, *self._bytes]) < 0:
            raise damaged(title, "its footer contradicts itself")

    def first_value(self) -> bytes:
        """Read as far as the first row that has bytes, and return them, or none if no row has."""
        with os_errors(f"read {self._title}"):
            values = (value for group in range(len(self._bytes)) for value in self._values(group))
            return bytes(next(filter(len, values), b""))

    def sizes(self) -> list[int]:
        """Guess each row's size by the mean of its group, since reading them all takes long."""
        counts = np.diff(self._starts)
        return list(np.repeat(self._bytes // np.maximum(counts, 1), counts).astype(int).tolist())

    def paths(self) -> list[bytes]:
        return [self._file.path, os.fsencode(self._scratch)]

    def only(self, rows: Ints) -> Self:
        """Drop the file's footer, which can be large and can be read again."""
        lighter = shallow_copy(self)
        lighter._metadata = None
        return lighter

    def place(self, row: int) -> str:
        return f"row {row + 1} of {self._title}"

    def member(self, row: int) -> bytes:
        group = bisect_right(self._starts, row) - 1
        copy = os.fsencode(self._scratch / f"{self._name}-{group}")
        with os_errors(f"copy the pictures of {self._title} into {printable(str(self._scratch))}"):
            if not os.path.exists(copy):
                large = _turns.large if self._bytes[group] > _LARGE_GROUP_BYTES else nullcontext()
                with _turns.groups[hash(copy) % len(_turns.groups)]:
                    if not os.path.exists(copy):
                        with large:
                            _turns.copiers.submit(partial(self._copy, group, copy)).result()
            ends = read_range(copy, 8 * (row - self._starts[group]), 16)[0]
            start, stop = np.frombuffer(ends, np.int64).tolist()
            return read_range(copy, start, stop - start)[0]

    def _copy(self, group: int, copy: bytes) -> None:
        offsets = [8 * (self._starts[group + 1] - self._starts[group] + 1)]
        draft = copy + b"." + os.urandom(6).hex().encode()  # Other processes may copy it too.
        try:
            with open(draft, "wb") as file:
                file.seek(offsets[0])
                for value in self._values(group):
                    offsets.append(offsets[-1] + file.write(value))
                if 8 * len(offsets) != offsets[0]:
                    raise damaged(self._title, f"row group {group} has the wrong number of rows")
                file.seek(0)
                file.write(np.array(offsets, np.int64).tobytes())
            with suppress(FileExistsError):  # Windows keeps the copy that came first.
                os.rename(draft, copy)
        finally:
            with suppress(OSError):
                os.unlink(draft)

    def _values(self, group: int) -> Iterator[Any]:
        read_unchanged(self._file, 0, 0)
        library = pyarrow_parquet(self._title)
        options = {"buffer_size": 1 << 20, "pre_buffer": False, "page_checksum_verification": True}
        with (
            source_path(self._file.path).open("rb") as stored,
            parquet_errors(f"{self._title}, from row {self._starts[group] + 1},"),
        ):
            parquet = library.ParquetFile(stored, metadata=self._metadata, **options)
            batches = parquet.iter_batches(_BATCH_ROWS, [group], [self._column], use_threads=False)
            for batch in batches:
                values = batch.column(0)
                for value in values.flatten()[0] if values.type.num_fields else values:
                    yield value.as_buffer() if value.is_valid else b""
        read_unchanged(self._file, 0, 0)
