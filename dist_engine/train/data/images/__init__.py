"""The `images` kind of data, and its reader."""
