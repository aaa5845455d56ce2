"""What is written under a record's pictures."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

from recordsmith._sample.keys import FILENAME, TEXT, label_key
from recordsmith._sample.schema import Schema
from recordsmith._text import printable
from recordsmith._tools.values import class_name, labels_in

_MOST_LABELS = 8
_LONGEST_TEXT, _LONGEST_NAME = 80, 120
_NAME_KEYS = (
    re.compile(r"(.*[/_])?(file_?name|(file|image|img)[/_]?(name|path))|path|file", re.IGNORECASE),
    re.compile(r"((image|img)[/_]?)?(source_)?id", re.IGNORECASE),
)
"""Other writers keep a file's name under such keys, the likeliest first."""


@dataclass(frozen=True)
class Captions:
    class_names: Sequence[str]
    renamed: Mapping[str, str]
    """A build gave these usual keys other names."""

    def labels(self, record: Mapping[str, Any], schema: Schema) -> str:
        """Give text such as "0: cat + 3: owl". The record's own texts serve if no names do."""
        key = label_key(schema)
        keys = [name for name, feature in schema.items() if feature.label] or filter(None, [key])
        labels = [label for name in keys for label in labels_in(record.get(name), schema[name])]
        texts = [] if self.class_names else self._class_texts(record, key)
        if len(texts) == len(labels):
            words = [f"{label}: {text}" for label, text in zip(labels, texts, strict=True)]
        else:
            words = [class_name(label, self.class_names) for label in labels] or texts
        words = words if len(words) <= _MOST_LABELS else list(dict.fromkeys(words))
        if not words:
            return "no label" if key in record else ""
        more = f" + {len(words) - _MOST_LABELS:,} more" if words[_MOST_LABELS:] else ""
        return " + ".join(words[:_MOST_LABELS]) + more

    def file_name(self, record: Mapping[str, Any]) -> str:
        """Give the name of the picture's file, or the end of a long one, or nothing."""
        alike = (key for pattern in _NAME_KEYS for key in record if pattern.fullmatch(key))
        for key in (self._key(FILENAME), *alike):
            if isinstance(value := record.get(key), bytes) and value:
                name = printable(value[-8 * _LONGEST_NAME :])
                return name if len(name) <= _LONGEST_NAME else f"...{name[-_LONGEST_NAME:]}"
        return ""

    def _class_texts(self, record: Mapping[str, Any], label: str | None) -> list[str]:
        beside = re.sub(r"label$", "text", label or "")
        value = record.get(self._key(TEXT), record.get(beside))
        texts = value if isinstance(value, list) else [value]
        return [printable(text[:_LONGEST_TEXT]) for text in texts if isinstance(text, bytes)]

    def _key(self, usual: str) -> str:
        return self.renamed.get(usual, usual)
