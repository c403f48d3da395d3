"""Generators of large inputs, for tests and benchmarks."""
