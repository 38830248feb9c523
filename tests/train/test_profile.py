"""`--profile` and `de.profile`."""

import re
import time

import pytest

import dist_engine as de
from dist_engine_ops.core import timeline
from jobs import ENGINE, read_json, run
from runs import results_of, write_config
from tiers import ray_in_cluster_tier

SCRIPT = """
import time
import dist_engine as de
model = de.DataParallel(de.nn.Linear(3, 2))
de.distributed.barrier()
time.sleep(0.5 * de.distributed.get_rank())
model(de.ones([4, 3])).sum().backward()
"""


def spans(path):
    return [event for event in read_json(path)["traceEvents"] if event["ph"] == "X"]


def row(output, label):
    return re.search(rf"^{re.escape(label)}  +(.*)$", output, re.MULTILINE)[1].split()


def test_a_block_is_profiled_by_operator(tmp_path, capsys):
    layer = de.nn.Linear(3, 2)
    optimizer = de.optimizer.SGD(parameters=layer.parameters())
    with de.profile(tmp_path / "trace.json"):
        for _ in range(3):
            layer(de.ones([4, 3])).tanh().sum().backward()
            optimizer.step()
    layer(de.ones([4, 3]))
    output, names = capsys.readouterr().out, [span["name"] for span in spans(tmp_path / "trace.json")]
    assert [names.count(name) for name in ("linear", "tanh backward", "optimizer")] == [3, 3, 3]
    assert (row(output, "linear")[0], len(row(output, "linear")), row(output, "(optimizer)")[0]) == ("3", 5, "3")
    assert sum(map(float, re.findall(r"([\d.]+)%", output))) == pytest.approx(100, abs=0.5)


def test_a_total_leaves_out_the_spans_inside_it_and_outlasts_the_room_for_spans(monkeypatch):
    monkeypatch.setattr(time, "perf_counter", iter([0, 1, 2, 4, 5, 8, 10]).__next__)
    monkeypatch.setattr(timeline, "current", recorded := timeline.Timeline(room=2))
    timeline.timed("outer", "a", lambda: [timeline.timed("inner", "b", int) for _ in range(2)])
    monkeypatch.undo()
    totals = {name: (total.calls, total.seconds) for (_, name), total in recorded.totals.items()}
    assert (totals, len(recorded.spans)) == ({"a": (1, 4), "b": (2, 5)}, 2)


def test_profiles_do_not_nest_and_an_error_ends_one(tmp_path):
    with pytest.raises(RuntimeError, match="already being taken"), de.profile(tmp_path / "a"), de.profile():
        pass
    assert timeline.current is None
    assert not list(tmp_path.iterdir())


def test_a_trace_that_cannot_be_written_still_leaves_the_table(tmp_path, capsys):
    with de.profile(tmp_path / "missing/trace.json"):
        de.ones([2]).exp()
    output = capsys.readouterr().out
    assert row(output, "exp")[0] == "1"
    assert "cannot write the timeline" in output


@ray_in_cluster_tier
def test_a_scripts_profile_shows_who_waited_for_whom(tmp_path, backend):
    (tmp_path / "script.py").write_text(SCRIPT)
    output = run(ENGINE, "run", "--workers", 2, *backend, "--profile", "script.py", cwd=tmp_path)
    found = spans(tmp_path / "profile.json")
    for rank in (0, 1):
        assert {"forward", "backward", "communication"} <= {span["cat"] for span in found if span["pid"] == rank}
    assert "waiting" in {span["cat"] for span in found if span["pid"] == 0}
    assert len(row(output, "0")) == len(row(output, "1")) == 5


LATE_ENDING = """
import time
import dist_engine as de
from mpi4py import MPI
de.ones([2]).exp()
time.sleep(5 * (de.distributed.get_rank() == 0))
MPI.Finalize()
"""


@pytest.mark.cluster
def test_a_profiled_scripts_ranks_may_end_far_apart_and_finalise_mpi(tmp_path):
    (tmp_path / "script.py").write_text(LATE_ENDING)
    output = run(ENGINE, "run", "--workers", 2, "--timeout", 2, "--profile", "script.py", cwd=tmp_path)
    assert row(output, "exp")[0] == "1"
    assert {span["pid"] for span in spans(tmp_path / "profile.json")} == {0, 1}


@pytest.mark.processes
def test_training_is_profiled_after_a_warm_up_and_gives_the_same_result(tmp_path):
    config = write_config(tmp_path, train={"reproducible": True, "micro_batch_size": 4})
    output = run(ENGINE, "train", config, "--workers", 2, "--profile", cwd=tmp_path)
    steps = read_json(tmp_path / "run/summary.json")["steps"] - 3
    assert f"over {steps} steps" in output
    names = [span["name"] for span in spans(tmp_path / "run/profile.json")]
    assert names.count("optimizer") == 2 * steps
    assert "data" in names
    de.Trainer(config, [f"output={tmp_path}/plain"]).fit()
    assert results_of(tmp_path / "run") == results_of(tmp_path / "plain")


@pytest.mark.parametrize(("steps", "stop_after", "profiled"), [(2, None, 2), (60, None, 50), (60, 10, 7), (60, 3, 3)])
def test_a_run_of_any_length_has_a_profile(tmp_path, capsys, steps, stop_after, profiled):
    overrides = ["train.epochs=null", f"train.max_steps={steps}", f"output={tmp_path}/run"]
    de.Trainer(write_config(tmp_path), overrides).fit(profile=True, stop_after=stop_after)
    assert re.findall(r"over (\d+) steps", capsys.readouterr().out) == [str(profiled)]
