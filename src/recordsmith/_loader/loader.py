"""Batches for a training loop."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from types import SimpleNamespace
from typing import Any, Literal

from numpy.typing import ArrayLike

from recordsmith._dataset.records import layout_of
from recordsmith._errors import UsageError
from recordsmith._loader.annotated import AnnotationFitting, FittedAnnotations, point_names
from recordsmith._loader.collate import FittedPictures
from recordsmith._loader.dataset import Dataset, require_dataset
from recordsmith._loader.epochs import Epochs, Share
from recordsmith._loader.fitting import (
    FITS,
    Fitting,
    PictureChooser,
    checked_size,
    default_fit,
    normalization,
    twins_of,
)
from recordsmith._loader.order import Order, checked_integer
from recordsmith._loader.pipeline import Pipeline
from recordsmith._loader.weights import checked_weights
from recordsmith._random import key
from recordsmith._sample.codecs import Batch
from recordsmith._sample.schema import Schema
from recordsmith._storage.system import available_cores
from recordsmith._text import brief, counted


class Loader:
    """An epoch of batches, as from `data.batches`, in which the pictures are one array.

    Threads decode ahead of the caller. A batch depends on the data, the options, the epoch and its
    own number, and never on `workers`. A pass after a finished one is the next epoch.

    Boxes, points, masks and a class map under the standard keys follow the picture. The lists of
    objects are padded with zeros, and "image/object/count" has each record's number of objects.

    size: N for a square, or (width, height). Without it, all pictures must have one size.
    fit: "crop" takes the centre, "pad" adds black, "squash" stretches, and "random" crops by area
        and aspect ratio, as in ImageNet training. The default is "crop", or "pad" with annotations.
    flip: Mirror each picture from left to right, with a chance of one half.
    flip_pairs: The keypoints that change places in a flip, such as `[(1, 2), (3, 4)]`. By default
        they are those that the source pairs, or those with names such as left_eye and right_eye.
    shuffle, seed: The order, the crops and the flips follow from the seed and the epoch.
    weights: "balanced", for classes that are equally likely, or a number for each record. An epoch
        is then `len(data)` draws with replacement, in random order with or without `shuffle`.
    workers: So many threads decode. The default is one for each core.
    rank, world_size: This process gets its own share. By default they are those of PyTorch's or
        JAX's process group, if there is one.
    drop_remainder: Leave out a short last batch.
    channels_first: Give [batch, channels, height, width].
    mean, std: Give float32 `(pixel - mean) / std`. Each is one number, or one for each channel.
        White is 1, or 255 if any of these numbers is above 1.
    picture: The key of the picture, or a list of keys that are cropped and flipped alike. Masks
        and depth maps, named or not, follow by nearest neighbour and are never normalised.
    unmoved: Keys that stay as they are, although they look like maps of the picture.
    max_objects: Pad every batch to so many objects. A record that has more is an error.
    """

    def __init__(
        self,
        data: Dataset,
        batch_size: int,
        *,
        size: int | tuple[int, int] | str | None = None,
        fit: Literal["crop", "pad", "squash", "random"] | None = None,
        flip: bool = False,
        flip_pairs: Sequence[Sequence[int]] | None = None,
        shuffle: bool = False,
        seed: int = 0,
        weights: Literal["balanced"] | ArrayLike | None = None,
        workers: int | None = None,
        rank: int | None = None,
        world_size: int | None = None,
        drop_remainder: bool = False,
        channels_first: bool = False,
        mean: float | Sequence[float] | None = None,
        std: float | Sequence[float] | None = None,
        picture: str | Sequence[str] | None = None,
        unmoved: str | Sequence[str] = (),
        max_objects: int | None = None,
    ) -> None:
        require_dataset(data)
        batch_size = checked_integer("batch_size", batch_size, 1)
        order = Order(shuffle or weights is not None, seed, rank, world_size)
        self._workers = None if workers is None else checked_integer("workers", workers, 1)
        most = None if max_objects is None else checked_integer("max_objects", max_objects, 1)
        if fit is not None and fit not in FITS:
            raise UsageError(f"fit must be one of {', '.join(FITS)}, not {brief(fit)}")
        target = checked_size(size)
        self._records = data._records
        self._epochs = Epochs(
            self._records,
            order,
            batch_size,
            weights=checked_weights(weights, self._records),
            drop_remainder=bool(drop_remainder),
            training=bool(order.shuffle or flip or fit == "random"),
        )
        moving = bool(target or fit not in (None, "crop") or flip)
        needed = moving or bool(channels_first) or mean is not None or std is not None
        layout = layout_of(self._records)
        self._pictures: Schema = {}
        self._fittings: list[Fitting] = []
        self._following: AnnotationFitting | None = None
        if not len(data):
            return
        chooser = PictureChooser(self._records, layout, unmoved)
        if picture is None:
            pictures = chooser.default_pictures(needed=needed)
        else:
            pictures = chooser.named_pictures(picture)
        maps = chooser.maps(pictures, named=picture is not None, moving=moving) if needed else {}
        self._pictures = {name: one for name, one in pictures.items() if name not in maps}
        for name, feature in self._pictures.items():
            if feature.fixed and not (needed or layout.class_map or layout.object_keys):
                continue  # The pictures are one array as they are.
            own_size = target or chooser.stored_size(name, feature)
            channels = 1 if len(feature.shape) == 2 else feature.shape[2] or 3
            means, scales = normalization(mean, std, channels)
            fitting = Fitting(
                key=name,
                size=own_size,
                channels=channels,
                resizes=target is not None,
                fit=fit or default_fit(layout),
                flip=bool(flip),
                channels_first=bool(channels_first),
                means=means,
                scales=scales,
            )
            self._fittings.append(fitting)
        if self._fittings:
            points = point_names(self._records, layout)
            twins = twins_of(points, layout, flip_pairs) if flip else ()
            self._following = AnnotationFitting(
                layout, self._fittings[0], most, len(points), twins, maps
            )

    def __len__(self) -> int:
        """Count this rank's batches in a whole epoch."""
        return len(self._epochs)

    def __repr__(self) -> str:
        batches, epoch = counted(len(self), "batch", "batches"), self._epochs.place().epoch
        return f"<recordsmith.Loader: {batches} of {self._epochs.batch_size:,}, epoch {epoch}>"

    def __iter__(self) -> Iterator[Batch]:
        """Start the next epoch, or go on from where `load_state_dict` has said."""
        return self._epochs.next_pass(self._batches)

    @property
    def batch_sampler(self) -> SimpleNamespace:
        """Lightning sets a loader's epoch only by way of this, which a `DataLoader` has."""
        return SimpleNamespace(sampler=self._epochs.order, batch_size=self._epochs.batch_size)

    def set_epoch(self, epoch: int) -> None:
        """Choose the order, crops and flips of the next pass. A loaded state of it still holds."""
        self._epochs.order.set_epoch(epoch)

    def state_dict(self) -> dict[str, int]:
        """Give the epoch and the number of batches that were taken from it. All ranks agree."""
        return self._epochs.state()

    def load_state_dict(self, state: Mapping[str, Any]) -> None:
        """Make the next pass give what the state has left, also to other ranks or batch sizes."""
        self._epochs.restore(state)

    def _batches(self, share: Share, first: int) -> Iterator[Batch]:
        stream = key(self._epochs.order.seed, "augmentation", share.epoch)
        annotations = None
        if self._following:
            annotations = partial(FittedAnnotations, self._following, stream, share.records)
        return Pipeline(
            share.records,
            share.sampler,
            share.sizes,
            self._workers or available_cores(),
            features=self._pictures,
            columns={each.key: partial(FittedPictures, each, stream) for each in self._fittings},
            annotations=annotations,
        ).batches(first)
