"""Types and limits for constructor arguments. The trainer checks a config against them, and editors show each `doc`."""

from collections.abc import Sequence
from typing import Annotated

from annotated_types import Ge, Gt, Lt, doc

from dist_engine.base.limits import LimitError, require_memory

MAX_LAYERS = 10_000

Count = Annotated[int, Ge(1)]
Positive = Annotated[float, Gt(0)]
Rate = Annotated[float, Ge(0), Lt(1)]

InputShape = Annotated[Sequence[Count], doc("The shape of one sample. By default it comes from the data.")]
Outputs = Annotated[Count, doc("The number of classes or targets. By default it comes from the data.")]
Vocabulary = Annotated[Count, doc("The number of token ids. By default it comes from the data.")]
Hidden = Annotated[Sequence[Count], doc("The width of each hidden Linear layer.")]
DropoutRate = Annotated[Rate, doc("The share of activations that is dropped in training.")]
Channels = Annotated[Sequence[Count], doc("The channels of each stage.")]
Width = Annotated[Count, doc("The size of a token's vector.")]


def require_buildable(name: str, layers: int, parameters: int) -> None:
    """Before anything is allocated. `parameters` may be a lower bound."""
    if layers > MAX_LAYERS:
        raise LimitError(f"{name} may have {MAX_LAYERS:,} layers or blocks at most, not {layers:,}")
    # Drawing, loading or training weights takes as much again as holding them in float32.
    require_memory(2 * 4 * parameters, f"{name} of these sizes")
