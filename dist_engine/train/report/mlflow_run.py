"""A run's copy in MLflow. Every call to the store is made on another thread, so no step ever waits for it."""

import json
import math
import re
import threading
import time
import uuid
import zlib
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from dist_engine.base import background
from dist_engine.base.messages import warn
from dist_engine.base.stop_signals import stop_reason
from dist_engine.base.urls import Location, location, resolved
from dist_engine.train.config.schema import Config
from dist_engine.train.report.mlflow_store import TrackingStore, finishes, imported_mlflow
from dist_engine.train.report.records import scalars_of
from dist_engine.train.store.run_directory import TRACKING, RunDirectory

SEND_SECONDS = 10.0
END_SECONDS, SIGNALLED_END_SECONDS = 60.0, 5.0  # After a signal, SIGKILL may be near.
RECORDS_AT_ONCE = 200
MAX_NAME, MAX_VALUE = 250, 6000  # MLflow's limits.
ALLOWED_NAME = re.compile(r"[\w\- ]+([./][\w\- ]+)*")
IDENTITY = "dist_engine_run"
STATUSES = {"finished": "FINISHED", "stopped": "KILLED"}

Scalars = tuple[int, int, Mapping[str, float]]  # The step, the time in milliseconds, and values by name.


def allowed_name(name: str) -> str:
    """MLflow takes few characters. A checksum keeps apart the names that have had to change."""
    if ALLOWED_NAME.fullmatch(name) and len(name) <= MAX_NAME:
        return name
    group, slash, rest = name.partition("/") if re.match(r"\w+/", name) else ("", "", name)
    plain = group + slash + re.sub(r"[^\w\- ]", "_", rest)
    return f"{plain[: MAX_NAME - 9]}_{zlib.crc32(ascii(name).encode()):08x}"


def parameters_of(values: Mapping[Any, Any], lead: str = "") -> Iterator[tuple[str, str]]:
    for key, value in values.items():
        if isinstance(value, dict):
            yield from parameters_of(value, f"{lead}{key}.")
        elif value is not None:
            text = value if isinstance(value, str) else json.dumps(value)
            yield allowed_name(f"{lead}{key}"), text[:MAX_VALUE]


def identity_of(directory: RunDirectory) -> str:
    """It is stored before MLflow hears of the run, so a crash at any moment leaves one run there and not two."""
    stored = directory.read_json(TRACKING)
    identity = stored.get(IDENTITY)
    here = resolved(directory.path)
    earlier = resolved(location(str(stored.get("directory", here))))
    is_copy = earlier != here and identity_in(earlier) == identity  # One that has moved stays itself.
    if not isinstance(identity, str) or not identity.isalnum() or is_copy:
        identity = uuid.uuid4().hex
    directory.write_json(TRACKING, {IDENTITY: identity, "directory": str(here)})
    directory.flush()
    return identity


def identity_in(folder: Location) -> object:
    with suppress(OSError, ValueError):
        return RunDirectory(folder).read_json(TRACKING).get(IDENTITY)
    return None


def status_of(directory: RunDirectory) -> str:
    """Empty if the run has not ended."""
    with suppress(OSError, ValueError):
        return str(directory.read_json("summary.json").get("status", ""))
    return ""


def runs_of(identity: str, client: Any, experiment: str) -> Any:
    return client.search_runs([experiment], f"tags.{IDENTITY} = '{identity}'")


def track_failure(config: Config, directory: RunDirectory) -> None:
    """For a process other than rank 0, which the failure may end unawares. The failure's own message matters more."""

    def mark() -> None:
        if identity := directory.read_json(TRACKING).get(IDENTITY):
            client, experiment = TrackingStore(config).open()
            for run in runs_of(identity, client, experiment):
                client.set_terminated(run.info.run_id, "FAILED")

    if config.report.mlflow and status_of(directory) == "failed":
        finishes(background.submit(mark), seconds_to_end())


def seconds_to_end() -> float:
    return SIGNALLED_END_SECONDS if stop_reason() else END_SECONDS


