"""Scoring a saved run, and predicting with it. Every rank makes every call."""

import csv
import io
import re
import sys
from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np

from dist_engine.base.errors import InputError
from dist_engine.base.files import write_atomically
from dist_engine.comm.communicator import Communicator
from dist_engine.inference.saved_run import SavedRun
from dist_engine.train.config.loading import Settings
from dist_engine.train.config.validation import validated
from dist_engine.train.data.kinds import SOURCES
from dist_engine.train.data.splits import Source, Split
from dist_engine.train.data.text.tokenizer import Tokenizer
from dist_engine.train.store.run_directory import MARKER, RunDirectory
from dist_engine.train.task import evaluation
from dist_engine.train.task.objectives import OBJECTIVES
from dist_engine.train.task.task import load_data
from dist_engine_ops.core.arrays import Array

# They say how a file was saved, and nothing about what was fitted.
READING_KEYS = ("data.encoding", "data.separator", "data.decimal", "data.date_order", "data.missing")
FORMULA = re.compile(r"\s*(?:[=@]|[-+](?![\d.]*$)).|[\t\r]", re.DOTALL)


def source_of(run: SavedRun, overrides: Iterable[str]) -> Source:
    for assignment in overrides:
        if assignment.partition("=")[0].strip() not in READING_KEYS:
            raise InputError(f"override {assignment!r}: only these keys can be set here: {', '.join(READING_KEYS)}")
        run.document.override(assignment)
    if run.config.data.type not in SOURCES:
        return Source()
    values = {key: value for key, value in run.document.values["data"].items() if key != "type"}
    return validated(SOURCES[run.config.data.type], values, run.document, ("data",))


def read_split(run: SavedRun, path: Path, overrides: Iterable[str], labelled: bool, group: Communicator) -> Split:
    if not path.exists():
        raise InputError(f"there is no file or folder {path}")
    split = source_of(run, overrides).read(path, run.description, labelled)
    if not len(split):
        raise InputError(f"{path} holds no samples")
    if run.config.data.type in ("digits", "fashion_mnist") and (brightest := np.asarray(split.x).max()) > 1:
        raise InputError(f"{path}: the model was trained on pixels from 0 to 1, and these go up to {brightest}")
    for note in split.notes if group.rank == 0 else ():
        print(f"note: {note}", file=sys.stderr)
    return split


def held_out(run: SavedRun, group: Communicator) -> Split:
    """The part of the training data that the run was validated on."""
    advice = "Name the data to score: dist-engine evaluate RUN DATA"
    try:
        data = load_data(Settings(run.config, run.document), group)
    except InputError as error:
        raise InputError(f"{error}\n{advice}") from None
    if data.valid is None:
        raise InputError(f"{run.path} has no validation data. {advice}")
    if data.fingerprint() != RunDirectory(run.path).read_json(MARKER).get("data"):
        raise InputError(f"the data of {run.path} has changed since it was trained. {advice}")
    return data.valid


def evaluate(run: SavedRun, path: Path | None, overrides: Sequence[str], group: Communicator) -> evaluation.Scores:
    def prepared() -> Split:
        own = getattr(source_of(run, overrides), "valid", None)
        split = read_split(run, file, (), True, group) if (file := path or own) else held_out(run, group)
        output = run.model(run.as_input(split.first_sample()[0]))
        objective, _ = run.objective, run.metrics
        try:
            objective.outputs(split.y)
            objective.check(output, split.y)
        except ValueError as error:
            raise InputError(f"{file}: the targets do not fit the model: {error}") from None
        return split

    return evaluation.evaluate(run, group.agreeing(prepared), group)


def predict(run: SavedRun, path: Path, output: Path, overrides: Sequence[str], group: Communicator) -> int:
    """Rank 0 writes `output`. Returns the number of predictions."""
    group.on_first_rank(lambda: require_usable(output, path, run))
    split, _ = group.agreeing(lambda: (read_split(run, path, overrides, False, group), run.model))
    outputs = evaluation.predict(run, split, group)
    if not (finite := np.isfinite(outputs).reshape(len(outputs), -1).all(1)).all():
        raise InputError(
            f"{path}: the output for sample {finite.argmin()} is not finite. Look for NaN or infinity in it."
        )
    group.on_first_rank(lambda: write(output, run, split, outputs))
    return len(outputs)


def require_usable(output: Path, data: Path, run: SavedRun) -> None:
    if output.suffix.lower() not in (".csv", ".npy") or output.is_dir():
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


def prediction_columns(run: SavedRun, outputs: Array) -> dict[str, Iterable[object]]:
    encoding = run.encoding
    flat = outputs.reshape(len(outputs), -1)
    loss = run.config.loss if run.config.loss in OBJECTIVES else run.description.usual_loss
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
    if run.config.data.type == "text":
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
