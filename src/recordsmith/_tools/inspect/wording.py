"""A summary's figures in words, for the terminal and the page alike."""

from collections.abc import Iterator, Sequence, Sized
from itertools import compress
from typing import TYPE_CHECKING, NamedTuple

from recordsmith._sample.objects import ObjectClass, name_of
from recordsmith._text import byte_size, counted, printable
from recordsmith._tools.inspect.result import (
    USUAL_MOST_OBJECTS,
    ClassCount,
    Duplicates,
    FeatureSummary,
    MinMedianMax,
    SplitSummary,
)

if TYPE_CHECKING:
    from recordsmith._tools.inspect import Inspection

_FEATURE_COLUMNS = ("feature", "type", "values", "present", "content")
_COPY_COLUMNS = ("split", "record", "file", "class")
_MOST_CLASSES, _MOST_GROUPS, _MOST_COPIES = 24, 500, 20
_KINDS = {
    "example": "Examples",
    "sequence_example": "SequenceExamples",
    "other": "Records that are no Examples",
    "array": "Rows of int64 triples (partner, h, w)",
}
_AREAS = {"small": "under 32×32", "medium": "under 96×96", "large": "96×96 or more"}


class ReportTable(NamedTuple):
    """A table of a report, in which all text is printable."""

    heading: str
    rows: Sequence[Sequence[str]]
    titles: Sequence[str] = ()
    bars: Sequence[float] = ()
    """A chart has a bar from 0 to 1 for each row, whose cells are a name, a count and a share."""


def origin_line(summary: "Inspection") -> str:
    if summary.recipe is None:
        return "no manifest"
    return printable(" ".join([f"recipe {summary.recipe}", *summary.flags]))


def size_line(split: SplitSummary) -> str:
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


def figure_lines(split: SplitSummary) -> Iterator[str]:
    """Say what the records are, and which of them were examined, and what fits in no table."""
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
    if stats := split.stats:
        digits = ".6g" if stats.dtype else ".4f"
        mean, std = (", ".join(f"{n:{digits}}" for n in each) for each in (stats.mean, stats.std))
        units = f"as stored in {stats.dtype}" if stats.dtype else "where white is 1"
        yield (
            f"Pixels of all {counted(stats.pictures, 'picture')}, {units}: mean ({mean}), "
            f"standard deviation ({std}).{_unreadable(stats.unreadable)}"
        )
        if stats.not_finite:
            yield f"Left out as NaN or infinite: {counted(stats.not_finite, 'value')}."
    if objects := split.objects:
        empty = counted(objects.records_without, "picture")
        yield f"Objects: {_spread(objects.per_record, 'in a picture')}; {empty} without any."
        if objects.records_over_100:
            crowded = counted(objects.records_over_100, "picture")
            yield (
                f"More than {USUAL_MOST_OBJECTS} objects in {crowded}: "
                "the usual readers drop the rest, or fail, unless their limit is raised."
            )


def split_tables(split: SplitSummary, class_names: Sequence[str]) -> Iterator[ReportTable]:
    """Yield the features, which have no heading, then the charts and the records asked for."""
    features = [
        (
            printable(key),
            (feature.kind or "none").removesuffix("_list"),
            _values(feature),
            "always" if feature.records == split.examined else f"in {feature.records:,}",
            _content(feature),
        )
        for key, feature in [*split.features.items(), *split.feature_lists.items()]
    ]
    if features:
        yield ReportTable("", features, _FEATURE_COLUMNS)
    yield from _charts(split, class_names)
    for number, record in split.shown.items():
        yield ReportTable(f"record {number}", [(printable(k), own) for k, own in record.items()])


