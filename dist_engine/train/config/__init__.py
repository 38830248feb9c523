"""The YAML config: its schema, and reading it with errors that name file, line and cause."""
