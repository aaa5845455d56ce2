"""Steps on every kind of picture file, and on tiny pictures, which stay decoded between epochs."""

import pickle
import tracemalloc

import numpy as np
import pytest
from dataset.painted import PICTURE, foreign
from dataset.samples import encoded, noise, plain
from PIL import Image
from transforms.shapes import TO_SOURCE

import recordsmith as rs
from recordsmith import transforms as T
from recordsmith._dataset.stored import StoredRecords

STEPS = [T.RandomCrop(16, padding=4), T.RandomHorizontalFlip(), T.ColorJitter(0.4)]
FORMATS = [
    {"format": "JPEG"},
    {"format": "PNG"},
    {"format": "JPEG", "progressive": True},
    {"format": "JPEG", "mode": "L"},
    {"format": "JPEG", "mode": "CMYK"},
    {"format": "WEBP"},
]


def blacken(sample, rng):
    """Pixels that are kept must not suffer from an edit in place."""
    sample.image[rng.integers(len(sample.image))] = 0
    return sample


def tiny(folder, first=0, sizes=((20, 20),), formats=FORMATS[:1], damaged=None):
    folder.mkdir(exist_ok=True)
    files = [
        encoded(noise(n, *sizes[n // 5 % len(sizes)]), **formats[n % len(formats)])
        for n in range(first, first + 30)
    ]
    if damaged is not None:
        files[damaged] = files[damaged][:-60]
    return foreign(folder, [{PICTURE: file, "id": first + n} for n, file in enumerate(files)])


def built(folder):
    (source := folder / "source/cat").mkdir(parents=True)
    for number in range(30):
        Image.fromarray(noise(number, 20, 20)).save(source / f"{number}.jpg")
    rs.build(rs.recipes.Images({"train": source.parent}), folder / "out", quiet=True)
    return rs.open(folder / "out")


def joined(folder):
    tiny(folder / "a"), tiny(folder / "b", 100, [(24, 18)])
    return rs.open([folder / name / "foreign.tfrecord" for name in "ab"])[5:]


TINY = {
    "foreign": tiny,
    "built": built,
    "slice": lambda folder: tiny(folder)[25:3:-2],
    "rows": lambda folder: built(folder)[[3, 3, 29, 0, 7, 3, 8, 9, 11]],
    "join": joined,
    "sizes": lambda folder: tiny(folder, sizes=[(20, 24), (24, 20), (20, 24), (90, 90)]),
    "formats": lambda folder: tiny(folder, formats=FORMATS),
    "both": lambda folder: tiny(folder, sizes=[(40, 40), (40, 40), (30, 40)], formats=FORMATS),
}


@pytest.mark.parametrize(
    "options",
    [
        {"transform": STEPS},
        {"transform": [blacken, T.RandomResizedCrop(4)], "rank": 1, "world_size": 2},
        {"views": [STEPS, [T.Resize((3, 3))]], "mean": 0.5, "std": 0.2},
    ],
    ids=["steps", "function", "views"],
)
@pytest.mark.parametrize("name", TINY)
def test_later_epochs_are_those_of_a_fresh_loader(name, options, tmp_path):
    data = TINY[name](tmp_path)
    loader = rs.Loader(data, 4, shuffle=True, workers=3, **options)
    next(iter(loader))
    for epoch in range(3):
        fresh = rs.Loader(data, 4, shuffle=True, workers=1, **options)
        fresh.set_epoch(epoch)
        expected = list(map(plain, fresh))
        if epoch == 2:
            assert list(map(plain, pickle.loads(pickle.dumps(loader)))) == expected
        assert list(map(plain, loader)) == expected


@pytest.mark.parametrize("drop_remainder", [False, True])
@pytest.mark.parametrize("size", [1, 2, 5])
def test_a_resume_from_memory_is_that_of_a_fresh_loader(size, drop_remainder, tmp_path):
    data = tiny(tmp_path)[1:]
    options = {"transform": STEPS, "shuffle": True, "drop_remainder": drop_remainder}
    earlier = rs.Loader(data, 3, rank=0, world_size=3, **options)
    next(batches := iter(earlier)), next(batches)
    warm, fresh = (rs.Loader(data, size, rank=0, world_size=2, **options) for _ in range(2))
    for _ in range(8):
        list(warm)
    resumed = []
    for loader in warm, fresh:
        loader.load_state_dict(earlier.state_dict())
        resumed.append([(plain(batch), loader.state_dict()) for batch in loader])
    assert resumed[0] == resumed[1] != []


@pytest.mark.parametrize("formats", [FORMATS[:1], FORMATS], ids=["jpeg", "mixed"])
def test_a_tiny_picture_is_the_same_beside_large_ones(formats, tmp_path):
    sizes = [(40, 40)] * 5
    among_tiny = tiny(tmp_path / "a", sizes=sizes, formats=formats)
    among_large = tiny(tmp_path / "b", sizes=[(200, 200), *sizes], formats=formats)
    loaders = [rs.Loader(own, 30, size=8, fit="random") for own in (among_tiny, among_large)]
    for _ in range(3):
        (one,), (other,) = loaders
        assert np.array_equal(one[PICTURE][5:], other[PICTURE][5:])


@pytest.mark.parametrize("name", ["foreign", "built", "slice", "rows"])
def test_tiny_pictures_are_read_in_the_first_epoch_alone(name, tmp_path, monkeypatch):
    loader = rs.Loader(TINY[name](tmp_path), 4, transform=STEPS, shuffle=True)
    first = len(list(loader))
    monkeypatch.setattr(StoredRecords, "take", None)
    assert len(list(loader)) == first


def test_a_batch_that_the_caller_changes_spoils_no_later_epoch(tmp_path):
    data = built(tmp_path)
    loader = rs.Loader(data, 8, transform=[T.CenterCrop(20)])
    expected = list(map(plain, rs.Loader(data, 8, transform=[T.CenterCrop(20)])))
    for _ in range(3):
        batches = list(loader)
        assert list(map(plain, batches)) == expected
        for column in (own for batch in batches for own in batch.values()):
            column[:] = column[::-1]


@pytest.mark.parametrize("format", FORMATS[:2], ids=str)
def test_a_damaged_tiny_picture_raises_in_every_epoch(format, tmp_path):
    loader = rs.Loader(tiny(tmp_path, formats=[format], damaged=17), 4, transform=STEPS)
    for _ in range(3):
        given = []
        with pytest.raises(rs.Error, match="record 17"):
            given.extend(loader)
        assert len(given) == 4


def ramps(width, height):
    rows, columns = np.indices((height, width), np.float32) + 0.5
    return (np.dstack([columns / width, rows / height, 0 * rows + 0.5]) * 255).astype(np.uint8)


@pytest.mark.parametrize("damage", ["cut", "marker"])
@pytest.mark.parametrize("more", [[], [blacken]])
def test_a_foreign_jpeg_that_is_damaged_below_the_crop_raises(damage, more, tmp_path):
    file = encoded(noise(0, 256, 256), "JPEG")
    bad = file[:-900] if damage == "cut" else file[:-900] + b"\xff\xd9" + file[-898:]
    data = foreign(tmp_path, [{PICTURE: file}, {PICTURE: bad}])
    with pytest.raises(rs.Error, match="record 1"):
        list(rs.Loader(data, 2, transform=[T.CenterCrop(16), *more]))


def test_a_jpeg_whose_build_read_only_the_header_is_checked_below_the_crop(tmp_path):
    (source := tmp_path / "source/cat").mkdir(parents=True)
    file = encoded(noise(0, 256, 256), "JPEG")
    (source / "short.jpg").write_bytes(file[:-900] + b"\xff\xd9")
    recipe = rs.recipes.Images({"train": source.parent}, check="header")
    rs.build(recipe, tmp_path / "out", quiet=True)
    with pytest.raises(rs.Error, match="record 0"):
        list(rs.Loader(rs.open(tmp_path / "out"), 1, transform=[T.CenterCrop(16)]))


def test_tiny_arrays_with_no_steps_come_in_every_epoch(tmp_path):
    arrays = np.stack([noise(number, 8, 8) for number in range(10)])
    recipe = rs.recipes.Custom({"train": list(arrays)}, lambda own: {"pixels": own})
    rs.build(recipe, tmp_path / "out", quiet=True)
    loader = rs.Loader(rs.open(tmp_path / "out"), 4, picture="pixels")
    for _ in range(3):
        assert np.array_equal(np.concatenate([batch["pixels"] for batch in loader]), arrays)


def test_tiny_pictures_that_end_with_several_sizes_raise_in_every_epoch(tmp_path):
    loader = rs.Loader(tiny(tmp_path), 30, transform=[T.ScaleJitter((20, 20))])
    for _ in range(2):
        with pytest.raises(rs.Error, match="one array"):
            list(loader)


def test_a_view_of_several_sizes_raises_beside_one_with_a_function(tmp_path):
    data = tiny(tmp_path, sizes=[(20, 20), (30, 30)])[4:6]
    with pytest.raises(rs.Error, match=r"record 5.*one array"):
        list(rs.Loader(data, 2, views=[[blacken, T.Resize((8, 8))], []]))


def test_a_function_is_not_given_many_huge_pictures_at_once(tmp_path):
    file = encoded(np.zeros((2500, 2500, 3), np.uint8), "PNG")
    data = foreign(tmp_path, [{PICTURE: file}] * 8)
    loader = rs.Loader(data, 8, transform=[blacken, T.CenterCrop(8)], workers=1)
    tracemalloc.start()
    try:
        list(loader)
        assert tracemalloc.get_traced_memory()[1] < 6 * 2500 * 2500 * 3
    finally:
        tracemalloc.stop()


SIZES = [(301, 203)] * 5 + [(3001, 2003)] * 2
FIRST_STEPS = [
    [T.RandomResizedCrop(40)],
    [T.RandomResizedCrop(40, interpolation="nearest")],
    [T.Resize(40, antialias=False), T.CenterCrop(40)],
    [T.ScaleJitter((40, 40), (1, 2)), T.RandomCrop(24)],
    [T.RandomCrop(40)],
    [T.RandomCrop(40, 9, padding_mode="edge")],
    [T.RandomVerticalFlip(), T.Resize((40, 40), "bicubic")],
    [T.RandomQuarterTurn(), T.RandomCrop(40)],
    [T.RandomAffine(30), T.CenterCrop(40)],
    [T.PadToSize(320), T.CenterCrop(40)],
    [T.GaussianBlur(3), T.CenterCrop(40)],
    [lambda sample, rng: sample, T.RandomResizedCrop(40)],
]


@pytest.fixture(scope="module")
def kinds(tmp_path_factory):
    formats = [FORMATS[at] for at in (0, 1, 2, 4, 5, 0, 2)]
    pairs = zip(SIZES, formats, strict=True)
    records = [{PICTURE: encoded(ramps(*size), quality=95, **format)} for size, format in pairs]
    return foreign(tmp_path_factory.mktemp("kinds"), records)


@pytest.mark.parametrize("steps", FIRST_STEPS, ids=range(len(FIRST_STEPS)))
def test_every_kind_of_file_shows_the_place_that_leads_back(kinds, steps):
    """A pixel's red and green tell its place in the picture."""
    (batch,) = rs.Loader(kinds, len(kinds), transform=steps)
    for pixels, matrix, size in zip(batch[PICTURE], batch[TO_SOURCE], SIZES, strict=True):
        centres = np.dstack(np.indices(pixels.shape[:2])[::-1]) + 0.5
        expected = ((centres @ matrix[:, :2].T + matrix[:, 2]) / size).clip(0, 1) * 255
        assert abs(pixels[..., :2] + 0.5 - expected).mean() < 1.5
