"""The kinds of data that a config can name."""
