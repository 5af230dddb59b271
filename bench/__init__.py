"""Tailrace beside its peers, on seeded workloads. docs/benchmarks.md describes the method."""
