"""One decorated definition makes a function, a method, its aliases and its operators."""

import copy
import pickle
import re
from pathlib import Path

import pytest

import dist_engine as de
from dist_engine.imperative.functions import registry
from dist_engine.nn.parameter import Parameter


def test_one_definition_gives_every_form():
    assert de.mod is de.tensor.remainder is de.Tensor.mod
    assert {"mod", "remainder", "zeros"} <= set(de.__all__)
    assert (7 % de.to_tensor([4])).tolist() == [3]
    assert not hasattr(de.Tensor, "zeros") and de.mod_ is de.Tensor.remainder_ and not hasattr(de, "binary")


def test_a_second_definition_of_a_name_is_refused():
    def add(x, y): ...

    with pytest.raises(ValueError, match=r"'add' is already in .*elementwise"):
        registry.public()(add)


def test_type_checkers_are_shown_every_module_of_functions():
    shown = re.findall(r"from (\S+) import", Path(de.tensor.__file__).read_text())
    assert {function.__module__ for function in registry.FUNCTIONS.values()} <= set(shown)


def test_an_in_place_form_takes_keywords():
    x = de.to_tensor([3.0], stop_gradient=False)
    y = x * 1
    assert y.multiply_(y=y).scale_(bias=1.0) is y
    y.backward()
    assert (y.tolist(), x.grad.tolist()) == ([10.0], [6.0])


@pytest.mark.parametrize("duplicate", [copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_copies_keep_their_class_and_methods(duplicate):
    for original in (de.ones([2]), Parameter(de.ones([2]).numpy())):
        twin = duplicate(original)
        assert type(twin) is type(original) and (twin + 1).sum().item() == 4


def test_pickles_that_name_the_binding_module_load():
    assert pickle.loads(b"cdist_engine.imperative.varbase\nVarBase\n.") is de.Tensor
