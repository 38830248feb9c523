"""Messages and reductions on graphs."""

__all__: list[str] = []
