"""`de.distributed.spawn`. Its callers are processes of their own, so that each job has a deadline."""

import json
import signal
import sys
import threading
from pathlib import Path

import pytest

import dist_engine as de
from dist_engine.distributed import calls
from jobs import Job, run, wait_for
from ray_backend.cluster import can_mount

SCRIPT = Path(__file__).with_name("spawning.py")


def caller(scenario, folder, **options):
    (folder / "tmp").mkdir()
    return Job(sys.executable, SCRIPT, scenario, json.dumps(options), cwd=folder, env={"TMPDIR": str(folder / "tmp")})


def leftovers(folder):
    return list(folder.glob("tmp/dist-engine-*"))


@pytest.fixture
def options(backend):
    return {name.removeprefix("--"): value for name, value in zip(backend[::2], backend[1::2], strict=True)}


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"function": 3}, "takes a function"),
        ({"args": de.ones([2])}, "args as a tuple"),
        ({"nprocs": 0}, "nprocs"),
        ({"nprocs": 1.5}, "nprocs"),
        ({"backend": "nccl"}, "'mpi' or 'ray', not 'nccl'"),
        ({"address": "auto"}, "backend='ray'"),
        ({"timeout": 0}, "positive timeout"),
        ({"join": False}, "join=False"),
        ({"daemon": True}, "daemon=True"),
        ({"gpus": "0,1"}, "gpus='0,1'"),
        ({"args": (1, {"lock": threading.Lock()})}, r"cannot send args\[1\]\['lock'\] to the workers"),
    ],
)
def test_bad_arguments_are_refused_before_anything_starts(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        de.distributed.spawn(**{"function": print, **arguments})


def test_what_the_function_uses_is_named_if_it_cannot_be_sent():
    model = de.nn.Linear(1, 1)
    model.guard = threading.Lock()

    def train():
        return model

    with pytest.raises(TypeError, match=r"cannot send train's variable model\.guard to"):
        de.distributed.spawn(train)
    with pytest.raises(TypeError, match=r"cannot send back result\[0\]\.guard"):
        calls.ReceivedCall().dumps([model])


def test_a_rank_of_an_outside_launcher_cannot_spawn(monkeypatch):
    monkeypatch.setenv("PMI_SIZE", "2")
    with pytest.raises(RuntimeError, match="worker of one already"):
        de.distributed.spawn(print)


def test_a_result_leaves_the_callers_class_as_it_is(tmp_path):
    class Own:
        def method(self):
            pass

    sent, received = calls.SentCall(Own, (), tmp_path), calls.ReceivedCall()
    (tmp_path / "result.0").write_bytes(received.dumps(received.make((tmp_path / calls.CALL).read_bytes())))
    method = Own.method
    assert type(sent.load(calls.RESULT, 0)) is Own and Own.method is method


@pytest.mark.processes
def test_results_then_an_exception_reach_a_caller_that_is_left_as_it_was(tmp_path):
    with caller("twice", tmp_path) as job:
        job.finish()
    assert not leftovers(tmp_path)


@pytest.mark.cluster
def test_on_a_private_ray(quiet_ray, tmp_path):
    with caller("twice", tmp_path, backend="ray") as job:
        job.finish()


@pytest.mark.cluster
@pytest.mark.skipif(not can_mount(), reason="hiding a folder from a node needs root")
def test_on_a_node_that_does_not_see_the_callers_folder(ray_cluster, tmp_path):
    with (
        ray_cluster.second_node(cpus=1, hidden=tmp_path),
        caller("across_nodes", tmp_path, nprocs=5, backend="ray", address=ray_cluster.address) as job,
    ):
        assert "5 workers on 2 hosts" in job.finish()


@pytest.mark.cluster
@pytest.mark.parametrize("scenario", ["crash", "stall"])
def test_a_failure_names_its_rank(scenario, options, tmp_path):
    with caller(scenario, tmp_path, **options) as job:
        assert "restart" not in job.finish()


@pytest.mark.cluster
def test_exits_and_exceptions_that_cannot_be_rebuilt_name_their_rank(tmp_path):
    with caller("odd_endings", tmp_path) as job:
        job.finish()


@pytest.mark.cluster
@pytest.mark.parametrize("ending", ["interrupted", "stubborn", "killed"])
def test_the_job_ends_with_its_caller(ending, options, tmp_path):
    with caller(ending.replace("killed", "stubborn"), tmp_path, **options) as job:
        wait_for(lambda: len(list(tmp_path.glob("waiting.*"))) == 2, "the workers")
        job.process.send_signal(signal.SIGKILL if ending == "killed" else signal.SIGINT)
        if ending == "stubborn":
            wait_for((tmp_path / "ignored").exists, "the first Ctrl-C to arrive")
            job.process.send_signal(signal.SIGINT)
        printed = job.finish(-signal.SIGKILL if ending == "killed" else 0)
    assert "Traceback" not in printed
    assert len(list(tmp_path.glob("tidied.*"))) == 2 * (ending == "interrupted"), printed
    assert not leftovers(tmp_path)


@pytest.mark.cluster
def test_a_function_that_has_only_just_begun_may_tidy_up_too(options, tmp_path):
    with caller("interrupted_at_once", tmp_path, **options) as job:
        assert "Traceback" not in job.finish()
    assert len(list(tmp_path.glob("tidied.*"))) == 2


@pytest.mark.cluster
def test_workers_import_from_the_callers_path_and_a_module_that_spawns_does_not_multiply(tmp_path):
    (tmp_path / "lib").mkdir()
    (tmp_path / "lib" / "calm.py").write_text("def answer():\n    return 42\n")
    eager = "import dist_engine as de\ndef nothing():\n    pass\nde.distributed.spawn(nothing, nprocs=2, timeout=60)\n"
    (tmp_path / "lib" / "eager.py").write_text(eager)
    program = (
        "import sys; sys.path.append('lib'); import calm, dist_engine as de; "
        "print(set(de.distributed.spawn(calm.answer, nprocs=-1, backend='gloo', join=True, timeout=60))); import eager"
    )
    printed = run(sys.executable, "-c", program, cwd=tmp_path, status=1)
    assert "{42}" in printed and "RuntimeError: spawn starts a job" in printed
