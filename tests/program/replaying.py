"""Comparing a function with its program."""

import numpy as np

import dist_engine as de
from dist_engine import program as programs
from dist_engine.imperative.nesting import tensors_in


def floats(*shape):
    return lambda batch: de.to_tensor(np.random.default_rng(batch).normal(size=(batch, *shape)), "float32")


def tokens(time, vocabulary):
    return lambda batch: de.to_tensor(np.random.default_rng(batch).integers(vocabulary, size=(batch, time)))


def saved_and_loaded(program, folder):
    program.save(folder / "program.json")
    return programs.load(folder / "program.json")


def assert_replays(function, makers, folder, batches=(1, 4, 7, 40), example=4):
    program = saved_and_loaded(programs.record(function, *(make(example) for make in makers)), folder)
    for batch in batches:
        found = tensors_in(program(*(make(batch) for make in makers)))
        expected = tensors_in(function(*(make(batch) for make in makers)))
        assert expected
        for got, wanted in zip(found, expected, strict=True):
            np.testing.assert_allclose(got.numpy(), wanted.numpy(), rtol=1e-4, atol=1e-5, strict=True)
    return program
