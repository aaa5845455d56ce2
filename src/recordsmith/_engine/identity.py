"""Whether a build is of the same data set as the one that the output already holds."""

import json
from collections.abc import Callable, Mapping
from typing import Any

from zlib_ng import zlib_ng

from recordsmith._dataset.manifest import SplitEntry
from recordsmith._engine.options import BuildOptions
from recordsmith._engine.plan import Plan
from recordsmith._engine.recipe import flag
from recordsmith._engine.transaction import Transaction
from recordsmith._errors import Error
from recordsmith._text import printable, some
from recordsmith._version import __version__


def library_versions(codecs: Callable[[], Mapping[str, str]], compressed: bool) -> dict[str, str]:
    deflate = {"zlib-ng": zlib_ng.ZLIBNG_RUNTIME_VERSION} if compressed else {}
    return {"recordsmith": __version__, **codecs(), **deflate}


def standing_splits(
    options: BuildOptions, plan: Plan, held: Transaction, notice: Callable[[str], None]
) -> Mapping[str, SplitEntry]:
    """Return the published splits that this build may keep, rebuild or stand beside.

    If the output holds anything else, that needs --overwrite.
    """
    old, what, source = held.manifest, "the unfinished work of another build", None
    whole = _settings_difference(held.unfinished["settings"], options) if held.unfinished else None
    if old:
        what = "another data set"
        settings = {"recipe": old.recipe, **old.options, "compression": old.compression}
        whole = _settings_difference(settings, options)
        if not whole and tuple(plan.class_names[: len(old.class_names)]) != old.class_names:
            new = some(plan.class_names) or "none"
            whole = f"its classes ({some(old.class_names)}) would be renumbered ({new})"
        if not whole and not options.splits and (others := old.splits.keys() - plan.splits.keys()):
            whole = f"it has the split {some(sorted(others))}, which this source lacks"
        source = _source_difference(old.splits, plan)
    lost = sorted(old.splits.keys() - plan.splits.keys()) if old and whole else []
    if (whole or source) and not options.overwrite:
        warning = f", which also deletes its {some(lost)}" if lost else ""
        raise Error(
            f"{options.root} holds {what}: {whole or source}. "
            f"Choose another folder, or add --overwrite{warning}."
        )
    if lost:
        notice(f"--overwrite deletes the old data set's {some(lost)} too")
    return old.splits if old and not whole else {}


def _settings_difference(old: Mapping[str, Any], options: BuildOptions) -> str | None:
    new = options.settings
    if old["recipe"] != new["recipe"]:
        return f"its recipe is {printable(old['recipe'])}, not {new['recipe']}"
    changes = [
        f"{flag(name)} is {_shown(old[name])} there and {_shown(value)} here"
        for name, value in new.items()
        if old.get(name, value) != value
    ]
    return ", ".join(changes) or None


def _source_difference(old: Mapping[str, SplitEntry], plan: Plan) -> str | None:
    for name, split in plan.splits.items():
        if name in old and split.fingerprint is None:
            return "nothing tells whether the function is the same; give the recipe a version="
        if name in old and split.fingerprint != old[name].fingerprint:
            return f"the source of its split {printable(name)} is not the same"
    return None


def _shown(value: Any) -> str:
    return "not set" if value in (None, []) else printable(json.dumps(value, ensure_ascii=False))
