"""report.html: one file, with no script and nothing fetched."""

import json
from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dist_engine.train.config.loading import as_yaml
from dist_engine.train.data.text.tokenizer import Tokenizer
from dist_engine.train.report import charts
from dist_engine.train.report.findings import Findings
from dist_engine.train.report.layers import HEADINGS, Row
from dist_engine.train.task.task import Task
from dist_engine_ops.core.arrays import Array

MAX_RECORDS = 10_000  # Of a longer log, evenly spaced lines are read.
POLICY = "default-src 'none'; style-src 'unsafe-inline'"


class Contents(NamedTuple):
    task: Task
    summary: Mapping[str, Any]
    metrics: Sequence[str]  # The lines of metrics.jsonl.
    times: list[dict[str, float]]  # By rank.
    findings: Findings
    findings_step: int | None
    layers: list[Row]


def records_of(lines: Sequence[str]) -> list[dict[str, Any]]:
    return [json.loads(line) for line in lines[:: -(len(lines) // MAX_RECORDS + 1)]][::-1]


def series(records: Sequence[Mapping[str, Any]], name: str) -> Array:
    return np.array([(record["step"], record.get(name)) for record in records], float).reshape(-1, 2)


def curves(lines: Sequence[str]) -> list[str]:
    training = records_of(lines)
    valid = [{**each["valid"], "step": each["step"]} for each in records_of([x for x in lines if '"valid"' in x])]
    names = dict.fromkeys(name for scores in valid for name in scores if name not in ("step", "loss", "count"))
    speeds = series(training, "samples_per_second")
    return [
        charts.curves("Loss", {"training": series(training, "loss"), "validation": series(valid, "loss")}, True),
        *(charts.curves(f"Validation {name}", {"": series(valid, name)}) for name in names),
        charts.curves("Learning rate", {"": series(training, "lr")}),
        charts.curves("Samples per second", {"": speeds[speeds[:, 1] > 0]}),
    ]


def labels_of(task: Task, classes: Array) -> list[str]:
    if not task.source.predicts_tokens:
        return task.data.encoding.labels(classes)
    tokenizer = Tokenizer(task.data.encoding.tokenizer)
    return [repr(tokenizer.decode([number])) for number in classes.tolist()]  # Quoted, so that spaces can be seen.


def findings(contents: Contents) -> list[str]:
    task = contents.task
    found = contents.findings
    when = f"at step {contents.findings_step or 0:,}"
    if found.classes is not None and found.counts is not None:
        others = bool(found.counts[-1].any() or found.counts[:, -1].any())
        labels = labels_of(task, found.classes) + ["(all others)"] * others
        return [charts.matrix(f"Confusion matrix {when}", labels, found.counts[: len(labels), : len(labels)])]
    if not found.points:
        return []
    true, predicted = np.concatenate(found.points, axis=1)
    names = task.data.encoding.targets or (["y"] if true.shape[1] == 1 else [f"y[{n}]" for n in range(true.shape[1])])
    return [
        charts.scatter(f"Residuals {when}: true less predicted", np.stack([guess, y - guess], 1), f"predicted {name}")
        for name, y, guess in zip(names, true.T, predicted.T, strict=False)
    ]


def headline(contents: Contents) -> str:
    summary = contents.summary
    scores = contents.summary["valid"] or {}
    facts = {f"validation {name}": charts.number(value) for name, value in scores.items() if name != "count"}
    facts |= {"steps": f"{summary['steps']:,}", "parameters": f"{contents.layers[0].parameters:,}"}
    facts |= {"training samples": f"{len(contents.task.data.train):,}", "workers": f"{summary['workers']}"}
    facts |= {name.replace("_", " "): f"{summary[name]:,}" for name in ("restarts", "skipped_steps") if summary[name]}
    return "".join(f"<div><b>{value}</b>{escape(name)}</div>" for name, value in facts.items())


def outcome(summary: Mapping[str, Any]) -> str:
    if summary["status"] != "finished":
        return "Stopped, with a checkpoint to resume from."
    ending = f"Finished early: {summary['early_stop']}." if summary["early_stop"] else "Finished."
    if summary["weights_step"] == summary["steps"]:
        return ending
    return f"{ending} The weights and scores are the best ones, of step {summary['weights_step']:,}."


def page(contents: Contents) -> str:
    config = contents.task.config
    resumed = contents.summary["resumed_from"]
    name = escape(config.name or config.output.name)
    bars = {f"rank {n}": t for n, t in enumerate(contents.times)}
    times = charts.stacked_bars(f"Seconds since step {resumed:,}" if resumed else "Seconds", bars)
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{POLICY}">
<title>{name}</title><style>{Path(__file__).with_name("style.css").read_text()}</style>
<h1>{name}</h1><p>{escape(outcome(contents.summary))}</p>
<section class="facts">{headline(contents)}</section>
<section class="charts">{"".join([*curves(contents.metrics), times, *findings(contents)])}</section>
<details open><summary>Model</summary>{charts.table(HEADINGS, (row.cells() for row in contents.layers))}</details>
<details><summary>Config</summary><pre>{escape(as_yaml(config))}</pre></details>
</html>
"""
