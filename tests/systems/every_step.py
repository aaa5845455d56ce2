"""A list with each of the loader's steps, which takes pictures of any size."""

from recordsmith import transforms as T

EVERY_STEP = [
    T.RandomApply([T.ScaleJitter((60, 50), (0.6, 1.6), "bicubic")]),
    T.RandomResizedCrop((45, 50)),
    T.RandomHorizontalFlip(),
    T.RandomApply([T.RandomCrop(44, 5, padding_mode="reflect"), T.RandomVerticalFlip()]),
    T.RandomQuarterTurn(),
    T.RandomApply([T.RandomAffine(30, (0.1, 0.1), (0.8, 1.2), 10, "bilinear", fill=9)]),
    T.RandomErasing(value="random"),
    T.ColorJitter(0.4, 0.4, 0.4, 0.2),
    T.RandomGrayscale(0.2),
    T.RandomApply([T.GaussianBlur((5, 9))]),
    T.RandAugment(3),
    T.TrivialAugmentWide(interpolation="bilinear"),
    T.Resize(40, antialias=False),
    T.PadToSize(47, 200),
    T.CenterCrop((41, 43)),
    T.RandomErasing(value="random"),
]
