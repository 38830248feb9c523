"""`report.mlflow`, against a real store in a folder."""

import os
import shutil
import socket
import sqlite3
import sys
import threading
import uuid
from contextlib import closing
from pathlib import Path

import pytest

import dist_engine as de
from dist_engine.train.report import mlflow_run, mlflow_store
from dist_engine.train.report.mlflow_store import imported_mlflow
from jobs import ENGINE, metrics_of, run, wait_for
from runs import write_config

pytestmark = pytest.mark.slow


@pytest.fixture(autouse=True)
def own_experiment(monkeypatch):
    for name in [name for name in os.environ if name.startswith("MLFLOW_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("MLFLOW_EXPERIMENT_NAME", uuid.uuid4().hex)


class Store:
    def __init__(self, folder):
        self.folder, self.uri = folder, f"sqlite:///{folder}/mlflow.db"
        folder.mkdir(exist_ok=True)
        self.client = imported_mlflow().MlflowClient(self.uri)

    def runs(self):
        experiment = self.client.get_experiment_by_name(os.environ["MLFLOW_EXPERIMENT_NAME"])
        return self.client.search_runs([experiment.experiment_id])

    def history(self, name):
        (tracked,) = self.runs()
        return sorted((each.step, each.value) for each in self.client.get_metric_history(tracked.info.run_id, name))

    def execute(self, statement):
        with closing(sqlite3.connect(self.folder / "mlflow.db", timeout=100)) as connection:
            connection.execute(statement)


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    return Store(tmp_path_factory.mktemp("runs") / "mlflow")


@pytest.fixture
def config(tmp_path, store):
    return write_config(tmp_path, report={"mlflow": str(store.folder)}, checkpoint={"every_steps": 5})


class At(de.Callback):
    def __init__(self, actions):
        self.act = lambda step: actions.get(step, bool)()

    def after_step(self, run):
        self.act(run.step)


def logged_losses(output="run"):
    return [(line["step"], line["loss"]) for line in metrics_of(output)]


def test_one_run_through_a_stop_and_a_crash_and_another_after_overwrite(config, store):
    de.Trainer(config).fit(stop_after=3)
    assert [each.info.status for each in store.runs()] == ["KILLED"]
    with pytest.raises(ZeroDivisionError):
        de.Trainer(config, callbacks=[At({10: lambda: 1 / 0})]).fit()
    assert [each.info.status for each in store.runs()] == ["FAILED"] and store.history("train/loss")[-1][0] == 9
    summary = de.Trainer(config, ["checkpoint.keep=2", "metrics=[{type: f1, name: 'f1 (%)'}]"]).fit()
    (tracked,) = store.runs()
    assert (summary["resumed_from"], tracked.info.status, tracked.info.run_name) == (5, "FINISHED", "run")
    assert store.history("train/loss") == logged_losses()
    assert [step for step, _ in store.history("valid/accuracy")] == [4, 8, 12]
    data = tracked.data
    assert data.metrics["final/loss"] == summary["valid"]["loss"] and data.metrics["baseline/loss"] > 1
    assert data.metrics[mlflow_run.allowed_name("valid/f1 (%)")] == summary["valid"]["f1 (%)"]
    assert data.params["optimizer.lr"] == "0.01" and data.tags["changed.checkpoint.keep"] == "2"
    artifacts = store.folder / "mlartifacts" / tracked.info.run_id / "artifacts"
    assert (artifacts / "report.html").read_bytes() == Path("run/report.html").read_bytes()
    de.Trainer(config).fit(overwrite=True, stop_after=1)
    assert len(store.runs()) == 2


def test_a_run_that_has_moved_stays_the_same_run_and_a_copy_is_another(config, store):
    de.Trainer(config).fit(stop_after=2)
    Path("run").rename("moved")
    de.Trainer(config, ["output=moved"]).fit(stop_after=4)
    assert len(store.runs()) == 1
    shutil.copytree("moved", "copy")
    de.Trainer(config, ["output=copy"]).fit()
    de.Trainer(config, ["output=moved"]).fit(stop_after=6)
    assert {each.info.run_name: each.info.status for each in store.runs()} == {"run": "KILLED", "copy": "FINISHED"}


def test_a_host_and_port_is_not_taken_for_a_folder(config):
    with pytest.raises(ValueError, match="write http://localhost:5000 for a server"):
        de.Trainer(config, ["report.mlflow=localhost:5000"])


def test_true_follows_the_environment_or_lies_beside_the_run_and_catches_up(config, store, monkeypatch):
    output = f"output={store.folder.parent}/beside"
    de.Trainer(config, [output, "report.mlflow=false"]).fit(stop_after=7)
    de.Trainer(config, [output, "report.mlflow=true"]).fit()
    assert store.history("train/loss") == logged_losses(store.folder.parent / "beside")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", store.uri)
    de.Trainer(config, ["report.mlflow=true"]).fit(stop_after=1)
    assert len(store.runs()) == 2 and not Path("mlflow").exists()


def test_a_store_that_fails_for_a_while_costs_one_warning_and_no_step(config, store, monkeypatch):
    monkeypatch.setattr(mlflow_run, "SEND_SECONDS", 0.02)
    warnings = []
    monkeypatch.setattr(mlflow_run, "warn", warnings.append)

    def mend():
        wait_for(lambda: warnings, "a warning")
        store.execute("ALTER TABLE hidden RENAME TO metrics")

    actions = {4: lambda: store.execute("ALTER TABLE metrics RENAME TO hidden"), 10: mend}
    assert de.Trainer(config, callbacks=[At(actions)]).fit()["status"] == "finished"
    assert len(warnings) == 1 and "The run goes on" in warnings[0]
    assert store.history("train/loss") == logged_losses()


def test_a_store_that_stalls_holds_up_neither_the_steps_nor_the_end(config, monkeypatch):
    stalled, released = threading.Event(), threading.Event()

    def stall(*arguments, **keywords):
        stalled.set()
        released.wait()
        raise OSError

    monkeypatch.setattr(imported_mlflow().MlflowClient, "log_batch", stall)
    monkeypatch.setattr(mlflow_run, "END_SECONDS", 0.25)
    monkeypatch.setattr(mlflow_run, "warn", (warnings := []).append)
    try:
        summary = de.Trainer(config, callbacks=[At({1: lambda: wait_for(stalled.is_set, "a call")})]).fit()
        assert summary["status"] == "finished" and "the run is incomplete in the MLflow store" in warnings[0]
    finally:
        released.set()


@pytest.mark.parametrize(
    ("place", "message"),
    [
        ("http://me:hunter2@127.0.0.1:9", "holds credentials.*MLFLOW_TRACKING_USERNAME"),
        ("http://127.0.0.1:9/?token=hunter2", "holds credentials"),
        ("config.yaml/store", "cannot use the MLflow store"),
        ("nonsense://store", "cannot use the MLflow store"),
        ("''", "is empty"),
    ],
)
def test_a_store_that_cannot_be_used_is_refused(config, place, message):
    with pytest.raises(ValueError, match=message) as caught:
        de.Trainer(config, [f"report.mlflow={place}"]).fit()
    assert "hunter2" not in str(caught.value) and not Path("run").exists()


@pytest.mark.parametrize(("listens", "message"), [(False, "cannot use the MLflow store"), (True, "has not answered")])
def test_a_server_that_is_down_or_silent_is_refused_without_its_password(config, monkeypatch, listens, message):
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    with socket.socket() as server:
        server.bind(("127.0.0.1", 0))
        if listens:
            server.listen()
            monkeypatch.setattr(mlflow_store, "OPEN_SECONDS", 0.25)
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"http://me:hunter2@127.0.0.1:{server.getsockname()[1]}")
        with pytest.raises(ValueError, match=message) as caught:
            de.Trainer(config, ["report.mlflow=true"])
    assert "hunter2" not in str(caught.value) and "***@127.0.0.1" in str(caught.value)


@pytest.mark.parametrize("module", ["mlflow", "alembic"])
def test_a_missing_extra_is_refused(config, monkeypatch, module):
    monkeypatch.setitem(sys.modules, module, None)
    with pytest.raises(ValueError, match=rf"report\.mlflow: this needs {module}.*\[mlflow\]"):
        de.Trainer(config)


def test_telemetry_is_off_before_mlflow_is_imported(monkeypatch):
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "false")
    switch = imported_mlflow().environment_variables.MLFLOW_DISABLE_TELEMETRY
    monkeypatch.setenv("MLFLOW_DISABLE_TELEMETRY", "false")
    monkeypatch.setattr(mlflow_store, "optional", lambda *names: switch.get())
    assert imported_mlflow() is True


@pytest.mark.cluster
@pytest.mark.processes
@pytest.mark.parametrize(("trouble", "exit", "status"), [("SIGKILL 0 8", 0, "FINISHED"), ("raise 1 8", 1, "FAILED")])
def test_workers_that_restart_or_fail_leave_one_run(config, store, tmp_path, trouble, exit, status):
    command = ENGINE, "train", config, "model.type=model.py:Net", "--workers", 2
    de.Trainer(config, ["model.type=model.py:Net"]).fit(stop_after=2)
    run(*command, cwd=tmp_path, env={"TROUBLE": trouble}, status=exit)
    assert Path("troubled").exists() and [each.info.status for each in store.runs()] == [status]
    if status == "FINISHED":
        assert store.history("train/loss") == logged_losses()
