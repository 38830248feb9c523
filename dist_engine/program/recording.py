"""`record`: run a function at several batch sizes, make one program of those runs, and try it at further sizes."""

import math
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np

from dist_engine.base.tree import leaves_of
from dist_engine.imperative import randomness
from dist_engine.imperative.autograd.rehearsal import layers_behind, rehearsal
from dist_engine.imperative.core.modes import no_grad
from dist_engine.imperative.core.tracer import full_precision
from dist_engine.imperative.lod_tensor import LoDTensor
from dist_engine.imperative.varbase import VarBase
from dist_engine.program.arguments import Argument, as_argument, copied, inputs_for, probe, sizes_of, variables_of
from dist_engine.program.assembly import Recording, assemble
from dist_engine.program.descriptions import Condition
from dist_engine.program.formulas import BATCH, Formula, evaluated
from dist_engine.program.program import Program
from dist_engine.program.recorder import Recorder
from dist_engine.program.watching import refusal
from dist_engine_ops.core.arrays import Array

Function = Callable[..., Any]

RECORDED_SIZES = (2, 3, 5, 8)  # None is 1, which broadcasts and squeezes. Each ragged input adds one more.
TRIAL_SIZES = (1031, 257, 67, 17)  # The largest that is cheap gets tried, to expose `len(x) > 100` and the like.
TRIAL_ELEMENTS = 2**24
MODEL_ERRORS = (ArithmeticError, AssertionError, IndexError, RuntimeError, TypeError, ValueError)


@full_precision()
def record(function: Function, *example_inputs: Any) -> Program:
    """The program that computes `function(*inputs)` at any batch size, with a copy of the weights that it uses.

    The first axis of the first input is the batch, as is that of every input of the same length. Other sizes are fixed.
    """
    examples = [as_argument(example) for example in example_inputs]
    inputs = inputs_for(examples)
    if any(variable.place.is_gpu_place() for variable in variables_of(inputs, examples).values()):
        raise refusal("an example is on the GPU. Move the model and its inputs to the CPU first.")
    if not all(sizes_of(inputs, examples).values()):
        raise ValueError("record needs an example with at least one sample in it")
    # The example goes first, so that the model's own errors reach the caller as they are.
    record_once(function, copied(examples))
    batches = [*RECORDED_SIZES, *(11 + 3 * index for index, each in enumerate(inputs) if each.ragged)]
    program = assemble(inputs, [record_at(function, examples, batch) for batch in batches])
    require_agreement(program, copied(examples), eager_result(function, examples))
    for batch in (*TRIAL_SIZES, 6):
        arguments = probe(examples, batch) if batch == 6 or is_cheap(program, examples, batch) else []
        if arguments and program.accepts(sizes_of(inputs, arguments)) and (expected := try_eager(function, arguments)):
            require_agreement(program, arguments, expected)
            break
    for batch in (1, 0):
        arguments = probe(examples, batch)
        if difference(program, arguments, try_eager(function, arguments)):
            smallest = Condition(Formula(((1, BATCH, 1),)), ">", batch)
            return replace(program, conditions=(*program.conditions, smallest))
    return program


@contextmanager
def undisturbed(function: Function) -> Iterator[None]:
    with rehearsal(function), randomness.replaying(randomness.snapshot()), no_grad():
        yield


def random_progress() -> tuple[Any, ...]:
    state = randomness.state()
    draws = [(samples.masks, samples.noises) for samples in state.open_batches]
    return state.generator.bit_generator.state, state.masks, draws


def record_once(function: Function, arguments: Sequence[Argument]) -> Recording:
    inputs = inputs_for(arguments)
    state = [
        entry for layer in layers_behind(function) for entry in (*layer.named_parameters(), *layer.named_buffers())
    ]
    recorder = Recorder({id(tensor.array): name for name, tensor in state})
    sizes = sizes_of(inputs, arguments)
    with undisturbed(function), recorder.recording(variables_of(inputs, arguments)):
        before = random_progress()
        outputs = named_outputs(function(*arguments), recorder)
        if random_progress() != before:
            raise refusal("the function draws random numbers, as rand() and dropout in training do. Call eval() first.")
    if not any(leaves_of(outputs)):
        raise refusal("the function returns no tensor")
    return Recording(recorder, sizes, outputs)


def named_outputs(value: Any, recorder: Recorder) -> Any:
    if isinstance(value, list | tuple):
        return tuple(named_outputs(item, recorder) for item in value)
    if isinstance(value, dict) and all(isinstance(key, str) for key in value):
        return {key: named_outputs(item, recorder) for key, item in value.items()}
    if value is not None and not isinstance(value, VarBase):
        hint = "its values" if isinstance(value, LoDTensor) else "tensors, in tuples, lists or dicts with text keys"
        raise refusal(f"the function returns a {type(value).__name__}. Return {hint}.")
    return None if value is None else recorder.name_of(value)


def record_at(function: Function, examples: Sequence[Argument], batch: int) -> Recording:
    try:
        return record_once(function, probe(examples, batch))
    except MODEL_ERRORS as error:
        raise refusal(f"the function must run at any batch size, and fails at {batch}: {error}") from error


def is_cheap(program: Program, examples: Sequence[Argument], batch: int) -> bool:
    growth = batch / len(examples[0])
    sizes = {name: math.ceil(size * growth) for name, size in sizes_of(program.inputs, examples).items()}
    shapes = [var.shape for block in program.blocks for var in block.vars.values() if not var.persistable]
    return bool(sum(math.prod(size or batch for size in evaluated(shape, sizes)) for shape in shapes) <= TRIAL_ELEMENTS)


def arrays_of(result: Any) -> list[Array]:
    return [leaf.numpy() for leaf in leaves_of(result) if isinstance(leaf, VarBase)]


def eager_result(function: Function, arguments: Sequence[Argument]) -> list[Array]:
    with undisturbed(function):
        return arrays_of(function(*copied(arguments)))


def try_eager(function: Function, arguments: Sequence[Argument]) -> list[Array]:
    """Nothing, if the function itself does not take this size."""
    try:
        return eager_result(function, arguments)
    except MODEL_ERRORS:
        return []


def difference(program: Program, arguments: Sequence[Argument], expected: Sequence[Array]) -> str:
    if not expected:
        return "the function fails"
    try:
        found = arrays_of(program(*arguments))
    except MODEL_ERRORS as error:
        return f"the program fails ({error})"
    if [(array.dtype, array.shape) for array in found] != [(array.dtype, array.shape) for array in expected]:
        return "the program's outputs have other shapes or dtypes than the function's"
    return "" if all(map(agree, found, expected)) else "the program gives other values than the function"


def agree(found: Array, expected: Array) -> bool:
    """Up to rounding, since a kernel's order of summation may follow the memory layout."""
    if expected.dtype.kind not in "fc":
        return np.array_equal(found, expected)
    scale = np.abs(expected[np.isfinite(expected)]).max(initial=0)
    return np.allclose(found, expected, rtol=1e-4, atol=1e-5 * scale, equal_nan=True)


def require_agreement(program: Program, arguments: Sequence[Argument], expected: Sequence[Array]) -> None:
    if found := difference(program, arguments, expected):
        raise refusal(
            f"at batch size {len(arguments[0])}, {found}. The function has a branch, a loop or a constant that depends "
            "on the batch size or on the data."
        )
