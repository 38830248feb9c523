"""A run's model as an ONNX file or a saved Program."""

import json
from dataclasses import asdict
from pathlib import Path

from dist_engine.base.errors import InputError
from dist_engine.base.extras import optional
from dist_engine.base.files import local_path
from dist_engine.inference.prediction import deciding_loss
from dist_engine.inference.saved_run import SavedRun
from dist_engine.program import Program, export_onnx, record
from dist_engine.train.data.kinds import SOURCES
from dist_engine.train.store.description import DESCRIPTION, TOKENIZER
from dist_engine.train.store.marker import MARKER

METADATA, TOKENIZER_METADATA = "dist_engine.encoding", "dist_engine.tokenizer"
OUTPUTS = {"cross_entropy": "class_logits", "binary_cross_entropy": "binary_logits", "mse": "quantities"}
OWN_FILES = (DESCRIPTION, MARKER, TOKENIZER, "summary.json", "workers.json")


def export_run(run: SavedRun, path: Path) -> str:
    """Returns a description of what was written."""
    suffix = local_path(path).suffix.lower()
    if suffix not in (".onnx", ".json"):
        raise InputError(f"--output {path} must end in .onnx, or in .json for a Program")
    if suffix == ".json" and path.resolve().parent == run.path.resolve() and path.name in OWN_FILES:
        raise InputError(f"--output {path} is a file of the run itself. Choose another name.")
    if suffix == ".onnx":
        optional("onnx", "onnx")
    model = run.model
    try:
        program = record(model, run.input.example())
        if suffix == ".json":
            program.save(path)
        else:
            export_onnx(program, path, metadata(run))
    except (ValueError, RuntimeError) as error:
        raise InputError(f"cannot export {run.path}: {error}") from None
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    return "\n".join([f"wrote {path}", *signature(program), *remarks(run, suffix)])


def metadata(run: SavedRun) -> dict[str, str]:
    """As docs/export.md specifies it. Programs elsewhere read it, so add keys and never change one."""
    fields = asdict(run.encoding) | {
        "data": run.config.data.type if run.config.data.type in SOURCES else "own",
        "inputs": run.source.recipe(run.encoding),
        "output": OUTPUTS[deciding_loss(run)],
    }
    del fields["tokenizer"]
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
