"""Programs on disk: JSON, with safetensors weights beside it. Reading imports nothing and runs nothing."""

import hashlib
import inspect
from typing import Any

import pydantic

from dist_engine.base.limits import LimitError, read_json
from dist_engine.base.reading import exists
from dist_engine.base.tree import leaves_of
from dist_engine.base.urls import Location, write_file
from dist_engine.imperative import serialization
from dist_engine.imperative.autograd.custom_operator import PREFIX
from dist_engine.program.descriptions import GO, RELATIONS, Block, Condition, Input, OpDesc, ProgramDesc, VarDesc
from dist_engine.program.encoding import decoded, encoded
from dist_engine.program.formulas import BATCH, Formula
from dist_engine.program.scope import Scope
from dist_engine_ops.core.registry import REGISTRY

FORMAT = "dist-engine program"
VERSION = 1


class FileEntry(pydantic.BaseModel, extra="forbid"):
    pass


class InputEntry(FileEntry):
    name: str
    ragged: bool = False


class VarEntry(FileEntry):
    name: str
    dtype: str
    shape: list[Any]
    persistable: bool = False
    trainable: bool = False


class OpEntry(FileEntry):
    type: str
    inputs: list[Any]
    outputs: list[str]
    attributes: dict[str, Any] = {}


class BlockEntry(FileEntry):
    inputs: list[str]
    outputs: list[str]
    vars: list[VarEntry]
    ops: list[OpEntry]


class ProgramEntry(FileEntry):
    format: str
    version: int
    weights_sha256: str
    inputs: list[InputEntry] = pydantic.Field(min_length=1)
    outputs: Any
    conditions: list[tuple[Any, str, Any]]
    blocks: list[BlockEntry] = pydantic.Field(min_length=1)


def weights_path(path: Location) -> Location:
    # Not NAME.safetensors: model.json in a run's folder would replace the run's own weights.
    return path.with_name(f"{path.stem}.weights.safetensors")


def write(program: ProgramDesc, path: Location) -> None:
    weights = serialization.encode({name: program.weights[name] for name in program.weights.local_names()})
    document = ProgramEntry(
        format=FORMAT,
        version=VERSION,
        weights_sha256=hashlib.sha256(weights).hexdigest(),
        inputs=[InputEntry(**each._asdict()) for each in program.inputs],
        outputs=encoded(program.outputs),
        conditions=[encoded(tuple(condition)) for condition in program.conditions],
        blocks=[block_entry(block) for block in program.blocks],
    )
    write_file(weights_path(path), weights)
    write_file(path, f"{document.model_dump_json(indent=1, exclude_defaults=True)}\n".encode())


def block_entry(block: Block) -> BlockEntry:
    variables = [VarEntry(**vars(variable) | {"shape": encoded(variable.shape)}) for variable in block.vars.values()]
    ops = [
        OpEntry(**vars(op) | {"inputs": encoded(op.inputs), "attributes": encoded(op.attributes)["dict"]})
        for op in block.ops
    ]
    return BlockEntry(inputs=list(block.inputs), outputs=list(block.outputs), vars=variables, ops=ops)


def read(path: Location) -> ProgramDesc:
    try:
        content = read_json(path)
    except LimitError:
        raise
    except ValueError as error:
        raise ValueError(f"{path} is damaged or is no program: it is not JSON ({error})") from None
    if not isinstance(content, dict) or content.get("format") != FORMAT:
        raise ValueError(f"{path} is JSON, but no program that Program.save wrote")
    if isinstance(version := content.get("version"), int) and version > VERSION:
        raise ValueError(f"{path} has format version {version}, and this release reads {VERSION}. Upgrade dist-engine.")
    try:
        document = ProgramEntry.model_validate(content)
    except pydantic.ValidationError as error:
        first = error.errors()[0]
        raise ValueError(f"{path} is damaged at {'.'.join(map(str, first['loc']))}: {first['msg']}") from None
    require_known_operators(document, path)
    weights = read_weights(weights_path(path), document.weights_sha256)
    try:
        program = program_of(document, weights)
        check(program)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{path} is damaged: {error}") from None
    return program


