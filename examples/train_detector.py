"""Train a small torchvision detector from scratch, and score it with pycocotools.

Usage, in the practice folder:
    recordsmith build detection coco -o objects
    python ../examples/train_detector.py objects coco/annotations/instances_val.json
"""

import argparse

import torch
from pycocotools.coco import COCO
from pycocotools.cocoeval import COCOeval
from torch import nn
from torchvision.models.detection import fcos
from torchvision.models.detection.anchor_utils import AnchorGenerator
from torchvision.ops import Conv2dNormActivation

import recordsmith as rs
from recordsmith import transforms as T
from recordsmith.torch import Loader

PICTURE = "image/encoded"
STEPS = [
    T.RandomHorizontalFlip(),
    T.RandomAffine(0, translate=(0.1, 0.1), scale=(0.8, 1.25)),
    T.ColorJitter(0.2, 0.2, 0.2),
]


def make_model(classes: int, size: int) -> nn.Module:
    """Make an FCOS with one map of features. Any of torchvision's detectors can take its place."""
    layers = (3, 16, 2), (16, 32, 2), (32, 64, 2), (64, 64, 1), (64, 64, 1)
    backbone = nn.Sequential(*(Conv2dNormActivation(i, o, stride=s) for i, o, s in layers))
    backbone.out_channels = 64
    return fcos.FCOS(
        backbone,
        classes,
        min_size=size,
        max_size=size,
        anchor_generator=AnchorGenerator(sizes=((8,),), aspect_ratios=((1.0,),)),
        head=fcos.FCOSHead(64, num_anchors=1, num_classes=classes, num_convs=1),
    )


def fit(model: nn.Module, loader: Loader, epochs: int) -> None:
    optimizer = torch.optim.AdamW(model.parameters())
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 0.01, epochs * len(loader))
    for _ in range(epochs):
        for batch in loader:
            losses = model(batch[PICTURE], batch["targets"])
            optimizer.zero_grad()
            sum(losses.values()).backward()
            optimizer.step()
            schedule.step()


@torch.no_grad()
def predict(model: nn.Module, loader: Loader) -> list[dict]:
    """Give the detections in the pixels and the ids of the source, as pycocotools wants them."""
    model.eval()
    results = []
    for batch in loader:
        found = model(batch[PICTURE])
        parts = ([each[name] for each in found] for name in ("boxes", "labels", "scores"))
        results += loader.coco_results(batch, *parts)
    return results


def main() -> None:
    parser = argparse.ArgumentParser(description="Train a small detector, and score it.")
    parser.add_argument("folder", help="a detection data set with the splits train and val")
    parser.add_argument("annotations", help="the COCO file from which val was built")
    parser.add_argument("--size", type=int, default=128, help="the side of a picture, in pixels")
    parser.add_argument("--epochs", type=int, default=300)
    args = parser.parse_args()

    train, validation = rs.open(args.folder, "train"), rs.open(args.folder, "val")
    common = {"size": args.size, "fit": "pad", "targets": "torchvision"}
    torch.manual_seed(0)
    model = make_model(len(train.class_names), args.size)  # The first name is the background's.
    loader = Loader(train, 8, shuffle=True, drop_remainder=True, transform=STEPS, **common)
    fit(model, loader, args.epochs)

    results = predict(model, Loader(validation, 8, **common))
    if not results:
        raise SystemExit("The model detects nothing yet. Give it more --epochs.")
    truth = COCO(args.annotations)
    scoring = COCOeval(truth, truth.loadRes(results), "bbox")
    scoring.evaluate()
    scoring.accumulate()
    scoring.summarize()
    print(f"validation AP: {scoring.stats[0]:.3f}")


if __name__ == "__main__":
    main()
