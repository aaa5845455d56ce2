"""`recordsmith preview`."""

import click

import recordsmith as rs
from recordsmith._cli.printing import json_option, show


@click.command("preview")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option("-o", "--out", required=True, metavar="FILE", help="Ends in .png, .gif or .html.")
@click.option("--split", metavar="NAME", help="Only this split.")
@click.option("--count", type=int, metavar="N", help="Records to show of each split.")
@json_option
def command(
    paths: tuple[str, ...], out: str, split: str | None, count: int | None, as_json: bool
) -> None:
    """Make a contact sheet, an animation or a gallery page.

    PATH is a data set's folder, a record file or a glob. Boxes, masks and points are drawn.
    """
    show(rs.preview(paths, out, split=split, count=count), as_json)
