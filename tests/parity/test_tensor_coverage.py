"""Every public tensor function, optimizer and schedule is compared with PaddlePaddle, or tested statistically."""

import dist_engine as de
from dist_engine import tensor
from parity.cases.optimizers import METHODS, schedules
from parity.recording import cases_of, topics
from tensors.test_sampling import DISTRIBUTIONS

OTHER_AS_METHODS = {"bool", "shape"}  # A cast for a dtype, and a property for a function.


class Watched:
    """Stands in for the package and notes the names that are looked up."""

    def __init__(self):
        self.used = set()

    def __getattr__(self, name):
        self.used.add(name)
        return getattr(de, name)


def test_every_tensor_function_has_a_case():
    watched = Watched()
    for topic in [topic for topic in topics() if topic.startswith("tensor_")]:
        for case in cases_of(topic).values():
            case(watched)
    assert set(tensor.__all__) - watched.used - set(DISTRIBUTIONS) == {"Tensor", "VarBase"}


def test_methods_are_the_functions_themselves():
    shared = [name for name in tensor.__all__ if hasattr(de.Tensor, name) and name not in OTHER_AS_METHODS]
    assert {"add", "sum", "topk", "gather"} <= set(shared)
    assert [name for name in shared if getattr(de.Tensor, name) is not getattr(de, name)] == []


def test_every_optimizer_and_schedule_has_a_case():
    assert set(de.optimizer.__all__) - set(METHODS) == {"Optimizer", "lr"}
    recorded = {type(schedule).__name__ for schedule in schedules(de.optimizer.lr)} | {"ReduceOnPlateau"}
    assert set(de.optimizer.lr.__all__) - recorded == {"LRScheduler"}
