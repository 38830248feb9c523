"""A run and the user's files that it refers to."""

import shutil

import pytest

import dist_engine as de
from dist_engine.base.errors import InputError
from dist_engine.comm.job.world import world
from dist_engine.inference import prediction, scoring
from dist_engine.inference.saved_run import SavedRun
from runs import write_config


@pytest.fixture
def project(tmp_path):
    (folder := tmp_path / "project").mkdir()
    de.Trainer(write_config(folder, model={"type": "model.py:Net"})).fit()
    return folder


def test_a_renamed_project_keeps_working(project, capsys):
    scores = scoring.evaluate(SavedRun(project / "run"), None, [], world())
    renamed = project.rename(project.with_name("renamed"))
    assert scoring.evaluate(SavedRun(renamed / "run"), None, [], world()) == scores
    assert "warning" not in capsys.readouterr().err


def test_a_run_that_has_moved_alone_uses_the_original_files_or_names_them(project, tmp_path):
    shutil.move(project / "run", tmp_path / "elsewhere")
    assert SavedRun(tmp_path / "elsewhere").config.model.type == f"{project}/model.py:Net"
    (project / "model.py").unlink()
    with pytest.raises(InputError, match=r"config.yaml:\d+: model.type: there is no file .*model.py. If it has moved"):
        SavedRun(tmp_path / "elsewhere").model  # noqa: B018 (it loads on first use)


def test_an_edited_model_file_is_pointed_out(project, capsys):
    with (project / "model.py").open("a") as file:
        file.write("de.nn.ReLU\n")
    SavedRun(project / "run")
    de.Trainer(project / "config.yaml", ["train.epochs=4"]).fit()
    assert capsys.readouterr().err.count("model.py has changed since this run was trained") == 2


def test_predictions_never_replace_the_training_data(tmp_path):
    rows = "".join(f"{number},{'ab'[number % 2]}\n" for number in range(20))
    for name in ("train.csv", "new.csv"):
        (tmp_path / name).write_text(f"x,kind\n{rows}")
    data = {"type": "table", "train": tmp_path / "train.csv", "target": "kind"}
    de.Trainer({"output": tmp_path / "run", "model": {"type": "mlp"}, "data": data, "train": {"epochs": 1}}).fit()
    with pytest.raises(InputError, match="the run's own data"):
        prediction.predict(SavedRun(tmp_path / "run"), tmp_path / "new.csv", tmp_path / "train.csv", [], world())


@pytest.mark.parametrize(
    ("body", "cause"), [("output - y", "as broadcasting"), ("output.mean()", "a row for each sample")]
)
def test_a_loss_of_the_wrong_shape_is_blamed_on_its_own_line(tmp_path, body, cause):
    (tmp_path / "loss.py").write_text(f"def loss(output, y): return {body}")
    with pytest.raises(InputError, match=rf"config.yaml:7: loss: .*{cause}"):
        de.Trainer(write_config(tmp_path, loss="loss.py:loss", model={"outputs": 1}))
