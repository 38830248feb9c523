import shutil

import numpy as np
import PIL.Image
import pytest

import dist_engine as de
import jobs
from dist_engine.inference.saved_run import SavedRun
from pretrained import cases

RESNET = """
output: run
model: {type: resnet, pretrained: weights, freeze: [conv1, bn1, "layer[12]", "*.downsample.1"]}
data: {type: arrays, train: data.npz, valid_fraction: 0.25}
train: {max_steps: 4, batch_size: 8}
"""
GPT = f"""
output: run
model: {{type: gpt, pretrained: '{cases.TINY / "gpt"}'}}
data: {{type: arrays, train: tokens.npz}}
train: {{max_steps: 2}}
"""
OWN = """
import dist_engine as de

def net(pretrained, outputs):
    return de.models.ResNet.from_pretrained(pretrained, outputs=outputs, standardize=True).train()
"""


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    shutil.copytree(cases.TINY / "resnet", "weights")
    np.savez("data.npz", x=np.random.default_rng(0).random((32, 40, 40), np.float32), y=np.arange(32) % 3)
    np.savez("tokens.npz", x=cases.tokens(260)[:, :-1], y=cases.tokens(260)[:, 1:])
    np.savez("more_tokens.npz", x=[[1, 300]] * 2, y=[[300, 2]] * 2)
    (tmp_path / "resnet.yaml").write_text(RESNET)
    (tmp_path / "gpt.yaml").write_text(GPT)


@pytest.mark.cluster
def test_two_workers_fine_tune_resume_and_leave_frozen_layers_alone(tmp_path):
    command = jobs.ENGINE, "train", "resnet.yaml", "--workers", 2
    jobs.run(*command, "--stop-after", 2, cwd=tmp_path, status=75)
    assert "resuming from step 2" in jobs.run(*command, cwd=tmp_path)
    before = de.models.ResNet.from_pretrained("weights", outputs=3, standardize=True)
    shutil.rmtree("weights")
    after = SavedRun("run").model
    for name, value in after.state_dict().items():
        frozen = name.startswith(("conv1", "bn1", "layer1", "layer2")) or ".downsample.1" in name
        assert np.array_equal(value, before.state_dict()[name]) == frozen, name
    before.set_state_dict(after.state_dict())
    pixels = de.rand([2, 40, 40])
    np.testing.assert_array_equal(after(pixels), before(pixels))


def test_a_run_continues_from_its_own_config_with_a_shorter_context():
    de.Trainer("gpt.yaml", ["model.context=11", "model.freeze=[wpe]"]).fit()
    assert de.Trainer("run/config.yaml", ["train.max_steps=3"]).fit()["resumed_from"] == 2
    published = de.models.GPT.from_pretrained(cases.TINY / "gpt")
    np.testing.assert_array_equal(SavedRun("run").model.wpe.weight, published.wpe.weight[:11])


def test_a_users_model_gets_pretrained_and_can_be_frozen(tmp_path):
    (tmp_path / "own.py").write_text(OWN)
    model = de.Trainer("resnet.yaml", ["model.type=own.py:net", "model.freeze=['*conv*', '*bn*', '*down*']"]).model
    assert [name for name, each in model.named_parameters() if each.trainable] == ["fc.weight", "fc.bias"]


@pytest.mark.parametrize(
    ("config", "override", "message"),
    [
        ("resnet.yaml", "model.freeze=[fc, layr1]", r"freeze\[1\]: 'layr1' matches nothing. Did you mean 'layer1'"),
        ("resnet.yaml", "model.freeze=['*']", "nothing to train"),
        ("resnet.yaml", "model.channels=[4]", "model.channels: the pretrained weights decide this"),
        ("resnet.yaml", "model.type=cnn", "resnet.yaml:3: model.pretrained: .* not for cnn"),
        ("resnet.yaml", "model.type=gpt", "resnet.yaml:3: model.pretrained: .*timm's 'resnet18'"),
        ("resnet.yaml", "model.pretrained=./absent", "there is no folder"),
        ("gpt.yaml", "model.context=17", "it has 16 positions"),
        ("gpt.yaml", "data.train=more_tokens.npz", "it knows 260 tokens and the data has 301"),
    ],
)
def test_a_bad_config_is_refused_with_its_cause(config, override, message):
    with pytest.raises(ValueError, match=message):
        de.Trainer(config, [override])


@pytest.mark.parametrize("channels", [1, 3])
def test_images_reach_the_weights_standardised_once_and_as_published(channels, tmp_path):
    pixels = np.random.default_rng(0).integers(256, size=(4, 32, 32, 1), dtype=np.uint8).repeat(3, 3)
    pixels[..., 1] //= channels
    for number, image in enumerate(pixels):
        (tmp_path / f"photos/{number // 2}").mkdir(parents=True, exist_ok=True)
        PIL.Image.fromarray(image).save(f"photos/{number // 2}/{number}.png")
    data = f"data={{type: images, train: photos, valid: photos, resize: 32, channels: {channels}}}"
    found = de.Trainer("resnet.yaml", [data, "model.outputs=6"]).predict()
    model = de.models.ResNet.from_pretrained("weights", standardize=True)
    np.testing.assert_allclose(found, model(de.to_tensor(pixels.transpose(0, 3, 1, 2) / np.float32(255))), atol=1e-4)
