"""The training step: for each phase, the gradient over the global batch and the update that follows it."""

from collections.abc import Iterator, Mapping
from contextlib import ExitStack, closing, contextmanager
from typing import Any

import numpy as np

from dist_engine.base.errors import RunError
from dist_engine.base.messages import listed
from dist_engine.comm.communicator import Communicator
from dist_engine.distributed.buffers import Buffers
from dist_engine.distributed.pace import Pace, Remedies
from dist_engine.imperative import randomness
from dist_engine.imperative.core.place import device_scope
from dist_engine.nn.layer import STRUCTURE, Layer
from dist_engine.optimizer import LBFGS, Optimizer
from dist_engine.train.config.schema import Config
from dist_engine.train.step.average import WeightAverage
from dist_engine.train.step.batches import Work
from dist_engine.train.step.gradient import GlobalGradient
from dist_engine.train.step.outcome import Outcome, Votes
from dist_engine.train.step.reproducible import OrderedGradient
from dist_engine.train.step.update import Updater, part_name
from dist_engine.train.sums import Sums, added, of_phases
from dist_engine.train.task.phases import frozen
from dist_engine.train.task.task import Task


def remedies_for(config: Config) -> Remedies:
    if config.train.reproducible:
        return Remedies(*["A larger train.micro_batch_size sends the gradients less often."] * 2)
    more_work = "A larger train.batch_size gives each worker more to do between messages."
    if config.distributed.wire == "low_rank":
        return Remedies(f"A lower distributed.wire_rank sends fewer bytes. {more_work}", more_work)
    halving = ", and bfloat16 half as many" if config.distributed.wire == "exact" else ""
    unsharded = " For low_rank, turn off distributed.shard_optimizer." * config.distributed.shard_optimizer
    return Remedies(f"Set distributed.wire to low_rank, which sends far fewer bytes{halving}.{unsharded}", more_work)


