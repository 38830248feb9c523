"""Layers that hold other layers."""

from collections.abc import Iterable, Iterator
from typing import Any, Self

from dist_engine.nn.layer import Layer
from dist_engine.nn.parameter import Parameter

__all__ = ["LayerList", "ParameterList", "Sequential"]


class LayerList(Layer):
    def __init__(self, sublayers: Iterable[Layer] | None = None) -> None:
        super().__init__()
        self.extend(sublayers or ())

    def append(self, sublayer: Layer) -> Self:
        self.add_sublayer(str(len(self)), sublayer)
        return self

    def extend(self, sublayers: Iterable[Layer]) -> Self:
        for sublayer in list(sublayers):
            self.append(sublayer)
        return self

    def insert(self, index: int, sublayer: Layer) -> None:
        layers = list(self.append(sublayer))
        self._renumber([*layers[:-1][:index], sublayer, *layers[:-1][index:]])

    def __delitem__(self, index: int | slice) -> None:
        layers = list(self)
        del layers[index]
        self._renumber(layers)

    def _renumber(self, layers: list[Layer]) -> None:
        for name, _ in self.named_children():
            delattr(self, name)
        self.extend(layers)

    def __iter__(self) -> Iterator[Layer]:
        return self.children()

    def __len__(self) -> int:
        return len(list(self.children()))

    def __getitem__(self, index: int | str | slice) -> Any:
        if isinstance(index, slice):
            return (Sequential if isinstance(self, Sequential) else LayerList)().extend(list(self)[index])
        return dict(self.named_children())[index] if isinstance(index, str) else list(self)[index]

    def __setitem__(self, index: int | str, sublayer: Layer) -> None:
        self.add_sublayer(index if isinstance(index, str) else list(dict(self.named_children()))[index], sublayer)


class Sequential(LayerList):
    """Calls its layers in turn. Each argument is a layer or a (name, layer) pair."""

    def __init__(self, *layers: Layer | tuple[str, Layer]) -> None:
        super().__init__()
        for index, layer in enumerate(layers):
            self.add_sublayer(*(layer if isinstance(layer, tuple | list) else (str(index), layer)))

    def forward(self, input: Any) -> Any:
        for layer in self.children():
            input = layer(input)
        return input


class ParameterList(Layer):
    def __init__(self, parameters: Iterable[Parameter] | None = None) -> None:
        super().__init__()
        for parameter in parameters or ():
            self.append(parameter)

    def append(self, parameter: Parameter) -> Self:
        self.add_parameter(str(len(self)), parameter)
        return self

    def __iter__(self) -> Iterator[Parameter]:
        return iter(self._own_parameters().values())

    def __len__(self) -> int:
        return len(self._own_parameters())

    def __getitem__(self, index: int) -> Parameter:
        return list(self)[index]

    def __setitem__(self, index: int, parameter: Parameter) -> None:
        self.add_parameter(list(self._own_parameters())[index], parameter)
