"""Trouble with standard output and error costs messages, and nothing else."""

import os
import signal
import subprocess
import time

import pytest

from dist_engine.base.progress import WorkerStatus
from dist_engine_launch.lookout import Heartbeat
from dist_engine_launch.records import RecordFilter, RecordWriter
from jobs import ENGINE, Job, metrics_of, read_json, wait_for
from launch.scenarios import TRAIN, finish, write_project

TALKATIVE = "print('x' * 200_000); print('y' * 200_000, file=sys.stderr)"
IN_PYTHON = "python -c \"import dist_engine as de; de.Trainer('config.yaml').fit()\""


@pytest.mark.parametrize(
    "command",
    [
        pytest.param(f"{TRAIN} --workers 2 2>&1 | head -c 1", marks=pytest.mark.processes, id="closed pipe"),
        pytest.param(f"{IN_PYTHON} &> /dev/full", marks=pytest.mark.processes, id="full disk"),
        pytest.param(f"{TRAIN} --workers 2 &> /dev/full", marks=pytest.mark.cluster, id="full disk and workers"),
        pytest.param(f"{TRAIN} --workers 2 <&- >&- 2>&-", marks=pytest.mark.cluster, id="no descriptors"),
        pytest.param(f"{TRAIN} --workers 2 < /dev/zero", marks=pytest.mark.cluster, id="unread input"),
        pytest.param(f"mkfifo f; {TRAIN} --workers 2 1<> f 2>&1", marks=pytest.mark.cluster, id="no reader"),
    ],
)
def test_the_run_finishes(tmp_path, command):
    write_project(tmp_path, stepping=TALKATIVE, timeout=6)
    finish(tmp_path, f"set -o pipefail; {command}", 0)
    assert read_json(tmp_path / "run/summary.json")["status"] == "finished"


@pytest.mark.cluster
def test_a_slow_reader_gets_everything_and_a_loss_is_told(tmp_path):
    (tmp_path / "script.py").write_text("print('x' * 999_999)")
    assert finish(tmp_path, "dist-engine run script.py | { sleep 3; wc -c; }", 0) == "1000000\n"
    assert "stdout is being lost (No space left" in finish(tmp_path, "dist-engine run script.py > /dev/full", 0)


@pytest.mark.cluster
@pytest.mark.parametrize("workers", [1, 2])
def test_a_run_outlives_its_terminal(tmp_path, workers):
    config = write_project(tmp_path, evaluating=TALKATIVE.replace("200_000", "9"))
    near, far = os.openpty()
    command = [ENGINE, "train", config, "train.epochs=1000000", "--workers", str(workers)]
    without_nohup = ["env", "--default-signal=HUP"]  # The tests themselves may run under nohup, which is inherited.
    with subprocess.Popen([*without_nohup, *command], cwd=tmp_path, stdin=far, stdout=far, stderr=far) as process:
        try:
            os.close(far)
            wait_for(lambda: metrics_of(tmp_path / "run"), "the first steps")
            os.close(near)
            lines = len(metrics_of(tmp_path / "run"))
            wait_for(lambda: len(metrics_of(tmp_path / "run")) > lines + 100, "more steps")
            process.send_signal(signal.SIGHUP)
            assert process.wait(60) == 75
        finally:
            process.kill()
    assert read_json(tmp_path / "run/summary.json")["status"] == "stopped"


@pytest.mark.cluster
@pytest.mark.parametrize("workers", [1, 2])
def test_under_nohup_a_run_goes_on_after_sighup(tmp_path, workers):
    command = [ENGINE, "train", write_project(tmp_path), "train.epochs=1000000", "--workers", str(workers)]
    with Job("setsid", "nohup", *command, cwd=tmp_path) as job:
        wait_for(lambda: metrics_of(tmp_path / "run"), "the first steps")
        os.killpg(job.process.pid, signal.SIGHUP)  # As a shell does to each job when its terminal closes.
        time.sleep(3)  # Long enough to save and stop.
        lines = len(metrics_of(tmp_path / "run"))
        wait_for(lambda: len(metrics_of(tmp_path / "run")) > lines + 100, "more steps", 60)


@pytest.mark.cluster
def test_what_is_typed_goes_to_rank_0_in_the_foreground_and_to_the_shell_otherwise(tmp_path):
    script = "import dist_engine as de, pathlib\nif de.distributed.get_rank() == 0:\n"
    (tmp_path / "script.py").write_text(f"{script}    open('ready', 'w')\n    pathlib.Path(input()).touch()")
    near, far = os.openpty()
    with Job(
        "setsid", "--wait", "sh", "-c", 'exec bash --norc -i <> "$0" >&0 2>&0', os.ttyname(far), cwd=tmp_path
    ) as job:
        for typed, made in [
            (f"{ENGINE} run --workers 2 script.py &", "ready"),
            *((f"sleep 0.2; touch shell-{number}", f"shell-{number}") for number in range(5)),
            ("touch resumed; fg", "resumed"),
            ("worker", "worker"),
        ]:
            os.write(near, f"{typed}\n".encode())
            wait_for((tmp_path / made).exists, made, 60)
        wait_for(lambda: len(job.live_processes()) <= 2, "the command to end")
    os.close(near)
    os.close(far)


@pytest.mark.cluster
def test_labels_that_mpirun_adds_go_with_the_records(tmp_path):
    (tmp_path / "script.py").write_text("import time; time.sleep(3); print('done')")
    command = "DIST_ENGINE_MPIRUN='mpirun -prepend-rank' dist-engine run --workers 2 script.py"
    assert sorted(finish(tmp_path, command, 0).splitlines()[1:]) == ["[0] done", "[1] done"]


@pytest.mark.parametrize("size", [1, 7, 10_000])
def test_records_are_taken_out_of_output_however_it_is_cut(size):
    reader, writer = os.pipe()
    for rank, text in enumerate([b"a line\n", b"no newline \x1e \xff", b"\x1edist"]):
        RecordWriter(writer).send(Heartbeat(rank, "host]\n", 7, WorkerStatus(saved_step=rank * 5), rank or None))
        os.write(writer, text)
    os.close(writer)
    records, output, heard = RecordFilter(), b"", []
    with os.fdopen(reader, "rb") as file:
        for piece in [*iter(lambda: file.read(size), b""), b""]:
            text, heartbeats = records.split(piece)
            output += text
            heard += [(each.rank, each.host, each.status.saved_step, each.lost_with) for each in heartbeats]
    assert output == b"a line\nno newline \x1e \xff\x1edist"
    assert heard == [(0, "host]\n", 0, None), (1, "host]\n", 5, 1), (2, "host]\n", 10, 2)]
