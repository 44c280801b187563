"""The YAML file: its schema, and loading it with errors that a person can act on."""
