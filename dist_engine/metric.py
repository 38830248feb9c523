"""Scores of predictions."""

__all__: list[str] = []
