"""Side-by-side timings, each against a baseline that lives beside it. `tools/benchmark.py` runs them."""
