"""Tensors on their way to disk and to other libraries."""

import copy
import pickle

import numpy as np
import pytest
import safetensors.numpy

import dist_engine as de
from autograd.variables import leaf


@pytest.mark.parametrize("dtype", ["float32", "float64", "int64", "uint8", "bool"])
def test_state_dict_is_a_plain_safetensors_file(dtype, tmp_path):
    matrix = de.arange(6).reshape([2, 3]).astype(dtype)
    state = {"strided": matrix.T, "scalar": matrix[0, 1], "empty": matrix[:0]}
    de.save(state, tmp_path / "new" / "state")
    for loaded in (de.load(tmp_path / "new" / "state"), safetensors.numpy.load_file(tmp_path / "new" / "state")):
        for key, value in state.items():
            np.testing.assert_array_equal(np.asarray(loaded[key]), value.numpy(), strict=True)
    assert de.load(tmp_path / "new" / "state")["strided"].zero_().inplace_version == 1


def test_nested_state_comes_back(tmp_path):
    de.save({"model": {"w": leaf(2)}, "epoch": np.int64(3), "best": float("inf"), "log": ("a", leaf())}, tmp_path / "s")
    loaded = de.load(tmp_path / "s")
    assert loaded["model"]["w"].tolist() == leaf(2).tolist() and loaded["model"]["w"].stop_gradient
    assert (loaded["epoch"], loaded["best"], loaded["log"]) == (3, float("inf"), ["a", leaf()])
    de.save(leaf(2), tmp_path / "s")
    assert de.load(tmp_path / "s").tolist() == leaf(2).tolist()


@pytest.mark.parametrize("state", [de.nn.ReLU(), {"a": {1: 2}}, {"a/b": leaf(), "a": {"b": leaf()}}])
def test_what_cannot_be_saved_leaves_the_old_file(state, tmp_path):
    de.save({"old": 1}, tmp_path / "state")
    with pytest.raises((TypeError, ValueError), match="save"):
        de.save(state, tmp_path / "state")
    assert de.load(tmp_path / "state") == {"old": 1} and len(list(tmp_path.iterdir())) == 1


def test_pickles_and_cut_files_are_refused(tmp_path):
    de.save({"w": leaf(9)}, path := tmp_path / "state")
    for content in (path.read_bytes()[:-1], pickle.dumps({"w": 1})):
        path.write_bytes(content)
        with pytest.raises(ValueError, match="not a whole safetensors file"):
            de.load(path)


def test_dlpack_shares_memory_and_numpy_copies():
    x = de.ones([2, 3])
    shared, copies = np.from_dlpack(x.T), [x.numpy(), np.asarray(x)]
    x.zero_()
    assert shared.shape == (3, 2) and not shared.any() and all(array.all() for array in copies)


def test_a_deep_copy_is_a_leaf_of_its_own():
    x = leaf(2)
    twin = copy.deepcopy(x * 2)
    twin.sum().backward()
    assert twin.is_leaf and twin.grad.tolist() == [1, 1] and x.grad is None
