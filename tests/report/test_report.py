"""The model's summary, report.html and TensorBoard's events."""

import re
import struct
import sys
from html.parser import HTMLParser
from pathlib import Path

import numpy as np
import pytest
from tensorboardX.proto.event_pb2 import Event

import dist_engine as de
from dist_engine.train.report import page, reporter
from jobs import metrics_of
from runs import write_config

MARKUP = "<script>a&b</script>"


class Report(HTMLParser):
    def __init__(self):
        super().__init__()
        self.source, self.tags, self.texts = Path("run/report.html").read_text(), set(), []
        self.feed(self.source)

    def handle_starttag(self, tag, attributes):
        self.tags.add(tag)
        self.texts += [value for name, value in attributes if name == "title"]

    def handle_data(self, data):
        self.texts.append(data)

    def matrix(self):
        rows = re.search(r'<table class="matrix">(.*?)</table>', self.source)[1].split("<tr>")[1:]
        return np.array([[int(cell or 0) for cell in re.findall(r">(\d*)</td>", row)] for row in rows])


def table_config(rows, **sections):
    Path("table.csv").write_text("".join(f"{x},{y}\n" for x, y in rows))
    data = {"type": "table", "train": "table.csv", "target": rows[0][1], "valid_fraction": 0.5}
    return {"output": "run", "model": {"type": "mlp"}, "data": data, "train": {"max_steps": 3}, **sections}


def test_the_summary_costs_no_forward_pass_and_marks_what_is_frozen(tmp_path, capsys):
    trainer = de.Trainer(write_config(tmp_path, model={"type": "model.py:Net", "freeze": ["body.0"]}))
    trainer.fit()
    screen, log = capsys.readouterr().out, Path("run/logs/rank-0.log").read_text()
    assert re.search(r"body\.0 +Linear +\[16, 8\] +48 +frozen\n", screen)
    assert re.search(r"body\.4 +Linear +\[16, 3\] +27\n", screen)
    assert "Dropout" not in screen and "Dropout" in log and "Dropout" in Report().texts
    assert trainer.model.calls == 12
    assert not any(layer._post_hooks for layer in trainer.model.sublayers(True))


def test_the_confusion_matrix_is_that_of_the_final_weights(tmp_path):
    sections = {"early_stopping": {"patience": 2, "restore_best": True}, "optimizer": {"lr": 0.1}}
    trainer = de.Trainer(write_config(tmp_path, train={"epochs": 20}, **sections))
    assert (summary := trainer.fit())["weights_step"] < summary["steps"]
    expected = np.zeros((3, 3), int)
    np.add.at(expected, (np.load("valid.npz")["y"], trainer.predict().argmax(1)), 1)
    assert Report().matrix().tolist() == expected.tolist()
    assert {"Loss", "Validation accuracy", "Learning rate", "Samples per second", "rank 0"} <= set(Report().texts)


def test_users_text_stays_text_and_nothing_is_fetched():
    rows = [("x", "kind"), *((n / 7, ["plain", MARKUP][n % 2]) for n in range(40))]
    de.Trainer(table_config(rows, name=f"</title>{MARKUP}")).fit()
    report = Report()
    assert {MARKUP, "plain", f"</title>{MARKUP}"} <= set(report.texts)
    assert not report.tags & {"script", "link", "img", "iframe"} and "url(" not in report.source


def test_residuals_are_in_the_users_units_and_bounded_in_number():
    rows = [("x", "price <b>"), *((n / 7, 500_000.5 + 100 * n) for n in range(4000))]
    de.Trainer(table_config(rows, optimizer={"lr": 0.003}, train={"max_steps": 30})).fit()
    report = Report()
    assert {"predicted price <b>", "600k", "800k"} <= set(report.texts)
    assert 300 < re.search(r'faint" d="(.*?)"', report.source)[1].count("M") <= 600


def test_token_level_targets_give_a_bounded_matrix_that_counts_every_token():
    small = ["model={type: gpt, width: 8, heads: 1, depth: 1}", "data.context=16", "data.valid_fraction=0.01"]
    summary = de.Trainer("gpt", [*small, "train.max_steps=1", "output=run"]).fit()
    report = Report()
    assert report.matrix().shape == (21, 21) and report.matrix().sum() == summary["valid"]["count"]
    assert {"'e'", "' '", "(all others)"} <= set(report.texts)


def test_a_stopped_run_has_a_report(tmp_path):
    de.Trainer(write_config(tmp_path)).fit(stop_after=1)
    assert "Stopped, with a checkpoint to resume from." in Report().texts


def test_long_and_odd_logs_give_small_charts():
    line = '{"step": %d, "loss": %s, "lr": 0.1, "samples_per_second": 0, "valid": {"loss": null, "rmse": 1e300}}'
    drawn = "".join(page.curves([line % (step, "null" if step % 9 else 1 / step) for step in range(1, 100_000)]))
    assert len(drawn) < 20_000 and drawn.count("<polyline") == 3 and not re.search("nan|inf", drawn)


def test_a_report_that_cannot_be_written_is_a_warning(tmp_path, monkeypatch, capsys):
    def full_disk(path, content):
        raise OSError("No space left on device")

    monkeypatch.setattr(reporter, "write_atomically", full_disk)
    assert de.Trainer(write_config(tmp_path)).fit()["status"] == "finished"
    assert "report.html: No space left" in capsys.readouterr().err


def scalars(tag):
    found = []
    for path in Path("run/tensorboard").iterdir():
        content = path.read_bytes()
        while content:
            (length,) = struct.unpack_from("<Q", content)
            event, content = Event.FromString(content[12 : 12 + length]), content[16 + length :]
            found += [(event.step, value.simple_value) for value in event.summary.value if value.tag == tag]
    return found


def test_events_hold_each_step_once_after_a_crash(tmp_path):
    class Crash(de.Callback):
        def after_step(self, run):
            assert run.step != 10

    config = write_config(tmp_path, report={"tensorboard": True, "html": False}, checkpoint={"every_steps": 5})
    with pytest.raises(AssertionError):
        de.Trainer(config, callbacks=[Crash()]).fit()
    assert scalars("train/loss")[-1][0] == 9
    assert de.Trainer(config).fit()["resumed_from"] == 5
    lines = metrics_of("run")
    assert scalars("train/loss") == [(line["step"], np.float32(line["loss"])) for line in lines]
    assert [step for step, _ in scalars("valid/accuracy")] == [4, 8, 12]
    assert not Path("run/report.html").exists()


def test_a_missing_extra_is_refused_before_anything_is_written(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "tensorboardX", None)
    with pytest.raises(ValueError, match=r"report\.tensorboard: this needs tensorboardX.*\[tensorboard\]"):
        de.Trainer(write_config(tmp_path, report={"tensorboard": True})).fit()
    assert not Path("run").exists()
