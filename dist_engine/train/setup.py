"""All that the ranks load and check together before anything is written."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext, suppress

from dist_engine.base.errors import InputError
from dist_engine.base.progress import Phase
from dist_engine.base.reading import ReadError
from dist_engine.base.streams import output_protected
from dist_engine.comm.communicator import Communicator
from dist_engine.comm.job import cores
from dist_engine.comm.job.watchdog import watched
from dist_engine.distributed.environment import prepare
from dist_engine.train.callbacks import Callback, uncalled_warnings
from dist_engine.train.config.references import constructed
from dist_engine.train.config.schema import Config
from dist_engine.train.data.encoding import LATEST_REVISION
from dist_engine.train.data.scanning import Scanner, Scans
from dist_engine.train.data.splits import Data
from dist_engine.train.report.mlflow_store import check_mlflow
from dist_engine.train.report.tensorboard import check_tensorboard
from dist_engine.train.step.update import check_updates
from dist_engine.train.stopping import check_goals
from dist_engine.train.store.claim import EarlierRun, LoadedData, earlier_run
from dist_engine.train.store.marker import Intent
from dist_engine.train.store.run_directory import RunDirectory
from dist_engine.train.store.scans import read_scans
from dist_engine.train.task.fine_tuning import download_on_each_host
from dist_engine.train.task.settings import Settings
from dist_engine.train.task.starting_weights import take_starting_weights
from dist_engine.train.task.task import Task, load_data, reload_data


class Setup:
    """Bad input on any rank raises InputError on all."""

    def __init__(
        self,
        settings: Settings,
        group: Communicator,
        callbacks: Sequence[Callback] = (),
        intent: Intent | None = None,
        known_scans: Scans | None = None,
    ) -> None:
        """`known_scans` are those that the caller of `fit` has just made of the same data."""
        self.group = group
        group.monitor.timeout = settings.config.distributed.timeout
        with output_protected(), watched(group.monitor, Phase.LOADING):
            self._load(settings, callbacks, intent or Intent(), known_scans)

    def _load(
        self, settings: Settings, callbacks: Sequence[Callback], intent: Intent, known_scans: Scans | None
    ) -> None:
        group = self.group
        group.on_first_rank(lambda: check_tensorboard(settings))
        settings.config.report.mlflow = group.on_first_rank(lambda: check_mlflow(settings))
        self.workers_description = prepare(group, wanted_threads(settings.config))
        downloaded = download_on_each_host(settings, group)
        earlier = group.on_first_rank(lambda: run_to_continue(settings, intent))
        stored = group.on_first_rank(lambda: {} if earlier is None else read_scans(settings.config.output))
        self.scanner = Scanner(group, stored | (known_scans or {}))
        data, self.loaded = data_for_run(settings, self.scanner, earlier, intent.accept_changed_data)
        self.data_has_changed = earlier is not None and not earlier.is_trained_on(self.loaded)
        self.task = group.agreeing(lambda: Task(settings, data, downloaded))
        group.agreeing(self.task.require_room_to_train)
        take_starting_weights(self.task, group, may_resume=earlier is not None)
        group.agreeing(lambda: check_updates(self.task))
        attributes = group.on_first_rank(self.task.attributes.state_dict)
        if group.rank > 0:  # Like the weights, arrays that the model has drawn are rank 0's everywhere.
            self.task.attributes.restore(attributes)
        data.notes += group.agreeing(lambda: self.task.metrics.fit(data))
        group.agreeing(lambda: check_goals(self.task))
        self.callbacks = [*group.agreeing(lambda: configured_callbacks(settings)), *callbacks]
        self.task.warnings += uncalled_warnings(self.callbacks)
        data.close()  # A Trainer that is not fitted must not keep the user's files open.


def run_to_continue(settings: Settings, intent: Intent) -> EarlierRun | None:
    try:
        return earlier_run(RunDirectory(settings.config.output), settings.config, settings.document, intent)
    except ReadError:
        raise
    except InputError:  # A Trainer may yet be told to replace that run. If not, claiming it names the cause.
        return None


def data_for_run(
    settings: Settings, scanner: Scanner, earlier: EarlierRun | None, accept_changed: bool
) -> tuple[Data, LoadedData]:
    """Encoded as for the run that it may continue, and otherwise by the latest rules."""
    group = scanner.group

    def loaded(load: Callable[[], Data], keeps_encoding: bool = False) -> tuple[Data, LoadedData]:
        data = group.agreeing(load)
        try:
            return data, LoadedData(data.identify(group), data.encoding.revision, keeps_encoding)
        except InputError as error:
            raise settings.document.error(("data",), str(error)) from None

    if earlier is not None and (stored := earlier.description) is not None:
        if not earlier.marker.data_changes:
            with suppress(InputError):  # What cannot be fitted anew may still suit the stored encoding.
                data, found = loaded(lambda: load_data(settings, scanner, earlier.revision))
                if earlier.is_trained_on(found):
                    return data, found
                del data
        with nullcontext() if accept_changed else suppress(InputError):  # Then the claim says that it has changed.
            return loaded(lambda: reload_data(settings, scanner, stored), keeps_encoding=True)
    elif earlier is not None and earlier.revision < LATEST_REVISION:
        with suppress(InputError):  # Then this is not the data of that run.
            return loaded(lambda: load_data(settings, scanner, earlier.revision))
    return loaded(lambda: load_data(settings, scanner))


def wanted_threads(config: Config) -> cores.Threads | None:
    if config.distributed.threads is not None:
        return cores.Threads(config.distributed.threads, "from distributed.threads")
    # BLAS divides a product by its threads, and rounds accordingly.
    return cores.Threads(1, "to be reproducible") if config.train.reproducible else cores.users_setting()


def configured_callbacks(settings: Settings) -> list[Callback]:
    callbacks = []
    for index, reference in enumerate(settings.config.callbacks):
        key = ("callbacks", index)
        if not isinstance(callback := constructed(reference, settings.document, key), Callback):
            raise settings.document.error(key, "this must give a de.Callback, as a subclass of it does")
        callbacks.append(callback)
    return callbacks
