"""A job that does not advance is ended with its stacks, one that does is left alone, and SIGTERM always ends it."""

import re
import signal
from functools import partial

import pytest

from jobs import read_json, wait_for
from launch.scenarios import TRAIN, finish, side_by_side, start, write_project
from runs import results_of

pytestmark = pytest.mark.cluster

IN_PYTHON = "python -c \"import dist_engine as de; de.Trainer('config.yaml').fit()\""
SCRIPT = "import mine, dist_engine as de\nde.distributed.barrier()\n{}\n"
HOLD_THE_LOCK = "ctypes.PyDLL(None).system(b'sleep 1000')"


def stalls(command, expected, folder, script="mine.block()", **code):
    write_project(folder, timeout=2, **code)
    (folder / "script.py").write_text(SCRIPT.format(script))
    output = finish(folder, command, 1)
    assert len(re.findall(expected, output, re.DOTALL)) == 1, output


def finishes(command, folder, **code):
    write_project(folder, timeout=2, **code)
    finish(folder, command, 0)
    assert read_json(folder / "run/summary.json")["status"] == "finished"


def ends_at_sigterm(command, status, folder, script="", **code):
    """The timeout is the default, and so longer than the test may take."""
    write_project(folder, **code)
    (folder / "script.py").write_text(SCRIPT.format(script))
    with start(folder, f"exec {command}") as job:
        wait_for((folder / "blocked").exists, "the job to block")
        job.process.send_signal(signal.SIGTERM)
        assert re.search(r"had not stopped \d+ s after SIGTERM", job.finish(status))


SWEEP = """
mine.wait_for_the_signal({early})
for output in ("run", "second"):
    de.Trainer("config.yaml", [f"output={{output}}", "train.epochs=1000000"]).fit()
"""
WAITING = """
def wait_for_the_signal(wanted):
    while wanted and not os.path.exists("sent"):
        open("blocked", "w").close()
        time.sleep(0.1)
    time.sleep(wanted)
"""


def a_signal_stops_a_sweep(options, number, early, folder):
    """`early`: the signal comes before the first run."""
    write_project(folder, stepping="wait_for_the_signal(True)")
    (folder / "mine.py").write_text((folder / "mine.py").read_text() + WAITING)
    (folder / "script.py").write_text(SCRIPT.format(SWEEP.format(early=early)))
    with start(folder, f"exec dist-engine run {options} script.py") as job:
        wait_for((folder / "blocked").exists, "the job to wait")
        job.process.send_signal(number)
        (folder / "sent").touch()
        assert job.finish(75).count(f"stopped by {number.name}") == 2


def a_slow_disk_is_waited_for(folder):
    slow = "os.fsync = lambda descriptor: time.sleep(1.5) if rank() == 0 and os.path.exists('slow') else None"
    finishes(
        f"{TRAIN} --workers 2 checkpoint.every_steps=3",
        folder,
        loading=slow,
        stepping="open('slow', 'w').close()",
        evaluating="pass",
    )


def slow_samples_are_waited_for(folder):
    loading = """
    class Slow(de.io.Dataset):
        def __len__(self):
            return 48

        def __getitem__(self, index):
            time.sleep(0.5 * os.path.exists("slow"))
            return np.full(6, index / 48), index % 3

    return {"train": Slow()}
    """
    finishes(f"{TRAIN} train.max_steps=7", folder, loading=loading, stepping="open('slow', 'w').close()")


def a_finished_run_does_not_wait_for_a_stuck_thread(folder):
    finishes(TRAIN, folder, stepping="threading.Thread(target=block).start()")


def a_download_is_waited_for(folder):
    loading = """
    import socket
    server = socket.create_server(("127.0.0.1", 0))
    sending = f"import socket, time; peer = socket.create_connection({server.getsockname()})\\n"
    sending += "for _ in range(200): peer.send(bytes(4000)); time.sleep(0.2)"
    subprocess.Popen([sys.executable, "-c", sending])
    peer, _ = server.accept()
    while peer.recv(4000):
        pass
    """
    finishes(TRAIN, folder, loading=loading)


def a_stop_saves_without_the_batch(trouble, key, step, folder):
    """Rank 1's data fails as a pool does that Slurm's SIGTERM has killed."""
    loading = f"""
    class Failing(de.io.Dataset):
        def __len__(self):
            return 48

        def __getitem__(self, index):
            if rank() == 1 and self.fails and os.path.exists("armed"):
                os.kill(os.getpid(), signal.SIGTERM)
                {trouble}
            return np.full(6, index / 48), index % 3

    splits = {{"train": Failing(), "valid": Failing()}}
    for name, split in splits.items():
        split.fails = name == {key!r}
    return splits
    """
    write_project(folder, loading=loading, stepping="os.environ.get('ARM') and open('armed', 'w').close()")
    command = f"{TRAIN} --workers 2 train.reproducible=true train.micro_batch_size=8 checkpoint.every_steps=null"
    finish(folder, f"ARM=1 {command}", 75)
    assert read_json(folder / "run/summary.json")["steps"] in step
    finish(folder, f"rm armed; {command} && {command} output=unbroken", 0)
    assert results_of(folder / "run") == results_of(folder / "unbroken")


