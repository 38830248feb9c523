"""Makes the runs and files that later versions must open, and records what this version makes of them.

At each release, with that release installed: `PYTHONPATH=tests python -m release.stored_runs NAME` writes stored/NAME.
"""

import contextlib
import csv
import json
import runpy
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
from PIL import Image

import dist_engine as de
from release.public_surface import run_command

STORED = Path(__file__).with_name("stored")
USERS_CODE = Path(__file__).with_name("users_code")
# A run's config.yaml has absolute paths. This stands for the project's folder in them.
PLACEHOLDER = "/PROJECT"
# No command reads these, and they name the machine.
UNREAD = shutil.ignore_patterns("logs", "report.html", ".lock", "__pycache__")
STOP = 5  # In the middle of an epoch, and between two lines of metrics.
TRAIN = {"max_steps": 10, "batch_size": 8, "log_every_steps": 2, "evaluate_every_steps": 4}
WORDS = ["red", "green", "blue", "cat", "dog", "bird", "one", "two", "three"]


def digits(random):
    np.save("new.npy", random.random((3, 64), "float32"))
    return {"model": {"type": "mlp", "hidden": [4], "dropout": 0.2}, "data": {"type": "digits"}}


def sharded_on_two_workers(random):
    x = random.normal(size=(40, 5)).astype("float32")
    np.save("train_x.npy", x)
    np.save("train_y.npy", x[:, :3].argmax(1))
    np.save("new.npy", x[:3])
    return {
        "model": {"type": "mlp", "hidden": [7], "dropout": 0.1},
        "data": {"type": "arrays", "train": "train_x.npy"},
        "optimizer": {"lr": 0.02, "clip_norm": 0.5},
        "distributed": {"workers": 2, "shard_optimizer": True},
    }


def arrays_ending_early(random):
    x = random.normal(size=(28, 4)).astype("float32")
    y = (x[:, 0] > 0).astype("int64")
    np.savez("train.npz", x=x, y=y)
    # With opposite labels the first evaluation is the best. So the checkpoint's count and best weights decide the end.
    np.savez("valid.npz", x=x, y=1 - y)
    np.save("new.npy", x[:3])
    return {
        "model": {"type": "mlp", "hidden": []},
        "data": {"type": "arrays", "train": "train.npz", "valid": "valid.npz"},
        "optimizer": {"type": "sgd", "lr": 0.2},
        "train": {"evaluate_every_steps": 2},
        "early_stopping": {"patience": 3, "restore_best": True},
    }


def table_classes(random):
    rows = ["id,size,colour,sold,kind"]
    for index in range(40):
        size = "NA" if index % 9 == 0 else f"{random.normal(50, 10):.1f}"
        sold = f"2024-{random.integers(1, 13):02}-{random.integers(1, 29):02}"
        rows.append(f"{index},{size},{WORDS[random.integers(3)]},{sold},{WORDS[3 + index % 3]}")
    Path("train.csv").write_text("\n".join(rows) + "\n")
    Path("new.csv").write_text("sold,colour,size\n2025-02-03,Red,41\n,violet,60.5\n2024-07-30,blue,\n")
    return {
        "model": {"type": "mlp", "hidden": [5]},
        "data": {"type": "table", "train": "train.csv", "target": "kind", "valid_fraction": 0.25},
        "optimizer": {"type": "adam", "lr": 0.02, "weight_decay": 0.01},
        "schedule": {"type": "step", "every_steps": 3, "factor": 0.5},
    }


def table_quantities(random):
    rows = [f"{a:.2f};{b:.2f};{100 + 30 * a:.1f};{a - b:.2f}" for a, b in random.normal(size=(40, 2))]
    Path("train.csv").write_text("\n".join(["area;age;price;rent", *rows]).replace(".", ",") + "\n")
    Path("new.csv").write_text("age;area\n0,5;1,25\n-1;0\n")
    return {
        "model": {"type": "mlp", "hidden": [4]},
        "data": {"type": "table", "train": "train.csv", "target": ["price", "rent"]},
        "optimizer": {"type": "momentum", "lr": 0.05, "nesterov": True},
        "train": {"dtype": "float64", "micro_batch_size": 3},
    }


