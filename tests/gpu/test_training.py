"""The trainer on the GPU ends where it does on the CPU."""

import pytest

import dist_engine as de
from jobs import ENGINE, assert_close_weights, read_json, run
from runs import write_config

pytestmark = pytest.mark.slow

EXACT = "train.dtype=float64"
VARIANTS = {
    "batch_norm": ["model={type: 'model.py:Net'}", "optimizer.clip_norm=0.1", "train.micro_batch_size=5"],
    "regression": ["loss=mse", "model.outputs=1", "data={type: arrays, train: train.npz}", "optimizer.type=momentum"],
    "cnn": ["model={type: cnn, channels: [4]}", "data={type: digits, images: true}", "train={max_steps: 3}"],
    "gpt": ["model={type: gpt, width: 8, context: 16, dropout: 0.1}", "data={type: text, valid_fraction: 0.002}"],
    "sparse": ["model={type: text_classifier, width: 4}", "data={type: sentences, vocabulary: 50}"],
}


@pytest.mark.parametrize("variant", VARIANTS)
def test_a_run_agrees_with_the_cpus_also_when_resumed(device, tmp_path, variant):
    config = write_config(tmp_path, train={"max_steps": 6})
    overrides = [*VARIANTS[variant], EXACT]
    expected = de.Trainer(config, [*overrides, "output=cpu"]).fit()
    de.Trainer(config, overrides).fit(stop_after=1)
    de.Trainer(config, [*overrides, "train.device=gpu"]).fit(stop_after=2)
    trainer = de.Trainer(config, [*overrides, "train.device=gpu"])
    assert trainer.fit()["valid"] == pytest.approx(expected["valid"])
    assert {parameter.place for parameter in trainer.model.parameters()} == {device}
    assert len(trainer.predict())
    assert_close_weights("run", "cpu", 1e-7)


def test_a_gradient_that_is_not_finite_is_noticed(device, tmp_path, monkeypatch):
    monkeypatch.setenv("TROUBLE", "nan 0 2")
    config = write_config(tmp_path, model={"type": "model.py:Net"}, train={"device": "gpu", "on_non_finite": "skip"})
    assert de.Trainer(config).fit()["skipped_steps"] == 1


def test_a_runs_device_is_current_only_while_its_code_runs(device, tmp_path):
    places = []

    class Watcher(de.Callback):
        def after_step(self, run):
            places.append(de.zeros([1]).place.kind)

    config = write_config(tmp_path, train={"max_steps": 1})
    overrides = [[f"train.device={name}", f"output={name}"] for name in ("cpu", "gpu")]
    for trainer in [de.Trainer(config, each, callbacks=[Watcher()]) for each in overrides]:
        trainer.fit()
    assert places == ["cpu", "gpu"]
    assert de.zeros([1]).place.is_cpu_place()


def test_a_model_that_was_moved_by_hand_is_refused(device, tmp_path):
    trainer = de.Trainer(write_config(tmp_path))
    trainer.model.to(device)
    with pytest.raises(ValueError, match=r"choose the device with train\.device"):
        trainer.fit()


def test_reproducible_mode_is_refused(device, tmp_path):
    with pytest.raises(ValueError, match=r"train\.reproducible: a GPU adds in no fixed order"):
        de.Trainer(write_config(tmp_path, train={"device": "gpu", "reproducible": True}))


@pytest.mark.filterwarnings("ignore:this processor has no")
def test_bfloat16_is_refused(device, tmp_path):
    with pytest.raises(ValueError, match=r"train\.precision: bfloat16 is for the CPU"):
        de.Trainer(write_config(tmp_path, train={"device": "gpu", "precision": "bfloat16"}))
    square = de.ones([2, 2]).to(device)
    with pytest.raises(ValueError, match="bfloat16 products are for the CPU"), de.amp.auto_cast():
        square @ square


@pytest.mark.cluster
@pytest.mark.parametrize("options", [["distributed.overlap=true"], ["distributed.shard_optimizer=true"]])
def test_workers_on_the_gpu_agree_with_one_on_the_cpu(device, tmp_path, options):
    sections = {"model": {"type": "model.py:Net"}, "train": {"sync_batch_norm": True}, "optimizer": {"clip_norm": 0.1}}
    config = write_config(tmp_path, **sections)
    de.Trainer(config, [EXACT, "output=cpu"]).fit()
    said = run(ENGINE, "train", config, EXACT, "train.device=gpu", *options, "--workers", 3, cwd=tmp_path)
    assert "computing on the GPU" in said and read_json("run/summary.json")["workers"] == 3
    assert_close_weights("run", "cpu", 1e-7)
