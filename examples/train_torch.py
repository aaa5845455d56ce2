"""Train a small PyTorch model on photographs. Run it again to resume from its checkpoint.

Usage:
    recordsmith build images photos -o records --resize 256 --holdout validation=0.2
    python examples/train_torch.py records
"""

import argparse
from pathlib import Path

import torch
from torch import nn

import recordsmith as rs
from recordsmith.torch import Loader

PICTURE, LABEL = "image/encoded", "image/class/label"
MEAN, STD = (0.485, 0.456, 0.406), (0.229, 0.224, 0.225)


def make_model(classes: int) -> nn.Module:
    layers = []
    for inputs, outputs in (3, 16), (16, 32), (32, 64):
        layers += [nn.Conv2d(inputs, outputs, 3, stride=2, padding=1), nn.ReLU()]
    return nn.Sequential(*layers, nn.AdaptiveAvgPool2d(1), nn.Flatten(), nn.Linear(64, classes))


def save(path: Path, parts: dict) -> None:
    """Write under another name first, so that a crash leaves the previous checkpoint whole."""
    temporary = path.with_suffix(".tmp")
    torch.save({name: part.state_dict() for name, part in parts.items()}, temporary)
    temporary.replace(path)


def main() -> None:
    parser = argparse.ArgumentParser(description="Train a small PyTorch model on photographs.")
    parser.add_argument("folder", help="a data set with the splits train and validation")
    parser.add_argument("--size", type=int, default=64, help="the side of a picture, in pixels")
    parser.add_argument("--epochs", type=int, default=30)
    parser.add_argument("--checkpoint", type=Path, default="checkpoint.pt")
    parser.add_argument("--save-every", type=int, default=100, metavar="STEPS")
    args = parser.parse_args()

    train, validation = rs.open(args.folder, "train"), rs.open(args.folder, "validation")
    common = {"size": args.size, "mean": MEAN, "std": STD}
    loader = Loader(train, 32, fit="random", flip=True, shuffle=True, **common)

    torch.manual_seed(0)
    model = make_model(len(train.class_names))
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
    parts = {"model": model, "optimizer": optimizer, "loader": loader}
    if args.checkpoint.exists():
        for name, state in torch.load(args.checkpoint).items():
            parts[name].load_state_dict(state)
    start = loader.state_dict()
    print(f"starting at epoch {start['epoch']}, batch {start['batch']}")

    step = start["epoch"] * len(loader) + start["batch"]
    for _ in range(start["epoch"], args.epochs):
        for batch in loader:
            optimizer.zero_grad()
            nn.functional.cross_entropy(model(batch[PICTURE]), batch[LABEL]).backward()
            optimizer.step()
            step += 1
            if step % args.save_every == 0:
                save(args.checkpoint, parts)
    save(args.checkpoint, parts)

    model.eval()
    right = 0
    with torch.no_grad():
        for batch in Loader(validation, 32, fit="crop", **common):
            right += (model(batch[PICTURE]).argmax(1) == batch[LABEL]).sum().item()
    print(f"validation accuracy: {right / len(validation):.2%}")


if __name__ == "__main__":
    main()
