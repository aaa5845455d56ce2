"""Albumentations on SPDL's threads, which cost it less than the processes of a DataLoader.

It has no RandAugment, so that is put together from its own steps.
"""

import albumentations as A
import cv2
import numpy as np

from benchmarks.contenders import by_hand, data


def _steps() -> A.Compose:
    nearest = {"interpolation": cv2.INTER_NEAREST}
    operations = [
        A.NoOp(),
        A.Affine(shear={"x": (-5, 5), "y": (0, 0)}, **nearest),
        A.Affine(shear={"x": (0, 0), "y": (-5, 5)}, **nearest),
        A.Affine(translate_px={"x": (-30, 30), "y": (0, 0)}, **nearest),
        A.Affine(translate_px={"x": (0, 0), "y": (-30, 30)}, **nearest),
        A.Rotate(9, **nearest),
        A.RandomBrightnessContrast(0.27, 0),
        A.ColorJitter(0, 0, 0.27, 0),
        A.RandomBrightnessContrast(0, 0.27),
        A.Sharpen(),
        A.Posterize(7),
        A.Solarize((0.7, 0.7)),
        A.AutoContrast(),
        A.Equalize(),
    ]
    for operation in operations:
        operation.p = 1
    return A.Compose(
        [
            A.RandomResizedCrop((224, 224)),
            A.HorizontalFlip(),
            A.OneOf(operations, p=1),
            A.OneOf(operations, p=1),
            A.Normalize(data.MEAN, data.STD),
            A.Erasing(p=data.ERASING),
        ]
    )


def randaugment(source: str, batches: str) -> int:
    steps = _steps()

    def fill(photos: list[tuple[str, int]]) -> tuple[np.ndarray, ...]:
        batch = np.empty((len(photos), 3, 224, 224), np.float32)
        for out, (path, _) in zip(batch, photos, strict=True):
            out[:] = steps(image=by_hand.decoded(path))["image"].transpose(2, 0, 1)
        return batch, np.array([label for _, label in photos])

    drawn = data.shuffled_batches(data.photographs(source), int(batches))
    return by_hand.on_threads(fill, drawn, data.NORMALIZED)
