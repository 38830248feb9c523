"""What is copied to a node, and where output goes. The node is an agent in this process, blind to one folder."""

import asyncio
import json
from pathlib import Path

import pytest

from dist_engine.base.errors import InputError
from dist_engine.train.config.loading import read_document
from dist_engine.train.run import Attempt
from dist_engine.train.task.settings import Settings
from dist_engine_launch.backends.ray import files
from dist_engine_launch.backends.ray.environment import JOB_CONFIG, worker_variables
from dist_engine_launch.backends.ray.node_agent import NodeAgent
from dist_engine_launch.requests import ScriptRequest, TrainRequest
from ray_backend.projects import make_project


class BlindAgent(NodeAgent):
    hidden = None

    async def checksums(self, paths):
        return await super().checksums(
            [Path("/nowhere") if path.is_relative_to(self.hidden) else path for path in paths]
        )

    async def has_folder(self, path):
        return not path.is_relative_to(self.hidden)


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(make_project(tmp_path / "project"))
    return Path.cwd()


@pytest.fixture
def node():
    def blind_to(folder):
        agent.hidden = folder
        return "node7", lambda method, *arguments: asyncio.run(getattr(agent, method)(*arguments))

    agent = BlindAgent()
    yield blind_to
    asyncio.run(agent.close())


def training(*overrides):
    return TrainRequest(Settings.check(read_document("config.yaml", overrides)), Attempt())


def test_nothing_is_copied_to_a_node_that_sees_it(project, node):
    request = training()
    assert files.stage_inputs(request, *node(project / "runs")) == (request, project)


def test_only_what_is_missing_is_copied(project, node, monkeypatch):
    monkeypatch.setattr(files, "PIECE_BYTES", 1000)
    theirs, folder = files.stage_inputs(request := training(), *node(project / "data"))
    original, copy = (each.settings.config.data.arguments["train"] for each in (request, theirs))
    assert copy != original and copy.read_bytes() == original.read_bytes()
    assert folder == project and theirs.settings.config.model.type == f"{project}/model.py:Net"


def test_a_script_takes_its_python_files_and_the_files_that_it_is_given(project, node):
    (project / ".venv").mkdir()
    (project / ".venv" / "large.py").touch()
    (project / "parts" / "__init__.py").touch()
    request = ScriptRequest(Path("model.py"), ["--data=data/train.npz", "config.yaml", "runs", "", "x" * 5000], None)
    theirs, folder = files.stage_inputs(request, *node(project))
    copied = {str(path.relative_to(folder)) for path in folder.rglob("*") if path.is_file()}
    assert copied == {"model.py", "parts/__init__.py", "parts/sizes.py", "data/train.npz", "config.yaml"}
    assert theirs.script == folder / "model.py"
    assert theirs.arguments == [f"--data={folder}/data/train.npz", f"{folder}/config.yaml", *request.arguments[2:]]


def test_a_module_beside_the_config_is_found_in_its_copy(project, node):
    theirs, folder = files.stage_inputs(training("model.type=parts.sizes:Net"), *node(project))
    assert theirs.settings.document.origin(("model", "type")).folder == folder != project
    assert (folder / "parts" / "sizes.py").exists()


def test_too_much_to_copy_names_the_host_and_the_file(project, node, monkeypatch):
    monkeypatch.setattr(files, "COPY_BYTES", 2000)
    with pytest.raises(InputError, match=f"node7 does not see {project}/data/train.npz"):
        files.stage_inputs(training(), *node(project))


def test_relative_output_is_refused_if_rank_0_would_write_it_out_of_sight(project, node, capsys):
    with pytest.raises(InputError, match=r"config.yaml:2: output: .* on node7"):
        files.check_output(training(), *node(project))
    files.check_output(training(), *node(project / "data"))
    assert not capsys.readouterr().err
    files.check_output(training(f"output={project}/runs"), *node(project))
    assert "rank 0 is on node7" in capsys.readouterr().err


@pytest.mark.parametrize(
    ("written", "expected"),
    [("runs/a", "~/dist-engine/runs/a"), ("../a", "~/dist-engine/a"), ("/data/a", "/data/a"), ("~/a", "~/a")],
)
def test_where_a_submitted_job_writes(project, monkeypatch, written, expected):
    monkeypatch.setenv(JOB_CONFIG, json.dumps({"runtime_env": {"working_dir": "gcs://copy.zip"}}))
    files.keep_output(request := training(f"output={written}"))
    assert request.settings.config.output == Path(expected).expanduser()


def test_variables_that_describe_a_host_stay_on_it(monkeypatch):
    for name in ("HOME", "RAY_ADDRESS", "CUDA_VISIBLE_DEVICES", "EXPERIMENT"):
        monkeypatch.setenv(name, "set")
    for on_this_node, expected in ((True, {"HOME", "EXPERIMENT"}), (False, {"EXPERIMENT"})):
        assert {name for name, value in worker_variables(on_this_node).items() if value == "set"} == expected
