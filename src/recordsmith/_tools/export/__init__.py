"""`recordsmith.export`: records as a folder of pictures, or in another tool's format."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import import_module

from recordsmith._dataset.records import Records
from recordsmith._dataset.selection import Splits
from recordsmith._engine.progress import Progress
from recordsmith._errors import Error, UsageError
from recordsmith._storage import LocalPath, PathLike, storage_path
from recordsmith._storage.system import available_cores
from recordsmith._text import brief, counted, printable, some
from recordsmith._tools.export.job import Job, source_identity
from recordsmith._tools.export.names import Names, split_name
from recordsmith._tools.export.output import open_output
from recordsmith._tools.export.rebuilding import build_options
from recordsmith._tools.subject import Source, holds_arrays, open_subject

FORMATS = ("folder", "coco", "parquet", "webdataset", "arrayrecord")


@dataclass(frozen=True)
class Exported:
    """The result of `export`."""

    out: str
    format: str
    records: Mapping[str, int]
    written: int
    """This run wrote so many files."""
    kept: int
    """An earlier run had written so many."""
    notices: tuple[str, ...]
    seconds: float

    def __str__(self) -> str:
        total = counted(sum(self.records.values()), "record")
        lines = [f"Exported {total} to {self.out} as {self.format}, in {self.seconds:.1f} s"]
        lines += [f"  {printable(name)}: {count:,}" for name, count in self.records.items()]
        kept = f", and kept {self.kept:,} from an earlier run" if self.kept else ""
        return "\n".join([*lines, f"Wrote {counted(self.written, 'file')}{kept}"])


def export(
    path: Source,
    out: PathLike,
    *,
    format: str = "folder",
    split: Splits | None = None,
    workers: int | None = None,
    overwrite: bool = False,
    quiet: bool = False,
) -> Exported:
    """Write records into the folder `out`, going on from any earlier run there.

    `path` is what `open` takes, or a `Dataset`. `format` is folder, coco, parquet, webdataset or
    arrayrecord.
    """
    started, root = time.perf_counter(), storage_path(out)
    if format not in FORMATS:
        raise UsageError(f"--format: expected one of {', '.join(FORMATS)}, got {brief(format)}")
    if not isinstance(root, LocalPath):
        raise UsageError("export writes to a folder on this machine, and not to a bucket")
    if workers is not None and not (isinstance(workers, int) and 1 <= workers <= 4096):
        raise UsageError(f"--workers: expected a number from 1 to 4,096, got {brief(workers)}")
    subject = open_subject(path, split, joined=True)
    if any(map(holds_arrays, subject.splits.values())):
        raise Error(f"{subject.shown} holds arrays, not records; read them with np.memmap")
    if not (splits := _by_folder_name(subject.splits)):
        raise Error(f"there is no record in {some([subject.shown])}")
    with Progress(quiet) as progress:
        for notice in subject.notices:
            progress.notice(notice)
        noted = build_options(subject.manifest)
        job = Job(splits, subject.class_names, workers or available_cores(), progress, noted)
        write = import_module(f"{__name__}.{format}").prepare(job)
        identity = source_identity(format, splits)
        with open_output(root, identity, overwrite, progress.notice) as output:
            progress.start_writing(sum(map(len, splits.values())))
            write(output)
    return Exported(
        out=str(root),
        format=format,
        records={name: len(each) for name, each in splits.items()},
        written=output.written,
        kept=output.kept,
        notices=tuple(progress.notices),
        seconds=time.perf_counter() - started,
    )


def _by_folder_name(splits: Mapping[str, Records]) -> dict[str, Records]:
    """Give each split that has records a name that is fit for a folder."""
    names = Names()
    given: dict[str, str] = {}
    for name in (name for name, records in splits.items() if len(records)):
        folder = names.folder(split_name(name))
        if given.setdefault(folder, name) != name:
            raise Error(
                f"the splits {some([given[folder], name])} would both be exported as {folder}. "
                "Export each into a folder of its own, with --split."
            )
    return {folder: splits[name] for folder, name in given.items()}
