"""The other names that PaddlePaddle accepts for arguments. `spellings` applies them to every public call."""

from collections.abc import Collection, Mapping
from typing import Any

# Each alias, and the parameters that it may stand for. The first one that the call has is meant.
ALIASES = {
    "input": ("x", "arr", "values"),
    "tensors": ("x", "input"),
    "obj": ("x",),
    "A": ("x",),
    "B": ("y",),
    "other": ("y",),
    "exponent": ("y",),
    "mat2": ("y",),
    "vec2": ("y",),
    "target": ("label",),
    "dim": ("axis", "axes"),
    "dims": ("axis", "repeat_times"),
    "keepdims": ("keepdim",),
    "start_dim": ("start_axis",),
    "end_dim": ("stop_axis",),
    "size": ("shape",),
    "sizes": ("shape",),
    "ord": ("p",),
    "n": ("num_rows",),
    "m": ("num_columns",),
    "end": ("stop",),
    "steps": ("num",),
    "lambd": ("threshold",),
    "boundaries": ("sorted_sequence",),
    "return_indices": ("return_mask",),
    "output_size": ("output_sizes",),
    "kernel_size": ("kernel_sizes",),
    "stride": ("strides",),
    "padding": ("paddings",),
    "dilation": ("dilations",),
    "module": ("sublayer",),
    "modules": ("sublayers",),
    "persistent": ("persistable",),
    "recurse": ("include_sublayers",),
    "eps": ("epsilon",),
}

# With these keywords the call was written for PyTorch, where it has another result or other defaults.
REFUSED = {
    "dim": {"max", "min", "sort", "split", "gather", "scatter", "scatter_", "median"},
    "eps": {"BatchNormBase", "Optimizer"},
}


def translated(given: Mapping[str, Any], parameters: Collection[str], names: list[str]) -> dict[str, Any]:
    """`given` under the parameters' own names. `names` are the function's, or those of the class and its bases."""
    keywords: dict[str, Any] = {}
    for keyword, value in given.items():
        meant = keyword
        if keyword not in parameters and REFUSED.get(keyword, set()).isdisjoint(names):
            meant = next((each for each in ALIASES.get(keyword, ()) if each in parameters), keyword)
        if meant in keywords:
            raise TypeError(f"{names[0]} was given {meant} twice, once under another name")
        keywords[meant] = value
    return keywords


def is_name(surplus: Any, function: Any) -> bool:
    """Whether an argument after a function's own is PaddlePaddle's `name`, and not an option that is lacking here."""
    if surplus is None:
        return True
    if function.__defaults__ or function.__kwdefaults__:
        return False
    # Code that was ported from PyTorch has ReLU(True), which PaddlePaddle takes for a name.
    return isinstance(surplus, str) or (function.__name__ == "__init__" and function.__code__.co_argcount == 1)
