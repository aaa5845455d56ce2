"""Index files for NVIDIA DALI's TFRecord reader: a line of `offset size` for each record."""

from collections import Counter
from dataclasses import dataclass

from recordsmith._dataset.file import RecordFile
from recordsmith._dataset.locate import Paths, locate
from recordsmith._errors import Error, UsageError
from recordsmith._storage import PathLike, StoragePath, storage_path
from recordsmith._text import counted, printable, some


@dataclass(frozen=True)
class DaliIndex:
    out: str
    files: tuple[str, ...]
    records: int
    compressed: tuple[str, ...]
    """The record files that got no index, since DALI cannot read them."""

    def __str__(self) -> str:
        files, records = counted(len(self.files), "index file"), counted(self.records, "record")
        lines = [f"Wrote {files} for {records} to {self.out}"]
        if self.compressed:
            lines.append(f"No index for compressed files: {some(self.compressed)}")
        return "\n".join(lines)


def write_dali_index(path: Paths, out: PathLike) -> DaliIndex:
    folder, located = storage_path(out), locate(path)
    located.require_records()
    located.require_whole()
    plain = [file for file in located.files if file.compression == "none"]
    if not plain:
        raise Error(
            f"DALI reads only uncompressed files, and {located.shown} has none. "
            "Make some with: recordsmith build repack SOURCE -o OUT"
        )
    if located.manifest and any(file.path.parent == folder for file in plain):
        raise UsageError(
            f"index files in {folder} would match the patterns that find its record files, "
            "such as train*. Choose another folder."
        )
    names = [f"{file.path.name}.idx" for file in plain]
    name, uses = Counter(names).most_common(1)[0]
    if uses > 1:
        raise Error(
            f"{uses:,} files would share the index {printable(name)}. "
            "Index each of their folders into a folder of its own."
        )
    records = sum(_write(file, folder, name) for file, name in zip(plain, names, strict=True))
    compressed = (str(file.path) for file in located.files if file.compression != "none")
    return DaliIndex(str(folder), tuple(names), records, tuple(compressed))


def _write(file: RecordFile, folder: StoragePath, name: str) -> int:
    """Write one index whole or not at all, since DALI would take a short one at its word."""
    sink, records = (folder / name).create(), 0
    try:
        for block in file.blocks():
            lines = map("{} {}\n".format, block.offsets.tolist(), block.sizes.tolist())
            sink.write("".join(lines).encode())
            records += len(block)
        sink.commit()
    finally:
        sink.abandon()
    return records
