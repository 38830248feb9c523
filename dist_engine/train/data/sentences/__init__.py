"""The `sentences` kind of data, its reader and its tokens."""
