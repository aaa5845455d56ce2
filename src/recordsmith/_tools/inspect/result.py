"""The figures that `inspect` finds. Each `Range` is the least and the greatest."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any, Literal

Range = tuple[int, int]
RecordKind = Literal["example", "sequence_example", "array", "other"]
Spread = tuple[float, float, float]
"""These are the least, the median and the greatest."""
USUAL_MOST_OBJECTS = 100
"""By default, TensorFlow's detection pipelines keep no more objects of a picture."""


@dataclass(frozen=True)
class Images:
    """The picture files among a feature's values."""

    formats: Mapping[str, int]
    width: Range
    height: Range


@dataclass(frozen=True)
class FeatureSummary:
    kind: str | None
    """It is `bytes_list`, `float_list`, `int64_list`, `mixed`, or None if no record sets one."""
    records: int
    records_without_kind: int
    """This many of those set no kind. In a feature list, it counts steps."""
    min_values: int
    max_values: int
    """These two count the values in a record or, for a feature list, in a step."""
    min_steps: int | None
    max_steps: int | None
    value_range: tuple[float, float] | None
    value_bytes: Range | None
    images: Images | None
    array: str | None
    """The bytes decode to this, such as "float32 28×28×1"."""


@dataclass(frozen=True)
class ClassCount:
    label: int | None
    name: str
    """It is empty if neither the records nor a manifest name the class."""
    count: int


@dataclass(frozen=True)
class Objects:
    """The objects that are annotated in the examined records."""

    count: int
    label: str | None
    """Their labels are under this key."""
    classes: tuple[ClassCount, ...]
    records_without: int
    records_over_100: int
    per_record: Spread
    sizes: Mapping[str, int]
    """So many boxes are `small`, `medium` and `large`, which part at 32² and 96² pixels."""
    width: Spread | None
    height: Spread | None
    """These two are of the boxes, in pixels of the stored pictures."""


@dataclass(frozen=True)
class ClassMaps:
    examined: int
    """This many class maps were decoded."""
    classes: tuple[ClassCount, ...]
    """They have so many pixels of each value."""


@dataclass(frozen=True)
class PixelStats:
    """These figures are from every record of a split."""

    key: str
    pictures: int
    unreadable: int
    """So many records have no picture that decodes."""
    mean: tuple[float, ...]
    std: tuple[float, ...]
    """These two have a number for each channel, over all pixels, where white is 1."""
    width: Spread
    height: Spread
    commonest_sizes: Mapping[str, int]


@dataclass(frozen=True)
class Copy:
    split: str
    record: int
    name: str
    """This is the stored file name, which is empty if the records have none."""
    classes: tuple[str, ...]


@dataclass(frozen=True)
class DuplicateGroup:
    copies: tuple[Copy, ...]
    equal: bool
    """All have the same bytes. Otherwise some were resized or saved again."""
    across_splits: bool
    different_labels: bool


@dataclass(frozen=True)
class Duplicates:
    pictures: int
    unreadable: int
    groups: tuple[DuplicateGroup, ...]
    """Those across splits come first, and then those under different labels."""


@dataclass(frozen=True)
class SplitSummary:
    records: int
    estimated: bool
    """If so, `records` is a guess from the sizes of foreign files."""
    files: int
    bytes: int
    compression: str
    """It is `none`, `gzip`, `zlib` or `mixed`."""
    compression_type: str | None
    """TensorFlow must be told this. It is None if the files differ."""
    kind: RecordKind
    examined: int
    """The figures below come from this many records."""
    examined_files: int
    records_sha256: str | None
    """This hashes all payloads, joined in order. It is None for a sample."""
    payload_bytes: Range | None
    unparsed: int
    """This many records are not Examples, among others that are."""
    features: Mapping[str, FeatureSummary]
    """For a SequenceExample, these are its context."""
    feature_lists: Mapping[str, FeatureSummary]
    label: str | None
    classes: Mapping[int, int]
    """So many of the examined records have each class."""
    shown: Mapping[int, Mapping[str, str]]
    """These are the records that were asked for, by number, with their values as text."""
    objects: Objects | None = None
    class_maps: ClassMaps | None = None
    stats: PixelStats | None = None


@dataclass(frozen=True)
class Findings:
    path: str
    recipe: str | None
    options: Mapping[str, Any]
    flags: tuple[str, ...]
    """These are the options that differ from their defaults, as they are typed."""
    class_names: tuple[str, ...]
    splits: Mapping[str, SplitSummary]
    notices: tuple[str, ...]
    duplicates: Duplicates | None = None
