"""What a model keeps in its attributes without having registered it, so that `state_dict` does not show it."""

from collections import deque
from collections.abc import Iterator, Mapping
from typing import Any

from dist_engine.imperative.attributes.descriptions import attributes_of, is_looked_into
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.layer import Layer, joined

NOT_TRAINED = (
    "{model} uses {names}, which it has not registered, so no optimizer gets them from parameters(). Make each an "
    "attribute of a Layer, or hold them in de.nn.LayerList or de.nn.ParameterList."
)


def buffer_names(layer: Layer) -> dict[str, bool]:
    """Those that it has registered itself, filled or not, and whether each is saved."""
    return dict(vars(layer)["_buffers"])


def hook_counts(model: Layer) -> dict[str, int]:
    """Of the layers and parameters that have any. Those of a reducer and of the trainer's report are left out."""
    counts = {}
    for path, layer in model.named_sublayers(include_self=True):
        hooks = [*vars(layer)["_pre_hooks"].values(), *vars(layer)["_post_hooks"].values()]
        modules = (str(getattr(getattr(hook, "func", hook), "__module__", "")) for hook in hooks)
        counts[path] = sum(not module.startswith("dist_engine.train.") for module in modules)
    counts |= {path: len(each.accumulator.value_hooks) for path, each in model.named_parameters() if each.accumulator}
    return {path: count for path, count in counts.items() if count}


def registered_parts(model: Layer) -> dict[str, Any]:
    """Its layers, and the tensors in its `state_dict`."""
    return {**dict(model.named_sublayers(include_self=True)), **model.state_dict()}


def unregistered_tensors(model: Layer) -> dict[str, VarBase]:
    """By paths such as `blocks[0].weight`."""
    seen = set(map(id, [*model.sublayers(include_self=True), *model.parameters(), *model.buffers()]))

    def within(path: str, value: Any) -> Iterator[tuple[str, VarBase]]:
        if id(value) in seen or isinstance(value, str | int | float | None):
            return
        seen.add(id(value))
        if isinstance(value, VarBase):
            yield path, value
        elif isinstance(value, dict | list | tuple | deque):
            for key, item in value.items() if isinstance(value, Mapping) else enumerate(value):
                yield from within(f"{path}[{key!r}]", item)
        elif is_looked_into(value):
            yield from of_owner(path, value)

    def of_owner(path: str, owner: Any) -> Iterator[tuple[str, VarBase]]:
        for name, value in attributes_of(owner).items():
            yield from within(joined(path, name), value)

    return dict(found for path, layer in model.named_sublayers(include_self=True) for found in of_owner(path, layer))
