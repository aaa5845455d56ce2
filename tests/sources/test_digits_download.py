"""Every test here swaps the table of addresses for one that names a server of its own."""

import gzip
import hashlib
import re
import socket
import struct
import threading
import time
from http.server import BaseHTTPRequestHandler, HTTPServer
from types import SimpleNamespace

import pytest

from recordsmith._errors import Error
from recordsmith._formats.digits import open_digits
from recordsmith._formats.digits.download import DOWNLOADS, Download

OFFICIAL = dict(DOWNLOADS)
IMAGES = gzip.compress(struct.pack(">4I", 0x803, 2, 1, 2) + b"abcd")
LABELS = gzip.compress(struct.pack(">2I", 0x801, 2) + b"\3\7")
FILES = {name: IMAGES if "images" in name else LABELS for name in OFFICIAL["mnist"].files}


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("RECORDSMITH_CACHE", str(tmp_path))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    return tmp_path / "mnist"


def point_at(port, monkeypatch):
    sums = {name: hashlib.sha256(content).hexdigest() for name, content in FILES.items()}
    monkeypatch.setitem(DOWNLOADS, "mnist", Download(f"http://127.0.0.1:{port}/", sums))


@pytest.fixture
def server(monkeypatch):
    state = SimpleNamespace(files=dict(FILES), asked=[])

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            state.asked.append(self.path[1:])
            self.send_response(200 if self.path[1:] in state.files else 404)
            self.end_headers()
            self.wfile.write(state.files.get(self.path[1:], b""))

        def log_message(self, *arguments):
            pass

    with HTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=[0.01]).start()
        point_at(http.server_port, monkeypatch)
        yield state
        http.shutdown()


@pytest.fixture
def no_server(monkeypatch):
    with socket.socket() as never_listening:
        never_listening.bind(("127.0.0.1", 0))
        point_at(never_listening.getsockname()[1], monkeypatch)
        yield


def test_the_files_are_downloaded_once_and_announced_only_by_notice(server, cache, caplog):
    import pooch

    notices = []
    pooch.get_logger().addHandler(caplog.handler)
    try:
        for _ in range(2):
            digits = open_digits("mnist", notices.append).load("test")
            assert (digits.pixels.tobytes(), digits.labels.tolist()) == (b"abcd", [3, 7])
    finally:
        pooch.get_logger().removeHandler(caplog.handler)
    assert server.asked == list(FILES)
    assert len(notices) == 4 and not caplog.records


def test_a_damaged_file_in_the_cache_is_fetched_again(server, cache):
    open_digits("mnist", print)
    (cache / "t10k-images-idx3-ubyte.gz").write_bytes(IMAGES[:9])
    assert open_digits("mnist", print).load("test").pixels.tobytes() == b"abcd"
    assert server.asked[4:] == ["t10k-images-idx3-ubyte.gz"]


def test_a_download_with_another_checksum_is_not_kept(server, cache):
    server.files["train-images-idx3-ubyte.gz"] = b"<html>Log in to the wifi</html>"
    with pytest.raises(Error, match=r"SHA256 .*train-images-idx3-ubyte\.gz.* does not match"):
        open_digits("mnist", print)
    assert not list(cache.iterdir())


def test_a_missing_file_is_reported(server, cache):
    del server.files["t10k-labels-idx1-ubyte.gz"]
    with pytest.raises(Error, match="cannot download mnist: 404"):
        open_digits("mnist", print)


def test_with_no_network_the_error_says_where_to_put_the_files_and_that_works(no_server, cache):
    start = time.monotonic()
    with pytest.raises(Error, match="cannot download mnist") as raised:
        open_digits("mnist", print)
    assert time.monotonic() - start < 10
    assert all(part in str(raised.value) for part in [*FILES, str(cache)])
    for name, content in FILES.items():
        (cache / name).write_bytes(content)
    assert open_digits("mnist", print).classes == (3, 7)


def test_the_addresses_and_checksums_are_the_published_ones(data):
    page = (data / "SOURCES.md").read_text()
    assert [each.address for each in OFFICIAL.values()] == re.findall(r"`(http\S+/)NAME`", page)
    listed = re.findall(r"`(\S+\.gz)` \| `(\w{64})`", page)
    assert [file for each in OFFICIAL.values() for file in each.files.items()] == listed
