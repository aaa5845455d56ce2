"""The official files of MNIST and Fashion-MNIST, fetched once and checked."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import product
from pathlib import Path

from recordsmith._errors import Error
from recordsmith._text import printable

_TIMEOUT = (5, 30)  # seconds to connect, and between two pieces


@dataclass(frozen=True)
class Download:
    """The URL of a folder, and the SHA-256 of each file in it, by name."""

    address: str
    files: Mapping[str, str]


def _download(address: str, *hashes: str) -> Download:
    names = product(("train", "t10k"), ("-images-idx3-ubyte.gz", "-labels-idx1-ubyte.gz"))
    return Download(address, dict(zip(map("".join, names), hashes, strict=True)))


DOWNLOADS = {
    "mnist": _download(
        "https://storage.googleapis.com/cvdf-datasets/mnist/",
        "440fcabf73cc546fa21475e81ea370265605f56be210a4024d2ca8f203523609",
        "3552534a0a558bbed6aed32b30c495cca23d567ec52cac8be1a0730e8010255c",
        "8d422c7b0a1c1c79245a5bcf07fe86e33eeafee792b84584aec276f5a2dbc4e6",
        "f7ae60f92e00ec6debd23a6088c31dbd2371eca3ffa0defaefb259924204aec6",
    ),
    "fashion-mnist": _download(
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com/",
        "3aede38d61863908ad78613f6a32ed271626dd12800ba2636569512369268a84",
        "a04f17134ac03560a47e3764e11b92fc97de4d1bfaf8ba1a3aa29af54cc90845",
        "346e55b948d973a97e58d2351dde16a484bd415d4595297633bb08f03db6a073",
        "67da17c76eaffca5446c3361aaab5c3cd6d1c2608764d35dfb1850b086bf8dd5",
    ),
}


def fetch(name: str, notice: Callable[[str], None]) -> Path:
    """Download the files that the cache lacks, and return their folder."""
    import pooch

    download = DOWNLOADS[name]
    folder = Path(os.environ.get("RECORDSMITH_CACHE") or pooch.os_cache("recordsmith")) / name
    get = pooch.HTTPDownloader(timeout=_TIMEOUT, chunk_size=1 << 16)

    def announce_and_get(url: str, output: str, cache: object) -> None:
        notice(f"downloading {url}")
        get(url, output, cache)

    # Pooch logs to standard error on its own, which would break the promise of --quiet.
    logger = pooch.get_logger()
    level = logger.level
    logger.setLevel("WARNING")
    try:
        for file, sha256 in download.files.items():
            pooch.retrieve(
                download.address + file, sha256, file, folder, downloader=announce_and_get
            )
    except (OSError, ValueError) as error:
        raise Error(
            f"cannot download {name}: {printable(str(_first_cause(error)))}\n"
            f"Get {', '.join(download.files)} from {download.address} and put them in "
            f"{printable(str(folder))}, or give any folder that holds them as the source."
        ) from error
    finally:
        logger.setLevel(level)
    return folder.absolute()


def _first_cause(error: BaseException) -> BaseException:
    """Find the cause, such as "Connection refused", under the HTTP libraries' wrappers."""
    while cause := error.__cause__ or error.__context__:
        error = cause
    return error
