"""TensorFlow Datasets converting a folder of class folders. It decodes no picture."""

from collections.abc import Iterator

import tensorflow as tf
import tensorflow_datasets as tfds

from benchmarks.contenders import data, start_clock

tfds.core.utils.gcs_utils._is_gcs_disabled = True
tfds.disable_progress_bar()


def images(source: str, out: str) -> int:
    class Folder(tfds.core.GeneratorBasedBuilder):
        VERSION = tfds.core.Version("1.0.0")

        def _info(self) -> tfds.core.DatasetInfo:
            label = tfds.features.ClassLabel(num_classes=photos[-1][1] + 1)
            features = {"image/encoded": tfds.features.Image(), "image/class/label": label}
            return tfds.core.DatasetInfo(
                builder=self, features=tfds.features.FeaturesDict(features)
            )

        def _split_generators(self, _: object) -> dict[str, Iterator]:
            return {"train": self._generate_examples()}

        def _generate_examples(self) -> Iterator[tuple[str, dict]]:
            for path, label in photos:
                yield path, {"image/encoded": path, "image/class/label": label}

    tf.constant(0)
    start_clock()
    photos = data.photographs(source)
    offline = tfds.download.DownloadConfig(try_download_gcs=False)
    Folder(data_dir=out).download_and_prepare(download_config=offline)
    return len(photos)
