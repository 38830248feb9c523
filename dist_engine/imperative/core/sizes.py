"""What a tensor's `shape` and `size` return: a list and an integer that also meet the habits of other frameworks."""

import math
from collections.abc import Sequence
from typing import Any, Self


class ShapeList(list[int]):
    """Equals a tuple of the same lengths, and can be joined to one."""

    __slots__ = ()

    def __eq__(self, other: object) -> bool:
        return list.__eq__(self, list(other) if isinstance(other, tuple) else other)

    def __ne__(self, other: object) -> bool:
        return list.__ne__(self, list(other) if isinstance(other, tuple) else other)

    def __getitem__(self, index: Any) -> Any:
        found = list.__getitem__(self, index)
        return ShapeList(found) if type(index) is slice else found

    def __add__(self, other: Sequence[Any]) -> Any:
        return ShapeList([*self, *other]) if isinstance(other, list | tuple) else NotImplemented

    def __radd__(self, other: Sequence[Any]) -> Any:
        return ShapeList([*other, *self]) if isinstance(other, list | tuple) else NotImplemented

    def numel(self) -> int:
        return math.prod(self)

    def __reduce__(self) -> Any:
        return list, (tuple(self),)


class ElementCount(int):
    """Called, it gives the shape or one of its lengths, as PyTorch's `size` does."""

    shape: Sequence[int]

    def __call__(self, dim: int | None = None) -> Any:
        return ShapeList(self.shape) if dim is None else self.shape[dim]

    @classmethod
    def of(cls, count: int, shape: Sequence[int]) -> Self:
        size = cls(count)
        size.shape = shape
        return size

    def item(self) -> int:
        return int(self)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        # NumPy would take a subclass of int for an int64, and widen float32 to float64.
        return getattr(ufunc, method)(*(int(x) if isinstance(x, ElementCount) else x for x in inputs), **options)

    def __reduce__(self) -> Any:
        return int, (int(self),)
