import pytest

pytest.register_assert_rewrite("matrix.built", "matrix.cases")

from matrix import cases  # noqa: E402
from matrix.built import Built  # noqa: E402

import recordsmith as rs  # noqa: E402

_VARIANTS = {
    **{make.__name__: (make, False) for make in (*cases.RENAMING, *cases.OTHERS)},
    **{f"{make.__name__}_renamed": (make, True) for make in cases.RENAMING},
}


def _opaque_names(case):
    """Name the keys so that neither their words nor their order tell what they hold."""
    keys = [key for key in case.records["train"][0] if key.startswith("image/")]
    keys = dict.fromkeys([*case.pictures, *keys])
    return {key: f"k{99 - at}" for at, key in enumerate(keys)}


@pytest.fixture(scope="session", params=_VARIANTS)
def built(request, tmp_path_factory):
    """The data set of each case, plain and with every standard key renamed."""
    make, renamed = _VARIANTS[request.param]
    root = tmp_path_factory.mktemp(request.param)
    case, folder = make(root / "source"), root / "records"
    rename = _opaque_names(case) if renamed else {}
    rs.build(case.recipe(**{"rename": rename} if rename else {}), folder, quiet=True)
    records = case.records(folder) if callable(case.records) else case.records
    return Built(make.__name__, case, folder, records, rename)
