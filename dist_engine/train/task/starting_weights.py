"""`start_from`: a new run's first weights, from an earlier run or a file."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from dist_engine.base.errors import InputError
from dist_engine.base.messages import listed
from dist_engine.base.reading import ReadError, exists, retried
from dist_engine.base.urls import Location
from dist_engine.comm.communicator import Communicator
from dist_engine.train.data.encoding import Encoding
from dist_engine.train.store.description import DESCRIPTION, Description
from dist_engine.train.store.marker import MARKER
from dist_engine.train.store.stored_model import model_of_run, read_state
from dist_engine.train.task.task import Task
from dist_engine_ops.core.arrays import Array

OTHER_ENCODING = (
    "the data is encoded otherwise than for {run}, with other classes, columns, words or scales. The first and last "
    "layers of its weights therefore meet other numbers than they were trained on."
)


def take_starting_weights(task: Task, group: Communicator, may_resume: bool) -> None:
    """What has the same name and shape is taken, so a model may have a new head. Rank 0 does the reading."""
    if (path := task.config.start_from) is None:
        return
    if may_resume and not group.on_first_rank(lambda: exists(path)):
        task.lacks_start = True
        return
    try:
        weights, encoding = group.on_first_rank(lambda: read_start(path))
    except ReadError:
        raise
    except InputError as error:
        raise task.document.error(("start_from",), str(error)) from None
    own = task.model.state_dict()
    fitting = {name: array for name, array in weights.items() if name in own and list(array.shape) == own[name].shape}
    if not fitting:
        names = f"It has {listed(list(weights), 3)}, and the model {listed(list(own), 3)}."
        raise task.document.error(("start_from",), f"none of its weights has a name and shape that fit. {names}")
    for name, array in fitting.items():
        own[name].set_value(array.astype(own[name].dtype))
    task.data.notes.append(f"the first weights are from {path}")
    if fresh := [name for name in own if name not in fitting]:
        task.warnings.append(f"start_from has no weights that fit {listed(fresh)}, so these start afresh")
    if unused := [name for name in weights if name not in own]:
        task.warnings.append(f"the model has no place for {listed(unused)} of start_from")
    if encoding is not None and not is_same_encoding(encoding, task.data.encoding):
        task.warnings.append(OTHER_ENCODING.format(run=path))


def read_start(path: Location) -> tuple[dict[str, Array], Encoding | None]:
    if not exists(path):
        raise InputError(f"there is no file or folder {path}")
    is_folder = retried(path.is_dir, path)
    if is_folder and not exists(path / MARKER):
        raise InputError(f"{path} is not a run directory. Give a run's `output`, or a .safetensors file.")
    weights: Any = model_of_run(path).weights if is_folder else read_state(path)
    if not isinstance(weights, Mapping) or not all(hasattr(each, "shape") for each in weights.values()):
        raise InputError(f"{path} holds more than a model's weights. Save model.state_dict() by itself.")
    run = path if is_folder else path.parent
    is_run = exists(run / MARKER) and exists(run / DESCRIPTION)
    return {name: np.asarray(each) for name, each in weights.items()}, Description.read(
        run
    ).encoding if is_run else None


def is_same_encoding(earlier: Encoding, present: Encoding) -> bool:
    return (earlier.fitted_text(), earlier.tokenizer) == (present.fitted_text(), present.tokenizer) and all(
        earlier.inputs.get(key) == value
        for key, value in present.inputs.items()
        if isinstance(value, list) and key != "columns"
    )
