"""One training step, from its batch to the updated weights."""
