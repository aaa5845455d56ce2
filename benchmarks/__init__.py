"""Speed and memory, as ratios side by side in one run. See docs/benchmarks.md."""
