"""The sweep in benchmarks/ has a case for every operator."""

from contextlib import suppress

import pytest

import dist_engine.program  # noqa: F401 (it registers an operator)
from benchmarks.sweep.case import all_trials, families, untimed
from benchmarks.sweep.frameworks import Engine, Run
from dist_engine_ops.core import registry


class AllSeenError(BaseException):
    pass


def test_every_operator_has_a_case_or_a_reason():
    built_in = {name for name, op in registry.REGISTRY.items() if op.kernel.__module__.startswith("dist_engine")}
    timed = {name for trial in all_trials() for name in trial.case.operators}
    assert timed | set(untimed()) == built_in
    assert not timed & set(untimed())


@pytest.mark.parametrize("family", families())
def test_each_case_runs_the_operators_that_it_stands_for(family, monkeypatch):
    """A case stops as soon as it has, and floats take the plain kernels, so that little is computed or compiled."""
    run, unseen = registry.Operator.run, set()

    def watched(op, inputs, attributes):
        unseen.discard(op.name)
        if not unseen:
            raise AllSeenError
        return run(op, inputs, attributes)

    monkeypatch.setattr(registry, "FAST_DTYPES", frozenset())
    monkeypatch.setattr("dist_engine_ops.tensor.fusion.FUSE_FROM", float("inf"))
    monkeypatch.setattr(registry.Operator, "run", watched)
    for trial in all_trials():
        if trial.family == family and trial.case.operators and not trial.channels_last:
            unseen.update(trial.case.operators)
            with suppress(AllSeenError):
                Run(Engine(), trial)()
            assert not unseen, f"{trial.expression()} does not run {unseen}"
