"""Predicting with a saved run. Every rank makes every call."""

import csv
import io
import re
import sys
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

import numpy as np

from dist_engine.base.errors import InputError
from dist_engine.base.files import local_path, write_atomically
from dist_engine.base.limits import within_memory
from dist_engine.comm.communicator import Communicator
from dist_engine.inference.new_data import read_split, source_with
from dist_engine.inference.saved_run import SavedRun
from dist_engine.train.data.source import Source
from dist_engine.train.data.splits import Split
from dist_engine.train.data.text.tokenizer import Tokenizer
from dist_engine.train.task import evaluation
from dist_engine.train.task.objectives import OBJECTIVES
from dist_engine_ops.core.arrays import Array

DIGITS = r"(?:[\d.]*|\d[\d.,]*(?:[eE][-+]?\d+)?)"
FORMULA = re.compile(rf"\s*(?:[=@]|[-+](?!{DIGITS}$)).|[\t\r]", re.DOTALL)
RAW_OUTPUTS = "For the raw outputs, give --output an .npy file."


def predict(
    run: SavedRun,
    path: Path,
    output: Path,
    overrides: Sequence[str],
    group: Communicator,
    probabilities: bool = False,
    ids: Sequence[str] = (),
) -> int:
    """Rank 0 writes `output`, with the columns of the data that `ids` names. Returns the number of predictions."""
    group.on_first_rank(lambda: require_usable(output, path, run))
    group.on_first_rank(lambda: require_columns(output, run, probabilities, ids))
    source = group.agreeing(lambda: source_with(run, overrides))
    split, _ = group.agreeing(lambda: (read_split(run, source, path, False, group), run.model))
    carried = group.agreeing(lambda: id_columns(run, source, path, split, ids) if ids and group.rank == 0 else {})
    outputs = evaluation.predict(run, split, group)
    if not (finite := np.isfinite(outputs).reshape(len(outputs), -1).all(1)).all():
        raise InputError(
            f"{path}: the output for sample {finite.argmin()} is not finite. Look for NaN or infinity in it."
        )
    group.on_first_rank(lambda: write(output, run, split, outputs, probabilities, carried))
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


def require_columns(output: Path, run: SavedRun, probabilities: bool, ids: Sequence[str]) -> None:
    if (probabilities or ids) and output.suffix.lower() == ".npy":
        flag = "--probabilities" if probabilities else "--id"
        raise InputError(f"{flag} adds columns to a .csv file, and {output} would hold only the raw outputs")
    if probabilities:
        require_classifier(run)


def require_classifier(run: SavedRun) -> None:
    if deciding_loss(run) not in ("cross_entropy", "binary_cross_entropy"):
        raise InputError(f"probabilities are for classes, and {run.path} predicts quantities")
    if run.source.predicts_tokens:
        raise InputError(f"probabilities are for classes, and {run.path} predicts tokens. {RAW_OUTPUTS}")


def id_columns(
    run: SavedRun, source: Source, path: Path, split: Split, names: Sequence[str]
) -> dict[str, Sequence[object]]:
    try:
        with within_memory(path):
            columns = source.columns(path, run.encoding, names)
    except InputError as error:
        raise InputError(f"--id: {error}") from None
    for name, values in columns.items():
        if len(values) != len(split):
            raise InputError(f"--id: {path} has {len(split):,} samples, and {len(values):,} values of {name!r}")
        if formulas := [value for value in values if isinstance(value, str) and FORMULA.match(value)]:
            which = f"{len(formulas):,} value(s) of {name!r}, such as {str(formulas[0])[:80]!r},"
            print(f"note: {which} get a leading ' so that a spreadsheet does not run them", file=sys.stderr)
    return columns


def write(
    path: Path, run: SavedRun, split: Split, outputs: Array, probabilities: bool, ids: Mapping[str, Iterable[object]]
) -> None:
    content = io.BytesIO()
    if path.suffix.lower() == ".npy":
        np.save(content, outputs, allow_pickle=False)
    else:
        columns = prediction_columns(run, outputs, probabilities)
        if names := split.names():
            columns["file"] = names
        if clashes := [name for name in ids if name.casefold() in map(str.casefold, columns)]:
            raise InputError(f"--id: the output has a column {clashes[0]!r} of its own. Rename the one in the data.")
        columns = {**ids, **columns}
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


def prediction_columns(run: SavedRun, outputs: Array, probabilities: bool = False) -> dict[str, Iterable[object]]:
    """With `probabilities`, also a column for each class."""
    return usual_columns(run, outputs) | (probability_columns(run, outputs) if probabilities else {})


def probability_columns(run: SavedRun, logits: Array) -> dict[str, Iterable[object]]:
    require_classifier(run)
    if deciding_loss(run) == "binary_cross_entropy":
        if logits.size > len(logits):  # The usual columns have the probability of each of several targets.
            return {}
        logits = np.stack([np.zeros_like(logits.ravel()), logits.ravel()], 1)
    if logits.ndim > 2:
        cause = f"the model gives scores of shape {list(logits.shape[1:])} for each"
        raise InputError(f"probabilities are for one class a sample, and {cause}. {RAW_OUTPUTS}")
    names = run.encoding.labels(np.arange(logits.shape[1]))
    if len(set(names)) < len(names):
        raise InputError(f"the model has more outputs than classes, and their numbers are labels too. {RAW_OUTPUTS}")
    odds = np.exp(logits - logits.max(1, keepdims=True))
    shares = odds / odds.sum(1, keepdims=True)
    return {f"probability_{name}": column for name, column in zip(names, shares.T, strict=True)}


def usual_columns(run: SavedRun, outputs: Array) -> dict[str, Iterable[object]]:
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
