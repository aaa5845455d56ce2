"""A picture's bytes depend neither on what is fused, nor on its batch, nor on the processor."""

from functools import partial
from unittest import mock

import numpy as np
import pytest
from dataset.samples import encoded, noise, scene
from systems.every_step import EVERY_STEP
from transforms.pictures import PICTURE, records_of

import recordsmith as rs
from recordsmith import _native
from recordsmith import transforms as T

TO_SOURCE = "image/to_source"
FLOATS = {"mean": 0.45, "std": 0.22, "channels_first": True}


def files_of(count, size=None):
    sizes = np.random.default_rng(0).integers(20, 90, (count, 2)).tolist()
    return [
        encoded(noise(number, *(size or own)), "JPEG" if number % 2 else "PNG")
        for number, own in enumerate(sizes)
    ]


@pytest.fixture(scope="module", params=["colour", "grey", "tiny"])
def records(request, tmp_path_factory):
    """Tiny pictures of one size are kept decoded. A large JPEG is decoded at a smaller scale."""
    files = files_of(40, (32, 32) if request.param == "tiny" else None)
    if request.param == "colour":
        files[7] = encoded(np.array(scene(1300, 900)), "JPEG")
        files[8] = encoded(noise(8), "JPEG", progressive=True)
    channels = 1 if request.param == "grey" else 3
    return records_of(tmp_path_factory.mktemp(request.param), files, channels)


def by_record(batches):
    return {
        int(number): (picture.tobytes(), back.tobytes())
        for batch in batches
        for number, picture, back in zip(batch["id"], batch[PICTURE], batch[TO_SOURCE], strict=True)
    }


def shaken(sample, rng):
    sample.image = sample.image ^ rng.integers(0, 4, sample.image.shape, np.uint8)
    return sample


@pytest.mark.parametrize("steps", [EVERY_STEP, [*EVERY_STEP[:5], shaken, *EVERY_STEP[5:]]])
def test_batches_workers_order_ranks_and_resuming_change_nothing(records, steps):
    def loader(batch_size, **options):
        made = rs.Loader(records, batch_size, transform=steps, **FLOATS, **options)
        made.set_epoch(1)
        return made

    wanted = by_record(loader(1, workers=1))
    assert len(set(wanted.values())) == 40
    assert by_record(loader(40, workers=5)) == wanted
    ranks = (loader(5, shuffle=True, rank=rank, world_size=2) for rank in range(2))
    assert by_record(batch for each in ranks for batch in each) == wanted

    stopped, resumed = (rs.Loader(records, 7, transform=steps, **FLOATS) for _ in range(2))
    assert not set(by_record(stopped).values()) & set(wanted.values())
    batches = iter(stopped)
    first = [next(batches), next(batches)]
    resumed.load_state_dict(stopped.state_dict())
    assert by_record([*first, *resumed]) == by_record([*first, *batches]) == wanted


@pytest.mark.parametrize("options", [{}, FLOATS, {"channels_first": True}, {"mean": 0, "std": 1}])
def test_the_portable_kernels_give_the_same_bytes(records, options):
    def loaded():
        return by_record(rs.Loader(records, 40, transform=EVERY_STEP, **options))

    portable = mock.Mock(side_effect=partial(_native.transform, portable=True))
    with mock.patch.object(_native, "transform", portable):
        found = loaded()
    assert portable.called and found == loaded()


def some_step(random):
    """Make one of the steps that may fuse, and perhaps put some under a condition."""
    size, fill = random.integers(8, 70, 2).tolist(), int(random.integers(256))
    filter = {
        "interpolation": str(random.choice(["nearest", "bilinear", "bicubic"])),
        "antialias": bool(random.integers(2)),
    }
    steps = [
        T.RandomResizedCrop(size, **filter),
        T.Resize(size, **filter),
        T.Resize(size[0], **filter),
        T.ScaleJitter(size, (0.5, 2), **filter),
        T.CenterCrop(size),
        T.RandomCrop(size, pad_if_needed=True, fill=fill),
        T.RandomCrop(size, (40, 3), pad_if_needed=True, fill=fill),
        T.RandomCrop(size, 2, pad_if_needed=True, padding_mode="symmetric"),
        T.PadToSize(size, fill),
        T.RandomHorizontalFlip(),
        T.RandomVerticalFlip(),
        T.RandomQuarterTurn(),
    ]
    return steps[random.integers(len(steps))]


def unchanged(sample, rng):
    return sample


@pytest.fixture(scope="module")
def small(tmp_path_factory):
    return records_of(tmp_path_factory.mktemp("small"), files_of(12))


@pytest.mark.parametrize("seed", range(60))
def test_fused_steps_give_what_they_give_apart(small, seed):
    """Where a step scales, a last bit may differ, and a later cubic may spread it to two."""

    def loaded(between):
        random, steps = np.random.default_rng(seed), []
        for _ in range(random.integers(2, 5)):
            own = [
                each for _ in range(random.integers(1, 3)) for each in (some_step(random), between)
            ]
            steps += [T.RandomApply(own)] if random.random() < 0.4 else own
        batch = next(iter(rs.Loader(small, 12, transform=[*steps, T.CenterCrop(75)])))
        return batch[PICTURE].astype(int), batch[TO_SOURCE], repr(steps)

    # An empty list takes the function's place, since a step's draws follow from its own.
    (fused, back, steps), (apart, wanted, _) = loaded(T.Compose([])), loaded(unchanged)
    scales = steps.count("interpolation")
    assert abs(fused - apart).max() <= min(scales, 2), steps
    assert (fused != apart).mean() < 0.01, steps
    np.testing.assert_allclose(back, wanted, atol=1e-9, equal_nan=False)
