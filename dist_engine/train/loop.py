"""The training loop. It decides when to evaluate, log, save and stop; the `Step` does the training."""

import time
from collections.abc import Iterator
from contextlib import closing
from typing import Any

from dist_engine.base import progress
from dist_engine.base.abandoning import unless_stopping
from dist_engine.base.errors import RunError
from dist_engine.base.messages import warn
from dist_engine.base.progress import Phase
from dist_engine.base.stop_signals import request_stop, stop_reason
from dist_engine.distributed.replicas import average_buffers, require_same_parameters
from dist_engine.train.best import Goal
from dist_engine.train.callbacks import Callback, RunState, StepCallback
from dist_engine.train.history import History
from dist_engine.train.kept_weights import KeptWeights
from dist_engine.train.report.reporter import Reporter
from dist_engine.train.step.batches import Batches, Work
from dist_engine.train.step.outcome import Votes
from dist_engine.train.step.step import Step
from dist_engine.train.stopping import Stopping
from dist_engine.train.store.checkpointer import Checkpointer
from dist_engine.train.store.run_directory import RunDirectory
from dist_engine.train.sums import means
from dist_engine.train.task.evaluation import InterruptedEvaluationError, Scores
from dist_engine.train.users_state import UsersState


def due(step: int, every: int | None) -> bool:
    return every is not None and step % every == 0


