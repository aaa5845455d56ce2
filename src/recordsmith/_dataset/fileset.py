"""The record files that a user has named, with their splits and what their manifests say."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import combinations

from recordsmith._catalog import classes
from recordsmith._dataset.accumulator import merge
from recordsmith._dataset.file import ArrayFile, RecordFile
from recordsmith._dataset.manifest import Manifest
from recordsmith._dataset.schema import Schema
from recordsmith._errors import Error, UsageError
from recordsmith._storage import StoragePath
from recordsmith._text import brief, printable, some


@dataclass(frozen=True, kw_only=True)
class FileSet:
    """Nothing here has been read yet, and files that a manifest lists may be missing."""

    shown: str
    files: Sequence[RecordFile]
    splits: Mapping[str, Sequence[RecordFile]]
    manifest: Manifest | None = None
    """It is set if one manifest lists all the files."""
    picked: bool = False
    """The user picked these by a glob or a list, so they may be read as one without a split."""
    gaps: Sequence[tuple[str, str]] = ()
    """For each `-of-` series that lacks files, this has the first one's name and a sentence."""
    ignored: Sequence[str] = ()
    """These files in the folder or glob hold no records."""
    leftovers: Sequence[str] = ()
    """These record files are named like a data set's own, but its manifest does not list them."""
    warnings: Sequence[str] = ()
    """These say why the files may not be what the user takes them for."""
    from_our_builds: bool = False
    """Some files lie in a data set of ours whose manifest is damaged or lost."""

    def select(self, split: str | None) -> "FileSet":
        """Narrow this to one split. The name may be left out if there is no doubt."""
        names = list(self.splits)
        if split is not None and not isinstance(split, str):
            raise UsageError(f"expected a split's name, got {brief(split)}")
        if split is not None and split in self.splits:
            return self.only(split, self.splits[split])
        only_folds = all(name.startswith("fold") for name in names)
        if (split is None and (self.picked or len(names) == 1)) or (
            split == "train" and self.picked and only_folds
        ):
            return self.only("+".join(names), self.files)
        if split is None:
            raise Error(f"{self.shown} has the splits {some(names, 20)}; choose one with split=")
        raise Error(f"{self.shown} has no split {split!r}; it has {some(names, 20)}")

    def each(self) -> dict[str, "FileSet"]:
        """Select each split, with `train` first."""
        return {name: self.select(name) for name in sorted(self.splits, key=lambda s: s != "train")}

    def only(self, name: str, files: Sequence[RecordFile]) -> "FileSet":
        return replace(self, files=files, splits={name: files})

    @property
    def listed(self) -> bool:
        return all(file.listed for file in self.files)

    @property
    def numberings(self) -> dict[StoragePath, Sequence[str]]:
        """This has the class names of each data set that has any, by its folder."""
        listings = (file.listed for file in self.files if file.listed)
        return {each.folder: names for each in listings if (names := each.manifest.class_names)}

    @property
    def unnamed(self) -> list[RecordFile]:
        """These files may hold labels for which no manifest has names."""
        schemas = {id(f.listed.split): f.listed.split.schema or {} for f in self.files if f.listed}
        keys = {key for schema in schemas.values() for key, one in schema.items() if one.label}
        return [
            file
            for file in self.files
            if not file.listed
            or (not file.listed.manifest.class_names and keys & set(file.listed.split.schema or ()))
        ]

    def lacking(self, split: str) -> list[str]:
        """Name the data sets among these files that give nothing for a split that others have."""
        listings = [file.listed for file in self.files if file.listed]
        having = {each.folder for each in listings if each.split_name == split}
        lacking = {str(each.folder) for each in listings if each.folder not in having}
        return sorted(lacking) if having else []

    def class_names(self) -> Sequence[str]:
        """Return the names that fit every file's labels, and raise if data sets disagree."""
        if self.manifest:
            return self.manifest.class_names
        distinct = {tuple(names): folder for folder, names in self.numberings.items()}
        for a, b in combinations(distinct, 2):
            if differences := classes.differences(a, b):
                label, one, other = differences[0]
                raise Error(
                    f"{distinct[a]} and {distinct[b]} number their classes differently: label "
                    f"{label} is {printable(one)} in one and {printable(other)} in the other. "
                    "Unite them by name with recordsmith build repack, or build both with one "
                    "--class-names file."
                )
        return () if self.unnamed else classes.unite(distinct)

    def declared_schema(self) -> tuple[bool, Schema | None]:
        """Tell whether manifests give one schema for all files of this one split, and give it."""
        if not self.files and self.manifest:
            return True, self.manifest.splits[next(iter(self.splits))].schema
        if not self.listed:
            return False, None
        entries = {id(f.listed.split): f.listed.split for f in self.files if f.listed}.values()
        if len(entries) == 1:
            return True, next(iter(entries)).schema
        schemas = [entry.schema for entry in entries if entry.schema is not None]
        try:
            return (True, merge(*schemas)) if len(schemas) == len(entries) else (False, None)
        except Error:
            return False, None

    def require_records(self) -> None:
        if any(isinstance(file, ArrayFile) for file in self.files):
            raise Error(f"{self.shown} holds arrays, not records; read them with np.memmap")