class Step:
    """Owns the reducer, optimizers, schedules, buffer roll-back and per-sample randomness, until `close`."""

    def __init__(self, task: Task, group: Communicator, total_steps: int) -> None:
        self.task, self.group = task, group
        self._owned = ExitStack()
        self._owned.enter_context(device_scope(task.place))
        kind = OrderedGradient if task.config.train.reproducible else GlobalGradient
        self.gradient = self._owned.enter_context(closing(kind(task, group)))
        self.buffers = self.gradient.buffers
        self._owned.enter_context(randomness.replaying(task.random_state))
        self._parameters = task.model.parameters()
        self._structure = STRUCTURE.count
        self.updaters = [Updater(task, plan, total_steps) for plan in task.phases]
        self._owned.callback(self._clear_gradients)
        self._turns = [updater for updater in self.updaters for _ in range(updater.plan.repeat)]
        self._buffers_at_start = Buffers(task.model, group) if len(self._turns) > 1 else self.buffers
        self.average = WeightAverage(task.model, task.config.train.ema)
        self._pace = Pace(self.gradient.reducer, remedies_for(task.config))

    def close(self) -> None:
        """Give the model, the device and the random state back, for whatever the program does next."""
        self._owned.close()

    def parts(self) -> dict[str, Any]:
        """For checkpoints. The randomness follows from the step's number, and has no state."""
        parts = {"model": self.task.model, "buffer_rules": self.buffers.rules, "average": self.average}
        if (hook := self.gradient.reducer.stateful_hook) is not None:
            parts["wire"] = hook
        for number, updater in enumerate(self.updaters):
            parts |= {part_name(name, number): part for name, part in updater.parts().items()}
        return parts

    def optional_parts(self) -> list[str]:
        """Those that may be empty, and that a checkpoint then lacks."""
        return [name for name, part in self.parts().items() if not isinstance(part, Layer | Optimizer)]

    def rate(self, step: int) -> float:
        """The first phase's."""
        return self.updaters[0].rates.at(step)

    def observe(self, scores: Mapping[str, float]) -> None:
        for updater in self.updaters:
            updater.rates.observe(scores)

    def run(self, work: Work, votes: Votes) -> Outcome:
        """Every rank gets the same outcome. A step that makes no update leaves all other state as it was too."""
        restore_hook = self.gradient.reducer.hook_backup()
        if len(self._turns) == 1 and not self._turns[0].others:
            outcome = self._take_turn(self._turns[0], work, work.step, votes)
        else:
            outcome = self._run_phases(work, votes)
        if not outcome.has_updated:
            restore_hook()
        self._pace.count_step()
        return outcome

    def _run_phases(self, work: Work, votes: Votes) -> Outcome:
        """All turns take effect or none does, so that a checkpoint never holds a part of a step."""
        self._buffers_at_start.remember()
        backups = [updater.backup() for updater in dict.fromkeys(self._turns[:-1])]
        by_phase: dict[str, Sums] = {}
        for number, updater in enumerate(self._turns):
            name = updater.plan.name
            noise_key = (work.step - 1) * len(self._turns) + number + 1
            with self._training_only(updater):
                outcome = self._take_turn(updater, work._replace(step=noise_key), work.step, votes)
            if not outcome.has_updated:
                for restore in backups:
                    restore()
                self._buffers_at_start.roll_back()
                return outcome._replace(not_finite=outcome.not_finite and f"{outcome.not_finite} in {name}")
            turn = {"loss": (outcome.loss_sum, outcome.items), **outcome.values}
            by_phase[name] = added([by_phase.get(name, {}), turn])
        values = of_phases(by_phase, work.samples)
        loss_sum, items = values.pop("loss")
        return outcome._replace(loss_sum=loss_sum, items=items, values=values)

    @contextmanager
    def _training_only(self, updater: Updater) -> Iterator[None]:
        """The other parameters cost no work and no traffic."""
        reducer = self.gradient.reducer
        reducer.prepare()
        with frozen(updater.others), reducer.only({each.gradient_accumulator() for each in updater.parameters}):
            yield

    def _take_turn(self, updater: Updater, work: Work, step: int, votes: Votes) -> Outcome:
        self.buffers.remember()
        outcome = self.gradient.compute(updater.plan, work, votes)
        self.require_same_parameters()
        if outcome.has_updated:
            updater.optimizer.set_lr(updater.rates.at(step))
            if updater.takes_closure:
                outcome = self._search(updater, work, outcome)
            else:
                updater.optimizer.step()
        if not outcome.has_updated:
            self.buffers.roll_back()
        self._clear_gradients()
        return outcome

    def _clear_gradients(self) -> None:
        for updater in self.updaters:
            updater.optimizer.clear_grad()

    def _search(self, updater: Updater, work: Work, first: Outcome) -> Outcome:
        """For an optimizer that asks for the loss at weights of its choice, as L-BFGS does."""
        restore = updater.backup()
        outcomes: list[Outcome] = []

        def closure() -> float:
            if outcomes:
                updater.optimizer.clear_grad()
                self.buffers.roll_back()
            outcomes.append(self.gradient.compute(updater.plan, work, Votes()) if outcomes else first)
            mean = outcomes[-1].loss_sum / (outcomes[-1].items or 1)
            # L-BFGS adds up the ranks' losses. Parts of the mean would round by their number.
            return 0.0 if self.group.rank > 0 and isinstance(updater.optimizer, LBFGS) else mean

        updater.optimizer.step(closure)  # type: ignore[call-arg]
        if all(np.isfinite(parameter.array).all() for parameter in updater.parameters):
            return first
        restore()
        return first._replace(not_finite="the optimizer's update")

    def require_same_parameters(self) -> None:
        """The optimizer and the checkpoints are for those that the model had at the start."""
        if self._structure == STRUCTURE.count:
            return
        self._structure = STRUCTURE.count
        known = set(map(id, self._parameters))
        present = dict(self.task.model.named_parameters())
        gained = [name for name, parameter in present.items() if id(parameter) not in known]
        if gained or len(present) != len(known):
            change = f"gained {listed(gained)}" if gained else "lost a parameter"
            raise RunError(
                f"the model has {change} since the run began, so it could be neither trained nor resumed. "
                "Make every layer in the constructor, and freeze or thaw it."
            )
