"""The `text` kind of data, and its tokenizers."""
