"""A bad argument is refused when its step is made, in words that name it."""

import inspect
import pickle

import numpy as np
import pytest
from dataset.samples import encoded, noise
from transforms.pictures import PICTURE, records_of

import recordsmith as rs
from recordsmith import transforms as T
from recordsmith._errors import UsageError

NEEDED = {"size": 8, "target_size": (8, 8), "degrees": 10, "kernel_size": 3, "transforms": []}
STEPS = [name for name in T.__all__ if name not in ("InterpolationMode", "Sample")]
NONSENSE = [
    "x",
    float("nan"),
    float("inf"),
    10**400,
    [],
    [[1, 2], 3],
    (1,) * 5,
    {1: 2},
    1j,
    np.ones((2, 2)),
]
WRONG = {
    "size": [0, -3, 7.5, (8, 0), (8, 8, 3), 70_000, True],
    "target_size": [0, (8, 1.5), None],
    "max_size": [8, 0, 20.5],
    "scale": [0.5, (0.9, 0.1), (-1, 1)],
    "scale_range": [2, (2, 1), (0, 1)],
    "ratio": [1, (2, 1), (0, 1), None],
    "interpolation": ["lanczos", "box", 1, None, 2.5],
    "padding": [-1, 1.5, (1, 2, 3), True],
    "padding_mode": ["wrap", None],
    "fill": [float("nan"), (1, 2)],
    "p": [-0.1, 1.1, (0.5,), None],
    "degrees": [-10, (20, 10), (5,), None],
    "translate": [0.1, (0.1, 1.5), (-0.1, 0)],
    "shear": [-5, 90, (10, 0), (0, 1, 5, 2), (1, 2, 3)],
    "center": [3, (1, 2, 3)],
    **{
        name: [-0.1, (1.2, 0.8), (-1, 1), (1,)] for name in ("brightness", "contrast", "saturation")
    },
    "hue": [0.6, -0.1, (-0.6, 0), (0.2, 0.1)],
    "kernel_size": [4, (3, 2), 0, 3.0, 1003],
    "sigma": [0, -1, (2, 1), None],
    "value": ["noise", (1, 2), None],
    "num_ops": [-1, 1.5, None],
    "magnitude": [-1, 31, None],
    "num_magnitude_bins": [1, 30.5],
    "antialias": [2],
    "pad_if_needed": [4],
    "inplace": [2],
}


def arguments_of(name):
    return inspect.signature(getattr(T, name)).parameters


def made(name, **given):
    needed = {key: value for key, value in NEEDED.items() if key in arguments_of(name)}
    return getattr(T, name)(**needed | given)


@pytest.mark.parametrize(
    "name, argument",
    [(name, each) for name in STEPS for each in arguments_of(name) if each != "transforms"],
)
def test_a_bad_argument_is_named(name, argument):
    for value in *WRONG[argument], *NONSENSE:
        with pytest.raises(UsageError, match=f"^{name} needs .+ as its {argument}, not ."):
            made(name, **{argument: value})


def test_resize_needs_one_side_or_a_limit():
    with pytest.raises(UsageError, match="as its max_size, not None"):
        T.Resize(None)
    with pytest.raises(UsageError, match="one side, beside a max_size"):
        T.Resize((8, 9), max_size=20)


@pytest.fixture(scope="module")
def records(tmp_path_factory):
    return records_of(
        tmp_path_factory.mktemp("two"), [encoded(noise(0, 40, 30)), encoded(noise(1, 20, 10))]
    )


def loaded(records, steps):
    return [batch[PICTURE].tolist() for batch in rs.Loader(records, 1, transform=steps)]


@pytest.mark.parametrize("name", STEPS)
def test_a_step_survives_pickling_and_its_own_repr(records, name):
    step = made(name)
    copies = pickle.loads(pickle.dumps(step)), eval(repr(step), vars(T))
    assert all(loaded(records, each) == loaded(records, step) for each in copies)


def test_numpys_numbers_are_taken(records):
    plain = [T.Resize((9, 12)), T.ColorJitter(0.5, (0.5, 1)), T.RandAugment(2, 9), T.Resize(5)]
    steps = [
        T.Resize(np.array([9, 12])),
        T.ColorJitter(np.float32(0.5), np.array([0.5, 1])),
        T.RandAugment(np.uint8(2), np.int64(9)),
        T.Resize(np.int32(5)),
    ]
    assert loaded(records, steps) == loaded(records, plain)


@pytest.mark.parametrize(
    "step, words",
    [
        (T.RandomCrop(15), "20×10 pixels are too few for RandomCrop.*pad_if_needed"),
        (T.Resize(60_000), "are too many"),
        (T.RandomCrop(60_000, pad_if_needed=True), "are too many"),
        (T.RandomCrop(60_000, pad_if_needed=True, padding_mode="edge"), "are too many"),
    ],
)
def test_a_picture_that_a_step_cannot_take_is_named(records, step, words):
    with pytest.raises(rs.Error, match=f"record .*{words}"):
        loaded(records, step)


def test_a_step_cannot_be_called_and_a_missing_one_has_advice():
    with pytest.raises(UsageError, match="only within a loader"):
        T.CenterCrop(2)(np.zeros((3, 3)))
    with pytest.raises(AttributeError, match=r"no Normalize\. Give the loader mean="):
        T.Normalize  # noqa: B018
