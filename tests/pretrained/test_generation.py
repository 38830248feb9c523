import numpy as np
import pytest

import dist_engine as de
from dist_engine.models.generation import TokenSampler
from dist_engine.models.gpt import CachedGPT
from pretrained import cases

TEXT = np.random.default_rng(0).integers(260, size=(2, 40))


@pytest.fixture
def model():
    return de.models.GPT.from_pretrained(cases.TINY / "gpt", dropout=0.5)


@pytest.mark.parametrize(("context", "prompt"), [(16, 1), (16, 5), (16, 20), (3, 2), (1, 1)])
def test_the_cache_gives_the_logits_of_a_whole_forward_pass(model, context, prompt):
    predict, seen = CachedGPT(model, context), min(prompt, context)
    for end in range(prompt, TEXT.shape[1]):
        expected = model(TEXT[:, end - seen : end]).numpy()[:, -1]
        np.testing.assert_allclose(predict(TEXT[:, :end]), expected, atol=1e-5)
        seen = seen + 1 if seen < context else context - context // 4


def test_each_token_goes_through_the_model_once(model):
    lengths = []
    model.h[0].register_forward_pre_hook(lambda layer, inputs: lengths.append(inputs[0].shape[1]))
    model.generate(TEXT[:, :5], 4)
    assert lengths == [5, 1, 1, 1]


def test_generate_is_seeded_and_uses_no_dropout(model):
    first = model.generate(TEXT[:, :3], 30, seed=1)
    assert first.shape == [2, 33] and np.array_equal(first[:, :3], TEXT[:, :3])
    assert np.array_equal(model.train().generate(TEXT[:, :3], 30, seed=1), first)
    assert all(layer.training for layer in model.sublayers())
    assert not np.array_equal(model.generate(TEXT[:, :3], 30, seed=2), first)
    assert np.array_equal(model.generate(TEXT[:, :3], 30, top_k=1), model.generate(TEXT[:, :3], 30, temperature=0))


@pytest.mark.parametrize(
    ("temperature", "top_k", "weights"), [(1, None, [1, 4, 2]), (0.5, 9, [1, 16, 4]), (1, 2, [0, 4, 2])]
)
def test_tokens_are_drawn_from_the_softmax(temperature, top_k, weights):
    drawn = TokenSampler(temperature, top_k, 0)(np.tile(np.log([1, 4, 2]), (40_000, 1)))
    np.testing.assert_allclose(np.bincount(drawn) / len(drawn), np.divide(weights, sum(weights)), atol=0.01)


@pytest.mark.parametrize(
    "change", [{"tokens": [1, 2]}, {"tokens": [[0.5]]}, {"length": -1}, {"temperature": float("nan")}, {"top_k": 0}]
)
def test_bad_arguments_are_refused(model, change):
    with pytest.raises(ValueError, match=next(iter(change)).replace("tokens", "ids")):
        model.generate(**{"tokens": [[1]], "length": 2} | change)
