"""Measurements on real Apache Kafka. docs/benchmarks.md has the method and the results."""
