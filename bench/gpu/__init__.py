"""Times graphkiln beside PyTorch on a GPU. docs/benchmarks.md describes the method."""
