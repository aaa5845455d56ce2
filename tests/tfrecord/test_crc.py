import google_crc32c
import numpy as np
import pytest

from recordsmith import _native


@pytest.mark.parametrize("portable", [False, True])
def test_crc32c_equals_googles_at_every_length_and_alignment(portable):
    data = np.random.default_rng(0).integers(0, 256, 100_000, np.uint8)
    for length in [*range(1600), 99_000]:
        part = data[length % 13 :][:length]
        assert _native.crc32c(part, portable) == google_crc32c.value(part.tobytes())
