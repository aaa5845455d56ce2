"""`recordsmith.verify`: proof that record files are whole, or all that is wrong with them."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor

from recordsmith._dataset.locate import FileSet, Paths, as_list, locate
from recordsmith._dataset.manifest import MANIFEST
from recordsmith._storage import storage_path
from recordsmith._storage.system import available_cores
from recordsmith._text import counted, some
from recordsmith._tools.verify.check import Checker, FileReport
from recordsmith._tools.verify.meter import Meter
from recordsmith._tools.verify.result import Problem, Verification

_MOST_THREADS = 32
"""Each holds a file open and some megabytes."""


def verify(path: Paths, *, deep: bool = False) -> Verification:
    """Check every CRC and, where there is a manifest, each file's size, record count and hash.

    `deep` also parses every Example and decodes its pictures and tensors. Damage is not raised:
    it is listed in the result's `problems`.
    """
    problems: list[Problem] = []
    notices: list[str] = []
    rescue: list[str] = []
    checked: list[FileReport] = []
    for paths in _data_sets(path):
        located = locate(paths)
        found = _check_all(located, deep)
        checked += found
        problems += [problem for each in found for problem in each.problems]
        problems += [Problem(name, reason) for name, reason in located.gaps]
        notices += _notices(located, found, deep)
        if any(each.needs_rescue for each in found) and any(each.records for each in found):
            rescue.append(_rescue_command(paths, len(rescue)))
    types = (each.compression_type for each in checked if each.records)
    return Verification(
        ok=not problems,
        files=len(checked),
        records=sum(each.records for each in checked),
        bytes=sum(each.file.size for each in checked),
        hashed=sum(bool(each.file.listed) for each in checked),
        deep=deep,
        compression_type=tuple(sorted({each for each in types if each is not None})),
        problems=tuple(problems),
        rescue=tuple(rescue),
        notices=tuple(notices),
    )


def _data_sets(path: Paths) -> list[list[str]]:
    """Put each folder with a manifest into a group of its own, and all other paths into one."""
    ours: list[list[str]] = []
    others: list[str] = []
    for each in as_list(path):
        if (storage_path(each) / MANIFEST).size() is None:
            others.append(os.fspath(each))
        else:
            ours.append([os.fspath(each)])
    return ours if ours and not others else [*ours, others]


def _check_all(located: FileSet, deep: bool) -> list[FileReport]:
    threads, files = min(available_cores(), _MOST_THREADS), located.files
    splits = [name for name, members in located.splits.items() for _ in members]
    ahead = -(-threads // max(len(files), 1)) + 1
    with (
        ThreadPoolExecutor(threads) as for_pieces,  # apart, since a file's task waits for these
        ThreadPoolExecutor(threads) as for_files,
        Meter(sum(file.size for file in files)) as meter,
    ):
        checker = Checker(located, deep, for_pieces, ahead, meter)
        return list(for_files.map(checker.check, splits, files))


def _notices(located: FileSet, checked: Sequence[FileReport], deep: bool) -> Iterator[str]:
    if empty := [str(each.file.path) for each in checked if not (each.records or each.problems)]:
        yield f"no records in {counted(len(empty), 'file')}: {some(empty, 3)}"
    if deep and (opaque := [str(each.file.path) for each in checked if each.not_examples]):
        yield f"no Examples, so nothing to decode, in {some(opaque, 3)}"
    if located.ignored:
        yield f"not record files, so not checked: {some(located.ignored)}"


def _rescue_command(paths: Sequence[str], earlier: int) -> str:
    name = re.search(r"\w[\w-]{,99}", storage_path(paths[0]).name, re.ASCII)
    out = f"{name[0] if name else 'records'}-rescued{earlier + 1 if earlier else ''}"
    return f"recordsmith build repack {' '.join(map(_quoted, paths))} -o {out} --on-error skip"


def _quoted(path: str) -> str:
    """Quote a path for a shell, in a form that is also safe to print."""
    path = f"./{path}" if path.startswith("-") else path
    if path.isprintable():
        return shlex.quote(path)
    return "$'" + "".join(f"\\x{byte:02x}" for byte in os.fsencode(path)) + "'"
