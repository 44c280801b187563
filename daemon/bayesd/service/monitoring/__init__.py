"""What operators see: metrics, probes, warnings and logs."""
