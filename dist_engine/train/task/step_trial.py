"""Trying the user's steps on a few samples, so that a wrong one is refused before step 1."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import numpy as np

from dist_engine.base.errors import InputError
from dist_engine.base.messages import listed
from dist_engine.base.tree import leaves_of, tree_map
from dist_engine.distributed.probe import Probe
from dist_engine.imperative import randomness
from dist_engine.imperative.core.modes import enable_grad
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn.layer import Layer
from dist_engine.train.config.document import Document
from dist_engine.train.data.batch import StepBatch
from dist_engine.train.data.splits import Split
from dist_engine.train.store.signature import ModelCallSeen, ModelSignature, positional_parameters
from dist_engine.train.sums import Sums, of_phases
from dist_engine.train.task.evaluation import evaluating
from dist_engine.train.task.own_step import StepCall, StepValues
from dist_engine.train.task.phases import PhasePlan, frozen
from dist_engine.train.task.used_tensors import UsedTensors
from dist_engine_ops.core.arrays import Array

SIZES = (2, 3)  # With two, a length that only happens to be the number of samples shows.
ONLY_RETURN = "A step only returns its losses: the trainer calls backward and the optimizer."


@contextmanager
def noting_calls(model: Layer, note: Callable[[Any, Any], None]) -> Iterator[None]:
    """A hook would not see keywords."""
    forward = model.forward
    own = vars(model).get("forward")

    def noting(*inputs: Any, **keywords: Any) -> Any:
        note(inputs, keywords)
        return forward(*inputs, **keywords)

    vars(model)["forward"] = noting
    try:
        yield
    finally:
        del vars(model)["forward"]
        vars(model).update({} if own is None else {"forward": own})


class StepTrial:
    """Each phase gets a call as in validation, and one as in training, which leaves no trace."""

    def __init__(self, call: StepCall, plans: Sequence[PhasePlan], train: Split, document: Document) -> None:
        self._call, self._model, self._document = call, call.model, document
        self._batches = [StepBatch.of(*train.batch(np.arange(size) % len(train))) for size in SIZES]
        self._model_calls: list[list[ModelCallSeen]] = [[], []]  # For each batch.
        self.scored: tuple[Array, Array] | None = None  # Outputs and targets for the metrics.
        used = UsedTensors(call.model)
        with randomness.replaying(randomness.snapshot()):
            by_phase = {plan.name: self._try(plan, used) for plan in plans}
        self.value_names = list(of_phases(by_phase, 1))[1:]
        self.signature, self.output = self._find_signature()
        self._model_calls.clear()
        self.warnings = used.warnings()

    def _try(self, plan: PhasePlan, used: UsedTensors) -> Sums:
        try:
            return self._checked(plan, used)
        except InputError as error:
            raise self._document.error(plan.keys["step"], str(error)) from None

    def _checked(self, plan: PhasePlan, used: UsedTensors) -> Sums:
        with evaluating(self._call), used.watching(), self._unchanged_parameters():
            as_validated = self._result(plan, 0)
        with Probe(self._call, [], {}, {}).rehearsing(), frozen(plan.others(self._model)), enable_grad():
            as_trained = self._result(plan, 1)
            loss, _ = self._read(as_trained, SIZES[1])
        with evaluating(self._call):
            _, values = self._read(as_validated, SIZES[0])
        self.scored = values.scored or self.scored
        require_no_pairs(as_validated, as_trained)
        if loss.stop_gradient:
            raise InputError(
                "its loss does not depend on the parameters that it is to train. Look for detach(), no_grad, numpy(), "
                "or de.grad without create_graph=True."
            )
        return values.sums

    def _result(self, plan: PhasePlan, number: int) -> Any:
        batch = self._call.tensors(self._batches[number])
        seen = tree_map(lambda field: field, batch)  # As it is now: the step may take things out of a dict.

        def note(positional: Any, keywords: Any) -> None:
            self._model_calls[number].append(ModelCallSeen(positional, keywords, seen, SIZES[number]))

        with noting_calls(self._model, note):
            return self._call.result(batch, plan)

    def _read(self, result: Any, samples: int) -> tuple[VarBase, StepValues]:
        try:
            return self._call.read(result, samples)
        except ValueError as error:
            raise InputError(str(error)) from None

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

    def _find_signature(self) -> tuple[ModelSignature | None, Any]:
        """With the model's output for it. A step that calls only the model's parts leaves a guess to be tried."""
        try:
            if all(self._model_calls):
                small, large = (calls[0] for calls in self._model_calls)
            else:
                small, large = map(self._guessed_call, self._batches)
            with Probe(self._call, [], {}, {}).rehearsing(), enable_grad():
                output = self._model.eval()(*small.positional, **small.keywords)
        except Exception:  # The model has no forward, or the guess was wrong.
            return None, None
        return ModelSignature.of(self._model, small, large), output

    def _guessed_call(self, batch: StepBatch) -> ModelCallSeen:
        fields = self._call.tensors(batch)
        names = [each.name for each in positional_parameters(self._model) if each.default is each.empty] or ["x"]
        has_names = isinstance(fields, Mapping) and fields.keys() >= set(names)
        inputs = [fields[name] for name in names] if has_names else leaves_of(fields)[: len(names)]
        return ModelCallSeen(inputs, {}, fields, len(batch))


def require_no_pairs(*results: Any) -> None:
    """For the results of the two sizes."""
    losses = [result["loss"] if isinstance(result, Mapping) else result for result in results]
    shapes = [loss.shape[1:] if isinstance(loss, VarBase) else [] for loss in losses]
    if shapes[0] != shapes[1] and all(size in shape for size, shape in zip(SIZES, shapes, strict=True)):
        raise InputError(
            f"its loss for {SIZES[1]} samples has shape {losses[1].shape}, as broadcasting [n] against [n, 1] does. "
            "If pairs of samples are meant, return (sum, count)."
        )
