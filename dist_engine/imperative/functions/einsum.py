"""Einstein summation, as diagonals, sums and contractions of two tensors at a time."""

import re
import string
from collections import Counter
from collections.abc import Sequence
from functools import reduce
from typing import Any

from dist_engine.imperative.core.dtypes import common_dtype
from dist_engine.imperative.core.errors import user_line
from dist_engine.imperative.core.variable import VarBase
from dist_engine.imperative.functions import conversion
from dist_engine.imperative.functions.registry import public
from dist_engine_ops.tensor import contraction, indexing

_TERM = re.compile(r"[a-zA-Z]*(\.\.\.)?[a-zA-Z]*")


@public(method=False)
def einsum(equation: str, *operands: Any) -> VarBase:
    """Operands are contracted from left to right."""
    tensors = [conversion.as_tensor(operand) for operand in operands]
    try:
        terms, output = _parse(equation, [tensor.ndim for tensor in tensors])
    except ValueError as error:
        shapes = [tensor.shape for tensor in tensors]
        raise ValueError(f"einsum({equation!r}) of shapes {shapes} at {user_line()}: {error}") from None
    dtype = reduce(common_dtype, (tensor.dtype for tensor in tensors))
    result, labels = _keeping(tensors[0].astype(dtype), terms[0], output + "".join(terms[1:]))
    for position in range(1, len(terms)):
        needed = output + "".join(terms[position + 1 :])
        other, term = _keeping(tensors[position].astype(dtype), terms[position], needed + labels)
        kept = "".join(label for label in dict.fromkeys(needed) if label in labels + term)
        result = contraction.contract(result, other, labels=(labels, term, kept))
        labels = kept
    return result if len(terms) > 1 else result.transpose([labels.index(label) for label in output]).clone()


def _parse(equation: str, ranks: Sequence[int]) -> tuple[list[str], str]:
    """The labels of each operand and of the output, with unused letters in place of ellipses."""
    inputs, arrow, output = equation.replace(" ", "").partition("->")
    terms = inputs.split(",")
    if len(terms) != len(ranks) or not all(_TERM.fullmatch(term) for term in [*terms, output]):
        raise ValueError("the equation needs a term for each operand, made of letters and at most one '...'")
    hidden = [rank - len(term.replace("...", "")) for term, rank in zip(terms, ranks, strict=True)]
    if any(count < 0 or (count and "..." not in term) for term, count in zip(terms, hidden, strict=True)):
        raise ValueError("each term needs one label for each of its operand's dimensions")
    if not arrow:
        output = "..." + "".join(sorted(label for label, uses in Counter(inputs).items() if uses == 1 and label != ","))
    spare = "".join(letter for letter in string.ascii_letters if letter not in equation)[: max(hidden)]
    terms = [term.replace("...", spare[len(spare) - count :]) for term, count in zip(terms, hidden, strict=True)]
    output = output.replace("...", spare)
    if len(set(output)) < len(output) or not set(output) <= set("".join(terms)):
        raise ValueError("each output label must appear once there, and in some operand")
    return terms, output


def _keeping(x: VarBase, labels: str, needed: str) -> tuple[VarBase, str]:
    """Take the diagonal of each repeated label, and sum over the labels that are not `needed`."""
    while repeated := [label for label in labels if labels.count(label) > 1]:
        pair = [labels.index(repeated[0]), labels.rindex(repeated[0])]
        others = [axis for axis in range(len(labels)) if axis not in pair]
        x = indexing.main_diagonal(x.transpose(others + pair))
        labels = "".join(labels[axis] for axis in others) + repeated[0]
    if summed := [axis for axis, label in enumerate(labels) if label not in needed]:
        x = x.sum(summed, x.dtype)
    return x, "".join(label for label in labels if label in needed)
