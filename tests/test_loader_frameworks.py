"""Frameworks take the loader's pictures without a copy."""

import subprocess
import sys
from importlib.util import find_spec

import numpy as np
import pytest

import recordsmith as rs

PICTURE = "image/encoded"


@pytest.fixture(scope="module")
def folder(data, tmp_path_factory):
    out = tmp_path_factory.mktemp("flowers")
    rs.build(rs.recipes.Images(data / "photos" / "flowers", resize="64"), out)
    return out


@pytest.fixture(params=[False, True], ids=["channels_last", "channels_first"])
def channels_first(request):
    return request.param


@pytest.fixture(params=["uint8", "float32"])
def arrays(request, folder, channels_first):
    """An epoch's pictures. Odd sizes and a short last batch leave no alignment to luck."""
    scaling = {"mean": 0.5, "std": 0.25} if request.param == "float32" else {}
    loader = rs.Loader(
        rs.open(folder), 7, size=33, fit="random", channels_first=channels_first, **scaling
    )
    arrays = [batch[PICTURE] for batch in loader]
    assert {array.dtype for array in arrays} == {np.dtype(request.param)}
    assert len(arrays[-1]) < len(arrays[0])
    return arrays


@pytest.mark.filterwarnings("error:The given NumPy array is not writable")
def test_torch_shares_the_pictures(arrays):
    torch = pytest.importorskip("torch", reason="needs PyTorch")
    for array in arrays:
        tensor = torch.from_numpy(array)
        assert tensor.data_ptr() == array.ctypes.data
        assert tensor.is_contiguous()


IN_JAX = """
import sys, jax, recordsmith as rs
for options in {}, {"channels_first": True}, {"mean": 0.5, "std": 0.25}:
    for batch in rs.Loader(rs.open(sys.argv[1]), 7, size=33, fit="random", **options):
        array = batch["image/encoded"]
        for shared in jax.device_put(array, jax.devices("cpu")[0]), jax.dlpack.from_dlpack(array):
            print(shared.unsafe_buffer_pointer() == array.ctypes.data)
"""


def test_jax_shares_the_pictures(folder):
    """JAX gets a process of its own, since its threads could hang the tests that fork."""
    if not find_spec("jax"):
        pytest.skip("needs JAX")
    printed = subprocess.check_output([sys.executable, "-c", IN_JAX, folder], text=True)
    assert printed.split() == ["True"] * (3 * 36 * 2)


def test_tensorflow_shares_the_pictures_through_dlpack(arrays, tf):
    for array in arrays:
        tensor = tf.experimental.dlpack.from_dlpack(array.__dlpack__())
        assert np.from_dlpack(tensor).ctypes.data == array.ctypes.data
