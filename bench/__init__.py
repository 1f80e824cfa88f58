"""Times graphkiln beside other inference engines. docs/benchmarks.md describes the method."""
