"""The figures that `inspect` finds."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

MinMax = tuple[int, int]
MinMedianMax = tuple[float, float, float]
RecordKind = Literal["example", "sequence_example", "array", "other"]
USUAL_MOST_OBJECTS = 100
"""By default, TensorFlow's detection pipelines keep no more objects of a picture."""


@dataclass(frozen=True)
class PictureFiles:
    """The picture files among a feature's values."""

    formats: Mapping[str, int]
    width: MinMax
    height: MinMax


@dataclass(frozen=True)
class FeatureSummary:
    kind: str | None
    """`bytes_list`, `float_list`, `int64_list`, `mixed`, or None if no record sets one."""
    records: int
    records_without_kind: int
    """The records, or in a feature list the steps, that set no kind."""
    min_values: int
    max_values: int
    """The fewest and the most values in a record or, for a feature list, in a step."""
    min_steps: int | None
    max_steps: int | None
    value_range: tuple[float, float] | None
    value_bytes: MinMax | None
    images: PictureFiles | None
    array: str | None
    """The array that the bytes decode to, such as "float32 28×28×1"."""


@dataclass(frozen=True)
class ClassCount:
    label: int | None
    name: str
    """Empty if neither the records nor a manifest name the class."""
    count: int


@dataclass(frozen=True)
class ObjectFigures:
    """The objects that are annotated in the examined records."""

    count: int
    label: str | None
    """The key of the objects' labels."""
    classes: tuple[ClassCount, ...]
    records_without: int
    records_over_100: int
    per_record: MinMedianMax
    sizes: Mapping[str, int]
    """The number of `small`, `medium` and `large` boxes, which part at 32² and 96² pixels."""
    width: MinMedianMax | None
    height: MinMedianMax | None
    """The width and height of the boxes, in pixels of the stored pictures."""


@dataclass(frozen=True)
class ClassMaps:
    examined: int
    """The number of class maps that were decoded."""
    classes: tuple[ClassCount, ...]
    """The pixels of each value in those maps."""


@dataclass(frozen=True)
class PixelStats:
    """Figures from the main picture of every record of a split."""

    key: str
    pictures: int
    unreadable: int
    """The number of records with no picture that decodes to the type and bands of the rest."""
    mean: tuple[float, ...]
    std: tuple[float, ...]
    """The mean and deviation of each channel, over all pixels. Without a `dtype`, white is 1."""
    width: MinMedianMax
    height: MinMedianMax
    commonest_sizes: Mapping[str, int]
    dtype: str | None = None
    """The type of deep pictures, whose mean and deviation are in the stored units."""
    not_finite: int = 0
    """The number of values that are NaN or infinite, which the figures leave out."""


@dataclass(frozen=True)
class Copy:
    split: str
    record: int
    name: str
    """The stored file name, which is empty if the records have none."""
    classes: tuple[str, ...]


@dataclass(frozen=True)
class DuplicateGroup:
    copies: tuple[Copy, ...]
    equal: bool
    """All copies have the same bytes. Otherwise some were resized or saved again."""
    across_splits: bool
    different_labels: bool


@dataclass(frozen=True)
class Duplicates:
    pictures: int
    unreadable: int
    groups: tuple[DuplicateGroup, ...]
    """Groups across splits come first, and then those under different labels."""


@dataclass(frozen=True)
class SplitSummary:
    records: int
    estimated: bool
    """`records` is a guess from the sizes of foreign files."""
    files: int
    bytes: int
    compression: str
    """`none`, `gzip`, `zlib` or `mixed`."""
    compression_type: str | None
    """What TensorFlow must be told, or None if the files differ."""
    kind: RecordKind
    examined: int
    """The number of records that the figures below come from."""
    examined_files: int
    records_sha256: str | None
    """The hash of all payloads, joined in order, or None if only some were examined."""
    payload_bytes: MinMax | None
    unparsed: int
    """The number of records that are not Examples, among others that are."""
    features: Mapping[str, FeatureSummary]
    """An Example's features, or a SequenceExample's context."""
    feature_lists: Mapping[str, FeatureSummary]
    label: str | None
    classes: Mapping[int, int]
    """The number of examined records that have each class."""
    shown: Mapping[int, Mapping[str, str]]
    """The records that were asked for, by number, with their values as text."""
    objects: ObjectFigures | None = None
    class_maps: ClassMaps | None = None
    stats: PixelStats | None = None
