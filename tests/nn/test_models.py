import numpy as np
import pytest

import dist_engine as de

nn, models = de.nn, de.models


def test_resnet_18_has_the_published_layout():
    model = models.ResNet([3, 224, 224], 1000, [64, 128, 256, 512], 2, "imagenet")
    state = model.state_dict()
    assert sum(parameter.size for parameter in model.parameters()) == 11_689_512
    assert state["conv1.weight"].shape == [64, 3, 7, 7]
    assert state["layer4.0.downsample.0.weight"].shape == [512, 256, 1, 1]
    assert {"bn1.bias", "layer1.1.conv2.weight", "layer3.0.downsample.1.weight", "fc.bias"} <= state.keys()


def test_gpt_computes_gpt_2():
    model, tokens = models.GPT(7, 6, 8, 2, 1).astype("float64"), np.array([3, 1, 6, 1])
    for parameter in model.parameters():
        nn.initializer.Normal(std=0.5)(parameter)
    state = {name: value.numpy() for name, value in model.state_dict().items()}

    def linear(x, name):
        return x @ state[f"h.0.{name}.weight"] + state[f"h.0.{name}.bias"]

    def norm(x, name):
        normal = (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + 1e-5)
        return normal * state[f"{name}.weight"] + state[f"{name}.bias"]

    x = state["wte.weight"][tokens] + state["wpe.weight"][:4]
    query, key, value = (part.reshape(4, 2, 4) for part in np.split(linear(norm(x, "h.0.ln_1"), "attn.c_attn"), 3, 1))
    weights = np.tril(np.exp(np.einsum("qhd,khd->hqk", query, key) / 2))
    mixed = np.einsum("hqk,khd->qhd", weights / weights.sum(2, keepdims=True), value)
    x = x + linear(mixed.reshape(4, 8), "attn.c_proj")
    wide = linear(norm(x, "h.0.ln_2"), "mlp.c_fc")
    x = x + linear(wide / 2 * (1 + np.tanh(np.sqrt(2 / np.pi) * (wide + 0.044715 * wide**3))), "mlp.c_proj")
    np.testing.assert_allclose(model(tokens[None])[0], norm(x, "ln_f") @ state["wte.weight"].T)


def images():
    labels = np.arange(8) % 2
    return models.ResNet([6, 6], 2, [4, 8], 1), de.randn([8, 6, 6]), labels


def text():
    tokens = (np.arange(9) + np.arange(4)[:, None]) % 5
    return models.GPT(5, 8, 16, 2, 1, dropout=0.1), tokens[:, :-1], tokens[:, 1:]


def documents():
    return models.TextClassifier(9, 2, 8), de.LoDTensor.from_sequences([[1, 2], [3], [2, 2, 1], [4, 3]]), [0, 1, 0, 1]


@pytest.mark.parametrize("task", [images, text, documents])
def test_a_model_learns_a_small_task(task):
    de.seed(0)
    model, x, labels = task()
    optimizer, losses = de.optimizer.Adam(0.03, parameters=model.parameters()), []
    for _ in range(30):
        losses.append(nn.functional.cross_entropy(model(x), labels))
        losses[-1].backward()
        optimizer.step()
        optimizer.clear_grad()
    assert losses[-1] < losses[0] / 4
