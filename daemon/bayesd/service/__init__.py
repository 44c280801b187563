"""The daemon: the loop that joins the engine to Kafka, with its metrics, probes and signals."""
