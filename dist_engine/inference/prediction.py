"""Predicting with a saved run. Every rank makes every call."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from dist_engine.base.errors import InputError
from dist_engine.base.files import local_path, write_atomically
from dist_engine.comm.communicator import Communicator
from dist_engine.inference.new_data import read_split, source_with
from dist_engine.inference.saved_run import SavedRun
from dist_engine.train.data.splits import Split
from dist_engine.train.data.text.tokenizer import Tokenizer
from dist_engine.train.task import evaluation
from dist_engine.train.task.objectives import OBJECTIVES
from dist_engine_ops.core.arrays import Array

FORMULA = re.compile(r"\s*(?:[=@]|[-+](?![\d.]*$)).|[\t\r]", re.DOTALL)


def predict(run: SavedRun, path: Path, output: Path, overrides: Sequence[str], group: Communicator) -> int:
    """Rank 0 writes `output`. Returns the number of predictions."""
    group.on_first_rank(lambda: require_usable(output, path, run))
    split, _ = group.agreeing(lambda: (read_split(run, source_with(run, overrides), path, False, group), run.model))
    outputs = evaluation.predict(run, split, group)
    if not (finite := np.isfinite(outputs).reshape(len(outputs), -1).all(1)).all():
        raise InputError(
            f"{path}: the output for sample {finite.argmin()} is not finite. Look for NaN or infinity in it."
        )
    group.on_first_rank(lambda: write(output, run, split, outputs))
    return len(outputs)


def require_usable(output: Path, data: Path, run: SavedRun) -> None:
    if local_path(output).suffix.lower() not in (".csv", ".npy") or output.is_dir():
        raise InputError(
            f"--output must name a .csv file for predictions or an .npy file for raw outputs, not {output}"
        )
    given = [data, *(Path(value) for value in run.config.data.arguments.values() if isinstance(value, str))]
    inputs = [each for path in given for each in (path, path / "x.npy", path / "y.npy")]
    if output.exists() and any(each.exists() and output.samefile(each) for each in inputs):
        raise InputError(f"--output {output} would replace the input, or the run's own data. Name another file.")


def write(path: Path, run: SavedRun, split: Split, outputs: Array) -> None:
    content = io.BytesIO()
    if path.suffix.lower() == ".npy":
        np.save(content, outputs, allow_pickle=False)
    else:
        columns = prediction_columns(run, outputs) | ({"file": names} if (names := split.names()) else {})
        rows = csv.writer(text := io.StringIO(), lineterminator="\n")
        rows.writerows(map(as_cell, row) for row in (columns, *zip(*columns.values(), strict=True)))
        content.write(text.getvalue().encode(errors="backslashreplace"))
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        write_atomically(path, content.getvalue())
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def as_cell(value: object) -> str:
    """A spreadsheet would run text that starts like a formula, unless an apostrophe leads it."""
    text = str(value).replace("\r", "\\r")  # The csv module leaves a carriage return unquoted.
    return f"'{text}" if isinstance(value, str) and FORMULA.match(text) else text


def deciding_loss(run: SavedRun) -> str:
    """The built-in loss that says what the model's outputs mean."""
    return run.config.loss if run.config.loss in OBJECTIVES else run.description.usual_loss


def prediction_columns(run: SavedRun, outputs: Array) -> dict[str, Iterable[object]]:
    encoding = run.encoding
    flat = outputs.reshape(len(outputs), -1)
    loss = deciding_loss(run)
    if loss == "cross_entropy":
        return class_columns(run, outputs)
    if loss != "binary_cross_entropy":
        return named("prediction", encoding.in_units(flat), encoding.targets)
    chosen = (flat > 0).astype(int)
    chances = 0.5 + 0.5 * np.tanh(flat / 2)
    if flat.shape[1] == 1:
        return {"prediction": encoding.labels(chosen[:, 0]), "probability": np.maximum(chances, 1 - chances)[:, 0]}
    return named("prediction", chosen, encoding.targets) | named("probability", chances, encoding.targets)


def class_columns(run: SavedRun, logits: Array) -> dict[str, Iterable[object]]:
    chosen = logits.argmax(-1).reshape(len(logits), -1)
    if run.source.predicts_tokens:
        predictions = list(map(Tokenizer(run.encoding.tokenizer).decode, chosen.tolist()))
    else:
        predictions = [" ".join(run.encoding.labels(row)) for row in chosen]
    if logits.ndim > 2:
        return {"prediction": predictions}
    return {"prediction": predictions, "probability": 1 / np.exp(logits - logits.max(1, keepdims=True)).sum(1)}


def named(lead: str, values: Array, targets: list[str] | None) -> dict[str, Iterable[object]]:
    if values.shape[1] == 1:
        return {lead: values[:, 0]}
    return {f"{lead}_{name}": column for name, column in zip(targets or range(values.shape[1]), values.T, strict=True)}
