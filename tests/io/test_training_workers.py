"""`train.num_workers` changes who reads a Dataset, and no result."""

import multiprocessing
import os
import re
import signal
import threading
from pathlib import Path

import numpy as np
import pytest

import dist_engine as de
from jobs import ENGINE, MPIRUN, Job, metrics_of, read_json, run, wait_for
from runs import results_of, write_config


class Noisy(de.io.Dataset):
    scale = 1.0

    def __init__(self, length):
        self.x = np.random.default_rng(length).random((length, 4), "float32")

    def __len__(self):
        return len(self.x)

    def __getitem__(self, index):
        assert threading.current_thread() is threading.main_thread()
        return self.scale * (self.x[index] + de.io.sample_generator().random(4, "float32")), index % 2


def squares(model, batch):
    return model(batch[0]).square()


def trained(output, workers, own_step, stop_after=None):
    class Curriculum(de.Callback):
        def after_step(self, run):
            data["train"].scale = 1.0 + (run.step >= 5)

    data = {"train": Noisy(24), "valid": Noisy(10)}
    config = {"output": str(output), "train": {"epochs": 2, "batch_size": 6, "num_workers": workers}}
    if own_step:
        data["collate"] = lambda samples: (np.stack([x for x, _ in samples]),)
        config["step"] = squares
    de.seed(0)
    trainer = de.Trainer({**config, "model": de.nn.Linear(4, 2), "data": data}, callbacks=[Curriculum()])
    trainer.fit(stop_after=stop_after)
    return results_of(output) if stop_after is None else None


def test_a_dataset_is_read_on_the_main_thread_alone(tmp_path):
    _, metrics = trained(tmp_path, 0, own_step=False)
    assert metrics[-1]["step"] == 8


@pytest.mark.processes
@pytest.mark.timeout(60)
@pytest.mark.filterwarnings("error::UserWarning")
@pytest.mark.parametrize("own_step", [False, True])
def test_results_are_the_same_and_a_resume_may_change_the_number(tmp_path, own_step):
    trained(tmp_path / "forked", 1, own_step, stop_after=2)
    assert trained(tmp_path / "forked", 2, own_step) == trained(tmp_path / "plain", 0, own_step)
    assert not multiprocessing.active_children()


@pytest.mark.processes
@pytest.mark.timeout(60)
def test_images_are_decoded_alike(tmp_path):
    image = pytest.importorskip("PIL.Image")
    for number, pixels in enumerate(np.random.default_rng(0).integers(256, size=(12, 8, 8, 3), dtype="uint8")):
        (folder := tmp_path / "pets" / "ab"[number % 2]).mkdir(parents=True, exist_ok=True)
        image.fromarray(pixels).save(folder / f"{number}.png")
    for workers in (0, 2):
        config = {"model": {"type": "mlp"}, "data": {"type": "images", "train": str(tmp_path / "pets"), "resize": 8}}
        train = {"epochs": 1, "batch_size": 4, "num_workers": workers}
        de.Trainer({**config, "train": train, "output": str(tmp_path / str(workers))}).fit()
    assert results_of(tmp_path / "0") == results_of(tmp_path / "2")


def test_other_data_is_told_that_it_has_no_effect(tmp_path, capsys):
    de.Trainer(write_config(tmp_path, train={"epochs": 1, "num_workers": 2})).fit()
    assert "train.num_workers has no effect" in "".join(capsys.readouterr())


FIELDS = """
import os, signal, time
import netCDF4
import dist_engine as de


class Fields(de.io.Dataset):
    def __init__(self):
        self.file = netCDF4.Dataset("fields.nc")

    def __len__(self):
        return 60

    def __getitem__(self, index):
        if de.io.get_worker_info() is not None:
            open(f"reader-{de.distributed.get_rank()}", "w").close()
            if index == 7 and "FATAL" in os.environ:
                signal.raise_signal(signal.SIGKILL)
        return self.file["x"][index].data + de.io.sample_generator().random(), index % 3


def data():
    return {"train": (fields := Fields()), "valid": fields}
"""
CONFIG = """
model: {type: mlp, hidden: [8]}
data: {type: fields.py:data}
train: {epochs: 3, batch_size: 16, micro_batch_size: 4, reproducible: true, log_every_steps: 1}
distributed: {max_restarts: 0}
output: run
"""
TRAIN = ENGINE, "train", "config.yaml"


@pytest.fixture
def fields(tmp_path):
    with pytest.importorskip("netCDF4").Dataset(tmp_path / "fields.nc", "w") as file:
        sizes = file.createDimension("n", 60), file.createDimension("m", 6)
        file.createVariable("x", "f4", sizes, compression="zlib")[:] = np.random.default_rng(0).random((60, 6))
    (tmp_path / "fields.py").write_text(FIELDS)
    (tmp_path / "config.yaml").write_text(CONFIG)
    return tmp_path


@pytest.mark.cluster
def test_ranks_read_a_netcdf_file_on_processes_to_the_same_bytes(fields, backend):
    run(*TRAIN, "output=plain", cwd=fields)
    output = run(*TRAIN, "train.num_workers=2", "--workers", 2, *backend, cwd=fields)
    assert results_of(fields / "run") == results_of(fields / "plain")
    assert len(list(fields.glob("reader-*"))) == 2 and "num_workers" not in output


@pytest.mark.processes
@pytest.mark.cluster
def test_a_dead_reader_ends_the_job_and_is_named(fields):
    output = run(MPIRUN, "-n", 2, *TRAIN, "train.num_workers=2", cwd=fields, env={"FATAL": "1"}, status=1)
    assert re.search(
        r"worker \d \(pid \d+\) of rank \d was killed by SIGKILL while reading the samples .*\b7\b", output
    )


@pytest.mark.processes
@pytest.mark.cluster
def test_the_run_saves_when_every_process_gets_sigterm(fields):
    with Job(MPIRUN, "-n", 2, *TRAIN, "train.num_workers=2", "train.epochs=1000000", cwd=fields) as job:
        wait_for(lambda: metrics_of(fields / "run"), "a step")
        for pid in job.live_processes():  # As Slurm does.
            try:
                if Path(f"/proc/{pid}/comm").read_text().strip() == "dist-engine":
                    os.kill(pid, signal.SIGTERM)
            except OSError:  # A reader has ended with its epoch.
                continue
        job.finish(75)
    summary = read_json(fields / "run/summary.json")
    assert summary["status"] == "stopped" and any((fields / "run/checkpoints").glob(f"*{summary['steps']}*"))