def images(random):
    for folder, count in [("train/cat", 7), ("train/dog", 7), ("new", 2)]:
        Path(folder).mkdir(parents=True)
        for index in range(count):
            Image.fromarray(random.integers(0, 256, (9, 10, 3), "uint8")).save(f"{folder}/{index}.png")
    return {
        "model": {"type": "resnet", "channels": [2, 3], "blocks": 1},
        "data": {"type": "images", "train": "train", "valid_fraction": 0.2, "resize": 9, "crop": 8, "flip": True},
        "optimizer": {"type": "momentum", "lr": 0.02},
        "schedule": {"type": "cosine", "warmup_steps": 2, "min_lr": 0.001},
    }


def fashion_mnist_reproducible(random):
    """Made-up pictures in Fashion-MNIST's file format."""
    Path("idx").mkdir()
    for part, count in [("train", 24), ("t10k", 10)]:
        pixels = random.integers(0, 256, (count, 8, 8), "uint8")
        labels = np.arange(count, dtype="uint8") % 10
        for name, values in [("images", pixels), ("labels", labels)]:
            header = bytes([0, 0, 8, values.ndim]) + np.array(values.shape, ">u4").tobytes()
            Path(f"idx/{part}-{name}-idx{values.ndim}-ubyte").write_bytes(header + values.tobytes())
    np.save("new.npy", random.random((3, 1, 8, 8), "float32"))
    return {
        "model": {"type": "cnn", "channels": [2], "hidden": [], "dropout": 0.2},
        "data": {"type": "fashion_mnist", "root": "idx", "flip": True, "shift": 1},
        "optimizer": {"type": "sgd", "lr": 0.05, "momentum": 0.5},
        "train": {"reproducible": True, "micro_batch_size": 4},
    }


def text_bytes(random):
    Path("train.txt").write_text(" ".join(random.choice(WORDS, 300)) + "\n")
    Path("new.txt").write_text("red cat\none\n")
    return {
        "model": {"type": "gpt", "context": 8, "width": 4, "heads": 2, "depth": 1, "dropout": 0.1},
        "data": {"type": "text", "train": "train.txt"},
        # The keys' bias has no gradient but rounding noise, which the usual eps would blow up to whole steps.
        "optimizer": {"lr": 0.02, "eps": 1e-3, "betas": [0.8, 0.95], "clip_norm": 1.0},
        "schedule": {"type": "cosine", "warmup_steps": 2},
    }


def text_tokens(random):
    config = text_bytes(random)
    vocabulary = {word: index for index, word in enumerate(["?", *WORDS])}
    model = {"type": "WordLevel", "vocab": vocabulary, "unk_token": "?"}
    definition = {"version": "1.0", "added_tokens": [], "pre_tokenizer": {"type": "Whitespace"}, "model": model}
    Path("tokenizer.json").write_text(json.dumps(definition) + "\n")
    config["model"]["dropout"] = 0.0
    config["data"]["tokenizer"] = "tokenizer.json"
    return config


def sentences(random):
    lines = [f"{WORDS[index % 3]}\t{' '.join(random.choice(WORDS, 1 + index % 4))}\n" for index in range(40)]
    Path("train.tsv").write_text("".join(lines))
    Path("new.txt").write_text("Two DOG\nan unseen bird\n")
    return {
        "model": {"type": "text_classifier", "width": 4, "pool": "sqrt"},
        "data": {"type": "sentences", "train": "train.tsv", "vocabulary": 32},
        "optimizer": {"type": "adam", "lr": 0.02},
    }


def own_code(random):
    shutil.copy(USERS_CODE / "mine.py", ".")
    np.save("new.npy", random.normal(size=(3, 3, 2)).astype("float32"))
    return {
        "model": {"type": "mine.py:Net", "width": 3, "freeze": ["first"]},
        "data": {"type": "mine.py:series", "samples": 40},
        "loss": "mine.py:squared_error",
        "metrics": ["mine.py:worst_error"],
    }


PROJECTS = [
    digits,
    sharded_on_two_workers,
    arrays_ending_early,
    table_classes,
    table_quantities,
    images,
    fashion_mnist_reproducible,
    text_bytes,
    text_tokens,
    sentences,
    own_code,
]


def number_or_text(cell):
    try:
        return float(cell)
    except ValueError:
        return cell


def scores(run, *options):
    return json.loads(run_command("evaluate", run, *options))


