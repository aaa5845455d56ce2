"""What a format's `write` is given: the records, ways to go through them, and the output."""

import threading
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from recordsmith._arrays import Spans
from recordsmith._dataset.records import Records
from recordsmith._formats.export.output import Output
from recordsmith._threads import ordered_map

_MOST_IN_A_PART = 512
"""Small records may each become a PNG, so a few hundred are work enough for one thread."""


class Part(NamedTuple):
    """Some neighbouring records of a split."""

    records: Records
    rows: range
    payloads: Spans


@dataclass(frozen=True, kw_only=True)
class Export:
    """One run of `export`."""

    splits: Mapping[str, Records]
    """No split is empty, and each has a name that is fit for a folder."""
    shards: Mapping[str, Sequence[range]]
    """The rows of each split, in runs of the usual size of a file."""
    class_names: Sequence[str]
    build_options: Mapping[str, Any]
    """The options that a build from the export needs, whatever the format."""
    workers: int
    notice: Callable[[str], None]
    advance: Callable[..., None]
    """Counts finished records. With `reused=True`, an earlier run had written them."""
    open_output: Callable[[], Output]
    """Locks the folder, and with `--overwrite` clears it. A format calls this once."""

    def parts(self, split: str, rows: range | None = None) -> Iterator[Part]:
        records = self.splits[split]
        first, stop = (0, len(records)) if rows is None else (rows.start, rows.stop)
        for block in records.stream(first, stop, bulk=rows is None):
            for at in range(0, len(block), _MOST_IN_A_PART):
                payloads = block[at : at + _MOST_IN_A_PART]
                yield Part(records, range(first, first := first + len(payloads)), payloads)

    def write_shards(
        self, output: Output, template: str, write: Callable[[Path, Iterator[Part]], None]
    ) -> None:
        """Write the shards that are not there yet, each on one thread.

        `template` makes a file's name from `{split}`, `{shard}` and `{shards}`. `{word}` is the
        split with "_" for "-".
        """
        shards = {
            template.format(
                split=split, word=split.replace("-", "_"), shard=number, shards=len(runs)
            ): (split, rows)
            for split, runs in self.shards.items()
            for number, rows in enumerate(runs)
        }
        output.claim(list(shards))
        stopping = threading.Event()

        def parts(split: str, rows: range) -> Iterator[Part]:
            for part in self.parts(split, rows):
                if stopping.is_set():
                    raise KeyboardInterrupt
                yield part
                self.advance(len(part.rows), reused=False)

        def write_shard(name: str) -> None:
            split, rows = shards[name]
            if output.has(name):
                return self.advance(len(rows), reused=True)
            with output.draft(name) as path:
                write(path, parts(split, rows))

        for _ in ordered_map(write_shard, shards, self.workers, stopping.set):
            pass
