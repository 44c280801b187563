"""Kafka: two clients behind one small interface, and the cluster's metadata."""
