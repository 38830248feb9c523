"""Images as their windows, and back."""

__all__: list[str] = []