def answers(run):
    """What the commands make of a run of the project in the working directory."""
    (new,) = Path().glob("new*")
    run_command("predict", run, new, "--output", "out.csv")
    run_command("predict", run, new, "--output", "out.npy")
    with Path("out.csv").open(newline="") as file:
        rows = [{name: number_or_text(cell) for name, cell in row.items()} for row in csv.DictReader(file)]
    outputs = np.load("out.npy")
    found = {
        "scores": scores(run),
        "predictions": rows,
        "shape": list(outputs.shape),
        "outputs": outputs.reshape(len(outputs), -1)[:, :10].tolist(),
    }
    if Path("train.txt").exists():
        # Long enough to outgrow the context.
        found["text"] = run_command("generate", run, "--prompt", "red cat", "--length", 12, "--top-k", 5)
    return found


def longer(run):
    """From the run's own config, which spells out every key that its version had."""
    return de.Trainer(f"{run}/config.yaml", ["train.max_steps=13", "early_stopping={}"]).fit()


def train_in_a_process(status, *arguments):
    """Through the launcher, which in the first release alone could start two workers."""
    command = [Path(sys.executable).with_name("dist-engine"), "train", "config.yaml", *arguments]
    assert subprocess.run(command, check=False).returncode == status


def write_json(path, values):
    lines = [f"{json.dumps(name)}: {json.dumps(value)}" for name, value in values.items()]
    path.write_text("{\n" + ",\n".join(lines) + "\n}\n")


def store_project(make, target):
    config = {"seed": 3, "optimizer": {"lr": 0.02}, "checkpoint": {"keep": 1}, **make(np.random.default_rng(0))}
    config["train"] = TRAIN | config.get("train", {})
    Path("config.yaml").write_text("".join(f"{name}: {json.dumps(value)}\n" for name, value in config.items()))
    train_in_a_process(0, "output=finished")
    train_in_a_process(75, "output=stopped", "--stop-after", str(STOP))
    shutil.copytree(".", target, ignore=UNREAD)
    for written in target.glob("*/config.yaml"):
        written.write_text(written.read_text().replace(str(Path.cwd()), PLACEHOLDER))
    expected = {"finished": answers("finished"), "best": scores("finished", "--best"), "stopped": scores("stopped")}
    write_json(target / "expected.json", expected | {"longer": longer("finished")})


def store_own_loop(target):
    target.mkdir()
    shutil.copy(USERS_CODE / "loop.py", target)
    train = runpy.run_path(str(target / "loop.py"))["train"]
    train(target / "checkpoints", stop_after=STOP)
    _, losses, model = train("unbroken")
    weights = {name: tensor.tolist() for name, tensor in model.state_dict().items()}
    write_json(target / "expected.json", {"step": STOP, "losses": losses[STOP:], "weights": weights})


def described(value):
    """As JSON, with each value's type."""
    if isinstance(value, de.Tensor):
        return {"tensor": str(value.dtype), "shape": value.shape, "values": value.tolist()}
    if isinstance(value, dict):
        return {name: described(item) for name, item in value.items()}
    if isinstance(value, list):
        return [described(item) for item in value]
    return repr(value)


def store_saved_files(target):
    target.mkdir()
    model = de.nn.Linear(2, 3)
    optimizer = de.optimizer.AdamW(de.optimizer.lr.CosineAnnealingDecay(0.1, 5), parameters=model.parameters())
    model(de.ones([1, 2])).sum().backward()
    optimizer.step()
    dtypes = [de.bool, de.uint8, de.int8, de.int16, de.int32, de.int64, de.float16, de.float32, de.float64]
    nested = {
        "model": model.state_dict(),
        "optimizer": optimizer.state_dict(),
        "dtypes": [de.arange(3).astype(dtype) for dtype in dtypes],
        "shapes": (de.to_tensor(2.5), de.zeros([0, 3]), np.arange(6).reshape(2, 3).T),
        "plain": {"epoch": 3, "best": float("inf"), "note": "größe", "none": None, "a.b/c": [True, 0.1, [], {}]},
    }
    expected = {}
    for name, value in {"nested": nested, "flat": model.state_dict(), "tensor": de.eye(2)}.items():
        de.save(value, target / f"{name}.safetensors")
        expected[name] = described(de.load(target / f"{name}.safetensors"))
    write_json(target / "expected.json", expected)


def store(release):
    (release / "projects").mkdir(parents=True)  # It refuses a release that exists: those are never written again.
    for make in PROJECTS:
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            store_project(make, release / "projects" / make.__name__)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        store_own_loop(release / "own_loop")
    store_saved_files(release / "saved_files")


if __name__ == "__main__":
    store(STORED.absolute() / sys.argv[1])
