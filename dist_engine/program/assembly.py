"""One program from recordings of the same forward pass at several sizes."""

import itertools
from collections.abc import Collection, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from dist_engine.base.tree import leaves_of
from dist_engine.imperative.varbase import VarBase
from dist_engine.program.constants import Recipe
from dist_engine.program.descriptions import GO, Block, Condition, Input, OpDesc, VarDesc
from dist_engine.program.formulas import BATCH, Formula, NoFormulaError, Sizes, generalized
from dist_engine.program.program import Program
from dist_engine.program.recorder import RecordedOp, Recorder
from dist_engine.program.scope import Scope
from dist_engine.program.watching import refusal


class Recording(NamedTuple):
    recorder: Recorder
    sizes: Sizes
    outputs: Any  # What the function returned, with names for tensors.


def assemble(inputs: tuple[Input, ...], recordings: Sequence[Recording]) -> Program:
    require_same_ops(recordings)
    first = recordings[0]
    runs = [recording.sizes for recording in recordings]
    outputs = tuple(dict.fromkeys(name for name in leaves_of(first.outputs) if name is not None))
    input_names = tuple(name for each in inputs for name in each.variables())
    needed = {*outputs, *first.recorder.measured}
    steps = list[RecordedOp]()
    for versions in reversed(list(zip(*(recording.recorder.steps for recording in recordings), strict=True))):
        if needed.intersection(versions[0].op.outputs):
            needed.update(versions[0].op.input_names())
            steps.insert(0, general_step(versions, runs))
    names = [*input_names, *(name for step in steps for name in step.op.outputs)]
    variables = {name: general_variable(name, recordings, name in needed or name in input_names) for name in names}
    weights = Scope()
    prelude = list[RecordedOp]()
    for name in filter(needed.__contains__, first.recorder.constants):
        recipe = constant_recipe(name, recordings)
        variables.update((variable.name, variable) for variable in recipe.vars)
        prelude += [RecordedOp(op, (), "") for op in recipe.ops]
        for key, array in recipe.weights.items():
            weights[key] = VarBase(array.copy())
    blocks: list[Any] = []
    add_block(blocks, prelude + steps, input_names, outputs, variables)
    return Program(tuple(blocks), inputs, first.outputs, general_conditions(recordings), weights)


def require_same_ops(recordings: Sequence[Recording]) -> None:
    def outline(recording: Recording) -> list[tuple[Any, str]]:
        steps = recording.recorder.steps
        entries = [
            ((op.type, op.input_names(), len(op.inputs), op.outputs, list(op.attributes)), f"{op.type} at {line}")
            for op, _, line in steps
        ]
        comparisons = [
            (condition.relation, f"a comparison at {line}") for condition, line in recording.recorder.conditions
        ]
        return [*comparisons, *entries, (recording.outputs, "what it returns")]

    for other in recordings[1:]:
        for (expected, here), (found, there) in zip(outline(recordings[0]), outline(other), strict=False):
            if expected != found:
                raise refusal(
                    f"the function does other things at batch size {other.sizes[BATCH]} than at "
                    f"{recordings[0].sizes[BATCH]}, from {there if here == 'what it returns' else here} on. "
                    "Replace any loop or branch over the batch with tensor functions."
                )


def general_value(values: Sequence[Any], runs: Sequence[Sizes], subject: str) -> Any:
    try:
        return generalized(values, runs)
    except NoFormulaError as error:
        raise refusal(
            f"{subject} takes {error}. A number in a program must be fixed, a polynomial in the batch size with whole "
            "factors, or a multiple of one power of it."
        ) from None


def general_step(versions: Sequence[RecordedOp], runs: Sequence[Sizes]) -> RecordedOp:
    first = versions[0]
    ops = [step.op for step in versions]
    subject = f"{first.op.type} at {first.line}"
    inputs = general_value([op.inputs for op in ops], runs, subject)
    attributes = {key: general_value([op.attributes[key] for op in ops], runs, subject) for key in first.op.attributes}
    return first._replace(op=replace(first.op, inputs=inputs, attributes=attributes))


def general_variable(name: str, recordings: Sequence[Recording], used: bool) -> VarDesc:
    def size(lengths: Sequence[int]) -> Any:
        try:
            return generalized(lengths, [recording.sizes for recording in recordings])
        except NoFormulaError:
            return None

    versions = [recording.recorder.vars[name] for recording in recordings]
    if len({(version.dtype, len(version.shape)) for version in versions}) > 1:
        raise refusal(f"the dtype or the number of axes of {name} changes with the batch size")
    shape = tuple(size(lengths) for lengths in zip(*(version.shape for version in versions), strict=True))
    return replace(versions[0], shape=shape if used else (None,) * len(shape))


def constant_recipe(name: str, recordings: Sequence[Recording]) -> Recipe:
    tensors = [recording.recorder.constants[name].tensor for recording in recordings]
    if tensors[0].version is tensors[1].version and (line := recordings[0].recorder.written.get(tensors[0].version)):
        raise refusal(f"{name} is overwritten at {line} and outlives the call, but a program keeps no state")
    try:
        described = general_variable(name, recordings, used=True)
        return Recipe(described, [tensor.array for tensor in tensors], [recording.sizes for recording in recordings])
    except NoFormulaError:
        raise refusal(
            f"a tensor used at {recordings[0].recorder.constants[name].line} was made outside the operators, and "
            "differs from call to call. Compute it from the inputs with tensor functions."
        ) from None


def general_conditions(recordings: Sequence[Recording]) -> tuple[Condition, ...]:
    runs = [recording.sizes for recording in recordings]
    conditions = [
        general_value([condition for condition, _ in versions], runs, f"a comparison at {versions[0][1]}")
        for versions in zip(*(recording.recorder.conditions for recording in recordings), strict=True)
    ]
    varying = (c for c in conditions if c.left != c.right and Formula in (type(c.left), type(c.right)))
    return tuple(dict.fromkeys(varying))


def add_block(
    blocks: list[Any],
    steps: Sequence[RecordedOp],
    inputs: tuple[str, ...],
    outputs: tuple[str, ...],
    variables: Mapping[str, VarDesc],
) -> int:
    """Append the block of `steps`, then a sub-block for each `go` call in it. Returns the block's index."""
    index = len(blocks)
    ops = list[OpDesc]()
    blocks.append(None)
    groups = [list(group) for _, group in itertools.groupby(steps, lambda step: step.tasks[:1])]
    for position, group in enumerate(groups):
        if not group[0].tasks:
            ops += [step.op for step in group]
            continue
        made = [name for step in group for name in step.op.outputs]
        wanted = {*outputs, *names_read([step for later in groups[position + 1 :] for step in later])}
        taken = names_read(group, made)
        given = tuple(name for name in made if name in wanted)
        inner = [step._replace(tasks=step.tasks[1:]) for step in group]
        ops.append(OpDesc(GO, taken, given, {"block": add_block(blocks, inner, taken, given, variables)}))
    own = {name: variable for name, variable in variables.items() if variable.persistable and not index}
    own |= {name: replace(variables[name], persistable=False, trainable=False) for name in inputs}
    own |= {name: variables[name] for op in ops for name in op.outputs}
    blocks[index] = Block(inputs, outputs, own, tuple(ops))
    return index


def names_read(steps: Sequence[RecordedOp], excluded: Collection[str] = ()) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for step in steps for name in step.op.input_names() if name not in excluded))
