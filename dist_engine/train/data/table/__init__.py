"""The `table` kind of data, and its readers."""
