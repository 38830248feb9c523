"""Bad input names file, line and cause, and writes nothing. Files as people save them read like clean ones."""

import numpy as np
import pytest

import dist_engine as de
from dist_engine.base.errors import InputError
from dist_engine.train.config.loading import read_document, shipped_configs
from dist_engine.train.task.settings import Settings
from runs import write_arrays

GOOD = """\
model:
  type: mlp
  hidden: [4]
data:
  type: arrays
  train: train.npz
optimizer:
  lr: 1e-3
train:
  epochs: 1
"""
BOMB = "".join(f"k{n}: &k{n} [{', '.join([f'*k{n - 1}' if n else '1'] * 9)}]\n" for n in range(12))


@pytest.fixture(autouse=True)
def folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_arrays(tmp_path / "train.npz", 20)
    return tmp_path


def refusal(folder, text, *overrides):
    (folder / "job.yaml").write_bytes(text if isinstance(text, bytes) else text.encode())
    with pytest.raises(InputError) as caught:
        de.Trainer("job.yaml", overrides).fit()
    assert not (folder / "runs").exists()
    return str(caught.value)


def config_of(folder, content, *overrides):
    (folder / "job.yaml").write_bytes(content)
    return Settings.check(read_document("job.yaml", overrides)).config


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("epochs", "epocs", "job.yaml:10: train.epocs: unknown key. Did you mean 'epochs'?"),
        ("optimizer", "optimiser", "job.yaml:7: optimiser: unknown key. Did you mean 'optimizer'?"),
        ("  lr", "lr", "job.yaml:8: lr: unknown key. Did you mean 'optimizer.lr'?"),
        ("hidden", "hiden", "job.yaml:3: model.hiden: unknown key. Did you mean 'hidden'?"),
        ("  train: ", "  trian: ", "job.yaml:6: data.trian: unknown key. Did you mean 'train'?"),
        ("  epochs: 1", "  epochs: 1\n  epochs: 2", "job.yaml:11: train.epochs is given twice, first on line 10"),
        ("1e-3", "-1", "job.yaml:8: optimizer.lr: should be greater than 0, not -1"),
        ("1e-3", ".nan", "job.yaml:8: optimizer.lr: should be a finite number"),
        ("1e-3", "0,001", "job.yaml:8: optimizer.lr: should be a valid number, not '0,001'"),
        ("lr: 1e-3", "momentum: 0.9", "job.yaml:7: optimizer: momentum does not apply to adamw"),
        ("epochs: 1", "epochs: true", "job.yaml:10: train.epochs: should be a number, not True"),
        ("epochs: 1", "epochs: 1.5", "job.yaml:10: train.epochs: should be a valid integer"),
        ("epochs: 1", "batch_size: 4", "job.yaml:9: train: give the length of training as epochs or max_steps"),
        ("epochs: 1", "epochs:1", "job.yaml:9: train: should be a section with keys, not 'epochs:1'"),
        ("[4]", "[4, 0]", "job.yaml:3: model.hidden[1]: should be greater than or equal to 1, not 0"),
        ("[4]", "4", "job.yaml:3: model.hidden: should be a list"),
        ("[4]", "[4", "job.yaml:4: this is not valid YAML"),
        ("  lr", "\tlr", "job.yaml:8: this is not valid YAML: found character '\\t'"),
        ("type: mlp", "type:\xa0mlp", "The text has no-break spaces"),
        ("mlp", "MLP", "job.yaml:2: model.type: 'MLP' is unknown. Did you mean 'mlp'?"),
        ("mlp", "net.py:Net", "job.yaml:2: model.type: there is no file"),
        ("mlp", "no_such.module:Net", "job.yaml:2: model.type: there is no module no_such.module"),
        ("mlp", "cnn", "job.yaml:1: model: a CNN takes samples of [channels, height, width], not [6]"),
        ("train.npz", "lost.npz", "job.yaml:6: data.train: there is no file or folder"),
        ("train.npz", "job.yaml", "it is no HDF5, NetCDF, .npz or .npy file"),
        ("hidden: [4]", "outputs: 2", "job.yaml:6: data.train: the targets do not fit the model: sample"),
        ("hidden: [4]", "input_shape: [5]", "job.yaml:1: model: it does not fit the data: linear(float32[2, 6]"),
        ("mlp", "!!python/object/apply:os.getcwd []", "job.yaml:2: this is not valid YAML"),
        (GOOD, "", "job.yaml:1: a config is `key: value` lines"),
        (GOOD, GOOD + "---\n" + GOOD, "job.yaml:11: this is not valid YAML"),
        (GOOD, BOMB, "job.yaml: a config may hold 20000 values"),
        (GOOD, "a: &a [*a]", "32 levels deep"),
        pytest.param(GOOD, "a: " + "[" * 3000, "32 levels deep", marks=pytest.mark.slow),
        (GOOD, "#" * 300_000, "a config may be 256 KB at most"),
    ],
    ids=lambda value: value[:20],
)
def test_a_bad_config_is_refused_with_its_line(folder, old, new, message):
    assert message in refusal(folder, GOOD.replace(old, new))


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("train.epoch=3", "override 'train.epoch=3': train.epoch: unknown key. Did you mean 'epochs'?"),
        ("train.epochs=0", "override 'train.epochs=0': train.epochs: should be greater than or equal to 1"),
        ("train.epochs", "write it as key.path=value"),
        ("train.epochs.more=1", "train.epochs is a value, and has no keys"),
        ("output=train.npz/run", "override 'output=train.npz/run': output: cannot write to"),
    ],
)
def test_a_bad_override_is_named(folder, override, message):
    assert message in refusal(folder, GOOD, override)


