"""`recordsmith inspect`."""

import re
from typing import Any

import click

import recordsmith as rs
from recordsmith._cli.printing import json_option, show


def _records(given: str) -> slice:
    if re.fullmatch(r"-?\d+", given):
        return slice(int(given), int(given) + 1 or None)
    if not (match := re.fullmatch(r"(-?\d+)?:(-?\d+)?", given)):
        raise click.BadParameter(
            f"expected a record's number or a range such as 0:3, got {given!r}"
        )
    return slice(*(int(bound) if bound else None for bound in match.groups()))


@click.command("inspect")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option("--split", metavar="NAME", help="Only this split.")
@click.option("--records", type=_records, metavar="0:3", help="Also print these records.")
@click.option("--stats", is_flag=True, help="Add each channel's mean and deviation, and the sizes.")
@click.option(
    "--duplicates", is_flag=True, help="Find equal pictures, and resized or saved copies."
)
@json_option
def command(paths: tuple[str, ...], as_json: bool, **options: Any) -> None:
    """Show splits, counts, features, class balance and box sizes.

    PATH is a data set's folder, a record file or a glob.
    """
    show(rs.inspect(paths, **options), as_json)
