"""Train a small Keras model on photographs. Run it again to resume from its checkpoint.

Usage:
    recordsmith build images photos -o records --resize 256 --holdout validation=0.2
    python examples/train_keras.py records
"""

import argparse
import json
import zipfile
from collections.abc import Iterator
from pathlib import Path

import keras

import recordsmith as rs

PICTURE, LABEL = "image/encoded", "image/class/label"
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def make_model(classes: int) -> keras.Model:
    model = keras.Sequential([keras.Input((None, None, 3))])
    for filters in 16, 32, 64:
        model.add(keras.layers.Conv2D(filters, 3, strides=2, padding="same", activation="relu"))
    model.add(keras.layers.GlobalAveragePooling2D())
    model.add(keras.layers.Dense(classes, activation="softmax"))
    model.compile(keras.optimizers.Adam(3e-3), "sparse_categorical_crossentropy", metrics=["acc"])
    return model


def batches(loader: rs.Loader, epochs: int) -> Iterator[tuple]:
    for _ in range(epochs):
        for batch in loader:
            yield batch[PICTURE], batch[LABEL]


class Checkpoint(keras.callbacks.Callback):
    """Save the model, its optimiser and the loader's state in one `.keras` file, a zip archive."""

    def __init__(self, path: Path, every: int, loader: rs.Loader) -> None:
        super().__init__()
        self.path, self.every, self.loader = path, every, loader

    def on_train_batch_end(self, batch: int, logs: dict | None = None) -> None:
        if int(self.model.optimizer.iterations) % self.every == 0:
            self.save()

    def on_train_end(self, logs: dict | None = None) -> None:
        self.save()

    def save(self) -> None:
        # fit fetches ahead, so the loader has counted batches that are not trained on yet.
        epoch, batch = divmod(int(self.model.optimizer.iterations), len(self.loader))
        state = self.loader.state_dict() | {"epoch": epoch, "batch": batch}
        # Write under another name first, so that a crash leaves the previous checkpoint whole.
        temporary = self.path.with_suffix(".tmp.keras")
        self.model.save(temporary)
        with zipfile.ZipFile(temporary, "a") as archive:
            archive.writestr("loader.json", json.dumps(state))
        temporary.replace(self.path)


def main() -> None:
    parser = argparse.ArgumentParser(description="Train a small Keras model on photographs.")
    parser.add_argument("folder", help="a data set with the splits train and validation")
    parser.add_argument("--size", type=int, default=64, help="the side of a picture, in pixels")
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--checkpoint", type=Path, default="checkpoint.keras")
    parser.add_argument("--save-every", type=int, default=100, metavar="STEPS")
    args = parser.parse_args()

    train, validation = rs.open(args.folder, "train"), rs.open(args.folder, "validation")
    common = {"size": args.size, "mean": MEAN, "std": STD}
    loader = rs.Loader(train, 32, fit="random", flip=True, shuffle=True, **common)

    if args.checkpoint.exists():
        model = keras.models.load_model(args.checkpoint)
        with zipfile.ZipFile(args.checkpoint) as archive:
            loader.load_state_dict(json.loads(archive.read("loader.json")))
    else:
        keras.utils.set_random_seed(0)
        model = make_model(len(train.class_names))
    start = loader.state_dict()
    print(f"starting at epoch {start['epoch']}, batch {start['batch']}")

    def fit(first: int, stop: int, steps: int) -> None:
        model.fit(
            batches(loader, stop - first),
            initial_epoch=first,
            epochs=stop,
            steps_per_epoch=steps,
            callbacks=[Checkpoint(args.checkpoint, args.save_every, loader)],
            shuffle=False,
            verbose=2,
        )

    # All epochs of one fit are equally long, so the rest of an interrupted one gets its own.
    epoch = start["epoch"]
    if start["batch"] and epoch < args.epochs:
        fit(epoch, epoch + 1, len(loader) - start["batch"])
        epoch += 1
    if epoch < args.epochs:
        fit(epoch, args.epochs, len(loader))

    centres = rs.Loader(validation, 32, fit="crop", **common)
    _, accuracy = model.evaluate(batches(centres, 1), steps=len(centres), verbose=0)
    print(f"validation accuracy: {accuracy:.2%}")


if __name__ == "__main__":
    main()
