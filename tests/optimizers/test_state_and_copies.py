"""An optimizer's state and its copies hold all that changes during a run."""

import copy
import pickle
import random
import warnings
from collections import defaultdict, deque

import numpy as np
import pytest

import dist_engine as de
from dist_engine.optimizer import lr

pytestmark = pytest.mark.filterwarnings("error")
X, Y = np.random.default_rng(0).normal(size=(2, 12, 3))
DUPLICATES = [copy.deepcopy, lambda value: pickle.loads(pickle.dumps(value))]


def tied_model():
    de.seed(0)
    model = de.nn.Sequential(de.nn.Linear(3, 3), de.nn.Tanh(), de.nn.Linear(3, 3)).astype("float64")
    model[2].weight = model[0].weight
    return model


def backward(model):
    (model(de.to_tensor(X)) - de.to_tensor(Y)).square().mean().backward()


def train(model, optimizer, schedule=None, steps=3):
    for _ in range(steps):
        backward(model)
        optimizer.step()
        optimizer.clear_grad()
        if schedule is not None:
            schedule.step()
    return [parameter.tolist() for parameter in model.parameters()]


def through_a_file(state, folder):
    de.save(state, folder / "state")
    return de.load(folder / "state")


@pytest.mark.parametrize("duplicate", DUPLICATES)
@pytest.mark.parametrize("name", ["SGD", "Momentum", "AdamW", "RMSProp"])
def test_a_copy_trains_on_as_the_original_does(duplicate, name):
    model, schedule = tied_model(), lr.LinearWarmup(lr.StepDecay(0.1, 2), 2, 0.01, 0.1)
    model[0].bias.learning_rate = 0.5
    clip = de.nn.ClipGradByGlobalNorm(0.1)
    optimizer = getattr(de.optimizer, name)(schedule, parameters=model.parameters(), grad_clip=clip)
    train(model, optimizer, schedule)
    backward(model)  # A gradient that no step has used yet.
    twin = duplicate((model, optimizer, schedule))
    assert twin[0][2].weight is twin[0][0].weight
    expected = train(model, optimizer, schedule)
    assert train(*twin) == expected == [parameter.tolist() for parameter in model.parameters()]


def test_a_copy_follows_the_definition_of_momentum():
    weight, velocity = np.zeros((3, 3)), 0
    for _ in range(6):
        velocity = 0.9 * velocity + 2 * X.T @ (X @ weight - Y) / Y.size
        weight -= 0.05 * velocity
    model = de.nn.Linear(3, 3, de.nn.initializer.Constant(0.0), False).astype("float64")
    optimizer = de.optimizer.Momentum(0.05, parameters=model.parameters())
    train(model, optimizer)
    np.testing.assert_allclose(train(*copy.deepcopy((model, optimizer)))[0], weight, atol=1e-12)


def test_a_shallow_copy_of_an_optimizer_trains_the_same_parameters():
    one, other = tied_model(), tied_model()
    first, second = (de.optimizer.Adam(0.1, parameters=model.parameters()) for model in (one, other))
    assert train(one, first) == train(other, second)
    assert train(one, copy.copy(first)) == train(other, second)


def test_a_sharded_optimizer_is_not_copied():
    model = de.DataParallel(tied_model(), shard_optimizer=True)
    with pytest.raises(RuntimeError, match="shard_optimizer"):
        copy.deepcopy(de.optimizer.Adam(parameters=model.parameters()))


def sgd(rate):
    return de.optimizer.SGD(rate, tied_model().parameters())


def test_a_rate_that_was_set_is_restored_and_the_constructors_is_not(tmp_path):
    saving, loading = sgd(0.1), sgd(0.3)
    untouched = through_a_file(saving.state_dict(), tmp_path)
    saving.set_lr(0.1)
    loading.set_state_dict(through_a_file(saving.state_dict(), tmp_path))
    assert loading.get_lr() == loading.state_dict()["learning_rate"] == 0.1
    loading.set_state_dict({"steps": untouched["steps"]})  # As the first release saved it.
    assert loading.get_lr() == 0.1
    loading.set_state_dict(untouched)
    assert loading.get_lr() == 0.3
    loading._learning_rate = 0.7
    saving.set_state_dict(loading.state_dict())
    assert saving.get_lr() == 0.7


class Restless(lr.LRScheduler):
    def __init__(self, scale):
        self.phases = [lr.StepDecay(0.1, 1, 0.5), lr.ExponentialDecay(0.3, 0.9)]
        self.phase = self.phases[0]
        self.recent = deque(maxlen=2)
        self.visits = defaultdict(int)
        self.generators = np.random.default_rng(0), random.Random(0)
        self.average = None
        self.word = "a"
        self.itself = self
        super().__init__(1.0)
        self.scale = scale

    def get_lr(self):
        if self.last_epoch == 3:
            self.phase = self.phases[1]
            self.average = np.ones(2, "float32")
            self.late = (1, de.ones([1]))
        if self.average is not None:
            self.average *= 0.9
        self.phase.step()
        self.recent.append(self.phase() + sum(generator.random() for generator in self.generators))
        self.visits[self.last_epoch % 3] += 1
        self.word += "b"
        average = 0 if self.average is None else self.average.sum().item() + self.late[1].item()
        return sum(self.recent) + self.visits[0] + len(self.word) + average


def rates(schedule, steps):
    return [schedule.step() or schedule() for _ in range(steps)]


