"""Plans, runs and publishes a build. Knows nothing of images."""
