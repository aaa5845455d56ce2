"""What recordsmith needs of any storage."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import ClassVar, Protocol, Self

from recordsmith._arrays import Bytes, Data


class Sink(Protocol):
    """A file being written."""

    def write(self, data: Data) -> None: ...

    def sync(self) -> None:
        """Make what was written survive a power cut, where part of a file can."""

    def commit(self) -> None:
        """The file is whole: make it last."""

    def abandon(self) -> None:
        """Stop writing. Never raises."""


class StoragePath(ABC):
    """A file or folder, which need not exist. It holds nothing open, so it pickles and forks."""

    renames: ClassVar[bool]
    """Whether a file can be renamed at no cost, and continued after an interruption."""
    block: ClassVar[int]
    """How much is worth reading at once."""

    @abstractmethod
    def __truediv__(self, name: str) -> Self: ...

    @property
    @abstractmethod
    def parent(self) -> Self: ...

    @property
    @abstractmethod
    def name(self) -> str: ...

    def resolved(self) -> Self:
        """With links followed, so that two names of one place are equal."""
        return self

    def pinned(self) -> Self:
        """One whose reads fail once another file has taken this name, where that can be told."""
        return self

    def held(self) -> AbstractContextManager[Self]:
        """One whose many reads need not each open this file."""
        return nullcontext(self)

    @abstractmethod
    def size(self) -> int | None:
        """None unless this is a file."""

    @abstractmethod
    def children(self) -> dict[str, int | None]:
        """The size of each file in this folder, and None for each folder. Empty if it is none."""

    @abstractmethod
    def glob(self) -> list[Self]:
        """What this matches as a pattern, in order."""

    @abstractmethod
    def read(self, ranges: Sequence[tuple[int, int]]) -> Bytes:
        """The given (start, stop) ranges, joined. Short if the file is."""

    @abstractmethod
    def load(self) -> bytes | None:
        """All of a small file, or None if there is none."""

    @abstractmethod
    def save(self, data: bytes, durable: bool = False) -> None:
        """Write a small file, which appears whole or not at all."""

    @abstractmethod
    def create(self, keep: int = 0, expected: int = 0) -> Sink:
        """Write a file of about `expected` bytes, after the first `keep` that are there."""

    @abstractmethod
    def draft(self) -> Self:
        """Where to write unseen before a `move` here. Itself, if a file appears only when whole."""

    @abstractmethod
    def move(self, to: Self) -> None: ...

    @abstractmethod
    def delete(self, names: Iterable[str]) -> None:
        """Remove these files from this folder, if they are there, and folders that this empties."""

    @abstractmethod
    def clear(self) -> None:
        """Remove this folder with all that it holds."""

    @abstractmethod
    def sync(self) -> None:
        """Make the names in this folder survive a power cut."""

    @abstractmethod
    def free_bytes(self) -> float: ...

    @abstractmethod
    def lock(self, name: str) -> AbstractContextManager[None]:
        """Keep other builds out of this folder, through the file `name` in it."""
