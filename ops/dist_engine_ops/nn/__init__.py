"""The operators behind layers and optimizers."""
