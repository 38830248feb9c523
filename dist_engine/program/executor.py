"""Running a program's blocks."""

import operator
import time
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

from dist_engine.imperative.core.modes import no_grad
from dist_engine.imperative.core.place import Place, as_place
from dist_engine.imperative.core.tracer import tracer
from dist_engine.imperative.varbase import VarBase
from dist_engine.program.arguments import as_argument, sizes_of, variables_of
from dist_engine.program.concurrency import go, resolved
from dist_engine.program.descriptions import GO, Block, OpDesc, ProgramDesc
from dist_engine.program.formulas import Sizes, evaluated
from dist_engine.program.scope import Scope, current_scope
from dist_engine_ops.core.registry import REGISTRY


class Executor:
    """Runs programs, with no gradient. `seconds` adds up each op's time, under the name of its first output."""

    def __init__(self, place: Place | str | None = None) -> None:
        self.place = as_place(place or "cpu")
        if self.place.is_gpu_place():
            raise ValueError("programs run on the CPU only")
        self.seconds: dict[str, float] = {}

    def run(
        self,
        program: ProgramDesc,
        feed: Mapping[str, Any],
        fetch_list: Sequence[str] | None = None,
        *,
        return_numpy: bool = True,
    ) -> list[Any]:
        """The values of any variables of the root block; by default, of its outputs."""
        root = program.global_block()
        fetched = root.outputs if fetch_list is None else tuple(fetch_list)
        if unknown := [name for name in fetched if name not in root.vars]:
            raise ValueError(f"the program's root block has no variable {unknown[0]!r}")
        variables, sizes = checked_feed(program, feed)
        with program.weights.child(), no_grad():
            results = self._run_block(program, root, sizes, fetched, *(variables[name] for name in root.inputs))
            if return_numpy:
                return [result.numpy() for result in results]
            # A write to a result must reach neither the weights nor the caller's inputs.
            given = [*variables.values(), *(program.weights[name] for name in program.weights.local_names())]
            shared = {tensor.version for tensor in given}
            return [x.clone() if x.version in shared or not x.array.flags.writeable else x for x in results]

    def _run_block(
        self, program: ProgramDesc, block: Block, sizes: Sizes, fetched: Sequence[str], *inputs: VarBase
    ) -> list[VarBase]:
        scope = current_scope()
        for name, value in zip(block.inputs, inputs, strict=True):
            scope[name] = value
        readers = Counter([*fetched, *(name for op in block.ops for name in op.input_names())])
        for op in block.ops:
            operands = [scope[value] if isinstance(value, str) else evaluated(value, sizes) for value in op.inputs]
            results = (
                self._start(program, op, sizes, operands) if op.type == GO else self._apply(block, op, sizes, operands)
            )
            for name, result in zip(op.outputs, results, strict=True):
                scope[name] = result
            readers.subtract(op.input_names())
            release(scope, [name for name in {*op.input_names(), *op.outputs} if not readers[name]], block)
        return [resolved(scope[name]) for name in fetched]

    def _start(self, program: ProgramDesc, op: OpDesc, sizes: Sizes, operands: Sequence[Any]) -> list[Any]:
        """Each output is a future until something reads it."""
        block = program.blocks[op.attributes["block"]]
        task = go(self._run_block, program, block, sizes, block.outputs, *operands)
        return [go(operator.getitem, task, position) for position in range(len(op.outputs))]

    def _apply(self, block: Block, op: OpDesc, sizes: Sizes, operands: Sequence[Any]) -> Sequence[VarBase]:
        inputs = [resolved(operand) for operand in operands]
        attributes = {name: evaluated(value, sizes) for name, value in op.attributes.items()}
        start = time.perf_counter()
        results = tracer.trace(REGISTRY[op.type], tuple(inputs), attributes)
        self.seconds[op.outputs[0]] = self.seconds.get(op.outputs[0], 0) + time.perf_counter() - start
        for name, result in zip(op.outputs, results, strict=True):
            if not block.vars[name].fits(result.array.shape, sizes):
                # Later ops may hold numbers that were derived from the recorded shape.
                raise ValueError(
                    f"the program does not hold for this input: {op.type} gave shape {result.shape} at {dict(sizes)}, "
                    f"and was recorded as {block.vars[name]}"
                )
        return results


def release(scope: Scope, names: Sequence[str], block: Block) -> None:
    for name in names:
        if not block.vars[name].persistable:
            del scope[name]


def checked_feed(program: ProgramDesc, feed: Mapping[str, Any]) -> tuple[dict[str, VarBase], Sizes]:
    names = [each.name for each in program.inputs]
    if set(feed) != set(names):
        raise ValueError(f"the program takes the inputs {names}, not {list(feed)}")
    arguments = [as_argument(feed[name]) for name in names]
    variables = variables_of(program.inputs, arguments)
    sizes = sizes_of(program.inputs, arguments)
    for name, value in variables.items():
        described = program.global_block().vars[name]
        if value.dtype.name != described.dtype or not described.fits(value.array.shape, sizes):
            kind = ValueError if value.dtype.name == described.dtype else TypeError
            raise kind(f"the program takes {described}, not {value.dtype}{value.shape}")
    for condition in program.conditions:
        if not condition.holds(sizes):
            raise ValueError(f"the program holds only while {condition}, and this input has {sizes}")
    return variables, sizes
