"""Optimizers whose workers must exchange more than gradients. Each of three workers runs this script."""

import numpy as np
import pytest

import dist_engine as de
from dist_engine.comm.job.world import world
from dist_engine.distributed import global_mean
from dist_engine.optimizer import LBFGS

de.distributed.init_parallel_env()
RANK = de.distributed.get_rank()
X, Y = np.random.default_rng(0).normal(size=(2, 12, 3))
UNEQUAL = [slice(0, 7), slice(7, 11), slice(11, 12)][RANK]
LAST_EMPTY = [slice(0, 9), slice(9, 12), slice(12, 12)][RANK]


def network(width=4):
    de.seed(0)
    return de.nn.Sequential(de.nn.Linear(3, width), de.nn.Tanh(), de.nn.Linear(width, 3)).astype("float64")


def squares(model, rows=slice(None)):
    return (model(de.to_tensor(X[rows])) - de.to_tensor(Y[rows])).square().sum()


def flat(model):
    return np.concatenate([parameter.numpy().ravel() for parameter in model.parameters()])


def is_alike(values):
    return len(set(world().all_gather_object(values.tobytes()))) == 1


def backward(loss):
    loss.backward()
    return loss


def after_lbfgs(model, evaluate):
    """The weights, and then the number of evaluations."""
    optimizer = LBFGS(3.0, 6, 20, line_search_fn="strong_wolfe", parameters=model.parameters(), weight_decay=0.01)

    def closure():
        optimizer.clear_grad()
        return evaluate(model)

    optimizer.step(closure)
    optimizer.step(closure)
    return np.append(flat(model), optimizer.state_dict()["state"]["func_evals"])


def whole_batch(model):
    return backward(squares(model) / 12)


def own_weighted_share(model):
    return backward(squares(model, UNEQUAL) * 3 / 12)


def already_global(model, rows=UNEQUAL):
    return backward(global_mean(squares(model, rows), len(X[rows])))


def share_with_no_rows(model):
    return already_global(model, LAST_EMPTY)


def skipped_share(model):
    if RANK < 2:
        return backward(squares(model, LAST_EMPTY) * 3 / 12)
    model.synchronize()
    return 0.0


def skipped_share_of_a_global_mean(model):
    if RANK < 2:
        return already_global(model, LAST_EMPTY)
    loss = global_mean(de.zeros([], "float64"), 0)
    model.synchronize()
    return float(loss)


def accumulated(model):
    with model.no_sync():
        losses = [backward(squares(model, [row]) * 3 / 12) for row in range(12)[UNEQUAL]]
    model.synchronize()
    return sum(losses)


def lbfgs_agrees_with_one_worker():
    expected = after_lbfgs(network(), whole_batch)
    for evaluate in (
        own_weighted_share,
        already_global,
        share_with_no_rows,
        skipped_share,
        skipped_share_of_a_global_mean,
        accumulated,
    ):
        found = after_lbfgs(de.DataParallel(network()), evaluate)
        np.testing.assert_allclose(found, expected, atol=1e-9, err_msg=evaluate.__name__)
        assert is_alike(found), evaluate.__name__


def lbfgs_of_one_worker_does_not_communicate():
    wrapped = de.DataParallel(network())
    if RANK == 1:
        expected = after_lbfgs(network(), whole_batch)
        with wrapped.no_sync():
            np.testing.assert_array_equal(after_lbfgs(wrapped, whole_batch), expected)
    de.distributed.barrier()


def lbfgs_refuses_on_every_worker():
    with pytest.raises(RuntimeError, match="other gradients on rank 1"):
        after_lbfgs(model := de.DataParallel(network()), model.no_sync()(own_weighted_share))
    with pytest.raises(TypeError, match="returned None on rank 2"):
        after_lbfgs(de.DataParallel(network()), lambda model: skipped_share(model) or None)
    with pytest.raises(ValueError, match="shard_optimizer"):
        after_lbfgs(de.DataParallel(network(), shard_optimizer=True), already_global)


def after_steps(method, model, evaluate):
    model.parameters()[0].regularizer = de.regularizer.L1Decay(0.1)
    optimizer = method(0.05, parameters=model.parameters(), grad_clip=de.nn.ClipGradByGlobalNorm(0.5))
    for _ in range(3):
        evaluate(model)
        optimizer.step()
        optimizer.clear_grad()
    return flat(model)


def fixed_gradients(model):
    """An average over the workers would round by how it is divided."""
    for parameter in model.parameters():
        parameter.grad = np.random.default_rng(1).normal(size=parameter.shape)


def sharding_changes_no_bit():
    """The wider model's weights lie across the shards' ends. The narrower leaves two workers nothing."""
    for width in (400, 4):
        for method in (de.optimizer.Lamb, de.optimizer.Adagrad, de.optimizer.Adadelta, de.optimizer.Adamax):
            sharded = after_steps(method, de.DataParallel(network(width), shard_optimizer=True), already_global)
            np.testing.assert_allclose(sharded, after_steps(method, network(width), whole_batch), atol=1e-9)
            assert is_alike(sharded), method
            sharded = after_steps(method, de.DataParallel(network(width), shard_optimizer=True), fixed_gradients)
            np.testing.assert_array_equal(sharded, after_steps(method, network(width), fixed_gradients))


lbfgs_agrees_with_one_worker()
lbfgs_of_one_worker_does_not_communicate()
lbfgs_refuses_on_every_worker()
sharding_changes_no_bit()
print("all agree")
