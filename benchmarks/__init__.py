"""Benchmarks. `python -m benchmarks` times every feature, and `python -m benchmarks NAME` runs another."""
