"""A program's arguments: their variables and sizes, and made-up ones of other sizes for recording."""

from collections.abc import Sequence
from typing import Any, TypeAlias

import numpy as np

from dist_engine.imperative.functions.conversion import as_tensor
from dist_engine.imperative.lod_tensor import LoDTensor
from dist_engine.imperative.varbase import VarBase
from dist_engine.program.descriptions import Input
from dist_engine.program.formulas import BATCH
from dist_engine_ops.core.arrays import Array

Argument: TypeAlias = VarBase | LoDTensor


def as_argument(value: Any) -> Argument:
    if not isinstance(value, VarBase | LoDTensor | np.ndarray | list):
        raise TypeError(
            f"a program's input is a tensor, an array or a LoDTensor, not {type(value).__name__}. "
            "Fix any other argument with a lambda."
        )
    return value if isinstance(value, LoDTensor) else as_tensor(value)


def inputs_for(arguments: Sequence[Argument]) -> tuple[Input, ...]:
    return tuple(Input(f"input_{index}", isinstance(value, LoDTensor)) for index, value in enumerate(arguments))


def variables_of(inputs: Sequence[Input], arguments: Sequence[Argument]) -> dict[str, VarBase]:
    variables: dict[str, VarBase] = {}
    for described, value in zip(inputs, arguments, strict=True):
        if described.ragged != isinstance(value, LoDTensor):
            raise TypeError(f"{described.name} must {'' if described.ragged else 'not '}be a LoDTensor")
        parts = (value.values, value.offsets) if isinstance(value, LoDTensor) else (value,)
        variables.update(zip(described.variables(), parts, strict=True))
    return variables


def length(value: Argument) -> int | None:
    return len(value) if isinstance(value, LoDTensor) or value.ndim else None


def sizes_of(inputs: Sequence[Input], arguments: Sequence[Argument]) -> dict[str, int]:
    if not arguments or (batch := length(arguments[0])) is None:
        raise ValueError("a program's first input must have the batch as its first axis")
    pairs = zip(inputs, arguments, strict=True)
    return {BATCH: batch} | {each.rows(): len(value.values) for each, value in pairs if isinstance(value, LoDTensor)}


def copied(arguments: Sequence[Argument]) -> list[Argument]:
    return [
        LoDTensor(value.values.numpy(), value.offsets.numpy())
        if isinstance(value, LoDTensor)
        else VarBase(value.numpy())
        for value in arguments
    ]


def probe(examples: Sequence[Argument], batch: int) -> list[Argument]:
    """Arguments like the examples, with `batch` samples. Their values differ, so that none passes for a constant."""
    generator = np.random.default_rng(batch)
    count = len(examples[0])
    samples = generator.integers(count, size=batch)

    def vary(example: Argument) -> Argument:
        if isinstance(example, LoDTensor):
            longest = example.lengths.max(initial=4)
            offsets = np.cumsum(
                [0, *generator.integers(1, longest + 1, batch if len(example) == count else len(example))]
            )
            rows = generator.integers(len(example.values), size=offsets[-1])
            return LoDTensor(jittered(example.values.array[rows], generator), offsets)
        return VarBase(jittered(example.array[samples] if length(example) == count else example.numpy(), generator))

    return [vary(example) for example in examples]


def jittered(values: Array, generator: np.random.Generator) -> Array:
    """Floats stay positive, or within [0, 1], if all were. Integers may be indices, and stay as they are."""
    if values.dtype.kind not in "fc":
        return values
    factors = generator.uniform(0.5, 1, values.shape)
    signs = generator.choice([-1, 1], values.shape) if (values < 0).any() else 1
    return np.asarray(signs * np.where(values == 0, 1 - factors, values * factors), values.dtype)
