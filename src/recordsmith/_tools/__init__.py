"""Looking at record files: inspect, verify, diff, preview."""
