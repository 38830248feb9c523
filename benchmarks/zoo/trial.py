"""Runs models on one framework, each in a process of its own, and stores what they compute.

python -m benchmarks.zoo.trial FRAMEWORK FOLDER LABEL...
"""

import copy
import multiprocessing
import sys
import traceback
import warnings
import zlib
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.zoo import imports
from benchmarks.zoo.catalogue import Entry, entries

BATCH = 2
SECONDS = 600
GAIN = 0.7  # At 1, the activations of some residual networks grow until rounding decides their attention.
KEPT = 4096  # Elements of each tensor, evenly spaced.


def noise(name: str, shape: Any) -> Any:
    return np.random.default_rng(zlib.crc32(name.encode())).standard_normal(tuple(shape), "float32")


def fill(model: Any) -> None:
    """The same weights on both frameworks, as a function of each one's key and shape."""
    for name, tensor in model.state_dict().items():
        values = tensor.numpy()
        if not tensor.stop_gradient and values.ndim > 1:
            fan_in = values.shape[0] if values.ndim == 2 else values[0].size
            tensor.set_value((noise(name, values.shape) * GAIN / fan_in**0.5).astype(values.dtype))
        elif not tensor.stop_gradient:
            start = values if (values == values.max()).all() else 0
            tensor.set_value(np.asarray(start + noise(name, values.shape) / 10, values.dtype))


def floats_in(output: Any) -> list[Any]:
    if isinstance(output, dict | list | tuple):
        parts = output.values() if isinstance(output, dict) else output
        return [tensor for part in parts for tensor in floats_in(part)]
    return [output] if hasattr(output, "numpy") and output.numpy().dtype.kind == "f" else []


def sample_of(tensor: Any) -> Any:
    values = tensor.numpy().ravel()
    return values[np.linspace(0, values.size - 1, min(values.size, KEPT)).astype(int)]


def loss_of(paddle: Any, outputs: list[Any]) -> Any:
    weights = [paddle.to_tensor(noise(f"loss {index}", each.shape)) for index, each in enumerate(outputs)]
    return sum((each * weight.astype(each.dtype)).mean() for each, weight in zip(outputs, weights, strict=True))


def compared_pass(paddle: Any, model: Any, x: Any) -> dict[str, Any]:
    """Outputs and gradients, in the mode that the model is in."""
    outputs = floats_in(model(x))
    loss_of(paddle, outputs).backward()
    results = {f"output {index} {list(each.shape)}": sample_of(each) for index, each in enumerate(outputs)}
    for name, parameter in model.named_parameters():
        if not parameter.stop_gradient and parameter.grad is not None:
            results[f"gradient {name}"] = sample_of(parameter.grad)
    return results


def training_step(paddle: Any, model: Any, x: Any) -> None:
    model.train()
    parameters = [each for each in model.parameters() if not each.stop_gradient]
    optimizer = paddle.optimizer.Momentum(1e-3, parameters=parameters, weight_decay=1e-4)
    before = [sample_of(each) for each in parameters]
    loss = loss_of(paddle, floats_in(model(x)))
    loss.backward()
    optimizer.step()
    optimizer.clear_grad(set_to_zero=False)
    after = [sample_of(each) for each in parameters]
    if not all(np.isfinite(each).all() for each in [loss.numpy(), *after]):
        raise FloatingPointError("the loss or a weight is not finite after the step")
    if all(map(np.array_equal, before, after)):
        raise FloatingPointError("the step has changed no weight")


def try_model(paddle: Any, entry: Entry) -> dict[str, Any]:
    paddle.seed(0)
    model = entry.build()
    x = paddle.to_tensor(noise("input", [BATCH, entry.channels, entry.side, entry.side]))
    initial = {name: tensor.numpy() for name, tensor in model.state_dict().items()}
    training_step(paddle, model, x)
    model.set_state_dict(initial)  # PaddlePaddle refuses to build a model with named parameters twice.
    fill(model)
    model.eval()
    if entry.family == "vision":
        # Gradients through batch statistics too. Those magnify rounding, so this is in double precision.
        model = copy.deepcopy(model)
        model.to(dtype="float64")
        x = x.astype("float64")
        for layer in model.sublayers():
            layer.training = "BatchNorm" in type(layer).__name__
    return compared_pass(paddle, model, x)


def store(paddle: Any, entry: Entry, path: Path) -> None:
    try:
        results = try_model(paddle, entry)
    except (Exception, SystemExit):
        results = {"error": traceback.format_exc()}
    np.savez(path, **results)


def path_of(folder: Path, framework: str, entry: Entry) -> Path:
    return folder / f"{framework}-{entry.family}-{entry.file}.npz"


def main(framework: str, folder: str, *labels: str) -> None:
    warnings.simplefilter("ignore")
    paddle = imports.prepare(framework)
    for entry in (each for each in entries() if each.label in labels):
        path = path_of(Path(folder), framework, entry)
        process = multiprocessing.get_context("fork").Process(target=store, args=(paddle, entry, path))
        process.start()
        process.join(SECONDS)
        process.kill()
        process.join()
        if process.exitcode:
            np.savez(path, error=f"the process ended with status {process.exitcode}")


if __name__ == "__main__":
    main(*sys.argv[1:])
