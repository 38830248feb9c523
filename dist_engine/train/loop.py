"""The training loop: step, guard, report, checkpoint."""

import time
from typing import Any

from dist_engine.base.errors import RunError
from dist_engine.base.messages import name_ranks, warn
from dist_engine.base.stop_signals import request_stop, stop_reason
from dist_engine.comm.communicator import Communicator
from dist_engine.distributed.replicas import average_buffers, require_same_parameters
from dist_engine.imperative.serialization import encode
from dist_engine.train.callbacks import Callback, RunState
from dist_engine.train.ending import Ending
from dist_engine.train.history import History
from dist_engine.train.report.progress import Progress, describe_scores
from dist_engine.train.report.reporter import Reporter
from dist_engine.train.step.batches import Batches, Work
from dist_engine.train.step.optimization import build_optimizer, build_schedule
from dist_engine.train.step.step import Gradients, Outcome, ReproducibleGradients
from dist_engine.train.store.checkpoints import Checkpoints
from dist_engine.train.store.run_directory import RunDirectory
from dist_engine.train.task.evaluation import InterruptedEvaluationError
from dist_engine.train.task.task import Task


def due(step: int, every: int | None) -> bool:
    return every is not None and step % every == 0


class Loop:
    def __init__(
        self, task: Task, group: Communicator, directory: RunDirectory, progress: Progress, callbacks: list[Callback]
    ) -> None:
        self.task = task
        self.config = task.config
        self.group = group
        self.directory = directory
        self.progress, self.callbacks = progress, callbacks
        self.batches = Batches(task, group.rank, group.size)
        self.history = History()
        self.gradients = (ReproducibleGradients if self.config.train.reproducible else Gradients)(task, group)
        self.optimizer = build_optimizer(self.config.optimizer, task.model)
        self.schedule = build_schedule(self.config, self.batches.total)
        parts = {"model": task.model, "optimizer": self.optimizer, "trainer": self.history}
        self.checkpoints = Checkpoints(
            directory.path / "checkpoints", self.config.checkpoint.keep, random=False, **parts
        )
        self.state = RunState(task.model, directory.path, group.rank, group.size, self.batches.total)
        self.reporter = Reporter(task, group, directory, progress)
        self.checkpoints._write_first = directory.catch_up
        self._deadline = self._saved_at = self._reported_at = self._announced_at = time.monotonic()
        self._samples = 0

    def restore(self) -> int:
        """Load the newest checkpoint and return its step. It comes before `run`."""
        step = self.checkpoints.restore()
        self.ending = Ending(self.task, self.history, self.state, self.group)
        self.state.step = step
        self.state.epoch = self._epoch()
        return step

    def run(self, stop_after: int | None, deadline: float) -> bool:
        """Train to the end, or until a stop is asked for. Returns whether it got to the end."""
        self._deadline = deadline
        self.history.total_steps = self.batches.total
        for callback in self.callbacks:
            callback.on_start(self.state)
        try:
            with self.reporter.layers.listening():
                self._train(stop_after or self.batches.total)
                self.ending.share_requests()
                if self.ending.reached and self.history.valid is None:
                    self.history.reported = False  # A run that is cut short ends with an evaluation all the same.
                    self._report()
        except InterruptedEvaluationError:
            return False
        return self.ending.reached

    def _train(self, last_step: int) -> None:
        self._report()
        if self.ending.reached or self.history.step >= last_step:
            return
        for work in self.reporter.clock.loading(self.batches.after(self.history.step)):
            with self.reporter.clock.stepping():
                stopping, saving, finishing = self._step(work).votes
            if finishing:
                return
            for callback in self.callbacks:
                callback.after_step(self.state)
            self._report()
            if stopping or work.step == last_step or self.ending.reached:
                return
            if saving or due(work.step, self.config.checkpoint.every_steps):
                self.save_checkpoint()

    def _step(self, work: Work) -> Outcome:
        interval = self.config.checkpoint.every_seconds
        history = self.history
        state = self.state
        time_to_save = interval is not None and time.monotonic() - self._saved_at > interval
        outcome = self.gradients.compute(work, [self._wants_stop(), time_to_save, self.ending.asked])
        if outcome.votes[-1]:  # A callback asked to finish at the step before. This one has only carried its vote.
            self.gradients.buffers.undo()
            self.optimizer.clear_grad()
            return outcome
        self.schedule.step(work.step - 1)
        state.lr = self.schedule()
        state.loss = None
        if outcome.finite_gradient and not outcome.bad_ranks:
            self.optimizer.set_lr(state.lr)
            self.optimizer.step()
            history.loss_sum = history.loss_sum + outcome.loss_sum
            history.items = history.items + outcome.items
            state.loss = outcome.loss_sum / max(outcome.items, 1)
            self.progress.advance(work.step, self.batches.total, work.samples, state.loss)
        else:
            self._refuse_step(work.step, outcome)
        self.optimizer.clear_grad()
        history.step = work.step
        history.reported = False
        history.valid = None
        state.step = work.step
        state.epoch = self._epoch()
        self._samples = self._samples + work.samples
        if due(work.step, self.config.distributed.compare_every_steps):
            self._compare_replicas()
        return outcome

    def _epoch(self) -> int:
        return -(-self.history.step // self.batches.per_epoch)

    def _wants_stop(self) -> bool:
        if time.monotonic() > self._deadline:
            request_stop("the time limit")
        return stop_reason() is not None

    def _refuse_step(self, step: int, outcome: Outcome) -> None:
        self.gradients.buffers.undo()
        problem = f"the loss on {name_ranks(outcome.bad_ranks)}" if outcome.bad_ranks else "the gradient"
        if self.config.train.on_non_finite == "stop":
            self.save_checkpoint()
            state = "is sound" if self.checkpoints.wait() else "could not be written"
            raise RunError(
                f"at step {step}, {problem} is not finite; the checkpoint of step {step - 1} {state}. Look for NaN "
                "or infinity in the data, lower optimizer.lr, or set train.on_non_finite=skip."
            )
        self.history.skipped_steps += 1
        if self.group.rank == 0:
            warn(f"at step {step}, {problem} is not finite; all workers skip the step")

    def _compare_replicas(self) -> None:
        if self.group.size > 1:
            require_same_parameters(self.task.model, self.group)

    def _report(self) -> None:
        """Evaluate and write metrics, if either is due at this step and has not been done."""
        history = self.history
        train = self.config.train
        last = self.ending.reached
        if history.reported:
            return
        evaluating = last or due(history.step, train.evaluate_every_steps or self.batches.per_epoch)
        if evaluating or due(history.step, train.log_every_steps):
            record = self._training_record()
            if evaluating and self.task.data.valid is not None:
                record["valid"] = history.valid = self.reporter.evaluate(history.step, self._wants_stop)
                self._after_evaluation(record)
            self.reporter.add(record)
            history.loss_sum = 0.0
            history.items = 0
            self._samples = 0
            self._reported_at = time.monotonic()
        history.reported = True

    def _training_record(self) -> dict[str, Any]:
        history = self.history
        self.schedule.step(max(history.step - 1, 0))  # A callback may end a run before its first step.
        return {
            "step": history.step,
            "epoch": self._epoch(),
            "loss": history.loss_sum / history.items if history.items else None,
            "lr": self.schedule(),
            "samples_per_second": round(self._samples / (time.monotonic() - self._reported_at), 1),
        }

    def _after_evaluation(self, record: dict[str, Any]) -> None:
        history = self.history
        if history.is_best(self.config.checkpoint.best):
            history.best = {"step": history.step, **record["valid"]}
            average_buffers(self.task.model, self.group)
            if self.group.rank == 0:
                self.directory.keep_best(encode(self.task.model.state_dict()))
        if time.monotonic() - self._announced_at > 1:  # Tiny epochs would flood the screen.
            self.progress.say(f"epoch {record['epoch']}  step {history.step}  valid {describe_scores(record['valid'])}")
            self._announced_at = time.monotonic()
        self.ending.early_stopping.observe(history.step, record["valid"], self.task.model)
        for callback in self.callbacks:
            callback.after_evaluation(self.state, dict(record["valid"]))
        self.ending.share_requests()

    def save_checkpoint(self) -> None:
        self._compare_replicas()  # Rank 0's weights are saved, so they had better be everyone's.
        self.ending.share_requests()  # Else a run resumed from here would not know of them.
        self.checkpoints.save(self.history.step)
        self._saved_at = time.monotonic()
