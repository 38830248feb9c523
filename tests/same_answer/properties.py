"""Every worker of a job runs this script on the seeds from its first argument up to its second.

For each, a random model must train as on one worker, resume as if unbroken, and predict what it validated.
"""

import contextlib
import io
import shutil
import sys
from pathlib import Path

import numpy as np
from safetensors.numpy import load_file

import dist_engine as de
from dist_engine.comm.job.world import alone, world
from dist_engine.inference import prediction, scoring
from dist_engine.inference.saved_run import SavedRun

sys.path.insert(0, str(Path(__file__).parent))
import random_models

MODELS = random_models.__file__
STEPS = 8


def random_config(seed):
    rng = np.random.default_rng([seed, 1])

    def one_of(*choices):
        return choices[rng.integers(len(choices))]

    batches = {"batch_size": one_of(4, 7, 11), "micro_batch_size": one_of(None, None, 1, 2)}  # An epoch may end in 1.
    reproducible = one_of(False, False, True)
    return {
        "seed": seed,
        "model": {"type": f"{MODELS}:Net", "seed": seed},
        "data": {"type": f"{MODELS}:data", "spoiled": one_of(False, True)},
        "loss": one_of(None, f"{MODELS}:weighted_loss"),
        "callbacks": one_of([], [f"{MODELS}:Anneal"]),
        "optimizer": {"type": one_of("momentum", "adamw"), "lr": 0.05, "clip_norm": one_of(None, 0.5)},
        "train": {
            "max_steps": STEPS,
            "dtype": "float64",
            "on_non_finite": "skip",
            "reproducible": reproducible,
            **batches,
        },
        "early_stopping": {"restore_best": one_of(False, True)},
        "distributed": {"shard_optimizer": one_of(False, True)},
        "report": {"html": False},
    }


def state_of(model):
    return {name: tensor.numpy() for name, tensor in (*model.named_parameters(), *model.named_buffers())}


def assert_agree(found, expected, exact):
    assert found.keys() == expected.keys()
    for name, values in expected.items():
        tolerance = 0 if exact or values.dtype.kind != "f" else 1e-7
        np.testing.assert_allclose(found[name], values, tolerance, tolerance, err_msg=name, strict=True)


def fitted(config, output, *overrides, stop_after=None):
    trainer = de.Trainer(config, [f"output={output}", *overrides])
    return trainer, trainer.fit(stop_after=stop_after)


def check_trainer(seed):
    config = random_config(seed)
    exact = config["train"]["reproducible"]
    trainer, summary = fitted(config, "several")
    outputs = trainer.predict()
    for output in ("resumed", "elastic"):
        fitted(config, output, stop_after=1 + seed % (STEPS - 1))
    resumed, resumed_summary = fitted(config, "resumed")
    assert_agree(state_of(resumed.model), state_of(trainer.model), exact=True)
    assert resumed_summary["valid"] == summary["valid"]
    if world().rank > 0:
        return
    with alone():
        whole_batches = [] if exact else ["train.micro_batch_size=null"]
        for lone, lone_summary in (fitted(config, "one", *whole_batches), fitted(config, "elastic")):
            assert_agree(state_of(lone.model), state_of(trainer.model), exact)
            assert lone_summary["skipped_steps"] == summary["skipped_steps"]
            np.testing.assert_allclose(lone_summary["valid"]["loss"], summary["valid"]["loss"], 1e-7)
        assert_agree(load_file("one/model.safetensors"), load_file("several/model.safetensors"), exact)
        de.seed(seed + 1)
        np.save("valid.npy", random_models.arrays(11, 1)[0])
        prediction.predict(SavedRun("several"), Path("valid.npy"), Path("outputs.npy"), [], world())
        np.testing.assert_allclose(np.load("outputs.npy"), outputs, 1e-9, 1e-9)
        for best, validated in ((False, summary["valid"]), (True, summary["best"])):
            scores = scoring.evaluate(SavedRun("several", best), None, [], world())
            np.testing.assert_allclose(scores["loss"], validated["loss"], 1e-9)
    for output in ("several", "resumed", "elastic", "one"):
        shutil.rmtree(output)


def loader_of(count, seed, batch_size):
    dataset = de.io.TensorDataset(random_models.arrays(count, seed))
    sampler = de.io.DistributedBatchSampler(dataset, global_batch_size=batch_size, shuffle=True)
    return de.io.DataLoader(dataset, batch_sampler=sampler)


def own_loop(seed, steps, folder=None):
    """With noise outside the model, a validation loop inside the training loop, and ranks that skip empty shares."""
    de.seed(seed)
    model = de.DataParallel(random_models.Net(seed).astype("float64"))
    optimizer = de.optimizer.Momentum(0.05, parameters=model.parameters())
    loader = loader_of(random_models.SAMPLES, 0, random_config(seed)["train"]["batch_size"])
    checkpoints = folder and de.Checkpoints(folder, model=model, optimizer=optimizer, loader=loader)
    step = checkpoints.restore() if checkpoints else 0
    while step < steps:
        for x, y in loader:
            with de.no_grad():
                model.eval()
                [model(rows) for rows, _ in loader_of(5, 1, 4) if len(rows)]
                model.train()
            if len(x):
                total, count = random_models.weighted_loss(model(x + 0.1 * de.randn(x.shape, "float64")), y)
                de.distributed.global_mean(total, count).backward()
            else:
                model.synchronize()
            optimizer.step()
            optimizer.clear_grad()
            optimizer.set_lr(0.9 * optimizer.get_lr())
            if (step := step + 1) == steps:
                if checkpoints:
                    checkpoints.save(step)
                    assert checkpoints.wait()
                break
    return state_of(model)


def check_own_loop(seed):
    several = own_loop(seed, STEPS)
    own_loop(seed, 1 + seed % (STEPS - 1), f"checkpoints-{seed}")
    assert_agree(own_loop(seed, STEPS, f"checkpoints-{seed}"), several, exact=True)
    with alone():
        assert_agree(own_loop(seed, STEPS), several, exact=False)


if __name__ == "__main__":
    for seed in range(int(sys.argv[1]), int(sys.argv[2])):
        try:
            with contextlib.redirect_stdout(io.StringIO()):
                check_trainer(seed)
                de.distributed.init_parallel_env(threads=1)  # A Trainer of rank 0 alone has taken all cores.
                check_own_loop(seed)
        except Exception as error:
            error.add_note(f"seed {seed}: {random_config(seed)}\n{random_models.describe(seed)}")
            raise
        de.distributed.barrier()
        if world().rank == 0:
            print(f"seed {seed} agrees")
