"""Data that is larger than memory: read a block at a time, and shuffled in windows of blocks."""
