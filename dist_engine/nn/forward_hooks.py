"""Users' functions that run before and after a layer's `forward`."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from dist_engine.imperative.core.hooks import HookHandle, Hooks


@dataclass
class WithKeywords:
    """A hook that is given the call's keyword arguments after its inputs."""

    hook: Callable[..., Any]

    def __call__(self, *arguments: Any) -> Any:
        return self.hook(*arguments)


def add_hook(hooks: Hooks, hook: Callable[..., Any], prepend: bool) -> HookHandle:
    earlier = list(hooks)
    handle = hooks.add(hook)
    if prepend:
        for key in earlier:
            hooks[key] = hooks.pop(key)
    return handle


def call_with_hooks(layer: Any, before: Hooks, after: Hooks, inputs: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    for hook in before.in_order():
        if isinstance(hook, WithKeywords):
            inputs, keywords = hook(layer, inputs, keywords) or (inputs, keywords)
        elif (replaced := hook(layer, inputs)) is not None:
            inputs = replaced if isinstance(replaced, tuple) else (replaced,)
    output = layer.forward(*inputs, **keywords)
    for hook in after.in_order():
        call = (inputs, keywords) if isinstance(hook, WithKeywords) else (inputs,)
        if (replaced := hook(layer, *call, output)) is not None:
            output = replaced
    return output
