"""Train a small Keras model for one epoch, and print its test accuracy.

Usage:
    recordsmith build classwise mnist -o mnist-records
    python examples/train_keras.py mnist-records
"""

import argparse

from tensorflow import keras

from recordsmith.tensorflow import load


def main() -> None:
    parser = argparse.ArgumentParser(description="Train a small Keras model for one epoch.")
    parser.add_argument("folder", help="a data set built by the classwise recipe")
    folder = parser.parse_args().folder
    keras.utils.set_random_seed(0)

    train, test = (
        load(folder, split).map(lambda record: (record["img"], record["label"]))
        for split in ("train", "val")
    )
    image, label = train.element_spec
    model = keras.Sequential(
        [
            keras.Input(image.shape),
            keras.layers.Flatten(),
            keras.layers.Dense(128, activation="relu"),
            keras.layers.Dense(label.shape[0], activation="softmax"),
        ]
    )
    model.compile(keras.optimizers.Adam(3e-3), "categorical_crossentropy", metrics=["accuracy"])
    # The records are sorted by class, so the shuffle has to hold all of them.
    model.fit(train.shuffle(len(train)).batch(128), shuffle=False, verbose=2)
    _, accuracy = model.evaluate(test.batch(1024), verbose=0)
    print(f"test accuracy: {accuracy:.2%}")


if __name__ == "__main__":
    main()
