"""The TFRecord container and its Examples. Knows nothing of images."""
