"""Buckets behind slow links and refusing servers. Every client has a loopback endpoint and keys."""

import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from servers import KEY, SECRET, proxy, s3_server
from support import contents, framed, make_photos, run

import recordsmith as rs

pytestmark = pytest.mark.xdist_group("s3 faults")


@pytest.fixture(scope="module")
def settings(tmp_path_factory):
    with s3_server(tmp_path_factory.mktemp("s3")) as (_, environment):
        yield environment


@pytest.fixture
def store(settings, monkeypatch):
    from obstore.store import S3Store

    for name, value in settings.items():
        monkeypatch.setenv(name, value)
    return S3Store("bucket")


def through(settings, rule, *command, status=0):
    with proxy(settings["AWS_ENDPOINT"], rule) as endpoint:
        return run(*command, env=settings | {"AWS_ENDPOINT": endpoint}, status=status)


def test_slow_transfers_and_long_throttling_end_well(settings, store, tmp_path):
    """The three wait side by side. obstore alone gives up after 30 s, or after ten retries."""
    store.put("slow/a.tfrecord", framed(bytes(500_000)))
    photos, until = make_photos(tmp_path / "photos"), time.monotonic() + 35

    def download(request):
        if request.headers.get("Range") == "bytes=0-500015" and not slowed:
            slowed.append(request.path)
            return 35.0

    def upload(request):
        return 35.0 if request.command == "PUT" and request.path.endswith(".tfrecord") else None

    def throttled(_):
        return (503, "SlowDown") if time.monotonic() < until else None

    slowed = []
    verify = "verify", "s3://bucket/slow/a.tfrecord"
    runs = (
        (download, *verify),
        (upload, "build", "images", photos, "-o", "s3://bucket/up"),
        (throttled, *verify),
    )

    def seconds(arguments):
        started = time.monotonic()
        through(settings, *arguments)
        return time.monotonic() - started

    with ThreadPoolExecutor(3) as pool:
        assert min(pool.map(seconds, runs)) > 31
    assert len(rs.open("s3://bucket/up")) == 24 and rs.verify("s3://bucket/up").ok


def test_a_refused_copy_goes_by_way_of_this_machine(settings, store, tmp_path):
    (make_photos(tmp_path, 3, ["cat"]) / "cat/000.jpg").write_bytes(b"")
    refused = []

    def rule(request):
        if "x-amz-copy-source" in request.headers:
            refused.append(request.path)
            return 400, "InvalidRequest"

    command = "build", "images", tmp_path, "--shards", 3, "--on-error", "skip"
    through(settings, rule, *command, "-o", "s3://bucket/copied")
    assert any(path.endswith(".tfrecord") for path in refused)
    assert len(rs.open("s3://bucket/copied")) == 2 and rs.verify("s3://bucket/copied").ok
    staged = [each["path"] for page in store.list("copied/.recordsmith/staging") for each in page]
    assert all(path.endswith(("/build.json", "/run")) for path in staged)


def test_a_profile_gives_the_keys_and_the_region(settings, store, tmp_path):
    store.put("profile/a.tfrecord", framed(b"x"))
    keys = f"aws_access_key_id = {KEY}\naws_secret_access_key = {SECRET}"
    (tmp_path / "credentials").write_text(f"[work]\n{keys}\n")
    (tmp_path / "config").write_text("[profile work]\nregion = eu-north-1\n")
    dropped = "AWS_ACCESS_KEY_ID", "AWS_SECRET_ACCESS_KEY", "AWS_REGION"
    own = {name: value for name, value in settings.items() if name not in dropped} | {
        "AWS_SHARED_CREDENTIALS_FILE": str(tmp_path / "credentials"),
        "AWS_CONFIG_FILE": str(tmp_path / "config"),
        "AWS_EC2_METADATA_DISABLED": "true",
    }
    signed, verify = [], ("verify", "s3://bucket/profile/a.tfrecord")
    through(
        own | {"AWS_PROFILE": "work"}, lambda r: signed.append(r.headers["Authorization"]), *verify
    )
    assert signed and all(f"{KEY}/" in each and "/eu-north-1/" in each for each in signed)
    error = run(*verify, env=own | {"AWS_PROFILE": "home"}, status=1).stderr
    assert "the AWS profile home gives no credentials" in error and "AWS_SKIP_SIGNATURE" in error


def test_named_files_need_no_right_to_list(settings, store):
    names = [f"named/a-0000{n}-of-00003" for n in range(2)]
    for name in names:
        store.put(name, framed(b"x"))

    def rule(request):  # Without that right, S3 also answers so for a key that is not there.
        return None if request.path.removeprefix("/bucket/") in names else (403, "AccessDenied")

    for count in 1, 2:
        paths = [f"s3://bucket/{name}" for name in names[:count]]
        assert f"{count} record" in through(settings, rule, "inspect", *paths).stdout


def test_folder_markers_are_no_files(settings, store):
    store.put("marked.tfrecord/a.tfrecord", framed(b"x"))
    store.put("marked.tfrecord/b_$folder$", b"")
    marker = ["curl", "-sf", "--noproxy", "*", "-X", "PUT", "--user", f"{KEY}:{SECRET}"]
    marker += [
        "--aws-sigv4",
        "aws:amz:us-east-1:s3",
        "-H",
        "x-amz-content-sha256: UNSIGNED-PAYLOAD",
    ]
    subprocess.run([*marker, f"{settings['AWS_ENDPOINT']}/bucket/marked.tfrecord/"], check=True)
    summary = rs.inspect("s3://bucket/marked.tfrecord")
    assert ([each.files for each in summary.splits.values()], summary.notices) == ([1], ())


def test_a_folder_that_answers_as_an_empty_object_is_a_folder(settings, store, tmp_path):
    """Stores with real folders, such as Azure Data Lake, answer so."""

    def with_folders(request):
        is_folder = request.path in ("/bucket/lake", "/bucket/lake/photos", "/bucket/lake/set")
        return (200, "") if request.command == "HEAD" and is_folder else None

    pictures = contents(make_photos(tmp_path / "photos"))
    for name, data in pictures.items():
        store.put(f"lake/photos/{name}", data)
    build = "build", "images", "s3://bucket/lake/photos", "-o", "s3://bucket/lake/set"
    through(settings, with_folders, *build)
    for path in "s3://bucket/lake/set", "s3://bucket/lake":
        assert f"{len(pictures)} records" in through(settings, with_folders, "verify", path).stdout


def test_a_dropped_connection_is_no_matter_of_credentials_whatever_the_path(settings):
    result = through(settings, lambda _: "drop", "verify", "s3://bucket/tokens/a", status=1)
    assert "the server does not answer" in result.stderr


@pytest.mark.parametrize("path", ["s3://bucket/swapped", "s3://bucket/swapped/a.tfrecord"])
def test_an_open_reader_notices_an_overwrite(store, path):
    store.put("swapped/a.tfrecord", framed(b"old"))
    data = rs.open(path)
    assert list(data.payloads()) == [b"old"]
    store.put("swapped/a.tfrecord", framed(b"new"))
    with pytest.raises(rs.Error, match="was replaced while it was being read"):
        list(data.payloads())
    assert list(rs.open(path).payloads()) == [b"new"]
