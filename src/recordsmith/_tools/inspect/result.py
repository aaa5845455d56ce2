"""What `inspect` returns. Each `Range` is the least and the greatest."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

from recordsmith._tools.inspect import page, text

Range = tuple[int, int]
RecordKind = Literal["example", "sequence_example", "array", "other"]


@dataclass(frozen=True)
class Images:
    """The picture files among a feature's values."""

    formats: Mapping[str, int]
    width: Range
    height: Range


@dataclass(frozen=True)
class FeatureSummary:
    kind: str | None
    """`bytes_list`, `float_list` or `int64_list`; `mixed`; or None if no record sets one."""
    records: int
    """How many have the key."""
    records_without_kind: int
    """How many of those set no kind; in a feature list, how many steps."""
    min_values: int
    max_values: int
    """In a record or, for a feature list, in a step."""
    min_steps: int | None
    max_steps: int | None
    value_range: tuple[float, float] | None
    """Of the finite numbers."""
    value_bytes: Range | None
    images: Images | None
    array: str | None
    """What the bytes decode to, such as "float32 28×28×1"."""


@dataclass(frozen=True)
class SplitSummary:
    records: int
    estimated: bool
    """Whether `records` is a guess from the sizes of foreign files, of which some were read."""
    files: int
    bytes: int
    compression: str
    """`none`, `gzip`, `zlib` or `mixed`."""
    compression_type: str | None
    """What TensorFlow must be told. None if that depends on the file."""
    kind: RecordKind
    examined: int
    """How many records the figures below come from: all, or a sample."""
    examined_files: int
    records_sha256: str | None
    """Of all payloads, joined in order. None for a sample."""
    payload_bytes: Range | None
    unparsed: int
    """Records that are no Examples, among others that are."""
    features: Mapping[str, FeatureSummary]
    """Of an Example, or the context of a SequenceExample."""
    feature_lists: Mapping[str, FeatureSummary]
    label: str | None
    """The key that `classes` counts."""
    classes: Mapping[int, int]
    shown: Mapping[int, Mapping[str, str]]
    """The records that were asked for, by number, with their values as text."""


@dataclass(frozen=True)
class Summary:
    path: str
    recipe: str | None
    options: Mapping[str, Any]
    class_names: tuple[str, ...]
    splits: Mapping[str, SplitSummary]
    notices: tuple[str, ...]

    def __str__(self) -> str:
        return text.render(self)

    def _repr_html_(self) -> str:
        return page.render(self, {})
