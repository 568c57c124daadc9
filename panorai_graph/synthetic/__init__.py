"""A procedural plant with known poses, range and instances, for the demo, tests and benchmarks."""
