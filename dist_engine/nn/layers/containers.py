"""Layers that hold other layers."""

import inspect
import itertools
from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Self

from dist_engine.nn.layer import Layer
from dist_engine.nn.layers.neighbours import ACTIVATIONS, NORMS, norm_and_activation
from dist_engine.nn.parameter import Parameter

__all__ = ["LayerDict", "LayerList", "ParameterDict", "ParameterList", "Sequential"]


class LayerList(Layer):
    def __init__(self, sublayers: Iterable[Layer] | None = None) -> None:
        super().__init__()
        self.extend(sublayers or ())

    def append(self, sublayer: Layer) -> Self:
        free = next(name for name in map(str, itertools.count(len(self))) if name not in vars(self))
        self.add_sublayer(free, sublayer)
        return self

    def extend(self, sublayers: Iterable[Layer]) -> Self:
        for sublayer in list(sublayers):
            self.append(sublayer)
        return self

    def insert(self, index: int, sublayer: Layer) -> None:
        layers = list(self.append(sublayer))
        self._renumber([*layers[:-1][:index], sublayer, *layers[:-1][index:]])

    def pop(self, key: int | slice) -> Any:
        removed = self[key]
        del self[key]
        return removed

    def __iadd__(self, sublayers: Iterable[Layer]) -> Self:
        return self.extend(sublayers)

    def __add__(self, sublayers: Iterable[Layer]) -> "LayerList":
        return self[:].extend(sublayers)  # type: ignore[no-any-return]

    def __delitem__(self, index: int | str | slice) -> None:
        if isinstance(index, str):
            delattr(self, index)
            return
        layers = list(self)
        del layers[index]
        self._renumber(layers)

    def _renumber(self, layers: list[Layer]) -> None:
        for name in self._entries():
            delattr(self, name)
        self.extend(layers)

    def _entries(self) -> dict[str, Any]:
        """None may hold a layer's position."""
        held = vars(self).items()
        return {name: each for name, each in held if isinstance(each, Layer) or (each is None and name.isdecimal())}

    def __iter__(self) -> Iterator[Layer]:
        return iter(self._entries().values())

    def __len__(self) -> int:
        return len(self._entries())

    def __getitem__(self, index: int | str | slice) -> Any:
        if isinstance(index, slice):
            return (Sequential if isinstance(self, Sequential) else LayerList)().extend(list(self)[index])
        return self._entries()[index] if isinstance(index, str) else list(self)[index]

    def __setitem__(self, index: int | str, sublayer: Layer) -> None:
        self.add_sublayer(index if isinstance(index, str) else list(self._entries())[index], sublayer)


class Sequential(LayerList):
    """Calls its layers in turn. Each argument is a layer or a (name, layer) pair, or one dict holds them all."""

    def __init__(self, *layers: Layer | tuple[str, Layer] | Mapping[str, Layer]) -> None:
        super().__init__()
        entries: Iterable[Any] = layers[0].items() if len(layers) == 1 and isinstance(layers[0], Mapping) else layers
        for index, layer in enumerate(entries):
            self.add_sublayer(*(layer if isinstance(layer, tuple | list) else (str(index), layer)))

    def forward(self, input: Any) -> Any:
        return in_turn(list(self.children()), input)


def in_turn(layers: list[Layer], x: Any) -> Any:
    """A norm and an activation run together, also where the norm ends a nested Sequential."""
    while layers:
        layer = layers.pop(0)
        if not layers or type(layers[0]) not in ACTIVATIONS:
            x = layer(x)
        elif isinstance(layer, NORMS):
            x = norm_and_activation(layer, layers.pop(0), x)
        elif isinstance(layer, Sequential) and layer.__only_runs__(Sequential.forward):
            layers[:0] = layer.children()
        else:
            x = layer(x)
    return x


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


class Keyed(Layer):
    """What LayerDict and ParameterDict share. Keys keep the order in which they were added."""

    def __getattribute__(self, name: str) -> Any:
        # Entries are attributes, and one that is called "keys" or "train" must not hide the method.
        found = super().__getattribute__(name)
        if isinstance(found, Layer | Parameter) and inspect.isfunction(method := getattr(type(self), name, None)):
            return method.__get__(self)
        return found

    def _entries(self) -> dict[str, Any]:
        raise NotImplementedError

    def _add(self, key: str, value: Any) -> None:
        raise NotImplementedError

    def __setitem__(self, key: str, value: Any) -> None:
        if not isinstance(key, str):
            raise TypeError(f"a {type(self).__name__}'s key must be a string, not {key!r}")
        if key not in self and vars(self).get(key) is not None:
            raise KeyError(f"{key!r} is an attribute of the {type(self).__name__}, so it cannot be a key")
        self._add(key, value)

    def __getitem__(self, key: str) -> Any:
        return self._entries()[key]

    def __delitem__(self, key: str) -> None:
        self.pop(key)

    def __iter__(self) -> Iterator[str]:
        return iter(self._entries())

    def __len__(self) -> int:
        return len(self._entries())

    def keys(self) -> Iterable[str]:
        return self._entries().keys()

    def values(self) -> Iterable[Any]:
        return self._entries().values()

    def items(self) -> Iterable[tuple[str, Any]]:
        return self._entries().items()

    def pop(self, key: str) -> Any:
        removed = self[key]
        delattr(self, key)
        return removed

    def clear(self) -> None:
        for key in self:
            del self[key]

    def update(self, sublayers: Any) -> None:
        for key, value in dict(sublayers).items():
            self[key] = value


class LayerDict(Keyed):
    def __init__(self, sublayers: Any = None) -> None:
        super().__init__()
        self.update(sublayers or {})

    def _entries(self) -> dict[str, Any]:
        return dict(self.named_children())

    def _add(self, key: str, value: Any) -> None:
        self.add_sublayer(key, value)


class ParameterDict(Keyed):
    def __init__(self, parameters: Any = None) -> None:
        super().__init__()
        self.update(parameters or {})

    def _entries(self) -> dict[str, Any]:
        return self._own_parameters()

    def _add(self, key: str, value: Any) -> None:
        self.add_parameter(key, value)
