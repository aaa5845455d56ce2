"""Train a small PyTorch model for one epoch, and print its test accuracy.

Usage:
    recordsmith build classwise mnist -o mnist-records
    python examples/train_torch.py mnist-records
"""

import argparse

import torch
from torch import nn
from torch.utils.data import DataLoader

import recordsmith as rs
from recordsmith.torch import Stream


def main() -> None:
    parser = argparse.ArgumentParser(description="Train a small PyTorch model for one epoch.")
    parser.add_argument("folder", help="a data set built by the classwise recipe")
    folder = parser.parse_args().folder
    torch.manual_seed(0)
    torch.set_num_threads(1)  # on a busy machine, more threads slow so small a model down

    train, test = rs.open(folder, "train"), rs.open(folder, "val")
    pixels, classes = train[0]["img"].size, train[0]["label"].size
    model = nn.Sequential(nn.Flatten(), nn.Linear(pixels, 128), nn.ReLU(), nn.Linear(128, classes))
    criterion = nn.CrossEntropyLoss()
    optimizer = torch.optim.Adam(model.parameters(), lr=3e-3)
    for batch in DataLoader(Stream(train, shuffle=True), batch_size=128):
        optimizer.zero_grad()
        criterion(model(batch["img"]), batch["label"]).backward()
        optimizer.step()

    right = 0
    with torch.no_grad():
        for batch in DataLoader(Stream(test), batch_size=1024):
            right += int((model(batch["img"]).argmax(1) == batch["label"].argmax(1)).sum())
    print(f"test accuracy: {right / len(test):.2%}")


if __name__ == "__main__":
    main()
