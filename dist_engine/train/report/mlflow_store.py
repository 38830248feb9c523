"""Where `report.mlflow` sends a run, and whether that store can be used."""

import os
import re
from concurrent.futures import Future, wait
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from dist_engine.base import background, progress
from dist_engine.base.errors import InputError
from dist_engine.base.extras import optional
from dist_engine.base.patience import TICK_SECONDS
from dist_engine.base.urls import Url
from dist_engine.train.config.schema import Config
from dist_engine.train.task.settings import Settings

KEY = ("report", "mlflow")
SQLITE = "sqlite:///"
USUAL_EXPERIMENT = "dist-engine"
OPEN_SECONDS = 120.0  # A new database takes some seconds to set up.
NO_TELEMETRY = "MLFLOW_DISABLE_TELEMETRY"
DEFAULTS = {
    "MLFLOW_CONFIGURE_LOGGING": "false",
    "MLFLOW_DISABLE_AGENT_HINT": "true",
    "MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT": "true",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "1",  # Its own 7 take four minutes to find that nothing listens.
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "30",
}
CREDENTIALS = re.compile(
    r"(?<=://)(?!/)\S*(?=@)|(?<=[?&;])[^=&;\s]*(?:pass|pwd|token|secret|key)[^=&;\s]*=[^&\s]*", re.I
)


def imported_mlflow() -> Any:
    if os.environ.get(NO_TELEMETRY) != "true":  # Else the import starts a client that reports to MLflow's makers.
        os.environ[NO_TELEMETRY] = "true"
    for name, value in DEFAULTS.items():
        os.environ.setdefault(name, value)
    return optional("mlflow", "mlflow")


def is_url(place: str) -> bool:
    return "://" in place or place.startswith("file:") or place == "databricks"


def finishes(future: Future[Any], seconds: float) -> bool:
    """Waits for it. The wait has an end, so the watchdog need not take it for a stall."""
    for _ in range(round(seconds / TICK_SECONDS)):
        progress.advance()
        if wait([future], TICK_SECONDS).done:
            break
    return future.done()


class TrackingStore:
    """It prints without credentials."""

    def __init__(self, config: Config) -> None:
        place = config.report.mlflow
        if place is True:
            place = os.environ.get("MLFLOW_TRACKING_URI") or str(config.output.parent / "mlflow")
        assert isinstance(place, str)
        self.uri = place if is_url(place) else f"{SQLITE}{Path(place).expanduser().absolute() / 'mlflow.db'}"
        self._experiment_name = os.environ.get("MLFLOW_EXPERIMENT_NAME")
        self._experiment_id = os.environ.get("MLFLOW_EXPERIMENT_ID")

    def __str__(self) -> str:
        return CREDENTIALS.sub("***", self.uri)

    def cause(self, error: BaseException) -> str:
        """One line. A library's message may quote the URL, or parts of it."""
        text = str(error).strip() or type(error).__name__
        for found in CREDENTIALS.findall(self.uri):
            secret = re.split("[:=]", found, maxsplit=1)[-1]
            for spelling in filter(None, (found, secret, unquote(secret))):
                text = text.replace(spelling, "***")
        return text.splitlines()[0][:400]

    def open(self) -> tuple[Any, str]:
        """A client and the experiment's id. It may block, so it is for another thread than the run's."""
        mlflow = imported_mlflow()
        artifacts = None
        if self.uri.startswith(SQLITE):
            database = Path(self.uri.removeprefix(SQLITE).partition("?")[0]).absolute()
            database.parent.mkdir(parents=True, exist_ok=True)
            if database.is_dir() or not os.access(database if database.exists() else database.parent, os.W_OK):
                raise PermissionError(f"cannot write to {database}")  # MLflow would try again for minutes.
            artifacts = (database.parent / "mlartifacts").as_uri()  # By default they go to the working directory.
        client = mlflow.MlflowClient(self.uri)
        if self._experiment_id and not self._experiment_name:
            return client, self._experiment_id
        name = self._experiment_name or USUAL_EXPERIMENT
        if client.get_experiment_by_name(name) is None:
            try:
                client.create_experiment(name, artifacts)
            except mlflow.MlflowException:
                if client.get_experiment_by_name(name) is None:  # Else another run has just made it.
                    raise
        return client, client.get_experiment_by_name(name).experiment_id

    def try_writing(self) -> None:
        client, experiment = self.open()
        client.set_experiment_tag(experiment, "dist_engine", "true")


def check_mlflow(settings: Settings) -> bool | str:
    """Returns the key's value, with a folder made absolute."""
    config, document = settings.config, settings.document
    if (place := config.report.mlflow) is False:
        return place
    if isinstance(place, str) and not place.strip():
        raise document.error(KEY, "should be true, or a folder or URL, and is empty")
    if isinstance(place, str) and re.fullmatch(r"[\w.-]+:\d+/?", place):
        raise document.error(KEY, f"write http://{place} for a server, or ./{place} for a folder")
    if isinstance(place, str) and CREDENTIALS.search(place):
        raise InputError(  # Without its origin, as that of an override quotes the value.
            "report.mlflow: the URL holds credentials, which would be stored with the run. Set "
            "MLFLOW_TRACKING_USERNAME and MLFLOW_TRACKING_PASSWORD, or MLFLOW_TRACKING_TOKEN. For a database, put the "
            "URL into MLFLOW_TRACKING_URI and write mlflow: true."
        )
    if place is True and isinstance(config.output, Url) and not os.environ.get("MLFLOW_TRACKING_URI"):
        raise document.error(
            KEY, f"MLflow's database cannot lie beside {config.output}. Give a folder, or a server's URL."
        )
    store = TrackingStore(config)
    try:
        imported_mlflow()
        for module in ("sqlalchemy", "alembic") if store.uri.startswith(SQLITE) else ():
            optional(module, "mlflow")
    except InputError as error:
        raise document.error(KEY, str(error)) from None
    attempt = background.submit(store.try_writing)
    if not finishes(attempt, OPEN_SECONDS):
        raise document.error(KEY, f"the MLflow store {store} has not answered in {OPEN_SECONDS:.0f} s")
    if (failure := attempt.exception()) is not None:
        raise document.error(KEY, f"cannot use the MLflow store {store}: {store.cause(failure)}")
    return place if place is True or is_url(place) else str(Path(place).expanduser().absolute())
