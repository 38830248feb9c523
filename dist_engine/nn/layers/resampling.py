"""Layers that resize, pad and rearrange images."""

__all__: list[str] = []
