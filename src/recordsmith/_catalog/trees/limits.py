"""How large a file may be, and how far an archive may expand."""

from recordsmith._catalog.names import shown
from recordsmith._errors import Error
from recordsmith._storage.remote import SourcePath
from recordsmith._text import byte_size

# Leaves room for the other features in a record, which must stay under 2 GiB.
MAX_FILE_BYTES = 2_000_000_000
# Photographs hardly shrink, and uncompressed drawings by tens of times.
MAX_EXPANSION = 200
FREE_EXPANSION_BYTES = 500_000_000


def too_large(size: int) -> str:
    return f"a file of {byte_size(size)}; the limit is {byte_size(MAX_FILE_BYTES)}"


def check_expansion(archive: SourcePath, packed: int, expanded: int) -> None:
    if expanded > FREE_EXPANSION_BYTES + MAX_EXPANSION * packed:
        raise Error(
            f"{byte_size(packed)} of {shown(archive)} expand to {byte_size(expanded)}; the limit "
            f"is {MAX_EXPANSION} times the packed size plus {byte_size(FREE_EXPANSION_BYTES)}. "
            "If you trust the archive, unpack it and give the folder."
        )
