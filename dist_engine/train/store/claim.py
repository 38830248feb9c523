"""What a launch does with the run that is in its output: continue it, replace it or refuse it. For rank 0."""

from dataclasses import dataclass, replace
from datetime import UTC, datetime

from dist_engine.base.errors import InputError
from dist_engine.base.reading import ReadError, exists
from dist_engine.train.config.comparison import differences
from dist_engine.train.config.document import STORED_SCALE, Document
from dist_engine.train.config.schema import Config
from dist_engine.train.data.encoding import FIRST_REVISION, LATEST_REVISION
from dist_engine.train.data.splits import Fingerprint
from dist_engine.train.store.description import DESCRIPTION, Description
from dist_engine.train.store.marker import MARKER, DataChange, Intent, Marker
from dist_engine.train.store.run_directory import RunDirectory

CHOICES = "Pass --overwrite (overwrite=True in fit) to replace it, or set another output."
ACCEPT = "To go on from its checkpoint with the new data, pass --accept-changed-data (accept_changed_data=True in fit)."
REQUEUED = "This job was requeued, so --overwrite continues its run. To replace that, submit a new job."


@dataclass
class LoadedData:
    """What a launch has made of the data."""

    fingerprint: Fingerprint
    revision: int
    keeps_encoding: bool  # Whether it was encoded as the earlier run stores, and not fitted anew.


@dataclass
class EarlierRun:
    """One that a launch is to continue."""

    marker: Marker
    revision: int  # Of its encoding rules.
    config_changes: list[str]
    description: Description | None = None  # Read only if changed data may have to be encoded by it.

    def is_trained_on(self, data: LoadedData) -> bool:
        is_encoded_alike = data.revision == self.revision and data.keeps_encoding == bool(self.marker.data_changes)
        return is_encoded_alike and not self.marker.changed_splits(data.fingerprint)


def earlier_run(directory: RunDirectory, config: Config, document: Document, intent: Intent) -> EarlierRun | None:
    """None if there is none, or if the launch replaces it."""
    path = directory.path
    if not exists(path / MARKER) or not exists(path / "config.yaml"):
        return None
    if intent.overwrite is not None and is_replaced(directory, config, document, intent):
        return None
    marker = directory.read_marker()
    revision = marker.revision or int(directory.read_json(DESCRIPTION).get("format", FIRST_REVISION))
    if revision > LATEST_REVISION:
        raise InputError(f"{path} has encoding rules of a later version; upgrade dist-engine to open it")
    earlier = EarlierRun(marker, revision, config_changes(directory, config))
    may_keep_encoding = bool(marker.data_changes or intent.accept_changed_data) and not earlier.config_changes
    if may_keep_encoding and (exists(path / DESCRIPTION) or directory.checkpoints().steps()):
        earlier.description = Description.read(path)
    return earlier


def is_replaced(directory: RunDirectory, config: Config, document: Document, intent: Intent) -> bool:
    """--overwrite acts once for each command: not again when its workers restart, or when its job is requeued."""
    try:
        marker = directory.read_marker()
    except ReadError:
        raise
    except InputError:
        return True
    if marker.launch == intent.overwrite:
        return False
    if intent.job is None or not intent.job.is_requeue_of(marker.job):
        return True
    # Another command of the job's script may have the same output. An edit to the config is refused instead.
    is_same_command = marker.command is not None and marker.command == document.command_checksum()
    return not is_same_command and bool(config_changes(directory, config))


def config_changes(directory: RunDirectory, config: Config) -> list[str]:
    path = directory.path / "config.yaml"
    try:
        stored = Config.model_validate(Document.read(path, str(path), STORED_SCALE).values)
    except ReadError:
        raise
    except ValueError as error:
        cause = f" ({error})" * isinstance(error, InputError)
        raise InputError(f"{directory.path} holds a run whose config.yaml cannot be read{cause}. {CHOICES}") from None
    return differences(stored, config.model_copy(update={"loss": config.loss or stored.loss}))


def claim(directory: RunDirectory, config: Config, document: Document, data: LoadedData, intent: Intent) -> bool:
    """Take the directory for this job. Returns whether it accepts changed data, which `record_data_change` stores."""
    try:
        directory.take()
        if (earlier := earlier_run(directory, config, document, intent)) is None:
            if intent.overwrite is not None:
                directory.clear()
            marker, change = Marker(), None
        else:
            marker, change = earlier.marker, accepted_change(directory, earlier, data, intent)
        if intent.overwrite is not None:
            marker = replace(marker, launch=intent.overwrite, job=intent.job, command=document.command_checksum())
        directory.marker = marker if change else with_data(marker, data)
        directory.write_marker()
        directory.flush()
    except OSError as error:
        raise document.error(("output",), f"cannot write to {directory.path}: {error.strerror}") from None
    if change:
        directory.marker = replace(with_data(marker, data), data_changes=[*marker.data_changes, change])
    return change is not None


def check_claim(config: Config, document: Document, data: LoadedData, intent: Intent) -> None:
    """Refuses what `claim` would refuse of the config and the data, and writes nothing."""
    directory = RunDirectory(config.output)
    if (earlier := earlier_run(directory, config, document, intent)) is not None:
        accepted_change(directory, earlier, data, intent)


def with_data(marker: Marker, data: LoadedData) -> Marker:
    return replace(marker, data=data.fingerprint.sample, content=data.fingerprint.content, revision=data.revision)


def accepted_change(
    directory: RunDirectory, earlier: EarlierRun, data: LoadedData, intent: Intent
) -> DataChange | None:
    lead = f"{directory.path} holds a run that this config would change"
    choices = CHOICES if intent.overwrite is None else REQUEUED
    if earlier.config_changes:
        raise InputError(f"{lead}: {'; '.join(earlier.config_changes)}. {choices}")
    if earlier.is_trained_on(data):
        return None
    if not intent.accept_changed_data or (earlier.description is not None and not data.keeps_encoding):
        raise InputError(f"{lead}: the data has changed. {ACCEPT} {choices}")
    if earlier.description is None:  # It ended before its first step, and has stored nothing that depends on the data.
        return None
    return DataChange(
        0, datetime.now(UTC).isoformat(timespec="seconds"), earlier.marker.changed_splits(data.fingerprint)
    )


def record_data_change(directory: RunDirectory, step: int) -> None:
    """Only once the checkpoint has loaded, so that a refused resume leaves the run with its old data."""
    directory.marker.data_changes[-1].step = step
    directory.write_marker()
