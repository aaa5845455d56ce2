"""The engine plans, runs and publishes a build. It knows nothing of images."""
