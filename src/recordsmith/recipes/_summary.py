"""What a build says about each split of pictures."""

from recordsmith._catalog.catalog import Pictures, label_text
from recordsmith._catalog.names import text
from recordsmith._engine.plan import Summary


def summary(pictures: Pictures) -> Summary:
    example = text(pictures.files.names[:1].tolist()[0])
    for label in pictures[:1].class_texts():
        if pictures.annotations is not None and isinstance(label, tuple) and len(label) > 3:
            label = (*label[:3], b"%d more" % (len(label) - 3))
        example += " -> " + (text(label_text(label)) or "none")
    return Summary(tuple(map(text, pictures.present())), example)
