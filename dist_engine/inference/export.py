"""A run's model as an ONNX file or a saved Program."""

import json
from collections.abc import Callable
from dataclasses import asdict
from typing import Any

from dist_engine.base.errors import InputError
from dist_engine.base.extras import optional
from dist_engine.base.urls import Location, resolved
from dist_engine.inference.prediction import deciding_loss
from dist_engine.inference.saved_run import SavedRun
from dist_engine.program import Program, export_onnx, record
from dist_engine.train.data.kinds import SOURCES
from dist_engine.train.store.description import DESCRIPTION, TOKENIZER
from dist_engine.train.store.marker import MARKER
from dist_engine.train.task.nested_outputs import outputs_by_name

METADATA, TOKENIZER_METADATA = "dist_engine.encoding", "dist_engine.tokenizer"
OUTPUTS = {"cross_entropy": "class_logits", "binary_cross_entropy": "binary_logits", "mse": "quantities"}
BY_HAND = "Record the part that you need with de.program.record, on de.load_run(RUN).model."
OWN_FILES = (DESCRIPTION, MARKER, TOKENIZER, "summary.json", "workers.json")


def export_run(run: SavedRun, path: Location) -> str:
    """Returns a description of what was written."""
    suffix = path.suffix.lower()
    if suffix not in (".onnx", ".json"):
        raise InputError(f"--output {path} must end in .onnx, or in .json for a Program")
    if suffix == ".json" and resolved(path).parent == resolved(run.path) and path.name in OWN_FILES:
        raise InputError(f"--output {path} is a file of the run itself. Choose another name.")
    if suffix == ".onnx":
        optional("onnx", "onnx")
    function, examples = recorded_call(run)
    try:
        program = record(function, *examples)
        names = names_of(run, function, examples)
        if suffix == ".json":
            program.save(path)
        else:
            export_onnx(program, path, metadata(run, names))
    except (ValueError, RuntimeError) as error:
        raise InputError(f"cannot export {run.path}: {error}") from None
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    named = [f"its {kind.replace('_', ' ')} are {', '.join(each)}" for kind, each in names.items()]
    notes = run.signature.notes() if run.signature else []
    return "\n".join([f"wrote {path}", *signature(program), *named, *notes, *remarks(run, suffix)])


def recorded_call(run: SavedRun) -> tuple[Callable[..., Any], list[Any]]:
    """The function to record, and its example inputs."""
    model, called = run.model, run.signature
    if not run.config.has_own_step:
        return model, [run.input.example()]
    if called is None:
        raise InputError(f"cannot export {run.path}: its step never calls the model's forward. {BY_HAND}")
    if odd := [name for name, each in called.inputs.items() if not each.has_row_each]:
        raise InputError(f"cannot export {run.path}: {odd[0]!r} is no tensor with a row for each sample. {BY_HAND}")
    return lambda *inputs: called.call(model, inputs), called.examples()


def names_of(run: SavedRun, function: Callable[..., Any], examples: list[Any]) -> dict[str, list[str]]:
    """The user's own, of the inputs and outputs in their order."""
    if run.signature is None:
        return {}
    return {"input_names": list(run.signature.inputs), "output_names": list(outputs_by_name(function(*examples)))}


def metadata(run: SavedRun, names: dict[str, list[str]]) -> dict[str, str]:
    """As docs/export.md specifies it. Programs elsewhere read it, so add keys and never change one."""
    fields = asdict(run.encoding) | {
        "data": run.config.data.type if run.config.data.type in SOURCES else "own",
        "inputs": run.source.recipe(run.encoding),
        "output": OUTPUTS.get(deciding_loss(run)),
        **names,
    }
    for name in ("tokenizer", "class_weights", "positive_class"):
        del fields[name]
    tokenizer = run.encoding.tokenizer
    encoding = json.dumps({key: value for key, value in fields.items() if value})
    return {METADATA: encoding} | ({TOKENIZER_METADATA: tokenizer} if tokenizer else {})


def signature(program: Program) -> list[str]:
    root = program.global_block()
    return [
        *(f"takes {root.vars[name]}" for name in root.inputs),
        *(f"gives {root.vars[name].type_text()}" for name in root.outputs),
        *(f"requires {condition}" for condition in program.conditions),
    ]


def remarks(run: SavedRun, suffix: str) -> list[str]:
    if not (run.source.recipe(run.encoding) or run.encoding.tokenizer or run.encoding.target_scale):
        return []
    place = f"its metadata, under {METADATA}" if suffix == ".onnx" else run.path / DESCRIPTION
    return [f"It holds the model alone. How the data is encoded for it is in {place}."]
