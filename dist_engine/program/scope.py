"""Scopes map names to variables."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any


class Scope:
    """A name is set in this scope, and looked up here first and then in each ancestor."""

    def __init__(self, parent: "Scope | None" = None) -> None:
        self.parent = parent
        self.children: list[Scope] = []
        self._variables: dict[str, Any] = {}

    def __setitem__(self, name: str, value: Any) -> None:
        self._variables[name] = value

    def __getitem__(self, name: str) -> Any:
        if name in self._variables or self.parent is None:
            return self._variables[name]
        return self.parent[name]

    def __delitem__(self, name: str) -> None:
        del self._variables[name]

    def __contains__(self, name: str) -> bool:
        return name in self._variables or (self.parent is not None and name in self.parent)

    def local_names(self) -> list[str]:
        return list(self._variables)

    @contextmanager
    def child(self) -> Iterator["Scope"]:
        """A new child, which is this thread's current scope for the block and is emptied and dropped after it."""
        previous = _current.scope
        scope = Scope(self)
        self.children.append(scope)
        _current.scope = scope
        try:
            yield scope
        finally:
            _current.scope = previous
            self.children.remove(scope)
            scope._variables.clear()


_root = Scope()


class Current(threading.local):
    scope = _root


_current = Current()


def root_scope() -> Scope:
    return _root


def current_scope() -> Scope:
    """The scope of the `go` task or the program that this thread is running, or else the root scope."""
    return _current.scope