@pytest.mark.parametrize(
    ("arrays", "loss", "message"),
    [
        ({"x": np.ones((3, 2)), "y": [0, -1, 1]}, "null", "sample 1 has label -1"),
        ({"x": np.ones((3, 2)), "y": [0, 0.5, 1]}, "cross_entropy", "sample 1 has label 0.5"),
        ({"x": np.ones((3, 2)), "y": np.eye(3, dtype=int)}, "null", "not one-hot"),
        ({"x": np.ones((3, 2)), "y": [0, 2, 1]}, "binary_cross_entropy", "sample 1 has label 2"),
        ({"x": np.ones((3, 2)), "y": [0, 1]}, "null", "x has 3 samples and y has 2"),
        ({"x": np.ones((0, 2)), "y": []}, "null", "x holds no samples"),
        ({"x": np.array([{}, {}]), "y": [0, 1]}, "null", "allow_pickle=False"),
        ({"images": np.ones((2, 2)), "y": [0, 1]}, "null", "must hold arrays named x and y, and holds ['images', 'y']"),
    ],
)
def test_unusable_data_is_refused(folder, arrays, loss, message):
    np.savez(folder / "train.npz", **arrays)
    error = refusal(folder, GOOD, f"loss={loss}")
    assert error.startswith("job.yaml:6: data.train: ")
    assert message in error


def test_text_that_is_not_utf8_is_named(folder):
    assert "Save it as UTF-8" in refusal(folder, f"# café\n{GOOD}".encode("cp1252"))


@pytest.mark.parametrize(
    "content",
    [
        GOOD.replace("\n", "\r\n").encode("utf-8-sig"),
        GOOD.encode("utf-16"),
        f"---\n# café\n\n{GOOD}schedule:\n...".encode(),
        GOOD.replace("1e-3", "'0.001'").replace("epochs: 1", "epochs: 1.0  ").encode(),
        GOOD.replace("  lr: 1e-3", "  <<: {lr: 1e-3}").encode(),
    ],
)
def test_a_config_as_people_save_it_reads_like_the_clean_one(folder, content):
    assert config_of(folder, content) == config_of(folder, GOOD.encode())


@pytest.mark.parametrize("name", ["no", "2030-01-31", "7"])
def test_numbers_are_numbers_and_names_are_text(folder, name):
    config = config_of(folder, f"name: {name}\n{GOOD}".encode(), "train.time_limit=01:30:00")
    assert (config.name, config.output, config.optimizer.lr) == (name, folder / "runs" / name, 0.001)
    assert config.train.time_limit.total_seconds() == 5400


def test_paths_follow_the_file_and_those_in_overrides_the_working_directory(folder):
    (folder / "project").mkdir()
    (folder / "project" / "job.yaml").write_text(f"output: out\n{GOOD}")
    write_arrays(folder / "project" / "train.npz", 20)
    config = Settings.check(read_document("project/job.yaml", ["data.valid=train.npz"])).config
    assert config.data.arguments["train"] == folder / "project" / "train.npz"
    assert (config.data.arguments["valid"], config.output) == (folder / "train.npz", folder / "out")


def test_a_missing_config_offers_the_nearest():
    with pytest.raises(InputError, match=r"digts: there is no such file or shipped config\. Did you mean 'digits'"):
        read_document("digts")


@pytest.mark.parametrize("name", shipped_configs())
def test_shipped_configs_are_valid(name):
    assert Settings.check(read_document(name)).config.output.name == name
