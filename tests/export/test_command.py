import json

import numpy as np
import pytest

import dist_engine as de
import jobs
from dist_engine.base.errors import InputError
from dist_engine.comm.job.world import world
from dist_engine.inference import prediction
from dist_engine.inference.export import export_run
from dist_engine.inference.new_data import read_split
from dist_engine.inference.saved_run import SavedRun
from dist_engine_ops.core.registry import REGISTRY
from export.running import run, session_of

OWN = """
import dist_engine as de
from dist_engine_ops.core.registry import operator

def users_doubling(x):
    return 2 * x

class Net(de.nn.Layer):
    def __init__(self, outputs, trouble=None):
        self.recurrent, self.head, self.trouble = de.nn.GRU(8, 4), de.nn.Linear(4, outputs), trouble
        self.double = trouble == "operator" and operator(differentiable=False)(users_doubling)

    def forward(self, x):
        x = self.double(x) if self.double else x + de.rand([1]) if self.trouble else x
        return self.head(self.recurrent(x)[0][:, -1])
"""
IMAGES = {"type": "arrays", "train": "images.npz"}
RUNS = {
    "mlp": ({"type": "mlp", "dropout": 0.1}, IMAGES, "images.npz"),
    "cnn": ({"type": "cnn", "channels": [4, 8]}, IMAGES, "images.npz"),
    "resnet": (
        {"type": "resnet", "channels": [4, 8], "stem": "imagenet", "mean": [0.5], "std": [2]},
        IMAGES,
        "images.npz",
    ),
    "gpt": ({"type": "gpt", "context": 8, "width": 16}, {"type": "arrays", "train": "tokens.npz"}, "tokens.npz"),
    "text_classifier": ({"type": "text_classifier"}, {"type": "sentences", "train": "lines.tsv"}, "lines.tsv"),
    "own": ({"type": "own.py:Net"}, IMAGES, "images.npz"),
}


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    generator = np.random.default_rng(0)
    np.savez("images.npz", x=generator.random((19, 8, 8)), y=np.arange(19) % 3)
    np.savez("tokens.npz", x=generator.integers(30, size=(19, 8)), y=generator.integers(30, size=(19, 8)))
    (tmp_path / "lines.tsv").write_text("".join(f"{'ab'[n % 2]}\t{'word ' * (n % 5)}{n}\n" for n in range(19)))
    (tmp_path / "own.py").write_text(OWN)


def trained(model, data, **train):
    config = {"output": "run", "model": model, "data": data, "optimizer": {"lr": 0.01}}
    de.Trainer({**config, "train": {"max_steps": 5, **train}}).fit()
    return SavedRun("run")


@pytest.mark.slow
@pytest.mark.parametrize(("name", "dtype"), [*((name, "float32") for name in RUNS), ("resnet", "float64")])
def test_both_formats_agree_with_predict(name, dtype, tmp_path):
    model, data, file = RUNS[name]
    saved = trained(model, data, dtype=dtype)
    prediction.predict(saved, tmp_path / file, tmp_path / "expected.npy", [], world())
    x = saved.as_input(read_split(saved, saved.source, tmp_path / file, False, world()).batch(np.arange(19))[0])
    export_run(saved, tmp_path / "model.onnx")
    export_run(saved, tmp_path / "model.json")
    (found,), expected = run(session_of("model.onnx"), x), np.load("expected.npy")
    print(f"{name}, {dtype}: largest difference {np.abs(found - expected).max():.1e}")
    np.testing.assert_allclose(found, expected, rtol=0, atol=1e-4)
    np.testing.assert_allclose(de.program.load("model.json")(x), expected, rtol=0, atol=1e-5)


@pytest.mark.processes
def test_the_command_stores_the_class_names(tmp_path):
    trained(*RUNS["text_classifier"][:2])
    assert "gives float32[batch, 2]" in jobs.run(jobs.ENGINE, "export", "run", "--output", "new/M.ONNX", cwd=tmp_path)
    metadata = session_of("new/M.ONNX").get_modelmeta().custom_metadata_map
    assert json.loads(metadata["dist_engine.encoding"])["classes"] == ["a", "b"]


@pytest.mark.processes
def test_an_operator_without_an_onnx_form_is_named(tmp_path, request):
    request.addfinalizer(lambda: REGISTRY.pop("users_doubling"))
    trained({"type": "own.py:Net", "trouble": "operator"}, IMAGES)
    output = jobs.run(jobs.ENGINE, "export", "run", "--output", "new/model.onnx", cwd=tmp_path, status=2)
    assert "users_doubling" in output and "Traceback" not in output and not (tmp_path / "new").exists()


def test_what_cannot_be_written_is_refused(tmp_path):
    saved = trained({"type": "own.py:Net", "trouble": "noise"}, IMAGES)
    for name, message in {"m.pt": "must end in", "run/model.json": "of the run itself", "m.onnx": "random"}.items():
        with pytest.raises(InputError, match=message):
            export_run(saved, tmp_path / name)
