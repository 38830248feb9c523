"""Finding the commonest slip in a loss: outputs of shape [n, 1] against targets of shape [n], which gives [n, n]."""

from collections.abc import Callable, Sequence
from typing import Any

from dist_engine.imperative.core.errors import user_line
from dist_engine.imperative.core.tracer import tracer_mode
from dist_engine.imperative.varbase import VarBase
from dist_engine_ops.core.registry import Operator

SIZES = (2, 3)  # Of trial batches. With two, a length that only happens to be the number of samples shows.
PAIRED = (
    "{line} broadcasts [n, 1] against [n], which pairs each of n samples with every other. Give both the same shape. "
    "If pairs are meant, write [n, 1] against [1, n]."
)


def pairing_warnings(compute: Callable[[int], object]) -> list[str]:
    """`compute` finds the loss of so many samples."""
    lines, others = (pairing_lines(compute, size) for size in SIZES)
    return [PAIRED.format(line=line) for line in sorted(lines & others)]


def pairing_lines(compute: Callable[[int], object], samples: int) -> set[str]:
    lines = set()

    def note(op: Operator, inputs: Sequence[Any], outputs: Sequence[VarBase], _: Any) -> None:
        shapes = [each.shape for each in inputs if isinstance(each, VarBase)]
        is_comparison = outputs[0].dtype.kind == "b"  # As of labels, in a contrastive loss.
        if [samples] in shapes and [samples, 1] in shapes and outputs[0].shape == [samples] * 2 and not is_comparison:
            lines.add(user_line())

    with tracer_mode("recorder", note):
        compute(samples)
    return lines
