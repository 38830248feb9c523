"""Trying the user's steps on a few samples, so that a wrong one is refused before step 1."""

import math
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, contextmanager
from functools import partial
from typing import Any

import numpy as np

from dist_engine.base.errors import InputError
from dist_engine.base.messages import listed
from dist_engine.distributed.probe import Probe
from dist_engine.imperative import randomness
from dist_engine.imperative.core.modes import enable_grad
from dist_engine.imperative.varbase import VarBase
from dist_engine.train.config.document import Document
from dist_engine.train.data.batch import StepBatch
from dist_engine.train.data.splits import Split
from dist_engine.train.store.attributes import Attributes
from dist_engine.train.sums import Sums, of_phases
from dist_engine.train.task.broadcasts import SIZES, pairing_warnings
from dist_engine.train.task.evaluation import evaluating
from dist_engine.train.task.own_step import StepCall, StepValues
from dist_engine.train.task.phases import PhasePlan, frozen
from dist_engine.train.task.used_tensors import UsedTensors
from dist_engine_ops.core.arrays import Array

ONLY_RETURN = "A step only returns its losses: the trainer clears gradients, and calls backward and the optimizer."
IS_MEAN = "the sum in its (sum, count) does not grow with the samples, as if it were a mean"


class StepTrial:
    """Each phase gets a call as in validation, and further ones that leave no trace."""

    def __init__(self, call: StepCall, plans: Sequence[PhasePlan], train: Split, document: Document) -> None:
        self._call, self._model, self._document = call, call.model, document
        self.batches = {size: StepBatch.of(*train.batch(np.arange(size) % len(train))) for size in SIZES}
        self._copies = [StepBatch.of(*train.batch(np.zeros(size, np.int64))) for size in SIZES]  # Of one sample.
        self.scored: tuple[Array, Array] | None = None  # Outputs and targets for the metrics.
        self.warnings = list[str]()
        used = UsedTensors(call.model)
        with randomness.replaying(randomness.snapshot()):
            by_phase = {plan.name: self._try(plan, used) for plan in plans}
        self.value_names = list(of_phases(by_phase, 1))[1:]
        self.warnings += used.warnings()

    def _try(self, plan: PhasePlan, used: UsedTensors) -> Sums:
        try:
            return self._checked(plan, used)
        except InputError as error:
            raise self._document.error(plan.keys["step"], str(error)) from None

    def _checked(self, plan: PhasePlan, used: UsedTensors) -> Sums:
        fewer, more = SIZES
        with evaluating(self._call), used.watching(), self._unchanged_parameters(), self._unchanged_modes():
            as_validated = self._result(plan, fewer)
        with self._rehearsing(), frozen(plan.others(self._model)), enable_grad():
            as_trained = self._result(plan, more)
            loss, _ = self._read(as_trained, more)
        with evaluating(self._call):
            _, values = self._read(as_validated, fewer)
        if values.scored and self.scored:
            raise InputError("an earlier phase gives 'outputs' and 'targets' too, and `metrics` can score only one")
        self.scored = values.scored or self.scored
        require_no_pairs(as_validated, as_trained)
        if loss.stop_gradient:
            raise InputError(
                "its loss does not depend on the parameters that it is to train. Look for detach(), no_grad, numpy(), "
                "or de.grad without create_graph=True."
            )
        attributes = Attributes({"self": plan.function}, self._model)
        with self._rehearsing():
            self._call.eval()
            with self._kept_gradient():
                self.warnings += pairing_warnings(partial(self._result, plan))
            if isinstance(loss_in(as_validated), tuple):
                self._check_sum(plan, values.sums["loss"][0])
        if changed := list(attributes.changes()):
            self._warn(plan, f"each call changes {listed(changed)}")
        return values.sums

    def _warn(self, plan: PhasePlan, cause: str) -> None:
        self.warnings.append(f"{plan.step and plan.step.short}: {cause}, so the result may depend on the workers")

    def _rehearsing(self) -> AbstractContextManager[None]:
        return Probe(self._call, [], {}, {}).rehearsing()

    def _result(self, plan: PhasePlan, samples: int) -> Any:
        return self._call.result(self._call.tensors(self.batches[samples]), plan)

    def _read(self, result: Any, samples: int) -> tuple[VarBase, StepValues]:
        try:
            return self._call.read(result, samples)
        except ValueError as error:
            raise InputError(str(error)) from None

    def _check_sum(self, plan: PhasePlan, usual_sum: float) -> None:
        """A mean is the same for any number of copies of a sample."""
        (total, count), (larger_total, larger_count) = (self._call(each, plan)[1].sums["loss"] for each in self._copies)
        if not total or not math.isclose(total, larger_total, rel_tol=1e-5):
            return
        if larger_count > count:
            raise InputError(f"{IS_MEAN}. Use sum() in place of mean(), or reduction='sum'.")
        if not math.isclose(total, usual_sum, rel_tol=1e-5):  # A penalty on the weights alone is the same everywhere.
            self._warn(plan, IS_MEAN)

    @contextmanager
    def _unchanged_parameters(self) -> Iterator[None]:
        parameters = dict(self._model.named_parameters())
        self._model.clear_gradients(set_to_zero=False)
        versions = {name: each.version.count for name, each in parameters.items()}
        yield
        if any(each.grad is not None for each in parameters.values()):
            raise InputError(f"it calls backward. {ONLY_RETURN} For a derivative inside a step, use de.grad.")
        if changed := [name for name, each in parameters.items() if each.version.count != versions[name]]:
            raise InputError(f"it changes {listed(changed, 3)}. {ONLY_RETURN} Change parameters in a callback.")

    @contextmanager
    def _kept_gradient(self) -> Iterator[None]:
        """Micro-batches add up their gradients."""
        parameter = min(self._model.parameters(), key=lambda each: (each.stop_gradient, each.size))
        parameter.gradient_accumulator().assign(np.ones_like(parameter.array))
        try:
            yield
            if parameter.grad is None or not parameter.grad.numpy().all():
                raise InputError(f"it clears gradients. {ONLY_RETURN}")
        finally:
            parameter.clear_gradient(set_to_zero=False)

    @contextmanager
    def _unchanged_modes(self) -> Iterator[None]:
        in_eval = [layer for layer in self._model.sublayers(include_self=True) if not layer.training]
        yield
        if any(layer.training for layer in in_eval):
            raise InputError(
                "it calls train() in validation too, where BatchNorm would learn from the validation data. Read "
                "model.training first, and call train() only if that was true."
            )


def loss_in(result: Any) -> Any:
    return result["loss"] if isinstance(result, Mapping) else result


def require_no_pairs(*results: Any) -> None:
    """For the results of the two sizes."""
    losses = list(map(loss_in, results))
    shapes = [loss.shape[1:] if isinstance(loss, VarBase) else [] for loss in losses]
    if shapes[0] != shapes[1] and all(size in shape for size, shape in zip(SIZES, shapes, strict=True)):
        raise InputError(
            f"its loss for {SIZES[1]} samples has shape {losses[1].shape}, as broadcasting [n] against [n, 1] does. "
            "If pairs of samples are meant, return (sum, count)."
        )
