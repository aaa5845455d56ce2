"""TensorFlow's names for the compressions."""

from recordsmith._tfrecord.deflate import Compression


def compression_type(compression: Compression) -> str:
    """What `tf.data.TFRecordDataset` must be told; it does not look for itself."""
    return "" if compression == "none" else compression.upper()
