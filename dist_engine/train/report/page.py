"""report.html: one file, with no script and nothing fetched."""

from collections.abc import Mapping, Sequence
from html import escape
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from dist_engine.train.config.loading import as_yaml
from dist_engine.train.report import charts
from dist_engine.train.report.assessment import CLASS_HEADINGS, Assessment, labels_of
from dist_engine.train.report.findings import Findings
from dist_engine.train.report.layers import HEADINGS, Row
from dist_engine.train.report.records import NOT_SCORES, evaluations_of, records_of, series
from dist_engine.train.task.task import Task

POLICY = "default-src 'none'; style-src 'unsafe-inline'"


class Contents(NamedTuple):
    task: Task
    summary: Mapping[str, Any]
    metrics: Sequence[str]  # The lines of metrics.jsonl.
    times: list[dict[str, float]]  # By rank.
    findings: Findings
    findings_step: int | None
    layers: list[Row]
    assessment: Assessment


def curves(lines: Sequence[str], best: int | None = None) -> list[str]:
    training, valid = records_of(lines), evaluations_of(lines)
    trained = dict.fromkeys(name for record in training for name in record if name not in NOT_SCORES)
    scored = dict.fromkeys(name for scores in valid for name in scores if name not in (*trained, "step", "count"))
    speeds = series(training, "samples_per_second")

    def both(name: str) -> str:
        pair = {"training": series(training, name), "validation": series(valid, name)}
        return charts.curves("Loss" if name == "loss" else name, pair, True, best)

    return [
        *map(both, trained),
        *(charts.curves(f"Validation {name}", {"": series(valid, name)}, best=best) for name in scored),
        charts.curves("Learning rate", {"": series(training, "lr")}),
        charts.curves("Samples per second", {"": speeds[speeds[:, 1] > 0]}),
    ]


def class_scores(contents: Contents) -> str:
    rows, left_out = contents.assessment.class_rows()
    if not rows:
        return ""
    note = f"<small>And {left_out:,} rarer ones.</small>" * bool(left_out)
    body = f'<div class="rows">{charts.table(CLASS_HEADINGS, rows, "list classes")}</div>{note}'
    return charts.figure(f"Classes at step {contents.findings_step or 0:,}", body)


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
    summary, assessment = contents.summary, contents.assessment
    trivial = assessment.baseline.scores if assessment.baseline else {}
    scores = ""
    for name, value in assessment.scores.items():
        if name != "count":
            beside = f"<small>baseline {charts.number(trivial[name])}</small>" if name in trivial else ""
            scores += f"<div><b>{charts.number(value)}</b>validation {escape(name)}{beside}</div>"
    facts = {"best step": f"{summary['best']['step']:,}"} if summary["best"] else {}
    facts |= {"steps": f"{summary['steps']:,}", "parameters": f"{contents.layers[0].parameters:,}"}
    facts |= {"training samples": f"{len(contents.task.data.train):,}", "workers": f"{summary['workers']}"}
    facts |= {name.replace("_", " "): f"{summary[name]:,}" for name in ("restarts", "skipped_steps") if summary[name]}
    return scores + "".join(f"<div><b>{value}</b>{name}</div>" for name, value in facts.items())


def sentence(words: str) -> str:
    return f"{words[0].upper()}{words[1:]}."


def outcome(summary: Mapping[str, Any], shortfall: str | None) -> str:
    if summary["status"] != "finished":
        return "<p>Stopped, with a checkpoint to resume from.</p>"
    ending = f"Finished early: {summary['early_stop']}." if summary["early_stop"] else "Finished."
    if shortfall:
        ending = f"{sentence(shortfall)} {ending if summary['early_stop'] else 'The run has finished.'}"
    if summary["weights_step"] != summary["steps"]:
        ending += f" The weights and scores are the best ones, of step {summary['weights_step']:,}."
    return f"<p{' class=alarm' * bool(shortfall)}>{escape(ending)}</p>"


def remarks(assessment: Assessment) -> str:
    sentences = [f"the baseline {assessment.baseline.guess}"] if assessment.baseline and assessment.scores else []
    sentences += assessment.remarks()
    items = "".join(f"<li>{escape(sentence(each))}</li>" for each in sentences)
    return f"<ul>{items}</ul>" if items else ""


def page(contents: Contents) -> str:
    config = contents.task.config
    resumed = contents.summary["resumed_from"]
    name = escape(config.name or config.output.name)
    bars = {f"rank {n}": t for n, t in enumerate(contents.times)}
    times = charts.stacked_bars(f"Seconds since step {resumed:,}" if resumed else "Seconds", bars)
    best = contents.summary["best"]
    figures = [*curves(contents.metrics, best and best["step"]), times, class_scores(contents), *findings(contents)]
    return f"""<!doctype html>
<html lang="en"><meta charset="utf-8"><meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="{POLICY}">
<title>{name}</title><style>{Path(__file__).with_name("style.css").read_text()}</style>
<h1>{name}</h1>{outcome(contents.summary, contents.assessment.shortfall())}
<section class="facts">{headline(contents)}</section>{remarks(contents.assessment)}
<section class="charts">{"".join(figures)}</section>
<details open><summary>Model</summary>{charts.table(HEADINGS, (row.cells() for row in contents.layers))}</details>
<details><summary>Config</summary><pre>{escape(as_yaml(config))}</pre></details>
</html>
"""
