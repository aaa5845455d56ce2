"""Several views of each record, and the errors for steps that are none or are misplaced."""

import numpy as np
import pytest
from dataset.painted import COUNT, PICTURE, foreign
from dataset.samples import encoded, noise, plain
from transforms.shapes import TO_SOURCE, assert_on_the_paint, one_by_one, shapes

import recordsmith as rs
from recordsmith import _native
from recordsmith import transforms as T


@pytest.fixture(scope="module")
def painted(tmp_path_factory):
    return shapes(tmp_path_factory.mktemp("shapes"))


@pytest.fixture(scope="module")
def photos(tmp_path_factory):
    records = [{PICTURE: encoded(noise(n, 90, 80), "JPEG"), "id": n} for n in range(20)]
    return foreign(tmp_path_factory.mktemp("photos"), records)


def view_of(batch, number):
    return {key: own if key == "id" else own[number] for key, own in batch.items()}


def stamp(sample, rng):
    sample.image[0] = rng.integers(0, 256, sample.image.shape[1:])
    return sample


def no_objects(sample, rng):
    sample.image.fill(0)
    sample.class_map.fill(0)
    sample.objects.masks.fill(0)
    return sample


@pytest.mark.parametrize("more", [[], [[T.CenterCrop(30), no_objects]]])
def test_each_view_has_its_own_size_and_annotations(painted, more):
    views = [*more, [T.RandomResizedCrop(48, (0.5, 1))], [T.RandomAffine(60), T.CenterCrop(64)]]
    (batch,) = rs.Loader(painted, 12, transform=[T.RandomQuarterTurn()], views=views)
    assert [own.shape[1] for own in batch[PICTURE]] == [30, 48, 64][-len(views) :]
    assert [own.any() for own in batch[COUNT]] == [False, True, True][-len(views) :]
    for number in range(len(views)):
        for each in one_by_one([view_of(batch, number)]):
            assert_on_the_paint(each)


@pytest.mark.parametrize("function", [[], [stamp]])
def test_views_share_the_first_steps_and_draw_their_own(photos, function):
    steps = [T.RandomResizedCrop(32), T.ColorJitter(0.5), *function]
    (alone,) = rs.Loader(photos, 20, transform=steps)
    (shared,) = rs.Loader(photos, 20, transform=steps, views=[[], [T.RandomVerticalFlip(1)]])
    assert np.array_equal(shared[PICTURE][0], alone[PICTURE])
    assert np.array_equal(shared[PICTURE][1], alone[PICTURE][:, ::-1])
    (own,) = rs.Loader(photos, 20, views=[steps, steps])
    assert (own[PICTURE][0][:, 0] != own[PICTURE][1][:, 0]).any(axis=(1, 2)).all()
    assert (own[TO_SOURCE][0] != own[TO_SOURCE][1]).any(axis=(1, 2)).all()


def test_a_view_is_the_same_whatever_the_other_views_and_the_workers(photos):
    first, second = [T.RandomResizedCrop(32, (0.05, 0.2))], [stamp, T.RandomResizedCrop(16)]
    alone = [view_of(own, 0) for own in rs.Loader(photos, 7, views=[first], workers=1)]
    both = [view_of(own, 0) for own in rs.Loader(photos, 7, views=[first, second], workers=3)]
    assert list(map(plain, alone)) == list(map(plain, both))


@pytest.mark.parametrize("function", [[], [stamp]])
def test_a_picture_is_decoded_once_for_all_views(photos, function, monkeypatch):
    def counting(*arguments, **options):
        decoded.append((options["stop"] - options["first"]) * options["encoded"])
        return transform(*arguments, **options)

    decoded, transform = [], _native.transform
    monkeypatch.setattr(_native, "transform", counting)
    list(rs.Loader(photos, 7, views=[[T.RandomResizedCrop(32), *function]] * 4))
    assert sum(decoded) == len(photos)


@pytest.mark.parametrize("step", [T.RandomResizedCrop(32), stamp], ids=["crop", "function"])
def test_a_record_that_is_drawn_twice_gets_other_draws(photos, step):
    records = one_by_one(rs.Loader(photos, 7, transform=[step], weights=np.arange(20) == 3))
    assert {each["id"] for each in records} == {3}
    assert len({each[PICTURE].tobytes() for each in records}) == 20


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"transform": ["flip"]}, "'flip' is no step"),
        ({"transform": [None]}, "None is no step"),
        ({"transform": [T.RandomHorizontalFlip]}, r"Call it, as in RandomHorizontalFlip\("),
        ({"transform": [lambda image: image]}, r"function of \(sample, rng\)"),
        ({"transform": [[T.CenterCrop(8)], [T.CenterCrop(8)]]}, "use views="),
        ({"transform": [T.RandomApply([T.Compose([3])])]}, "3 is no step"),
        ({"transform": [T.RandomResizedCrop(8)], "size": 8}, "Leave out size="),
        ({"views": [[T.Resize(8)]], "size": 8, "flip": True}, "Leave out size="),
        ({"views": [T.CenterCrop(8), T.CenterCrop(8)]}, "a list of steps for each view"),
        ({"views": 2}, "a list of steps for each view"),
        ({"views": []}, "a list of steps for each view"),
        ({"transform": [T.RandomResizedCrop(8)], "fit": "random"}, "Leave out fit="),
        ({"transform": [T.CenterCrop(8)], "fit": "pad"}, "needs a size="),
    ],
)
def test_an_unknown_or_misplaced_step_is_refused_at_once(photos, options, message):
    with pytest.raises(rs.Error, match=message):
        rs.Loader(photos, 4, **options)


@pytest.mark.parametrize(
    ("step", "message"),
    [
        (T.RandomCrop(100), r"record 0.*too few for RandomCrop.*pad_if_needed"),
        (T.RandomQuarterTurn(), r"record \d+.*do not fit in one array.*size="),
        (T.RandomApply([T.CenterCrop(8)]), r"record \d+.*do not fit in one array"),
    ],
)
@pytest.mark.parametrize("function", [[], [stamp]])
def test_a_size_that_does_not_fit_names_its_record(photos, step, message, function):
    with pytest.raises(rs.Error, match=message):
        list(rs.Loader(photos, 20, views=[[], [*function, step]]))
