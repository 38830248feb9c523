"""Tools that act on a model's parameters."""

__all__: list[str] = []
