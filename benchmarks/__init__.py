"""Side-by-side timings. `python -m benchmarks --help` lists them, and docs/performance.md holds the figures."""
