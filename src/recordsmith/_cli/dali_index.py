"""`recordsmith dali-index`."""

import click

from recordsmith._cli.printing import json_option, show


@click.command("dali-index")
@click.argument("paths", metavar="PATH...", nargs=-1, required=True)
@click.option("-o", "--out", required=True, metavar="DIR", help="The folder for the index files.")
@json_option
def command(paths: tuple[str, ...], out: str, as_json: bool) -> None:
    """Write the index files that NVIDIA DALI needs.

    PATH is a data set's folder, a record file or a glob. Each uncompressed file NAME gets
    DIR/NAME.idx.
    """
    from recordsmith._tools.dali import write_dali_index

    show(write_dali_index(paths, out), as_json)
