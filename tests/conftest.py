import os
from pathlib import Path

import pytest
from hypothesis import HealthCheck, settings

collect_ignore = ["torchvision_judge"]  # `make test-torchvision` names this folder.
pytest.register_assert_rewrite("defaults.cases")
os.environ |= {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1"}
os.environ["NO_ALBUMENTATIONS_UPDATE"] = "1"  # Or importing it asks the package index.
os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
# On Windows the tests run in UTF-8 mode, but the commands that they start must do without it.
if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ.pop("PYTHONUTF8", None)

settings.register_profile(
    "seeded",
    derandomize=True,
    database=None,
    deadline=None,
    max_examples=60,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")


@pytest.fixture(scope="session")
def shared():
    """The folder of public test data and right answers, which is not part of the project."""
    default = Path(__file__).resolve().parents[2] / "shared"
    folder = Path(os.environ.get("RECORDSMITH_SHARED", default))
    if not (folder / "expected.json").exists():
        pytest.skip("needs the public test data; set RECORDSMITH_SHARED to its folder")
    return folder


@pytest.fixture(scope="session")
def data(shared):
    return shared / "data"


@pytest.fixture(scope="session")
def tf():
    return pytest.importorskip("tensorflow", reason="needs TensorFlow")


def pytest_addoption(parser):
    parser.addoption("--no-skips", action="store_true", help="fail a test that would be skipped")


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item):
    return _fail_if_skipped((yield), item.config)


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report(collector):
    return _fail_if_skipped((yield), collector.config)


def _fail_if_skipped(report, config):
    if report.skipped and config.getoption("--no-skips"):
        report.outcome, report.longrepr = "failed", f"would be skipped: {report.longrepr}"
    return report