RETRYING = "while True:\n    try: block()\n    except Exception: pass"
IN_C = "import sqlite3; (one := sqlite3.connect('db')).execute('begin exclusive')\n"
IN_C += "sqlite3.connect('db', timeout=1000).execute('begin exclusive')"
EVERY_RANK = r"no rank has advanced for 2 s.\nRanks 0 and 1 are busy here:.*?in after_step.*?in block"
outcomes, test = side_by_side(
    {
        "all block": partial(stalls, f"{TRAIN} --workers 2", EVERY_RANK, stepping="block()"),
        "all block under mpirun": partial(stalls, f"mpirun -n 2 {TRAIN}", EVERY_RANK, stepping="block()"),
        "all block in Python under mpirun": partial(stalls, f"mpirun -n 2 {IN_PYTHON}", EVERY_RANK, stepping="block()"),
        "one worker spins": partial(stalls, TRAIN, "Rank 0 is busy here:.*?in after_step", stepping="while True: pass"),
        "a lone Trainer raises": partial(stalls, IN_PYTHON, "StalledError: no rank has advanced", stepping=RETRYING),
        "a lone Trainer in C exits": partial(stalls, IN_PYTHON, "error: no rank has advanced", stepping=IN_C),
        "the interpreter's lock is held": partial(
            stalls, TRAIN, "does not answer. It is at:.*?in after_step", stepping=HOLD_THE_LOCK
        ),
        "loading blocks": partial(stalls, f"{TRAIN} --workers 2", "for 30 s.*?in data.*?in block", loading="block()"),
        "a script blocks": partial(stalls, "dist-engine run --timeout 2 --workers 2 script.py", "no rank.*?in block"),
        "a rank never joins": partial(stalls, f"mpirun -n 1 {TRAIN} : -n 1 sleep 1000", "could not join the job"),
        "one rank loads for long": partial(finishes, f"{TRAIN} --workers 2", loading="compute(40 * rank())"),
        "a child loads for long": partial(
            finishes,
            TRAIN,
            loading="child = multiprocessing.Process(target=compute, args=[40]); child.start(); child.join()",
        ),
        "one rank evaluates for long": partial(finishes, f"{TRAIN} --workers 2", evaluating="time.sleep(8 * rank())"),
        "a download": a_download_is_waited_for,
        "a stop as a batch fails": partial(a_stop_saves_without_the_batch, "1 / 0", "train", (5, 6)),
        "a stop as a batch hangs": partial(a_stop_saves_without_the_batch, "block()", "train", (5, 6)),
        "a stop as validation fails": partial(a_stop_saves_without_the_batch, "1 / 0", "valid", (6,)),
        "a slow disk": a_slow_disk_is_waited_for,
        "slow samples": slow_samples_are_waited_for,
        "a stuck thread at exit": a_finished_run_does_not_wait_for_a_stuck_thread,
        "a script's thread blocks": partial(
            stalls,
            "dist-engine run --timeout 2 --workers 2 script.py",
            "no rank has advanced",
            script="mine.threading.Thread(target=mine.block).start()",
        ),
        "SIGTERM in a sweep": partial(a_signal_stops_a_sweep, "--workers 2", signal.SIGTERM, False),
        "SIGUSR1 before a sweep": partial(a_signal_stops_a_sweep, "--workers 2", signal.SIGUSR1, True),
        "SIGUSR1 before a lone sweep": partial(a_signal_stops_a_sweep, "", signal.SIGUSR1, True),
        "SIGTERM while blocked": partial(ends_at_sigterm, f"{TRAIN} --workers 2", 75, stepping="block()"),
        "SIGTERM under mpirun": partial(ends_at_sigterm, f"mpirun -n 2 {TRAIN}", 75, stepping="block()"),
        "SIGTERM while loading": partial(ends_at_sigterm, TRAIN, 75, loading="block()"),
        "SIGTERM to a lone Trainer": partial(ends_at_sigterm, IN_PYTHON, 1, stepping="block()"),
        "SIGTERM that a script ignores": partial(
            ends_at_sigterm,
            "dist-engine run script.py",
            143,
            script="import signal; signal.signal(15, signal.SIG_IGN); mine.block()",
        ),
    }
)
