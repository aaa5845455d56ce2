"""How a split's ids relate to those of its source, against which predictions are scored."""

from collections.abc import Mapping
from dataclasses import dataclass, field

Id = int | str
"""A source's JSON may spell its ids as text, and then `"7"` is not `7`."""

OLDER = (
    "an earlier version built the data set, and did not keep the source's sizes and ids. Build "
    "it again with --update, and then repeat any repack with --overwrite."
)
SAME_IDS = "the split joins sources whose pictures have the same ids. Score each source alone."
OTHER_IDS = "the split joins sources that have other ids for their classes. Score each alone."


@dataclass(frozen=True)
class Origin:
    """What leads from a split back to its source, and no record holds."""

    class_ids: Mapping[str, Id | None] = field(default_factory=dict)
    """The source's id of each class, by name, or None if it has no such class.

    A class that is not listed has its label as its id.
    """
    text_ids: bool = False
    """The pictures' ids are text, even those that look like numbers."""
    id_scope: str = ""
    """The source's split within which the pictures' ids hold, if another one has them too."""
    lost: str = ""
    """Why nothing leads back, and what to do, in words for the user."""
