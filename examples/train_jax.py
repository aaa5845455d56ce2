"""Train a small JAX model on photographs. Run it again to resume from its checkpoint.

Usage:
    recordsmith build images photos -o records --resize 256 --holdout validation=0.2
    python examples/train_jax.py records
"""

import argparse
import pickle
from pathlib import Path

import jax
import jax.numpy as jnp
import numpy as np

import recordsmith as rs

PICTURE, LABEL = "image/encoded", "image/class/label"
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def make_model(classes: int) -> list:
    """Give the weights and biases of three convolutions and a dense layer."""
    shapes = [(3, 3, 3, 16), (3, 3, 16, 32), (3, 3, 32, 64), (64, classes)]
    random = np.random.default_rng(0)
    return [
        (random.normal(0, np.prod(shape[:-1]) ** -0.5, shape), np.zeros(shape[-1]))
        for shape in shapes
    ]


@jax.jit
def predict(model: list, x: jax.Array) -> jax.Array:
    axes = "NHWC", "HWIO", "NHWC"
    for weights, bias in model[:-1]:
        x = jax.lax.conv_general_dilated(x, weights, (2, 2), "SAME", dimension_numbers=axes)
        x = jax.nn.relu(x + bias)
    weights, bias = model[-1]
    return x.mean((1, 2)) @ weights + bias


def loss(model: list, pictures: jax.Array, labels: jax.Array) -> jax.Array:
    return -jax.nn.log_softmax(predict(model, pictures))[jnp.arange(len(labels)), labels].mean()


@jax.jit
def train_step(model: list, moments: tuple, step: int, pictures: jax.Array, labels: jax.Array):
    """Take a step of Adam. Steps count from 1."""
    gradients = jax.grad(loss)(model, pictures, labels)
    first = jax.tree.map(lambda m, g: 0.9 * m + 0.1 * g, moments[0], gradients)
    second = jax.tree.map(lambda v, g: 0.999 * v + 0.001 * g * g, moments[1], gradients)
    rate = 3e-3 * jnp.sqrt(1 - 0.999**step) / (1 - 0.9**step)
    model = jax.tree.map(lambda w, m, v: w - rate * m / (jnp.sqrt(v) + 1e-8), model, first, second)
    return model, (first, second)


def save(path: Path, model: list, moments: tuple, loader: rs.Loader) -> None:
    """Write under another name first, so that a crash leaves the previous checkpoint whole."""
    temporary = path.with_suffix(".tmp")
    temporary.write_bytes(pickle.dumps((*jax.device_get((model, moments)), loader.state_dict())))
    temporary.replace(path)


def main() -> None:
    parser = argparse.ArgumentParser(description="Train a small JAX model on photographs.")
    parser.add_argument("folder", help="a data set with the splits train and validation")
    parser.add_argument("--size", type=int, default=64, help="the side of a picture, in pixels")
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--checkpoint", type=Path, default="checkpoint.pickle")
    parser.add_argument("--save-every", type=int, default=100, metavar="STEPS")
    args = parser.parse_args()

    train, validation = rs.open(args.folder, "train"), rs.open(args.folder, "validation")
    common = {"size": args.size, "mean": MEAN, "std": STD}
    loader = rs.Loader(train, 32, fit="random", flip=True, shuffle=True, **common)

    model = make_model(len(train.class_names))
    moments = jax.tree.map(np.zeros_like, (model, model))
    if args.checkpoint.exists():
        model, moments, position = pickle.loads(args.checkpoint.read_bytes())
        loader.load_state_dict(position)
    start = loader.state_dict()
    print(f"starting at epoch {start['epoch']}, batch {start['batch']}")

    step = start["epoch"] * len(loader) + start["batch"]
    for _ in range(start["epoch"], args.epochs):
        for batch in loader:
            pictures, labels = jax.device_put((batch[PICTURE], batch[LABEL]))
            step += 1
            model, moments = train_step(model, moments, step, pictures, labels)
            if step % args.save_every == 0:
                save(args.checkpoint, model, moments, loader)
    save(args.checkpoint, model, moments, loader)

    right = 0
    for batch in rs.Loader(validation, 32, fit="crop", **common):
        right += int((predict(model, batch[PICTURE]).argmax(1) == batch[LABEL]).sum())
    print(f"validation accuracy: {right / len(validation):.2%}")


if __name__ == "__main__":
    main()
