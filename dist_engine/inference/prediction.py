"""Predicting with a saved run. Every rank makes every call."""

import csv
import io
import re
import zipfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from dist_engine.base.errors import InputError
from dist_engine.base.limits import within_memory
from dist_engine.base.messages import listed, note
from dist_engine.base.reading import exists
from dist_engine.base.urls import SCHEME, Location, Url, write_file
from dist_engine.comm.communicator import Communicator
from dist_engine.inference.new_data import read_split, source_with
from dist_engine.inference.saved_run import SavedRun
from dist_engine.train.data.series.windows import ForecastSplit
from dist_engine.train.data.source import Source
from dist_engine.train.data.splits import Split
from dist_engine.train.data.text.tokenizer import Tokenizer
from dist_engine.train.task import evaluation
from dist_engine.train.task.nested_outputs import outputs_by_name
from dist_engine.train.task.objectives import OBJECTIVES
from dist_engine_ops.core.arrays import Array

DIGITS = r"(?:[\d.]*|\d[\d.,]*(?:[eE][-+]?\d+)?)"
FORMULA = re.compile(rf"\s*(?:[=@]|[-+](?!{DIGITS}$)).|[\t\r]", re.DOTALL)
RAW_OUTPUTS = "For the raw outputs, give --output an .npy file."


def predict(
    run: SavedRun,
    path: Location,
    output: Location,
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
    outputs = finite_outputs(run, split, group, f"{path}: ")
    group.on_first_rank(lambda: write(output, run, split, outputs, probabilities, carried))
    return len(split) * (outputs.shape[1] // len(split.targets) if isinstance(split, ForecastSplit) else 1)


def finite_outputs(run: SavedRun, split: Split, group: Communicator, lead: str = "") -> Any:
    if run.signature is not None and group.rank == 0:
        for remark in run.signature.notes():
            note(remark)
    outputs = evaluation.predict(run, split, group)
    for name, array in outputs_by_name(outputs).items():
        if not (finite := np.isfinite(array).reshape(len(array), -1).all(1)).all():
            which = "the output" if name == "output" else f"the output {name!r}"
            row = "sample" if len(array) == len(split) else "row"
            raise InputError(
                f"{lead}{which} for {row} {finite.argmin()} is not finite. Look for NaN or infinity in it."
            )
    return outputs


def require_usable(output: Location, data: Location, run: SavedRun) -> None:
    suffixes = (".csv", ".npy", *[".npz"] * run.config.has_own_step)
    if output.suffix.lower() not in suffixes or (exists(output) and output.is_dir()):
        raw = " or ".join(suffixes[1:])
        raise InputError(
            f"--output must name a .csv file for predictions or an {raw} file for raw outputs, not {output}"
        )
    texts = [value for value in run.config.data.arguments.values() if isinstance(value, str)]
    given = [data, *(Url(text) if SCHEME.match(text) else Path(text) for text in texts)]
    inputs = [each for path in given for each in (path, path / "x.npy", path / "y.npy")]
    if any(is_same_file(output, each) for each in inputs):
        raise InputError(f"--output {output} would replace the input, or the run's own data. Name another file.")


def is_same_file(first: Location, second: Location) -> bool:
    if isinstance(first, Url) or isinstance(second, Url):
        return first == second
    return first.exists() and second.exists() and first.samefile(second)


def require_columns(output: Location, run: SavedRun, probabilities: bool, ids: Sequence[str]) -> None:
    if (probabilities or ids) and output.suffix.lower() != ".csv":
        flag = "--probabilities" if probabilities else "--id"
        raise InputError(f"{flag} adds columns to a .csv file, and {output} would hold only the raw outputs")
    if probabilities:
        require_classifier(run)


def require_classifier(run: SavedRun) -> None:
    if not deciding_loss(run):
        raise InputError(f"only the step of {run.path} knows what its outputs mean. Return probabilities from forward.")
    if deciding_loss(run) not in ("cross_entropy", "binary_cross_entropy"):
        raise InputError(f"probabilities are for classes, and {run.path} predicts quantities")
    if run.source.predicts_tokens:
        raise InputError(f"probabilities are for classes, and {run.path} predicts tokens. {RAW_OUTPUTS}")


def id_columns(
    run: SavedRun, source: Source, path: Location, split: Split, names: Sequence[str]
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
            note(f"{which} get a leading ' so that a spreadsheet does not run them")
    return columns


def write(
    path: Location, run: SavedRun, split: Split, outputs: Any, probabilities: bool, ids: Mapping[str, Iterable[object]]
) -> None:
    content = io.BytesIO()
    if path.suffix.lower() == ".npy":
        if len(arrays := outputs_by_name(outputs)) > 1:
            raise InputError(f"the model has the outputs {listed(list(arrays))}. Give --output an .npz or .csv file.")
        np.save(content, next(iter(arrays.values())), allow_pickle=False)
    elif path.suffix.lower() == ".npz":
        with zipfile.ZipFile(content, "w") as archive:  # np.savez would take an output named `file` for its argument.
            for name, array in outputs_by_name(outputs).items():
                with archive.open(f"{name}.npy", "w", force_zip64=True) as member:
                    np.save(member, array, allow_pickle=False)
    else:
        columns = prediction_columns(run, split, outputs, probabilities)
        if clashes := [name for name in ids if name.casefold() in map(str.casefold, columns)]:
            raise InputError(f"--id: the output has a column {clashes[0]!r} of its own. Rename the one in the data.")
        columns = {**ids, **columns}
        rows = csv.writer(text := io.StringIO(), lineterminator="\n")
        rows.writerows(map(as_cell, row) for row in (columns, *zip(*columns.values(), strict=True)))
        content.write(text.getvalue().encode(errors="backslashreplace"))
    try:
        write_file(path, content.getvalue())
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}") from None


def as_cell(value: object) -> str:
    """A spreadsheet would run text that starts like a formula, unless an apostrophe leads it."""
    text = str(value).replace("\r", "\\r")  # The csv module leaves a carriage return unquoted.
    return f"'{text}" if isinstance(value, str) and FORMULA.match(text) else text


def deciding_loss(run: SavedRun) -> str:
    """The built-in loss that says what the model's outputs mean. Empty if only a step of the user's knows."""
    return run.config.loss if run.config.loss in OBJECTIVES else run.description.usual_loss


def prediction_columns(run: SavedRun, split: Split, outputs: Any, probabilities: bool) -> dict[str, Iterable[object]]:
    """With `probabilities`, also a column for each class."""
    if isinstance(split, ForecastSplit) and deciding_loss(run):
        columns = forecast_columns(run, split, outputs)
    else:
        columns = usual_columns(run, outputs) if deciding_loss(run) else output_columns(outputs, len(split))
    if probabilities:
        columns |= probability_columns(run, outputs)
    return columns | ({"file": names} if (names := split.names()) else {})


def forecast_columns(run: SavedRun, split: ForecastSplit, outputs: Array) -> dict[str, Iterable[object]]:
    """A row for each step of each series."""
    values = run.encoding.in_units(outputs).reshape(-1, len(split.targets))
    return {**split.keys, **named("prediction", values, split.targets)}


def output_columns(outputs: Any, samples: int) -> dict[str, Iterable[object]]:
    columns: dict[str, Iterable[object]] = {}
    for name, array in outputs_by_name(outputs).items():
        if len(array) != samples:
            cause = f"the output {name!r} has {len(array):,} rows for {samples:,} samples, so it makes no column"
            raise InputError(f"{cause}. Give --output an .npz file.")
        columns |= named("prediction" if name == "output" else name, array.reshape(samples, -1), None)
    return columns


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
