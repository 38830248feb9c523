"""What a tensor's `shape` and `size` return: a list and an integer that also meet the habits of other frameworks."""

from collections.abc import Sequence
from typing import Any, NoReturn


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

    def __reduce__(self) -> Any:
        return list, (tuple(self),)


class ElementCount(int):
    """Says what to write when it is called, as PyTorch's `size` is."""

    __slots__ = ()

    def __call__(self, *axis: Any, **keywords: Any) -> NoReturn:
        raise TypeError("x.size is the number of elements. Write x.shape for x.size(), and x.shape[0] for x.size(0).")

    def item(self) -> int:
        return int(self)

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        # NumPy would take a subclass of int for an int64, and widen float32 to float64.
        return getattr(ufunc, method)(*(int(x) if isinstance(x, ElementCount) else x for x in inputs), **options)

    def __reduce__(self) -> Any:
        return int, (int(self),)