def _charts(split: SplitSummary, names: Sequence[str]) -> Iterator[ReportTable]:
    """Yield the balance of records, objects and pixels among their classes, and the box sizes."""
    objects, maps = split.objects, split.class_maps
    sampled = ", in the sample" if split.examined < split.records else ""
    if split.classes and not (objects and objects.label == split.label):
        heading = f"{_classes(split.classes)} in {printable(split.label or '')}{sampled}"
        if (label := split.features.get(split.label or "")) and label.max_values > 1:
            heading += "; a record may have several"
        counts = _named([ClassCount(k, name_of(k, names), n) for k, n in split.classes.items()])
        yield _chart(heading, counts, split.examined - split.unparsed)
    if objects and objects.count:
        heading = f"{counted(objects.count, 'object')} of {_classes(objects.classes)}{sampled}"
        yield _chart(heading, _named(objects.classes), objects.count)
    if objects and objects.width and objects.height:
        heading = (
            f"Boxes in pixels: {_spread(objects.width, 'wide')}, {_spread(objects.height, 'high')}"
        )
        counts = [(f"{size}, {_AREAS[size]}", count) for size, count in objects.sizes.items()]
        yield _chart(heading, counts, sum(objects.sizes.values()))
    if stats := split.stats:
        heading = (
            f"Sizes in pixels: {_spread(stats.width, 'wide')}, {_spread(stats.height, 'high')}"
        )
        yield _chart(heading, list(stats.commonest_sizes.items()), stats.pictures)
    if maps:
        values = counted(len(maps.classes), "value")
        heading = f"Pixels by class, in {counted(maps.examined, 'class map')} with {values}"
        yield _chart(heading, _named(maps.classes), sum(each.count for each in maps.classes))


def duplicates_heading(found: Duplicates) -> str:
    among = f"among {counted(found.pictures, 'picture')}"
    if not (groups := found.groups):
        return f"No duplicates {among}.{_unreadable(found.unreadable)}"
    across = sum(each.across_splits for each in groups)
    labelled = sum(each.different_labels for each in groups)
    shown = ""
    if len(groups) > _MOST_GROUPS:
        shown = f" The first {_MOST_GROUPS} follow, and the JSON has all."
    return (
        f"{counted(len(groups), 'group')} of duplicates {among}: {across:,} across splits, and "
        f"{labelled:,} under different labels.{_unreadable(found.unreadable)}{shown}"
    )


def duplicate_tables(found: Duplicates) -> Iterator[ReportTable]:
    """Yield a table for each group, with a row for each copy."""
    for group in found.groups[:_MOST_GROUPS]:
        heading = "Equal" if group.equal else "Resized or saved again"
        if group.across_splits:
            heading += ", across splits"
        if group.different_labels:
            heading += ", under different labels"
        rows = [
            (one.split, str(one.record), one.name, " + ".join(one.classes))
            for one in group.copies[:_MOST_COPIES]
        ]
        if more := len(group.copies) - len(rows):
            rows.append(("", f"and {more:,} more", "", ""))
        used = [any(column) for column in zip(*rows, strict=True)]
        cells = [tuple(map(printable, compress(row, used))) for row in rows]
        yield ReportTable(heading, cells, tuple(compress(_COPY_COLUMNS, used)))


def _unreadable(count: int) -> str:
    return f" Left out {counted(count, 'record')} with no picture that decodes." if count else ""


def _chart(heading: str, counts: list[tuple[str, int]], total: int) -> ReportTable:
    """Of many classes, give the extremes."""
    if len(counts) > _MOST_CLASSES:
        counts = sorted(counts, key=lambda entry: -entry[1])
        counts = counts[:5] + counts[-5:]
        heading += "; the 5 commonest and the 5 rarest"
    rows = [(printable(name), f"{n:,}", f"{n / total:.1%}") for name, n in counts]
    most = max(n for _, n in counts)
    return ReportTable(heading, rows, bars=[n / most for _, n in counts])


def _classes(classes: Sized) -> str:
    return counted(len(classes), "class", "classes")


def _named(classes: Sequence[ClassCount]) -> list[tuple[str, int]]:
    return [(str(ObjectClass(each.label, each.name)), each.count) for each in classes]


def _spread(spread: MinMedianMax, unit: str) -> str:
    least, median, most = spread
    return f"{_span(least, most)} {unit}" + (f" (median {median:,g})" if least < most else "")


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
