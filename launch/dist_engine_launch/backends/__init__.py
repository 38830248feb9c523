"""The ways to start workers."""
