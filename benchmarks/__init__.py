"""Speed beside fair baselines. Run `python -m benchmarks --help` from the repository's root."""
