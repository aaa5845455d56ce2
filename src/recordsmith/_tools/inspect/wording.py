"""A summary's figures in words, for the terminal and the page alike."""

from collections.abc import Iterator, Sequence

from recordsmith._text import byte_size, counted, printable
from recordsmith._tools.inspect.result import FeatureSummary, Findings, SplitSummary
from recordsmith._tools.values import class_name

COLUMNS = ("feature", "type", "values", "present", "content")

_MOST_CLASSES = 24
_KINDS = {
    "example": "Examples",
    "sequence_example": "SequenceExamples",
    "other": "Records that are no Examples",
    "array": "Rows of int64 triples (partner, h, w)",
}


def origin(summary: Findings) -> str:
    if summary.recipe is None:
        return "no manifest"
    options = [
        f"{name}={value}"
        for name, value in summary.options.items()
        if value is not False and value not in (None, [], {})
        if value != list(summary.class_names)  # The classes have a table of their own.
    ]
    return printable(", ".join([f"recipe {summary.recipe}", *options]))


def size(split: SplitSummary) -> str:
    records = ("about " if split.estimated else "") + counted(split.records, "record")
    if not split.files:
        return records
    words = f"{records} in {counted(split.files, 'file')}, {byte_size(split.bytes)}"
    if split.compression_type is None:
        return f"{words}, of mixed compression, so TensorFlow cannot read them together"
    if split.compression_type:
        needed = f'TensorFlow needs compression_type="{split.compression_type}"'
        return f"{words}, {split.compression} ({needed})"
    return f"{words}, not compressed"


def basis(split: SplitSummary) -> Iterator[str]:
    """Say what the records are, and which of them the figures come from."""
    if not split.payload_bytes:
        return
    source = f"a sample of {counted(split.examined, 'record')}"
    if split.examined_files < split.files:
        source += f" in {split.examined_files:,} of the files"
    elif split.examined == split.records:
        source = "all records"
    yield f"{_KINDS[split.kind]}, {_bytes(*split.payload_bytes)} each. Figures are from {source}."
    if split.unparsed:
        yield f"Not parsed as Examples: {counted(split.unparsed, 'record')}."


def feature_rows(split: SplitSummary) -> list[tuple[str, ...]]:
    """Return the cells under `COLUMNS`."""
    return [
        (
            printable(key),
            (feature.kind or "none").removesuffix("_list"),
            _values(feature),
            "always" if feature.records == split.examined else f"in {feature.records:,}",
            _content(feature),
        )
        for key, feature in [*split.features.items(), *split.feature_lists.items()]
    ]


def balance(split: SplitSummary, names: Sequence[str]) -> tuple[str, list[tuple[str, int, str]]]:
    """Return a heading, and each class with its count and its share of the records.

    Of many classes, give the extremes.
    """
    counts, total = list(split.classes.items()), split.examined - split.unparsed
    heading = f"{counted(len(counts), 'class', 'classes')} in {printable(split.label or '')}"
    if split.examined < split.records:
        heading += ", in the sample"
    if (label := split.features.get(split.label or "")) and label.max_values > 1:
        heading += "; a record may have several"
    if len(counts) > _MOST_CLASSES:
        counts.sort(key=lambda entry: -entry[1])
        counts = counts[:5] + counts[-5:]
        heading += "; the 5 commonest and the 5 rarest"
    rows = [(printable(class_name(label, names)), n, f"{n / total:.1%}") for label, n in counts]
    return heading, rows


def _values(feature: FeatureSummary) -> str:
    values = _span(feature.min_values, feature.max_values)
    if feature.min_steps is None or feature.max_steps is None:
        return values
    return f"{_span(feature.min_steps, feature.max_steps)} steps of {values}"


def _content(feature: FeatureSummary) -> str:
    parts = []
    if images := feature.images:
        formats = [f"{count:,} {name.upper()}" for name, count in images.formats.items()]
        parts += [*formats, f"{_span(*images.width)} wide", f"{_span(*images.height)} high"]
    elif feature.array:
        parts.append(feature.array)
    elif feature.value_bytes:
        parts.append(_bytes(*feature.value_bytes))
    if feature.value_range:
        parts.append(_span(*feature.value_range))
    if feature.records_without_kind:
        parts.append(f"no kind in {feature.records_without_kind:,}")
    return ", ".join(parts)


def _bytes(least: int, most: int) -> str:
    return (f"{least:,} to " if least < most else "") + counted(most, "byte")


def _span(least: float, most: float) -> str:
    ends = [f"{end:,}" if isinstance(end, int) else f"{end:,.6g}" for end in (least, most)]
    return " to ".join(dict.fromkeys(ends))
