"""A run's model as an ONNX file or a saved Program."""

import json
from dataclasses import asdict
from pathlib import Path

from dist_engine.base.errors import InputError
from dist_engine.base.extras import optional
from dist_engine.inference.saved_run import SavedRun
from dist_engine.program import Program, export_onnx, record
from dist_engine.train.store.description import DESCRIPTION, TOKENIZER
from dist_engine.train.store.run_directory import MARKER

METADATA = "dist_engine.encoding"
OWN_FILES = (DESCRIPTION, MARKER, TOKENIZER, "summary.json", "workers.json")


def export_run(run: SavedRun, path: Path) -> str:
    """Returns a description of what was written."""
    suffix = path.suffix.lower()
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
            encoding = {key: value for key, value in asdict(run.encoding).items() if value and key != "tokenizer"}
            export_onnx(program, path, {METADATA: json.dumps(encoding)})
    except (ValueError, RuntimeError) as error:
        raise InputError(f"cannot export {run.path}: {error}") from None
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None
    return "\n".join([f"wrote {path}", *signature(program), *remarks(run)])


def signature(program: Program) -> list[str]:
    root = program.global_block()
    return [
        *(f"takes {root.vars[name]}" for name in root.inputs),
        *(f"gives {root.vars[name].type_text()}" for name in root.outputs),
        *(f"requires {condition}" for condition in program.conditions),
    ]


def remarks(run: SavedRun) -> list[str]:
    if not (run.encoding.inputs or run.encoding.tokenizer or run.encoding.target_scale):
        return []
    return [f"It holds the model alone. How the data is encoded for it is in {run.path / DESCRIPTION}."]
