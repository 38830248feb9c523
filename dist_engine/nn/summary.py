"""A table of a model's layers, with the shapes that pass through them."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

from dist_engine.base.messages import aligned
from dist_engine.base.tree import leaves_of
from dist_engine.imperative.autograd.rehearsal import rehearsal
from dist_engine.imperative.core.modes import no_grad
from dist_engine.imperative.functions.creation import ones
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.layer import Layer


def summary(net: Layer, input_size: Any = None, dtypes: Any = None, input: Any = None) -> dict[str, int]:
    """Print a row for each call of a layer that has parameters or no children, and return the counts of parameters."""
    if (input_size is None) == (input is None):
        raise ValueError("summary takes either input_size or input")
    inputs = example_inputs(input_size, dtypes) if input is None else input
    rows = [["layer", "type", "input", "output", "parameters"]]
    paths = {id(layer): path for path, layer in net.named_sublayers(include_self=True)}

    def add_row(layer: Layer, arguments: Any, output: Any) -> None:
        own = sum(parameter.size for parameter in layer.parameters(include_sublayers=False))
        if own or not layer.sublayers():
            rows.append([paths[id(layer)], type(layer).__name__, shapes_in(arguments), shapes_in(output), f"{own:,}"])

    handles = [layer.register_forward_post_hook(add_row) for layer in net.sublayers(include_self=True)]
    try:
        with rehearsal(net), no_grad():
            net.eval()(*(inputs if isinstance(inputs, list | tuple) else [inputs]))
    finally:
        for handle in handles:
            handle.remove()
    total = sum(tensor.size for tensor in {id(each): each for each in net.state_dict().values()}.values())
    trainable = sum(parameter.size for parameter in net.parameters() if parameter.trainable)
    print(*aligned(rows, "<<<<>"), f"{trainable:,} trainable parameters, {total - trainable:,} other weights", sep="\n")
    return {"total_params": int(total), "trainable_params": int(trainable)}


def example_inputs(sizes: Any, dtypes: Any) -> list[VarBase]:
    """A size of None or -1 is the batch's."""
    several = isinstance(sizes, Sequence) and not any(isinstance(each, Integral | None) for each in sizes)
    specifications = list(sizes) if several else [sizes]
    dtypes = dtypes if isinstance(dtypes, list | tuple) else [dtypes] * len(specifications)
    inputs = []
    for given, dtype in zip(specifications, dtypes, strict=True):
        shape = [1 if size in (None, -1) else size for size in getattr(given, "shape", given)]
        inputs.append(ones(shape, dtype or getattr(given, "dtype", None)))
    return inputs


def shapes_in(tree: Any) -> str:
    return " ".join(str(leaf.shape) for leaf in leaves_of(tree) if isinstance(leaf, VarBase))
