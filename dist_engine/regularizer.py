"""Penalties on weights, which an optimizer adds to their gradients."""

__all__: list[str] = []
