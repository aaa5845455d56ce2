"""The loader keeps a picture's type, scale and bands."""

import numpy as np
import pytest
from dataset.samples import column
from imaging.test_resize_kernel import weights
from PIL import Image

import recordsmith as rs
from recordsmith import transforms as T

imagecodecs = pytest.importorskip("imagecodecs", reason="needs the extra tiff")

KINDS = [
    ("uint16", 1),
    ("uint16", 4),
    ("int16", 13),
    ("uint8", 2),
    ("uint8", 5),
    ("int32", 1),
    ("float16", 3),
    ("float32", 1),
    ("float32", 6),
    ("float64", 3),
]
every_kind = pytest.mark.parametrize(("dtype", "bands"), KINDS)


def pictures(dtype, bands):
    most = 1 if dtype.startswith("float") else np.iinfo(dtype).max
    least = -most if dtype.startswith("int") else 0
    return np.random.default_rng(0).uniform(least, most, (8, 20, 26, bands)).astype(dtype)


def loaded(values, **options):
    data = rs.recipes.Custom(list(values), lambda own: {"image": own}).open()
    (batch,) = rs.Loader(data, len(values), **options)
    return batch["image"]


@every_kind
def test_crops_pads_and_flips_keep_every_value(dtype, bands):
    values = pictures(dtype, bands)
    steps = [T.CenterCrop((10, 26)), T.RandomHorizontalFlip(1), T.PadToSize((14, 30), fill=7)]
    found = loaded(values, transform=[*steps, T.RandomVerticalFlip(1)], channels_first=True)
    wanted = np.pad(values[:, 14:4:-1, ::-1], [(0, 0), (2, 2), (2, 2), (0, 0)], constant_values=7)
    assert found.dtype == dtype and np.array_equal(found, wanted.transpose(0, 3, 1, 2))


@every_kind
def test_a_size_changes_neither_type_nor_scale(dtype, bands):
    values = pictures(dtype, bands)
    found = loaded(values, size=(11, 9), fit="squash")
    wanted = np.einsum("yi,nijc,xj->nyxc", weights(20, 0, 20, 9), values, weights(26, 0, 26, 11))
    distance = {"float16": 1e-3, "float32": 1e-6, "float64": 1e-12}.get(dtype, 1)
    assert found.dtype == dtype and abs(found - wanted).max() < distance


@pytest.mark.parametrize("dtype", ["uint16", "int16", "float32"])
@pytest.mark.parametrize("size", [(9, 11), (47, 61)])
@pytest.mark.parametrize("filter", [Image.Resampling.BILINEAR, Image.Resampling.BICUBIC])
def test_resizing_hard_edges_is_within_a_level_of_pillows_floats(dtype, size, filter):
    values = pictures(dtype, 1)
    values = np.where(values > values.mean(), values.max(), values.min())
    found = loaded(values, transform=[T.Resize(size, interpolation=filter.name.lower())])
    wanted = np.array(
        [
            Image.fromarray(own[..., 0].astype("float32")).resize(size[::-1], filter)
            for own in values
        ]
    )
    if dtype != "float32":
        wanted = wanted.clip(np.iinfo(dtype).min, np.iinfo(dtype).max)
    assert abs(found[..., 0] - wanted).max() < (1e-4 if dtype == "float32" else 1)


@every_kind
@pytest.mark.parametrize("channels_first", [False, True])
def test_mean_and_std_are_in_the_stored_units(dtype, bands, channels_first):
    values, means = pictures(dtype, bands), np.linspace(0.1, 0.9, bands)
    found = loaded(values, mean=means, std=0.5, channels_first=channels_first)
    found = found.transpose(0, 2, 3, 1) if channels_first else found
    assert found.dtype == np.float32
    np.testing.assert_allclose(found, (values - means) / 0.5, rtol=1e-6, atol=1e-6)


def test_a_bilinear_turn_blends_as_scipy_does():
    from scipy import ndimage

    values = pictures("float32", 6)
    found = loaded(values, transform=[T.RandomAffine((30, 30), interpolation="bilinear", fill=-2)])
    wanted = ndimage.rotate(values, -30, (1, 2), False, order=1, mode="grid-constant", cval=-2)
    assert abs(found - wanted).max() < 1e-4


