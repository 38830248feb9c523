"""What the trainer should do, as a plain loop."""

import numpy as np

import dist_engine as de
from dist_engine.io.samplers import BatchPlan


def batches(data, steps=6):
    plan = BatchPlan(50, 16, 0)
    for step in range(steps):
        rows = plan.batch(*divmod(step, plan.per_epoch)).indices
        yield tensors({key: each[rows] for key, each in data.items()} if isinstance(data, dict) else data[rows])


def tensors(batch):
    return {key: de.to_tensor(each) for key, each in batch.items()} if isinstance(batch, dict) else de.to_tensor(batch)


def fresh(kind):
    de.seed(0)
    return kind().astype("float64")


def update(optimizer, model, loss):
    loss.backward()
    optimizer.step()
    model.clear_gradients(set_to_zero=False)


def state_of(model):
    return {name: tensor.numpy() for name, tensor in model.state_dict().items()}


def assert_same_state(model, expected, tolerance=1e-12):
    expected = expected if isinstance(expected, dict) else state_of(expected)
    for name, array in state_of(model).items():
        np.testing.assert_allclose(array, expected[name], rtol=0, atol=tolerance, err_msg=name)