class Loop:
    def __init__(
        self, step: Step, batches: Batches, directory: RunDirectory, reporter: Reporter, callbacks: list[Callback]
    ) -> None:
        self.step, self.batches, self.directory = step, batches, directory
        self.reporter, self.callbacks = reporter, callbacks
        self.task, self.group = step.task, step.group
        self.config = self.task.config
        self.history = History()
        self.state = RunState(self.task.model, directory.folder, self.group.rank, self.group.size, batches.total)
        files = directory.checkpoints(self.config.checkpoint.keep)
        self._users_state = UsersState(self.task, callbacks)
        alike = {**step.parts(), "trainer": self.history}
        parts = {"attributes": self._users_state, **alike}
        self.checkpointer = Checkpointer(
            files,
            parts,
            self.group,
            directory.catch_up,
            alike=alike.keys(),
            optional=["attributes", *step.optional_parts()],
        )
        self._deadline = self._saved_at = time.monotonic()

    def restore(self) -> int:
        """Load the newest checkpoint and return its step. It comes before `run`."""
        step = self.checkpointer.restore()
        kept = KeptWeights(self.task, self.history, self.directory, self.group)
        self.stopping = Stopping(self.config.early_stopping, self.history, self.state, self.group)
        if step:
            with self.step.average.applied():
                kept.choose_by_present_goals()
        self.state.step = step
        self.state.epoch = self.batches.epoch_of(step)
        return step

    def run(self, stop_after: int | None, deadline: float) -> bool:
        """Train to the end, or until a stop is asked for. Returns whether it got to the end."""
        self._deadline = deadline
        self.history.total_steps = self.batches.total
        for callback in self.callbacks:
            callback.on_start(self.state)
        self._users_state.after_start()
        try:
            with self.reporter.layers.listening(), progress.during(Phase.STEPPING):
                self._train(stop_after or self.batches.total)
                self.stopping.gather_requests()
                if self.stopping.reached and self.history.valid is None:
                    self.history.reported = False  # A run that is cut short ends with an evaluation all the same.
                    self._report()
        except InterruptedEvaluationError:
            return False
        return self.stopping.reached

    def _train(self, last_step: int) -> None:
        self._report()
        if self.stopping.reached or self.history.step >= last_step:
            return
        with closing(self.batches.after(self.history.step)) as batches:  # That ends the processes that read them.
            self._take_steps(self.reporter.clock.loading(batches), last_step)

    def _take_steps(self, batches: Iterator[Work], last_step: int) -> None:
        while True:
            if (work := unless_stopping(batches.__next__)) is None:
                # The other ranks may be in the step already. This vote makes it change nothing.
                self.step.run(self.batches.without_data(self.history.step + 1), Votes(stop=True, finish=True))
                return
            for callback in self.callbacks:
                if isinstance(callback, StepCallback):
                    callback.before_step(self.state)
            with self.reporter.clock.stepping():
                votes = self._take_step(work)
            if votes.finish:
                return
            for callback in self.callbacks:
                callback.after_step(self.state)
            if self.state.loss is not None:  # After the callbacks, which may have pruned or clipped the weights.
                self.step.average.update()
            self._report()
            if votes.stop or work.step == last_step or self.stopping.reached:
                return
            if votes.save or due(work.step, self.config.checkpoint.every_steps):
                self.save_checkpoint()

    def _take_step(self, work: Work) -> Votes:
        outcome = self.step.run(work, self._own_votes())
        if outcome.votes.finish:
            return outcome.votes
        if outcome.not_finite:
            self._stop_or_skip(work.step, outcome.not_finite)
        else:
            self.history.add_loss(outcome.loss_sum, outcome.items, outcome.values)
        self.history.advance(work.step)
        self.state.step = work.step
        self.state.epoch = self.batches.epoch_of(work.step)
        self.state.lr = self.step.rate(work.step)
        self.state.loss = None if outcome.not_finite else outcome.loss_sum / (outcome.items or 1)
        self.reporter.count_step(self.state, work.samples)
        if due(work.step, self.config.distributed.compare_every_steps):
            self._compare_replicas()
        return outcome.votes

    def _own_votes(self) -> Votes:
        interval = self.config.checkpoint.every_seconds
        time_to_save = interval is not None and time.monotonic() - self._saved_at > interval
        return Votes(stop=self._wants_stop(), save=time_to_save, finish=self.state.stop_request is not None)

    def _wants_stop(self) -> bool:
        if time.monotonic() > self._deadline:
            request_stop("the time limit")
        return stop_reason() is not None

    def _stop_or_skip(self, step: int, not_finite: str) -> None:
        if self.config.train.on_non_finite == "stop":
            self.save_checkpoint()
            state = "could not be written" if self.checkpointer.failure() else "is sound"
            raise RunError(
                f"at step {step}, {not_finite} is not finite; the checkpoint of step {step - 1} {state}. Look for NaN "
                "or infinity in the data, lower optimizer.lr, or set train.on_non_finite=skip."
            )
        self.history.skipped_steps += 1
        if self.group.rank == 0:
            warn(f"at step {step}, {not_finite} is not finite; all workers skip the step")

    def _compare_replicas(self) -> None:
        if self.group.size > 1:
            require_same_parameters(self.task.model, self.group)

    def _report(self) -> None:
        """Evaluate and write metrics, if either is due at this step and has not been done."""
        history = self.history
        if history.reported:
            return
        options = self.config.train
        evaluate_every = options.evaluate_every_steps or self.batches.plan.per_epoch
        evaluating = self.stopping.reached or due(history.step, evaluate_every)
        if evaluating or due(history.step, options.log_every_steps):
            record: dict[str, Any] = {
                "step": history.step,
                "epoch": self.state.epoch,
                "loss": history.mean_loss(),
                **means(history.values),
                "lr": self.step.rate(history.step),
                "samples_per_second": self.reporter.samples_per_second(),
            }
            if evaluating and self.task.data.valid is not None:
                record["valid"] = self._evaluate()
            self.reporter.log(record)
            history.clear_loss()
        history.reported = True

    @progress.during(Phase.BETWEEN_STEPS)
    def _evaluate(self) -> Scores:
        with self.step.average.applied():
            scores = self.history.valid = self.reporter.evaluate(self.history.step, self._wants_stop)
            self._keep_if_best(scores)
            self.stopping.early.observe(self.history.step, scores, self.task)
        self.step.observe(scores)
        self.reporter.announce(self.state, scores)
        for callback in self.callbacks:
            callback.after_evaluation(self.state, dict(scores))
        self.stopping.gather_requests()
        return scores

    def _keep_if_best(self, scores: Scores) -> None:
        options = self.config.checkpoint
        if options.best is None or not self.history.best.update(
            Goal.of(options.best, options.mode), self.history.step, scores
        ):
            return
        average_buffers(self.task.model, self.group)
        if self.group.rank == 0:
            self.directory.keep_best(self.task.model.state_dict(), self.task.extras())

    def save_checkpoint(self) -> None:
        self.step.require_same_parameters()
        self._compare_replicas()  # Rank 0's weights are saved, so they had better be everyone's.
        self.stopping.gather_requests()  # Else a run resumed from here would not know of them.
        self.checkpointer.save(self.history.step)
        self._saved_at = time.monotonic()
