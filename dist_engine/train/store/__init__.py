"""What a run keeps on disk: its directory, its checkpoints and the description of its model."""
