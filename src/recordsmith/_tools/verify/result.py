"""What `verify` returns."""

from dataclasses import dataclass

from recordsmith._text import byte_size, counted, printable


@dataclass(frozen=True)
class Problem:
    file: str
    reason: str
    record: int | None = None
    """The record's number in the file, or None for a whole file or after its first damage."""
    offset: int | None = None
    """Where the record starts, in inflated bytes if the file is compressed."""

    def __str__(self) -> str:
        places = {"record": self.record, "at byte": self.offset}
        where = ", ".join(f"{word} {at}" for word, at in places.items() if at is not None)
        return printable(": ".join(filter(None, (self.file, where, self.reason))))


@dataclass(frozen=True, kw_only=True)
class Verification:
    """The result of `verify`."""

    ok: bool
    files: int = 0
    records: int
    """Only intact records count."""
    bytes: int = 0
    hashed: int = 0
    """The number of files that were compared with a manifest."""
    deep: bool
    compression_type: tuple[str, ...] = ()
    """What TensorFlow must be told for these files: "", "GZIP", "ZLIB", or several of those."""
    problems: tuple[Problem, ...]
    rescue: tuple[str, ...] = ()
    """Shell commands that copy the intact records, one for each damaged data set."""
    notices: tuple[str, ...] = ()

    def __str__(self) -> str:
        size = f"in {counted(self.files, 'file')}, {byte_size(self.bytes)}"
        if self.ok:
            lines = [f"OK: {counted(self.records, 'record')} {size}", self._checks()]
        else:
            lines = [f"FAILED: {counted(len(self.problems), 'problem')} {size}"]
            lines += [f"  {problem}" for problem in self.problems]
        if any(self.compression_type):
            types = " or ".join(f'"{each}"' for each in self.compression_type)
            mixed = ", depending on the file" if len(self.compression_type) > 1 else ""
            lines.append(f"TensorFlow needs compression_type={types}{mixed}")
        lines += [f"note: {notice}" for notice in self.notices]
        if self.rescue:
            lines.append("To rescue the intact records:")
            lines += [f"  {command}" for command in self.rescue]
        return "\n".join(lines)

    def _checks(self) -> str:
        if not self.files:
            return "Made and decoded every record" if self.deep else "Made every record"
        checks = "Checked every CRC and decoded every value" if self.deep else "Checked every CRC"
        if not self.compression_type:
            checks = "There are no CRCs to check"
        if self.hashed == self.files:
            return f"{checks}; sizes, counts and hashes match the manifest"
        without = "With no manifest"
        if self.hashed:
            without += f" for {counted(self.files - self.hashed, 'file')}"
        return f"{checks}. {without}, a cut exactly between records would not show"
