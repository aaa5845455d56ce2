"""Drawn street scenes with their boxes and class maps, for the manual's examples and picture."""

import random

from PIL import Image, ImageDraw

WIDTH, HEIGHT, HORIZON = 480, 320, 200
VALUES = {"car": 1, "tree": 2}
PAINTS = ("#c0392b", "#2e6fb7", "#e6b422", "#ecf0f1")


def car(x, y, size, paint):
    """Return each part's drawing method, corners and colour."""
    wheels = [(x + size * at, y - size * 0.2, x + size * (at + 0.2), y) for at in (0.12, 0.68)]
    return [
        ("rectangle", (x + size * 0.22, y - size * 0.52, x + size * 0.75, y - size * 0.3), paint),
        ("rectangle", (x + size * 0.27, y - size * 0.48, x + size * 0.7, y - size * 0.3), "#cde"),
        ("rectangle", (x, y - size * 0.32, x + size, y - size * 0.1), paint),
        *(("ellipse", wheel, "#222") for wheel in wheels),
    ]


def tree(x, y, size):
    return [
        ("rectangle", (x + size * 0.42, y - size * 0.7, x + size * 0.58, y), "#6b4a2b"),
        ("ellipse", (x, y - size * 1.5, x + size, y - size * 0.5), "#2f7d3b"),
    ]


def scene(seed):
    """Return a picture, its class map, and each object's name and box."""
    draw = random.Random(seed)
    picture, classes = Image.new("RGB", (WIDTH, HEIGHT), "#bfe0f5"), Image.new("L", (WIDTH, HEIGHT))
    picture.paste("#8fbf6a", (0, HORIZON - 30, WIDTH, HORIZON))
    picture.paste("#6e7073", (0, HORIZON, WIDTH, HEIGHT))
    things = [
        ("tree", tree(left + draw.randrange(60), HORIZON - 12, draw.randrange(55, 95)))
        for left in draw.sample([5, 160, 315], draw.randint(1, 2))
    ]
    for left in draw.sample([10, 245], draw.randint(1, 2)):
        x, y, size = left + draw.randrange(50), draw.randrange(285, 310), draw.randrange(120, 170)
        things.append(("car", car(x, y, size, draw.choice(PAINTS))))
    boxes = []
    for name, parts in things:
        own = Image.new("L", picture.size)
        for method, corners, colour in parts:
            getattr(ImageDraw.Draw(picture), method)(corners, colour)
            getattr(ImageDraw.Draw(own), method)(corners, 255)
        classes.paste(VALUES[name], mask=own)
        boxes.append((name, own.getbbox()))
    return picture, classes, boxes


def make_labelimg_folder(folder, count=12):
    folder.mkdir()
    for number in range(count):
        picture, _, boxes = scene(number)
        picture.save(folder / f"{number:03}.jpg", quality=95)
        objects = "".join(
            f"<object><name>{name}</name><bndbox><xmin>{xmin}</xmin><ymin>{ymin}</ymin>"
            f"<xmax>{xmax}</xmax><ymax>{ymax}</ymax></bndbox></object>"
            for name, (xmin, ymin, xmax, ymax) in boxes
        )
        size = f"<size><width>{WIDTH}</width><height>{HEIGHT}</height></size>"
        (folder / f"{number:03}.xml").write_text(f"<annotation>{size}{objects}</annotation>")


def make_masks_folder(folder, count=12):
    for name in "images", "masks":
        (folder / name).mkdir(parents=True)
    for number in range(count):
        picture, classes, _ = scene(number)
        picture.save(folder / f"images/{number:03}.jpg", quality=95)
        classes.save(folder / f"masks/{number:03}.png")