def require_known_operators(document: ProgramEntry, path: Location) -> None:
    for kind in (op.type for block in document.blocks for op in block.ops):
        if kind != GO and kind not in REGISTRY:
            advice = "Import the module that defines it first." if kind.startswith(PREFIX) else "Upgrade dist-engine."
            raise ValueError(f"{path} uses the unknown operator {kind!r}. {advice}")


def read_weights(path: Location, digest: str) -> Scope:
    if not exists(path) or path.is_dir():
        raise ValueError(f"the program's weights are missing: keep {path.name} beside it, in {path.parent}")
    if hashlib.sha256(path.read_bytes()).hexdigest() != digest:
        raise ValueError(f"{path} is damaged, or holds another program's weights: its checksum differs")
    weights = Scope()
    for name, tensor in serialization.load(path).items():
        weights[name] = tensor
    return weights


def program_of(document: ProgramEntry, weights: Scope) -> ProgramDesc:
    inputs = tuple(Input(entry.name, entry.ragged) for entry in document.inputs)
    sizes = frozenset({BATCH, *(each.rows() for each in inputs if each.ragged)})

    def block_of(entry: BlockEntry) -> Block:
        variables = {var.name: VarDesc(**dict(var) | {"shape": decoded(var.shape, sizes)}) for var in entry.vars}
        ops = [
            OpDesc(op.type, decoded(op.inputs, sizes), tuple(op.outputs), decoded({"dict": op.attributes}, sizes))
            for op in entry.ops
        ]
        return Block(tuple(entry.inputs), tuple(entry.outputs), variables, tuple(ops))

    conditions = tuple(Condition(*decoded(list(entry), sizes)) for entry in document.conditions)
    blocks = tuple(map(block_of, document.blocks))
    return ProgramDesc(blocks, inputs, decoded(document.outputs, sizes), conditions, weights)


def require(holds: bool, fault: str) -> None:
    if not holds:
        raise ValueError(fault)


def check(program: ProgramDesc) -> None:
    root = program.global_block()
    require(root.inputs == tuple(name for each in program.inputs for name in each.variables()), "the inputs disagree")
    require(set(leaves_of(program.outputs)) - {None} == set(root.outputs), "the outputs disagree")
    for left, relation, right in program.conditions:
        numbers = all(isinstance(side, int | float | Formula) for side in (left, right))
        require(numbers and relation in RELATIONS, f"{left} {relation} {right} is no condition")
    for index, block in enumerate(program.blocks):
        defined = set(block.inputs)
        for name, variable in block.vars.items():
            if variable.persistable:
                require(not index and name in program.weights, f"there is no weight {name}")
                found = program.weights[name]
                require(
                    (found.dtype.name, found.array.shape) == (variable.dtype, variable.shape),
                    f"no weight is {variable}",
                )
                defined.add(name)
        for op in block.ops:
            require(defined.issuperset(op.input_names()), f"{op} reads a variable that nothing has made")
            require(defined.isdisjoint(op.outputs), f"{op} assigns a variable again")
            check_call(op, program, index)
            defined.update(op.outputs)
        require(defined == set(block.vars) and defined.issuperset(block.outputs), f"block {index}'s variables disagree")


def check_call(op: OpDesc, program: ProgramDesc, index: int) -> None:
    if op.type == GO:
        # Only later blocks, so that no file can recurse without end.
        require(op.attributes.get("block") in range(index + 1, len(program.blocks)), f"{op} names no later block")
        block = program.blocks[op.attributes["block"]]
        require((op.inputs, op.outputs) == (block.inputs, block.outputs), f"{op} does not fit its block")
        return
    require(bool(op.outputs), f"{op} has no output")
    try:
        inspect.signature(REGISTRY[op.type].kernel).bind(*op.inputs, **op.attributes)
    except TypeError as error:
        raise ValueError(f"{op}: {error}") from None
