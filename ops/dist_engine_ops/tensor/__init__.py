"""The operators behind tensor functions."""
