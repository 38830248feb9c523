"""Watching how the user's steps call the model, so that a saved run can be called alike."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from dist_engine.base.tree import leaves_of, tree_map
from dist_engine.distributed.probe import Probe
from dist_engine.imperative.core.modes import enable_grad
from dist_engine.nn.layer import Layer
from dist_engine.train.data.batch import StepBatch
from dist_engine.train.store.signature import ModelCallSeen, ModelSignature, positional_parameters
from dist_engine.train.task.own_step import StepCall
from dist_engine.train.task.phases import PhasePlan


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


def find_signature(
    call: StepCall, plans: Sequence[PhasePlan], batches: Sequence[StepBatch]
) -> tuple[ModelSignature | None, Any]:
    """As in validation, from a smaller and a larger batch. With the model's output for the first."""
    try:
        with Probe(call, [], {}, {}).rehearsing(), enable_grad():
            call.eval()
            calls = [first_call(call, plans, batch) or guessed_call(call, batch) for batch in batches]
            outputs = [call.model(*each.positional, **each.keywords) for each in calls]
    except Exception:  # The model has no forward, or the guess was wrong.
        return None, None
    return ModelSignature.of(call.model, calls, outputs), outputs[0]


def first_call(call: StepCall, plans: Sequence[PhasePlan], batch: StepBatch) -> ModelCallSeen | None:
    calls: list[ModelCallSeen] = []

    def note(positional: Any, keywords: Any) -> None:
        calls.append(ModelCallSeen(positional, keywords, given, len(batch)))

    for plan in plans:
        fields = call.tensors(batch)
        given = tree_map(lambda field: field, fields)  # As it is now: the step may take things out of a dict.
        with noting_calls(call.model, note):
            call.result(fields, plan)
        if calls:
            return calls[0]
    return None


def guessed_call(call: StepCall, batch: StepBatch) -> ModelCallSeen:
    """For a step that calls only the model's parts."""
    fields = call.tensors(batch)
    names = [each.name for each in positional_parameters(call.model) if each.default is each.empty] or ["x"]
    if isinstance(fields, Mapping) and fields.keys() >= set(names):
        return ModelCallSeen([fields[name] for name in names], {}, fields, len(batch))
    # A dict's order says nothing of which field is which input, so new data must name them as forward does.
    return ModelCallSeen(leaves_of(fields)[: len(names)], {}, {} if isinstance(fields, Mapping) else fields, len(batch))
