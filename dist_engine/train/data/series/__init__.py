"""The `series` kind of data: its times, their steps, and windows over them."""
