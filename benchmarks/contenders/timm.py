"""timm's training transforms, on the processes of PyTorch's DataLoader.

The workers hand over bytes, and timm's prefetcher normalises and erases. Both that and simplejpeg
are faster than the alternatives: floats from the workers, and Pillow's decoder.
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from PIL import Image
from timm.data import create_transform, rand_augment_transform
from timm.data.loader import PrefetchLoader, fast_collate
from torch.utils.data import DataLoader
from torchvision.transforms import Compose

from benchmarks.contenders import CORES, by_hand, data, start_clock

_AS_TORCHVISION = "rand-n2-m3-p1", {"interpolation": Image.Resampling.NEAREST}
"""timm's magnitudes end at 10 and not at 30, and by default it skips half of the operations."""


@dataclass
class _Photographs:
    steps: Callable[[Image.Image], torch.Tensor]

    def __getitem__(self, photo: tuple[str, int]) -> tuple[torch.Tensor, int]:
        return self.steps(Image.fromarray(by_hand.decoded(photo[0]))), photo[1]


def randaugment(source: str, batches: str) -> int:
    torch.set_num_threads(1)
    crop, _, to_tensor = create_transform(
        224, is_training=True, interpolation="bilinear", use_prefetcher=True, separate=True
    )
    drawn = data.shuffled_batches(data.photographs(source), int(batches))
    order = [batch[:32] for batch in drawn[:CORES]]
    workers = DataLoader(
        _Photographs(Compose([crop, rand_augment_transform(*_AS_TORCHVISION), to_tensor])),
        batch_sampler=order,
        collate_fn=fast_collate,
        num_workers=CORES,
        persistent_workers=True,
    )
    loader = PrefetchLoader(workers, device=torch.device("cpu"), re_prob=data.ERASING)

    def epoch() -> int:
        return data.counted((pictures.numpy() for pictures, _ in loader), data.NORMALIZED)

    epoch()
    order[:] = drawn
    start_clock()
    return epoch()
