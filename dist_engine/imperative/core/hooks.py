"""Ordered, removable callbacks."""

import itertools
from collections.abc import Callable
from typing import Any

_keys = itertools.count()


class Hooks(dict[int, Callable[..., Any]]):
    def add(self, hook: Callable[..., Any]) -> "HookHandle":
        if not callable(hook):
            raise TypeError(f"a hook must be callable, not {type(hook).__name__}")
        key = next(_keys)
        self[key] = hook
        return HookHandle(self, key)

    def in_order(self) -> list[Callable[..., Any]]:
        """A copy, so that a hook may remove itself."""
        return list(self.values())


class HookHandle:
    def __init__(self, hooks: Hooks, key: int) -> None:
        self._hooks, self._key = hooks, key

    def remove(self) -> bool:
        """Whether the hook was still registered."""
        return self._hooks.pop(self._key, None) is not None