def test_no_data_is_not_blended_by_a_turn_or_a_resize():
    values = pictures("float32", 2) * 0 + 5
    values[:, 6:12, 8:16] = mark = np.finfo("f4").min
    turn = [T.RandomAffine((30, 30), interpolation="bilinear", fill=5)]
    for found in loaded(values, transform=turn), loaded(values, size=(11, 9)):
        assert np.unique(np.where(found > 0, found, 0).round(3)).tolist() == [0, 5]
        assert np.unique(found[found <= 0]).tolist() == [mark]


def test_nan_stays_where_nothing_is_resized():
    values = pictures("float32", 2)
    values[:, 3, 5, 1] = np.nan
    steps = [T.RandomQuarterTurn(), T.PadToSize(26), T.RandomAffine(0, translate=(0.01, 0.01))]
    for found in loaded(values, transform=steps), loaded(values, size=(26, 20), flip=True):
        assert np.isnan(found).sum(axis=(1, 2)).tolist() == [[0, 1]] * 8


@pytest.mark.parametrize(
    "step",
    [
        T.ColorJitter(0.1),
        T.RandomGrayscale(),
        T.GaussianBlur(3),
        T.RandAugment(),
        T.TrivialAugmentWide(),
    ],
    ids=lambda step: type(step).__name__,
)
def test_a_step_for_colours_says_so(step):
    with pytest.raises(rs.Error, match=r"meant for 8-bit .* uint16 with 1 band"):
        loaded(pictures("uint16", 1), transform=[T.RandomApply([step])])


@pytest.mark.parametrize(
    ("kind", "fill"), [(("uint8", 3), 256), (("uint8", 1), -1), (("int16", 13), (1, 2, 3))]
)
def test_a_fill_must_suit_the_pictures(kind, fill):
    with pytest.raises(rs.Error, match="as its fill"):
        loaded(pictures(*kind), transform=[T.PadToSize(30, fill)])


def test_a_function_and_an_erasing_get_the_stored_type():
    def halve(sample, rng):
        sample.image //= 2
        return sample

    values, erasing = pictures("int16", 13), T.RandomErasing(1, value=-1000)
    found = loaded(values, transform=[halve, erasing])
    erased = (found == -1000).all(axis=-1)
    assert erased.any(axis=(1, 2)).all() and np.array_equal(found[~erased], values[~erased] // 2)


@pytest.mark.parametrize(("side", "bands"), [(40, 1), (40, 3), (300, 1), (1100, 1)])
def test_crops_of_built_16_bit_pngs_have_the_files_values(tmp_path, side, bands):
    values = np.random.default_rng(0).integers(0, 4096, (4, side, side, bands), np.uint16)
    for number, own in enumerate(values):
        (folder := tmp_path / "in" / str(number)).mkdir(parents=True)
        (folder / "a.png").write_bytes(imagecodecs.png_encode(own, level=1))
    rs.build(rs.recipes.Images(tmp_path / "in"), tmp_path / "out")
    loader = rs.Loader(rs.open(tmp_path / "out"), 4, transform=[T.RandomCrop(24)])
    for (batch,) in [loader] * 3:
        corners = batch["image/to_source"][..., 2].astype(int)
        for found, label, (x, y) in zip(
            column([batch], "image/encoded"), batch["image/class/label"], corners, strict=True
        ):
            assert found.dtype == np.uint16
            assert np.array_equal(found, values[label, y : y + 24, x : x + 24])


@pytest.mark.parametrize("dtype", ["int16", "int32"])
@pytest.mark.parametrize("mark", [-9999, -32768])
@pytest.mark.parametrize(
    "step", [T.Resize((9, 41)), T.RandomAffine((20, 20), interpolation="bilinear", fill=100)]
)
def test_no_data_among_whole_numbers_is_not_blended(dtype, mark, step):
    heights = np.full((2, 20, 26, 1), 100, dtype)
    heights[:, 5:14, 7:15] = mark
    assert set(np.unique(loaded(heights, transform=[step]))) == {mark, 100}


@pytest.mark.parametrize("least", [-9999, -32768])
def test_a_measured_value_that_looks_like_no_data_is_blended(least):
    values = np.random.default_rng(0).integers(least, 20000, (2, 20, 26, 1), np.int16)
    values[:, 5:14, 7:15] = least
    found = loaded(values, size=(11, 9), fit="squash")
    wanted = np.einsum("yi,nijc,xj->nyxc", weights(20, 0, 20, 9), values, weights(26, 0, 26, 11))
    assert abs(found - wanted.clip(-32768)).max() < 1
