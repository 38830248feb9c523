"""Types for constructor arguments. The trainer checks a config's values against them, and editors show their `doc`."""

from collections.abc import Sequence
from typing import Annotated

from annotated_types import Ge, Gt, Lt, doc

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
