"""Giving staged files their names.

The whole swap is written down before it starts, and each step can be repeated, so whichever build
comes next completes one that was interrupted. The old manifest goes first and the new one comes
last: in between, readers see an unfinished data set, never a mixed one.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import replace

from recordsmith._dataset import offsets
from recordsmith._dataset.manifest import MANIFEST, PRIVATE, Manifest
from recordsmith._engine.outcome import Named
from recordsmith._engine.receipt import load_json, save_json
from recordsmith._engine.staging import NOTE, PUBLISHED
from recordsmith._engine.tasks import STAGING
from recordsmith._storage import StoragePath

_SWAP = f"{PRIVATE}/swap.json"
_OUTGOING = f"{STAGING}/outgoing"


def publish(
    root: StoragePath,
    manifest: Manifest,
    extras: Mapping[str, bytes],
    files: Sequence[Named],
    old: Manifest | None,
    claims: Mapping[str, str],
) -> None:
    """`files` has every task of the splits that were built."""
    built = {task.split for task, _, _ in files}
    notes = load_json(root / PUBLISHED) or {}
    notes = {split: notes[split] for split in notes.keys() & manifest.splits.keys() - built}
    aside, place = {}, {}
    for task, receipt, name in files:
        notes.setdefault(task.split, {})[task.key] = replace(receipt, location=name).to_json()
        if receipt.records and receipt.location != name:
            place[task.staged] = name
            if receipt.location != task.staged:  # it has a final name, but not the right one
                aside[receipt.location] = task.staged
    root.delete(aside.values())  # a failed run may have left part of a file there
    small = {**extras, PUBLISHED: json.dumps(notes, sort_keys=True).encode()}
    for number, (name, content) in enumerate(small.items()):
        (root / f"{_OUTGOING}/{number}").save(content, durable=True)
        place[f"{_OUTGOING}/{number}"] = name
    (root / f"{_OUTGOING}/manifest").save(manifest.to_bytes(), durable=True)

    settled = {name for name, split in claims.items() if split in built or not split}
    folders = sorted({task.staged.rpartition("/")[0] for task, _, _ in files})
    for folder in folders:
        (root / folder).sync()
    swap = {
        "aside": aside,
        "remove": sorted((settled | (old.names if old else set())) - manifest.names),
        "place": place,
        "clear": [*folders, _OUTGOING],
        "settled": sorted(settled),
    }
    save_json(root / _SWAP, swap, durable=True)
    complete_swap(root)


def complete_swap(root: StoragePath) -> bool:
    """Returns whether there was one."""
    if not (swap := load_json(root / _SWAP)):
        return False
    if (root / f"{_OUTGOING}/manifest").size() is not None:
        root.delete([MANIFEST])
        root.sync()
        if swap["aside"]:
            for name, staged in swap["aside"].items():
                if (root / staged).size() is None:
                    (root / name).move(root / staged)
            save_json(root / _SWAP, {**swap, "aside": {}}, durable=True)
        root.delete(swap["remove"])
        for staged, name in swap["place"].items():
            if (root / staged).size() is not None:
                (root / staged).move(root / name)
        for folder in {(root / name).parent for name in swap["place"].values()}:
            folder.sync()
        (root / f"{_OUTGOING}/manifest").move(root / MANIFEST)
        root.sync()
    _tidy(root, swap["clear"], swap["settled"])
    root.delete([_SWAP])
    return True


def _tidy(root: StoragePath, folders: Sequence[str], settled: Sequence[str]) -> None:
    for folder in folders:
        (root / folder).clear()
    note = load_json(root / NOTE) or {}
    claims = note.get("claims", {})
    for name in settled:
        claims.pop(name, None)
    if claims or None in (root / STAGING).children().values():
        save_json(root / NOTE, note)  # another split is unfinished, and keeps its work
        return
    (root / STAGING).clear()
    if manifest := Manifest.load(root):
        hashes = {file.hash for split in manifest.splits.values() for file in split.files}
        (root / offsets.FOLDER).delete((root / offsets.FOLDER).children().keys() - hashes)
