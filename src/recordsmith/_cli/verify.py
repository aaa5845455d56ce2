"""`recordsmith verify`."""

import click

import recordsmith as rs
from recordsmith._cli.printing import json_option, show


@click.command("verify")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option("--deep", is_flag=True, help="Also decode every value, and check boxes and masks.")
@json_option
@click.pass_context
def command(ctx: click.Context, paths: tuple[str, ...], deep: bool, as_json: bool) -> None:
    """Check CRCs, counts and hashes, and list all damage.

    PATH is a data set's folder, a record file or a glob. Damage makes the exit status 1.
    """
    result = rs.verify(paths, deep=deep)
    show(result, as_json)
    if not result.ok:
        ctx.exit(1)