class TrackedRun:
    """For rank 0. What the store fails to take is offered again, also by the next resume."""

    def __init__(self, config: Config, directory: RunDirectory) -> None:
        self.store = TrackingStore(config)
        self._directory = directory
        self._identity = identity_of(directory)
        self._name = config.name or config.output.name
        self._parameters = dict(parameters_of(config.model_dump(mode="json")))
        self._pending = deque[Scalars]()
        self._client: Any = None  # None until the run has been found in the store, and again after a failure.
        self._run_id = ""
        self._sent = dict[str, set[int]]()  # The steps that the store has of each metric.
        self._status = "RUNNING"
        self._ending = threading.Event()
        self._has_warned = False
        self._is_abandoned = False
        for line in directory.metrics:
            self.add(json.loads(line))
        self._sender = background.submit(self._keep_sending)

    def add(self, record: Mapping[str, Any]) -> None:
        self._queue(record["step"], scalars_of(record))

    def add_results(self, step: int, results: Mapping[str, Mapping[str, float] | None]) -> None:
        """Groups of scores that are of the whole run."""
        for group, scores in results.items():
            kept = {name: value for name, value in (scores or {}).items() if name != "count" and math.isfinite(value)}
            self._queue(step, {f"{group}/{name}": value for name, value in kept.items()})

    def _queue(self, step: int, values: Mapping[str, float]) -> None:
        self._pending.append((step, time.time_ns() // 10**6, values))

    def close(self) -> None:
        self._status = STATUSES.get(status_of(self._directory), "FAILED")
        self._ending.set()
        seconds = seconds_to_end()
        if not finishes(self._sender, seconds):
            self._is_abandoned = True  # Should the store wake up, a resume in this process may be sending by then.
            self._warn_of_gaps(f"it has not taken the end of the run in {seconds:.0f} s")
        elif (error := self._sender.exception()) is not None:
            self._warn_of_gaps(self.store.cause(error))

    def _warn_of_gaps(self, cause: str) -> None:
        warn(f"the run is incomplete in the MLflow store {self.store}: {cause}. {self._directory.path} has all of it.")

    def _keep_sending(self) -> None:
        while not self._ending.is_set():
            try:
                self._send()
            except Exception as error:
                self._client = None  # A call that failed may yet have taken effect, so the store is read again.
                if not self._has_warned and not self._ending.is_set():
                    warn(
                        f"the MLflow store {self.store} fails: {self.store.cause(error)}. The run goes on, and retries."
                    )
                self._has_warned = True
            self._ending.wait(SEND_SECONDS)
        if not self._is_abandoned:
            self._send()
        if not self._is_abandoned:
            self._send_end()

    def _send_end(self) -> None:
        try:
            for name in ("report.html", "summary.json", "config.yaml"):
                if (path := self._directory.folder / name).exists():
                    self._client.log_artifact(self._run_id, str(path))
        finally:
            self._client.set_terminated(self._run_id, self._status)

    def _send(self) -> None:
        if self._client is None:
            self._connect()
        metric = imported_mlflow().entities.Metric
        left = len(self._pending)
        while left and not self._is_abandoned:
            # By index, as a deque cannot be iterated while the run appends to it.
            records = [self._pending[index] for index in range(min(left, RECORDS_AT_ONCE))]
            metrics = []
            for step, moment, values in records:
                for name, value in values.items():
                    if step not in (sent := self._sent.setdefault(key := allowed_name(name), set())):
                        sent.add(step)
                        metrics.append(metric(key, float(value), moment, step))
            if metrics:
                self._client.log_batch(self._run_id, metrics=metrics)
            for _ in records:
                self._pending.popleft()
            left -= len(records)

    def _connect(self) -> None:
        client, experiment = self.store.open()
        found = runs_of(self._identity, client, experiment)
        run = found[0] if found else client.create_run(experiment, tags={IDENTITY: self._identity}, run_name=self._name)
        self._run_id = run.info.run_id
        client.update_run(self._run_id, status="RUNNING")
        # A parameter cannot be changed in MLflow, and some keys of a config can on a resume.
        known = run.data.params
        entities = imported_mlflow().entities
        new = [entities.Param(key, value) for key, value in self._parameters.items() if key not in known]
        changed = [
            entities.RunTag(allowed_name(f"changed.{key}"), self._parameters.get(key, "null"))
            for key, value in known.items()
            if self._parameters.get(key) != value or f"changed.{key}" in run.data.tags
        ]
        client.log_batch(self._run_id, params=new, tags=changed)
        self._sent = {
            key: {each.step for each in client.get_metric_history(self._run_id, key)} for key in run.data.metrics
        }
        self._client = client
