"""The tools against a real S3 server on 127.0.0.1."""

import pytest
from servers import s3_server
from support import contents, run

pytestmark = pytest.mark.xdist_group("s3")


def test_every_tool_reads_and_writes_a_bucket(tmp_path):
    (tmp_path / "s3").mkdir()
    with s3_server(tmp_path / "s3") as (_, environment):

        def printed(*arguments):
            return run(*arguments, env=environment, cwd=tmp_path).stdout

        for out in ("s3://bucket/digits", "digits"):
            printed("build", "multimnist", "sample", "--per-digit", 9, "-o", out)
        assert "OK: 10,800 records" in printed("verify", "s3://bucket/digits")
        assert "9,000 PNG" in printed("inspect", "s3://bucket/digits")
        assert "10,800 records" in printed("diff", "s3://bucket/digits", "digits")
        assert "Wrote" in printed("dali-index", "digits", "-o", "s3://bucket/index")
        for source, out in (("s3://bucket/digits", "remote"), ("digits", "local")):
            printed("preview", source, "-o", f"{out}/sheet.png")
            printed("dali-index", source, "-o", out)
    assert len(contents(tmp_path / "local")) == 3
    assert contents(tmp_path / "remote") == contents(tmp_path / "local")
