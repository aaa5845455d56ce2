"""What the features of a record mean."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal

Kind = Literal["bytes", "float", "int64"]
Shape = tuple[int | None, ...]


@dataclass(frozen=True)
class Feature:
    """How one key is stored, and what a reader makes of it."""

    kind: Kind | None
    """The Example's list. None if no record sets one, or records disagree."""
    shape: Shape = ()
    """Of the decoded value, with None for an axis that varies. () is a scalar."""
    encoding: Literal["image", "raw", "tensor"] | None = None
    """What the one bytes value holds: a picture file, little-endian numbers, or a TensorProto."""
    dtype: str | None = None
    """NumPy's name for the numbers of a `raw` or `tensor` value."""
    label: bool = False
    """The value is one or more class numbers or, if `raw`, a one-hot vector."""
    optional: bool = False
    """Some records lack the key."""
    sequence: bool = False
    """A feature list of a SequenceExample: one value for each step."""


Schema = Mapping[str, Feature]
