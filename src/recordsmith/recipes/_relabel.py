"""Giving the labels in stored Examples other numbers."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np

from recordsmith._arrays import Spans
from recordsmith._dataset import classes
from recordsmith._dataset.file import RecordFile
from recordsmith._errors import Error
from recordsmith._tfrecord.decode import decode
from recordsmith._tfrecord.encode import encode_batch


@dataclass(frozen=True)
class Relabelling:
    keys: tuple[str, ...]
    table: tuple[int, ...]
    """Label `i` becomes `table[i]`."""

    @classmethod
    def needed_for(cls, file: RecordFile, united: Sequence[str]) -> Self | None:
        """Return how a file's labels must change to fit the `united` names, if they must."""
        if not (listing := file.listed) or classes.fits(listing.manifest.class_names, united):
            return None
        labels = {key: one for key, one in (listing.split.schema or {}).items() if one.label}
        schemas = (split.schema or {} for split in listing.manifest.splits.values())
        marked = any(feature.label for schema in schemas for feature in schema.values())
        if not marked or any(feature.encoding for feature in labels.values()):
            raise Error(
                f"{listing.folder} numbers its classes differently from an earlier source, and its "
                f"labels are {'one-hot' if marked else 'under no known key'}, so they cannot be "
                "renumbered. Repack it on its own."
            )
        numbers = {name: label for label, name in enumerate(united)}
        table = tuple(numbers[name] for name in listing.manifest.class_names)
        return cls(tuple(labels), table) if labels else None

    def apply(self, payloads: Spans) -> Spans:
        features, table = decode(payloads), np.array(self.table)
        for key in features.keys() & self.keys:
            labels = features[key].ints
            if (most := labels.max(initial=0)) >= len(table):
                raise Error(f"a record has the label {most}, for which its data set has no class")
            labels[labels >= 0] = table[labels[labels >= 0]]  # A negative label stands for none.
        columns = {key: parsed.lists(len(payloads)) for key, parsed in features.items()}
        return encode_batch(columns).payloads
