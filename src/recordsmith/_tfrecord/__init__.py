"""The TFRecord container and its Examples. It knows nothing of images."""
