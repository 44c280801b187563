"""One connection to the cluster: its clients, and the checks and upkeep of the topics."""
