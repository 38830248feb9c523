"""Training from a config: reading it, the data, the steps, checkpoints and the run directory."""
