"""All that is wrong with one file."""

from concurrent.futures import Executor
from dataclasses import dataclass, field

from recordsmith._dataset.file import ArrayFile, HashedFile, RecordFile
from recordsmith._errors import Error
from recordsmith._text import counted
from recordsmith._tfrecord.compression import compression_type
from recordsmith._tfrecord.reader import Reader, sniff
from recordsmith._tools.verify.deep import bad_values, schema_to_check
from recordsmith._tools.verify.meter import Meter
from recordsmith._tools.verify.repeats import Repeats
from recordsmith._tools.verify.result import Problem
from recordsmith._tools.verify.sweep import sweep

_MOST_PROBLEMS = 20
"""So many are listed for one file, and the rest are counted."""


@dataclass
class FileReport:
    file: RecordFile
    records: int = 0
    compression_type: str | None = None
    not_examples: bool = False
    needs_rescue: bool = False
    problems: list[Problem] = field(default_factory=list)
    unlisted: int = 0
    """So many more problems were only counted."""
    repeats: Repeats = field(default_factory=Repeats)

    def add(self, reason: str, record: int | None = None, offset: int | None = None) -> None:
        if len(self.problems) < _MOST_PROBLEMS:
            self.problems.append(Problem(str(self.file.path), reason, record, offset))
        else:
            self.unlisted += 1


@dataclass(frozen=True)
class Checker:
    deep: bool
    pool: Executor
    """This scans the pieces of large files, `ahead` at a time for each."""
    ahead: int
    meter: Meter

    def check(self, file: RecordFile) -> FileReport:
        checked = FileReport(file)
        try:
            if file.missing:
                checked.add(str(file.mismatch()))
            elif isinstance(file, ArrayFile):
                checked.records = file.count
                self._compare(checked, HashedFile(file, self.meter.advance).finish())
            else:
                self._check_records(checked)
        except Error as error:  # it cannot be read, or is another kind of file
            checked.add(str(error).removeprefix(f"{file.path} is "))
        if checked.unlisted:
            more = counted(checked.unlisted, "more problem")
            checked.problems.append(Problem(str(file.path), f"and {more}"))
        return checked

    def _check_records(self, checked: FileReport) -> None:
        file = checked.file
        sniff(file.path, file.size)
        checked.compression_type = compression_type(file.compression)
        large = file.compression == "none" and file.size > 4 * file.path.read_size
        if large and not self.deep and (swept := sweep(file, self.pool, self.ahead, self.meter)):
            (checked.records, digest), end = swept, file.size
        else:
            source = HashedFile(file, self.meter.advance)
            end = self._read(checked, source.reader())
            if checked.needs_rescue or not file.listed:
                return
            digest = source.finish()
        self._compare(checked, digest, end)

    def _read(self, checked: FileReport, reader: Reader) -> int:
        """Read on after any damage, and return where the last intact record ends."""

        def lose(start: int, _: int | None, reason: str) -> None:
            # Nothing tells how many records the damage swallowed, so later ones have no number.
            checked.add(reason, None if checked.needs_rescue else checked.records, start)
            checked.needs_rescue = True

        end, schema, listed = 0, None, checked.file.listed
        names = listed.manifest.class_names if listed else ()
        for block in reader.rescue(lose):
            if self.deep and not checked.records:
                schema = schema_to_check(listed.split.schema if listed else None, block.payloads)
                checked.not_examples = schema is None
            for row, fault in () if schema is None else bad_values(block.payloads, schema, names):
                record = None if checked.needs_rescue else checked.records + row
                place = record, int(block.offsets[row])
                if fault.cause:
                    problem = Problem(str(checked.file.path), fault.reason, *place)
                    checked.repeats.add(fault.cause, problem)
                else:
                    checked.add(fault.reason, *place)
            checked.records += len(block)
            end = block.offset + len(block.data)
        streams = reader.inflater.streams if reader.inflater else 1
        if streams > 1 and checked.file.compression == "zlib" and not checked.needs_rescue:
            checked.add(f"it is {streams:,} zlib streams joined; TensorFlow reads only the first")
            checked.needs_rescue = True
        return end

    def _compare(self, checked: FileReport, digest: str, end: int | None = None) -> None:
        """Hold a file against the manifest. `end` is where its records end, if it has records."""
        if not (listed := checked.file.listed):
            return
        mismatch, written = checked.file.mismatch(), listed.entry.records
        if (digest, checked.records, mismatch) == (listed.entry.hash, written, None):
            return
        entries = [file for split in listed.manifest.splits.values() for file in split.files]
        twin = next((entry for entry in entries if entry.hash == digest), listed.entry)
        if twin != listed.entry:
            checked.add(f"it holds what was written as {twin.name}: files were swapped or copied")
        elif checked.records < written:
            reason = f"the file ends here, but the manifest says {counted(written, 'record')}"
            checked.add(reason, checked.records, end)
            checked.needs_rescue = True
        elif checked.records > written:
            checked.add(f"it has {checked.records:,} records, but the manifest says {written:,}")
        else:
            checked.add(mismatch or "its hash is not the manifest's: it changed after the build")