@pytest.mark.parametrize("stop", [0, 2, 5])
def test_an_own_schedule_resumes_and_rolls_back(stop, tmp_path):
    original, resumed = Restless(scale=1), Restless(scale=2)
    rates(original, stop)
    checkpoints = de.Checkpoints(tmp_path, schedule=original)
    checkpoints.save(1)
    assert checkpoints.wait()
    expected = rates(original, 6)
    for schedule in (resumed, original):
        de.Checkpoints(tmp_path, schedule=schedule).restore()
        assert rates(schedule, 6) == expected
    assert resumed.scale == 2 and resumed.average.dtype == np.float32


def test_a_schedules_edited_settings_outlast_a_restore():
    saving, loading = (lr.LinearWarmup(lr.StepDecay(0.1, 1, gamma), 1, 0, 0.1) for gamma in (0.5, 0.25))
    rates(saving, 2)
    loading.set_state_dict(saving.state_dict())
    assert rates(loading, 1) == [0.1 * 0.25**2]


def test_a_schedule_that_was_pickled_without_a_baseline_has_a_state():
    schedule = lr.StepDecay.__new__(lr.StepDecay)
    vars(schedule).update(vars(lr.StepDecay(0.1, 1)))
    resumed = lr.StepDecay(0.1, 1)
    rates(schedule, 2)
    resumed.set_state_dict(schedule.state_dict())
    assert rates(resumed, 2) == rates(schedule, 2)


def test_an_object_that_cannot_be_restored_is_named():
    saving, loading = (lr.LambdaDecay(0.1, lambda step: 1) for _ in range(2))
    saving.lr_lambda = lambda step: 2
    with pytest.warns(UserWarning, match="'lr_lambda' changed during the run and was not saved"):
        loading.set_state_dict(saving.state_dict())


def test_a_state_that_does_not_belong_is_noticed():
    model = tied_model()
    adam = de.optimizer.Adam(parameters=model.parameters())
    train(model, adam)
    with pytest.raises(ValueError, match="SGD has no 'moment1'"):
        sgd(0.1).set_state_dict(adam.state_dict())
    with pytest.warns(UserWarning, match="this optimizer has none"):
        sgd(0.1).set_state_dict(sgd(lr.StepDecay(0.1, 1)).state_dict())
    with pytest.warns(UserWarning, match="is not restored"):
        sgd(lr.StepDecay(0.1, 1)).set_state_dict(sgd(0.1).state_dict())
    with pytest.warns(UserWarning, match="StepDecay has no"):
        lr.StepDecay(0.1, 1).set_state_dict(lr.ReduceOnPlateau(0.1).state_dict())
    with pytest.raises(ValueError, match="another kind of schedule"):
        lr.ReduceOnPlateau(0.1).set_state_dict(lr.StepDecay(0.1, 1).state_dict())


def leaf():
    return de.to_tensor([1.0], stop_gradient=False)


def test_a_parameter_that_is_frozen_after_backward_is_not_stepped():
    frozen, thawed, given = leaf(), leaf(), de.ones([1])
    optimizer = de.optimizer.SGD(1.0, [frozen, thawed, given])
    (frozen + thawed).backward()
    frozen.stop_gradient = thawed.stop_gradient = True
    thawed.requires_grad = True
    frozen.grad = frozen.grad * 2
    given.grad = [1.0]
    optimizer.step()
    assert [each.item() for each in (frozen, thawed, given)] == [1, 0, 0]


def test_a_parameters_own_settings_may_change_between_steps():
    weight = leaf()
    optimizer = de.optimizer.SGD(1.0, [{"params": weight}], grad_clip=de.nn.ClipGradByValue(1.0))
    moves = []
    for name, value in [("my_tag", 1), ("learning_rate", 0.5), ("need_clip", False)]:
        setattr(weight, name, value)
        before = weight.item()
        weight.grad = [4.0]
        optimizer.step()
        moves.append(before - weight.item())
    assert moves == [1, 0.5, 2]


def test_set_to_zero_leaves_zeros():
    weight, unused = leaf(), leaf()
    optimizer = de.optimizer.SGD(1.0, [weight, unused])
    weight.backward()
    optimizer.clear_grad(set_to_zero=True)
    assert weight.grad.tolist() == [0] and unused.grad is None


def test_an_optimizer_says_when_its_parameters_were_replaced():
    model = tied_model()
    optimizer = de.optimizer.SGD(0.1, model.parameters())
    model[0] = de.nn.Sequential(model[0])
    model[2].bias = model[0][0].bias
    train(model, optimizer)
    model[2] = de.nn.Linear(3, 3).astype("float64")
    with pytest.warns(UserWarning, match="Sequential.2 was replaced"):
        train(model, optimizer)
    train(model, de.optimizer.SGD(0.1, model.parameters()))


def test_likely_mistakes_get_a_warning():
    model, schedule = tied_model(), lr.StepDecay(0.1, 1)
    optimizer = de.optimizer.SGD(schedule, model.parameters())
    schedule.step()
    with pytest.warns(UserWarning, match="stepped before the optimizer") as caught:
        train(model, optimizer, schedule)
    assert [each.filename for each in caught] == [__file__]
    with pytest.warns(UserWarning, match="none of this optimizer's parameters has a gradient"):
        train(tied_model(), optimizer)
    with pytest.warns(UserWarning, match="a set's order"):
        de.optimizer.SGD(0.1, set(model.parameters()))
    with warnings.catch_warnings(action="error"):
        train(model, optimizer, schedule)
