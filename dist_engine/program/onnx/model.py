"""From a Program to an ONNX file."""

import os
from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from dist_engine.base.urls import location, write_file
from dist_engine.program.descriptions import GO, Block, Condition, OpDesc, VarDesc
from dist_engine.program.formulas import BATCH
from dist_engine.program.onnx.elementwise import COMPARISONS
from dist_engine.program.onnx.graph import BOOL, INT, TRANSLATIONS, Graph, UntranslatableError, Value, numeric
from dist_engine.program.program import Program
from dist_engine_ops.core.registry import REGISTRY

OPSET, IR_VERSION = 19, 9
LARGEST_WEIGHTS = 2**31 - 2**24  # A protocol buffer holds 2 GiB, and the nodes need room too.


def export_onnx(program: Program, path: str | os.PathLike[str], metadata: Mapping[str, str] | None = None) -> None:
    """Write an ONNX model with a free batch dimension. ValueError names the ops that have no ONNX form."""
    content = onnx_model(program, metadata or {}).SerializeToString()
    write_file(location(path), content)


def onnx_model(program: Program, metadata: Mapping[str, str]) -> Any:
    if unknown := {op.type for block in program.blocks for op in block.ops} - {GO, *TRANSLATIONS}:
        raise ValueError(f"there is no ONNX form of the operator(s) {', '.join(sorted(unknown))}")
    if found := [each for block in program.blocks for each in block.vars.values() if np.dtype(each.dtype).kind == "c"]:
        raise ValueError(f"ONNX does not compute with complex numbers, and the program has {found[0]}")
    weights = {name: program.weights[name].array for name in program.weights.local_names()}
    if (size := sum(array.nbytes for array in weights.values())) > LARGEST_WEIGHTS:
        raise ValueError(f"the weights take {size / 2**30:.1f} GiB, and an ONNX file holds less than 2")
    graph = Graph()
    root = program.global_block()
    helper = graph.onnx.helper
    values = {name: placeholder(graph, root.vars[name]) for name in root.inputs}
    measure_inputs(graph, program, values)
    values |= {name: graph.weight(name, array) for name, array in weights.items()}
    results = guarded(graph, program.conditions, translate_block(graph, program, root, values))
    outputs = [replace(root.vars[name], name=f"output_{index}") for index, name in enumerate(root.outputs)]
    graph.nodes += [
        helper.make_node("Identity", [result.name], [output.name])
        for result, output in zip(results, outputs, strict=True)
    ]
    inputs = [root.vars[name] for name in root.inputs]
    signature = ([declared(graph, each) for each in variables] for variables in (inputs, outputs))
    model = helper.make_model(
        helper.make_graph(nodes_in_use(graph, outputs), "program", *signature, graph.initializers),
        producer_name="dist-engine",
        opset_imports=[helper.make_opsetid("", OPSET)],
        ir_version=IR_VERSION,
    )
    helper.set_model_props(model, dict(metadata))
    return model


def placeholder(graph: Graph, variable: VarDesc) -> Value:
    return Value(graph, variable.name, np.dtype(variable.dtype), variable.shape)


def declared(graph: Graph, variable: VarDesc) -> Any:
    shape = [size if size is None or isinstance(size, int) else str(size) for size in variable.shape]
    return graph.onnx.helper.make_tensor_value_info(variable.name, graph.element_type(variable.dtype), shape)


def measure_inputs(graph: Graph, program: Program, values: Mapping[str, Value]) -> None:
    def length(name: str) -> Any:
        return replace(values[name], shape=None).size(0)

    for each in program.inputs:
        if each.ragged:
            graph.sizes[each.rows()] = length(each.variables()[0])
    for first in program.inputs[:1]:
        graph.sizes[BATCH] = length(first.variables()[1]) - 1 if first.ragged else length(first.name)


def translate_block(graph: Graph, program: Program, block: Block, given: Mapping[str, Value]) -> list[Value]:
    """A sub-block's ops join the graph, whose runtime is free to run branches side by side."""
    values = dict(given)
    used = {*block.outputs, *(name for op in block.ops for name in op.input_names())}
    for op in block.ops:
        graph.prefix = op.outputs[0]
        operands = [values[each] if isinstance(each, str) else graph.resolved(each) for each in op.inputs]
        if op.type == GO:
            inner = program.blocks[op.attributes["block"]]
            results = translate_block(graph, program, inner, dict(zip(inner.inputs, operands, strict=True)))
        else:
            results = translate(graph, op, operands, block.vars[op.outputs[0]])
        if used.intersection(op.outputs[len(results) :]):
            raise ValueError(f"only the first output of the operator {op.type} has an ONNX form")
        for name, result in zip(op.outputs, results, strict=False):
            values[name] = replace(result.to(block.vars[name].dtype), shape=block.vars[name].shape, weak=False)
    return [values[name] for name in block.outputs]


def translate(graph: Graph, op: OpDesc, operands: Sequence[Any], result: VarDesc) -> list[Value]:
    graph.result = placeholder(graph, result)
    widened = [x.to(numeric(x.dtype)) if isinstance(x, Value) and x.dtype != BOOL else x for x in operands]
    attributes = REGISTRY[op.type].signature.attributes | op.attributes
    try:
        found = TRANSLATIONS[op.type](graph, *widened, **{key: graph.resolved(x) for key, x in attributes.items()})
    except UntranslatableError as error:
        raise ValueError(f"there is no ONNX form of {op}: {error}") from None
    return found if isinstance(found, list) else [found]


def guarded(graph: Graph, conditions: Sequence[Condition], results: list[Value]) -> list[Value]:
    """ONNX has no assertion. Outside a condition, a Gather that is named after it reads out of range instead."""
    for condition in conditions:
        graph.prefix = f"requires {condition}"
        left, right = (graph.value(graph.resolved(side), "float64") for side in (condition.left, condition.right))
        holds = COMPARISONS[condition.relation](left, right)
        zero = graph("Gather", graph.vector([0]), (~holds).to(INT))
        results = [graph("Reshape", x, graph("Shape", x, dtype=INT) + zero, allowzero=1) for x in results]
    return results


def nodes_in_use(graph: Graph, outputs: Sequence[VarDesc]) -> list[Any]:
    """Also drops the initializers that those do not read, about which runtimes warn."""
    needed = {output.name for output in outputs}
    kept = []
    for node in reversed(graph.nodes):
        if needed.intersection(node.output):
            needed.update(node.input)
            kept.append(node)
    graph.initializers = [each for each in graph.initializers if each.name in needed]
    return kept[::-1]
