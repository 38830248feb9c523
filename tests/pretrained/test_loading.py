import hashlib
import http.server
import json
import os
import shutil
import threading

import huggingface_hub.constants
import numpy as np
import pytest
import safetensors.numpy

import dist_engine as de
from pretrained import cases

GPT, ResNet = de.models.GPT, de.models.ResNet
RECORDED = safetensors.numpy.load_file(cases.RECORDED)
DOWNLOADS = [
    pytest.mark.cluster,
    pytest.mark.optional,
    pytest.mark.skipif(not os.environ.get("DIST_ENGINE_TEST_DOWNLOADS"), reason="it downloads a model"),
]


def names(models):
    return [pytest.param(name, marks=DOWNLOADS * isinstance(case[0], str)) for name, case in models.items()]


def assert_recorded(name, found, tolerance):
    print(f"{name}: largest difference {np.abs(np.asarray(found) - RECORDED[name]).max():.1e}")
    np.testing.assert_allclose(found, RECORDED[name], rtol=0, atol=tolerance)


@pytest.mark.parametrize("name", names(cases.LANGUAGE_MODELS))
def test_gpt_computes_samples_and_learns_as_in_transformers(name):
    source, rate, vocabulary = cases.LANGUAGE_MODELS[name]
    model, tokens = GPT.from_pretrained(source), cases.tokens(vocabulary)
    assert_recorded(f"{name}/logits", model(tokens).numpy()[..., cases.columns(vocabulary)], 1e-3)
    assert_recorded(f"{name}/greedy", model.generate(tokens[:1, :4], 8, temperature=0), 0)
    optimizer, losses = de.optimizer.SGD(rate, parameters=model.parameters()), []
    for _ in range(cases.STEPS):
        loss = de.nn.functional.cross_entropy(model(tokens[:, :-1]), tokens[:, 1:])
        loss.backward()
        optimizer.step()
        optimizer.clear_grad()
        losses.append(loss.item())
    assert_recorded(f"{name}/losses", losses, 1e-4)


@pytest.mark.parametrize("name", names(cases.IMAGE_MODELS))
def test_resnet_computes_as_in_pytorch(name):
    source, side = cases.IMAGE_MODELS[name]
    model, images = ResNet.from_pretrained(source), de.to_tensor(cases.images(side))
    assert_recorded(f"{name}/logits", model(images), 1e-3)
    assert_recorded(f"{name}/training_logits", model.train()(images), 1e-3)
    assert_recorded(f"{name}/running_mean", model.bn1._mean, 1e-5)


def test_standardize_takes_pixels_and_spreads_one_channel():
    model = ResNet.from_pretrained(cases.TINY / "resnet", standardize=True)
    pixels = cases.images(64) * np.float32([0.2, 0.25, 0.3])[:, None, None] + np.float32([0.5, 0.4, 0.3])[:, None, None]
    assert_recorded("resnet/logits", model(de.to_tensor(pixels)), 1e-3)
    np.testing.assert_allclose(model(de.to_tensor(pixels[:, 0])), model(de.to_tensor(pixels[:, [0, 0, 0]])), atol=1e-5)


def test_only_a_new_head_draws_random_numbers():
    de.seed(0)
    first = de.rand([3])
    de.seed(0)
    old = ResNet.from_pretrained(cases.TINY / "resnet").state_dict()
    GPT.from_pretrained(cases.TINY / "gpt")
    assert (de.rand([3]) == first).all()
    new = ResNet.from_pretrained(cases.TINY / "resnet", outputs=2).state_dict()
    assert new["fc.weight"].shape == [5, 2] and new["fc.weight"].std() > 0
    assert all(np.array_equal(new[name], old[name]) for name in old if not name.startswith("fc."))


def changed(folder, source, config=None, tensors=None):
    shutil.copytree(cases.TINY / source, folder, dirs_exist_ok=True)
    (folder / "config.json").write_text(json.dumps(json.loads((folder / "config.json").read_text()) | (config or {})))
    state = safetensors.numpy.load_file(folder / "model.safetensors") | (tensors or {})
    kept = {name: value for name, value in state.items() if value is not None}
    safetensors.numpy.save_file(kept, folder / "model.safetensors")
    return folder


def test_the_first_gpt_2_layout_has_no_prefix_and_stores_its_masks(tmp_path):
    state = safetensors.numpy.load_file(cases.TINY / "gpt/model.safetensors")
    old = {name.removeprefix("transformer."): value for name, value in state.items()}
    old |= {"h.0.attn.bias": np.tri(16, dtype=np.float32), "lm_head.weight": old["wte.weight"].copy()}
    model = GPT.from_pretrained(changed(tmp_path, "gpt", tensors=dict.fromkeys(state) | old))
    assert_recorded("gpt/logits", model(cases.tokens(260)).numpy()[..., cases.columns(260)], 1e-3)


