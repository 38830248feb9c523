"""A layer's children or parameters, as the dict that PaddlePaddle keeps them in."""

from collections.abc import Callable, Iterator, Mapping, MutableMapping
from typing import Any


class Members(MutableMapping[str, Any]):
    """Changes go to the layer's attributes."""

    def __init__(self, layer: object, listing: Callable[[], Mapping[str, Any]]) -> None:
        self._layer = layer
        self._listing = listing

    def __getitem__(self, name: str) -> Any:
        return self._listing()[name]

    def __setitem__(self, name: str, value: Any) -> None:
        setattr(self._layer, name, value)

    def __delitem__(self, name: str) -> None:
        delattr(self._layer, name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._listing())

    def __len__(self) -> int:
        return len(self._listing())
