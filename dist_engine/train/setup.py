"""All that the ranks load and check together before anything is written."""

from collections.abc import Sequence
from contextlib import suppress

from dist_engine.base.errors import InputError
from dist_engine.base.progress import Phase
from dist_engine.base.streams import output_protected
from dist_engine.comm.communicator import Communicator
from dist_engine.comm.job import cores
from dist_engine.comm.job.watchdog import watched
from dist_engine.distributed.environment import prepare
from dist_engine.train.callbacks import Callback
from dist_engine.train.config.references import resolve
from dist_engine.train.config.schema import Config
from dist_engine.train.config.validation import keyword_parameters
from dist_engine.train.data.encoding import LATEST_REVISION
from dist_engine.train.data.splits import Data
from dist_engine.train.report.tensorboard import check_tensorboard
from dist_engine.train.stopping import check_early_stopping
from dist_engine.train.store.run_directory import RunDirectory
from dist_engine.train.task.fine_tuning import download_on_each_host
from dist_engine.train.task.settings import Settings
from dist_engine.train.task.task import Task, load_data


class Setup:
    """Bad input on any rank raises InputError on all. `overwrite` says that a run in the output is to be replaced."""

    def __init__(
        self, settings: Settings, group: Communicator, callbacks: Sequence[Callback] = (), overwrite: bool = False
    ) -> None:
        self.group = group
        group.monitor.timeout = settings.config.distributed.timeout
        with output_protected(), watched(group.monitor, Phase.LOADING):
            self._load(settings, callbacks, overwrite)

    def _load(self, settings: Settings, callbacks: Sequence[Callback], overwrite: bool) -> None:
        group = self.group
        group.on_first_rank(lambda: check_tensorboard(settings))
        self.workers_description = prepare(group, wanted_threads(settings.config))
        downloaded = download_on_each_host(settings, group)
        data = data_for_run(settings, group, overwrite)
        self.fingerprint, *others = group.all_gather_object(data.fingerprint())
        if odd := [rank for rank, fingerprint in enumerate(others, 1) if fingerprint != self.fingerprint]:
            raise settings.document.error(("data",), f"{group.monitor.name(odd[0])} has loaded other data than rank 0")
        self.task = group.agreeing(lambda: Task(settings, data, downloaded))
        attributes = group.on_first_rank(self.task.attributes.state_dict)
        if group.rank > 0:  # Like the weights, arrays that the model has drawn are rank 0's everywhere.
            self.task.attributes.restore(attributes)
        group.agreeing(lambda: check_early_stopping(self.task))
        self.callbacks = [*group.agreeing(lambda: configured_callbacks(settings)), *callbacks]


def data_for_run(settings: Settings, group: Communicator, overwrite: bool) -> Data:
    """Encoded by the rules of the run that it may continue, and otherwise by the latest."""
    revision = LATEST_REVISION if overwrite else group.on_first_rank(RunDirectory(settings.config.output).revision)
    if revision < LATEST_REVISION:
        with suppress(InputError):  # Then this is not the data of that run, which can only be replaced.
            return group.agreeing(lambda: load_data(settings, group, revision))
    return group.agreeing(lambda: load_data(settings, group))


def wanted_threads(config: Config) -> cores.Threads | None:
    if config.distributed.threads is not None:
        return cores.Threads(config.distributed.threads, "from distributed.threads")
    # BLAS divides a product by its threads, and rounds accordingly.
    return cores.Threads(1, "to be reproducible") if config.train.reproducible else cores.users_setting()


def configured_callbacks(settings: Settings) -> list[Callback]:
    callbacks = []
    for index, reference in enumerate(settings.config.callbacks):
        key = ("callbacks", index)
        make = resolve(reference, settings.document, key)
        needed = [name for name, each in keyword_parameters(make)[0].items() if each.default is each.empty]
        if needed or not isinstance(callback := make(), Callback):
            cause = "this must take no arguments and give a de.Callback, as a subclass of it does"
            raise settings.document.error(key, cause)
        callbacks.append(callback)
    return callbacks
