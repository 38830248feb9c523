"""Every public layer, function and initializer is compared with PaddlePaddle, or tested here for a stated reason."""

import functools
import inspect
import sys
from pathlib import Path

import pytest

import dist_engine as de
from distributed.cases import case_streams_of_unequal_length
from nn import test_definitions, test_layer, test_ragged
from parity.recording import cases_of, topics

TESTS = Path(__file__).parents[1]
PUBLIC = {name: module for module in (de.nn, de.nn.functional, de.nn.initializer) for name in module.__all__}
PUBLIC = {name: module for name, module in PUBLIC.items() if not inspect.ismodule(getattr(module, name))}
# PaddlePaddle cannot record these on one CPU process.
TESTED_OTHERWISE = {
    "RMSNorm": test_definitions.test_rms_norm,
    "SyncBatchNorm": case_streams_of_unequal_length,
    "rms_norm": test_definitions.test_rms_norm,
    "sequence_pool": lambda: test_ragged.test_sequence_pool("sum", test_ragged.SEQUENCES),
    "Initializer": test_layer.test_a_users_initializer_and_parameter_settings,
}


def engine_class_of(instance):
    """Its own class, or the one that a test has derived it from."""
    return next(each for each in type(instance).__mro__ if each.__module__.startswith("dist_engine"))


@pytest.fixture
def used(monkeypatch):
    """The names of the functions that test code has called, and of the classes that it has made instances of.

    The engine's own use of them does not count, as no case chooses those arguments.
    """
    names = set()

    def watched(name, function, of_class=None):
        @functools.wraps(function)
        def watching(*arguments, **keywords):
            from_a_test = Path(sys._getframe(1).f_code.co_filename).is_relative_to(TESTS)
            if from_a_test and (of_class is None or engine_class_of(arguments[0]) is of_class):
                names.add(name)
            return function(*arguments, **keywords)

        return watching

    for name, module in PUBLIC.items():
        member = getattr(module, name)
        if inspect.isclass(member):
            monkeypatch.setattr(member, "__init__", watched(name, member.__init__, member))
        else:
            monkeypatch.setattr(module, name, watched(name, member))
    return names


@pytest.mark.slow
def test_every_public_name_has_a_case(used):
    for topic in topics():
        for case in cases_of(topic).values():
            case(de)
    assert PUBLIC.keys() - used == TESTED_OTHERWISE.keys()


@pytest.mark.parametrize("name", TESTED_OTHERWISE)
def test_the_exceptions_are_tested_where_they_say(name, used):
    TESTED_OTHERWISE[name]()
    assert name in used