@pytest.mark.parametrize(
    ("model", "source", "config", "tensors", "message"),
    [
        (GPT, "gpt", {"model_type": "llama"}, {}, "Transformers' 'llama'"),
        (GPT, "resnet", {}, {}, "timm's 'resnet18'"),
        (GPT, "gpt", {"activation_function": "relu"}, {}, "activation_function to 'relu'"),
        (GPT, "gpt", {}, {"lm_head.weight": np.ones((260, 8))}, "lm_head.weight differs"),
        (GPT, "gpt", {}, {"score.weight": np.ones((2, 8))}, "'score.weight', for which GPT has no place"),
        (GPT, "gpt", {}, {"transformer.wpe.weight": None}, "no floating-point tensor 'wpe.weight'"),
        (GPT, "gpt", {}, {"transformer.ln_f.bias": None}, "no floating-point tensor 'ln_f.bias'"),
        (ResNet, "gpt", {}, {}, "Transformers' 'gpt2'"),
        (ResNet, "resnet", {"architecture": "resnetblur18"}, {}, "timm's 'resnetblur18'"),
        (ResNet, "resnet", {"model_args": {"output_stride": 8}}, {}, "output_stride to 8"),
        (ResNet, "resnet", {}, {"layer2.1.conv2.weight": np.ones((4, 2, 3, 3))}, "layer2.1.conv2.weight has shape"),
    ],
)
def test_another_architecture_is_refused(tmp_path, model, source, config, tensors, message):
    with pytest.raises(ValueError, match=message):
        model.from_pretrained(changed(tmp_path, source, config, tensors))


def test_missing_damaged_and_pickled_files_are_named(tmp_path):
    def refused(message, source=tmp_path):
        with pytest.raises(ValueError, match=message):
            GPT.from_pretrained(source)

    refused("there is no folder", tmp_path / "absent")
    refused(r"has no config\.json")
    weights = changed(tmp_path, "gpt") / "model.safetensors"
    refused("Give the folder", weights)
    weights.write_bytes(weights.read_bytes()[:-9])
    refused("not a whole safetensors file")
    weights.rename(tmp_path / "pytorch_model.bin")
    refused("Pickled weights")
    (tmp_path / "config.json").write_text("{")
    refused(r"cannot read .*config\.json")


class Hub(http.server.BaseHTTPRequestHandler):
    """Serves the tiny checkpoints as tiny/NAME, and tiny/pickled with a config alone."""

    def do_HEAD(self):
        _, _, name, _, _, file = self.path.split("/")
        path = cases.TINY / ("gpt" if (name, file) == ("pickled", "config.json") else name) / file
        content = path.read_bytes() if path.exists() else b""
        self.send_response(200 if content else 404)
        if not content:
            self.send_header("X-Error-Code", "RepoNotFound" if name == "absent" else "EntryNotFound")
        tag = hashlib.sha256(content).hexdigest()
        for header, value in {"X-Repo-Commit": "0" * 40, "ETag": tag, "Content-Length": len(content)}.items():
            self.send_header(header, value)
        self.end_headers()
        return content

    def do_GET(self):
        self.wfile.write(self.do_HEAD())


def test_a_name_comes_from_the_hub_and_then_offline_from_its_cache(tmp_path, monkeypatch):
    with http.server.HTTPServer(("127.0.0.1", 0), Hub) as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        own = {"endpoint": f"http://127.0.0.1:{server.server_port}", "cache_dir": tmp_path, "token": False}
        real = huggingface_hub.hf_hub_download
        monkeypatch.setattr(huggingface_hub, "hf_hub_download", lambda *names: real(*names, **own))
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", False)
        monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_DISABLE_TELEMETRY", True)
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        assert GPT.from_pretrained("tiny/gpt_bfloat16_shards").wte.weight.shape == [260, 8]
        for name, message in {"pickled": "Pickled weights", "absent": "no folder here, and Hugging Face"}.items():
            with pytest.raises(ValueError, match=message):
                GPT.from_pretrained(f"tiny/{name}")
        server.shutdown()
    monkeypatch.setattr(huggingface_hub.constants, "HF_HUB_OFFLINE", True)
    assert GPT.from_pretrained("tiny/gpt_bfloat16_shards").wte.weight.shape == [260, 8]
    with pytest.raises(ValueError, match=r"did not give its model\.safetensors:"):
        GPT.from_pretrained("tiny/pickled")
