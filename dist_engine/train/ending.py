"""Whether a run is over: at its last step, by early stopping, or because a callback has asked."""

from dist_engine.base.messages import nearest
from dist_engine.comm.communicator import Communicator
from dist_engine.train.callbacks import RunState
from dist_engine.train.history import History
from dist_engine.train.stopping import EarlyStopping
from dist_engine.train.task.task import Task


def check_early_stopping(task: Task) -> None:
    options = task.config.early_stopping
    document = task.document
    if options.enabled and task.data.valid is None:
        raise document.error(("early_stopping",), "it needs validation data; set data.valid or data.valid_fraction")
    known = ["loss", *filter(None, [task.objective.metric]), *task.metrics.functions]
    if options.metric not in known:
        cause = f"this run has no score {options.metric!r}. {nearest(options.metric, known)}"
        raise document.error(("early_stopping", "metric"), cause)
    if options.metric in task.metrics.functions and options.mode is None:
        raise document.error(("early_stopping", "mode"), f"say whether {options.metric} is best at its min or its max")


class Ending:
    """Made once the checkpoint has been restored. But for `asked`, every rank gets the same answers."""

    def __init__(self, task: Task, history: History, state: RunState, group: Communicator) -> None:
        self.history, self.state, self.group = history, state, group
        self.early_stopping = EarlyStopping(task.config.early_stopping, history.watch)
        history.watch = self.early_stopping.watch
        if history.total_steps != state.total_steps:
            history.stop_request = None  # A new length of training overrules it.

    @property
    def asked(self) -> bool:
        return self.state._request is not None

    def share_requests(self) -> None:
        """A collective, so it is for steps that have others anyway, or whose vote has shown that a rank asked."""
        requests = self.group.all_gather_object(self.state._request)
        if self.history.step < self.state.total_steps:
            self.history.stop_request = self.history.stop_request or next(filter(None, requests), None)

    @property
    def early_reason(self) -> str | None:
        if self.history.step >= self.state.total_steps:
            return None
        return self.history.stop_request or self.early_stopping.verdict()

    @property
    def reached(self) -> bool:
        return self.history.step >= self.state.total_steps or self.early_reason is not None
