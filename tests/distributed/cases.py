"""Data-parallel behaviour against one process on the whole batch. Every worker of a job runs this script.

It runs the cases named in its arguments, or all of them, and leaves a file NAME.passed for each that passes.
"""

import copy
import io
import pickle
import signal
import sys
import tempfile
from contextlib import nullcontext, redirect_stderr
from pathlib import Path

import numpy as np
import pytest

import dist_engine as de
from dist_engine import distributed, nn
from dist_engine.comm.communicator import Communicator
from dist_engine.comm.job.world import adopt, world
from dist_engine.distributed import reducer
from dist_engine.imperative import storage

RANK, WORKERS = distributed.get_rank(), distributed.get_world_size()
F = nn.functional


def rows(count, *key, width=4):
    return de.to_tensor(np.random.default_rng(key).normal(size=(count, width)))


def built(make):
    de.seed(5)
    return make().astype("float64")


def mlp(width=5):
    return nn.Sequential(nn.Linear(4, width), nn.Tanh(), nn.Linear(width, width), nn.Tanh(), nn.Linear(width, 2))


def energy(output):
    return (output * output).mean()


def gathered(value):
    distributed.all_gather_object(everyone := [], value)
    return everyone


def alone(function):
    """The result of `function` in a group of one."""
    group = world()
    adopt(Communicator.alone())
    try:
        return function()
    finally:
        adopt(group)


def fit(model, backward, steps=4, optimizer=None):
    optimizer = optimizer or de.optimizer.AdamW(0.05, parameters=model.parameters(), weight_decay=0.1)
    for step in range(steps):
        backward(step)
        optimizer.step()
        optimizer.clear_grad()
    return optimizer


def assert_same(state, reference):
    assert state.keys() == reference.keys()
    for name, expected in reference.items():
        got = np.asarray(state[name])
        np.testing.assert_allclose(got, np.asarray(expected), rtol=0, atol=1e-10, err_msg=name)
        assert len(set(gathered(got.tobytes()))) == 1, f"the replicas differ in {name}"


def compare(make, loss, **options):
    """Training on `loss(model, rank, step)` equals training one model on its mean over the ranks."""
    model, reference = de.DataParallel(built(make), **options), built(make)
    ours = fit(model, lambda step: loss(model, RANK, step).backward())
    theirs = fit(reference, lambda step: (sum(loss(reference, r, step) for r in range(WORKERS)) / WORKERS).backward())
    assert_same(model.state_dict(), reference.state_dict())
    assert_same(ours.state_dict(), theirs.state_dict())
    return model


class Heads(nn.Layer):
    def __init__(self):
        self.heads = nn.LayerList(nn.Linear(4, 4) for _ in range(3))

    def forward(self, x, head):
        return x if head is None else self.heads[head](x)


class Scale(nn.Layer):
    def __init__(self):
        self.weight = self.create_parameter([1], default_initializer=nn.initializer.Constant(1))

    def forward(self, x):
        return x * self.weight


def case_a_worker_knows_its_place():
    place = distributed.ParallelEnv()
    assert (place.rank, place.local_rank, place.world_size, place.nranks) == (RANK, RANK, WORKERS, WORKERS)
    assert distributed.is_initialized() and not alone(distributed.is_initialized)


def case_tensor_collectives():
    grid = de.to_tensor(np.arange(6.0).reshape(2, 3) * (RANK + 1)).transpose([1, 0])
    distributed.all_reduce(grid, distributed.ReduceOp.AVG)
    np.testing.assert_allclose(grid.numpy(), np.arange(6.0).reshape(2, 3).T * (WORKERS + 1) / 2)
    distributed.broadcast(number := de.to_tensor(RANK), src=WORKERS - 1)
    assert number.item() == WORKERS - 1
    distributed.all_gather(parts := [], de.full([RANK], RANK))
    assert [part.tolist() for part in parts] == [[rank] * rank for rank in range(WORKERS)]
    distributed.reduce_scatter(own := de.zeros([2]), [de.full([2], 10 * k + RANK) for k in range(WORKERS)])
    assert own.tolist() == [10 * RANK * WORKERS + sum(range(WORKERS))] * 2


def case_wrapping_copies_the_first_ranks_state_and_keeps_its_keys():
    def make(seed):
        de.seed(seed)
        model = nn.Sequential(nn.Linear(3, 3), nn.BatchNorm1D(3))
        model(de.randn([4, 3]))
        model[0].bias.stop_gradient = True
        return model

    assert_same(de.DataParallel(make(RANK)).state_dict(), make(0).state_dict())


def case_void_hooks_reduce_early_buckets_while_backward_still_runs():
    model, seen = de.DataParallel(built(lambda: mlp(400)), overlap=False), []  # Too large for one message.
    first, last = model.parameters()[0], model.parameters()[-1]
    first.register_hook(lambda _: seen.append(last.grad.numpy().tobytes()))
    energy(model(rows(3, RANK))).backward()
    assert gathered(seen) == [[last.grad.numpy().tobytes()]] * WORKERS
    assert np.shares_memory(last.grad.array, last.slot.bucket.gradients)


def case_every_option_gives_the_same_result():
    def halves(gradients, group):
        for half in np.array_split(gradients, 2):
            group.all_reduce(half)

    for options in ({}, {"overlap": True}, {"shard_optimizer": True}, {"bucket_hook": halves, "overlap": True}):
        compare(lambda: mlp(60), lambda model, rank, step: energy(model(rows(3, rank, step))), **options)


def case_ranks_swap_heads_and_one_is_never_used():
    for options in ({}, {"overlap": True}, {"shard_optimizer": True}):
        model = compare(Heads, lambda model, rank, step: energy(model(rows(3, rank), (rank + step) % 2)), **options)
        assert np.array_equal(model.state_dict()["heads.2.weight"], built(Heads).heads[2].weight)


def case_a_rank_that_uses_no_parameter_still_takes_part():
    compare(Heads, lambda model, rank, step: energy(model(rows(3, rank), 0 if rank == 1 else None)))


def case_tied_frozen_and_thawed_parameters():
    def make():
        model = nn.Sequential(nn.Linear(4, 4), nn.Tanh(), nn.Linear(4, 4), nn.Linear(4, 2))
        model[2].weight, model[3].weight.stop_gradient = model[0].weight, True
        return model

    def loss(model, rank, step):
        model.state_dict()["3.weight"].stop_gradient = step < 2
        return energy(model(rows(3, rank, step)))

    compare(make, loss)


def case_two_wrapped_models_that_ranks_reach_in_different_orders():
    def loss(pair, rank, step):
        order = pair if rank % 2 else pair[::-1]
        return sum(energy(model(rows(3, rank, step))) for model in order)

    models, references = [built(mlp), built(Heads).heads[0]], [built(mlp), built(Heads).heads[0]]
    wrapped = [de.DataParallel(model) for model in models]
    fit(nn.LayerList(models), lambda step: loss(wrapped, RANK, step).backward())
    whole = nn.LayerList(references)
    fit(whole, lambda step: (sum(loss(references, rank, step) for rank in range(WORKERS)) / WORKERS).backward())
    assert_same(nn.LayerList(models).state_dict(), whole.state_dict())


def case_wrapping_twice_reduces_once():
    compare(lambda: de.DataParallel(built(mlp)), lambda model, rank, step: energy(model(rows(3, step))))


def case_an_optimizer_that_came_first_keeps_its_state():
    for sharded in (False, True):
        layer, reference = built(lambda: mlp(60)), built(lambda: mlp(60))
        groups = [de.optimizer.Adam(0.05, parameters=each.parameters()[::-1]) for each in (layer, reference)]
        for each, optimizer in zip((layer, reference), groups, strict=True):
            fit(each, lambda step, each=each: energy(each(rows(3, step))).backward(), 2, optimizer)
        model = de.DataParallel(layer, shard_optimizer=sharded)
        for each, optimizer in zip((model, reference), groups, strict=True):
            fit(each, lambda step, each=each: energy(each(rows(3, step))).backward(), 2, optimizer)
        assert_same(model.state_dict(), reference.state_dict())


def case_accumulation_with_and_without_no_sync():
    for sharded, local in [(False, True), (False, False), (True, True), (True, False)]:
        model, reference = de.DataParallel(built(lambda: mlp(60)), shard_optimizer=sharded), built(lambda: mlp(60))
        clip = nn.ClipGradByGlobalNorm(0.01)

        def accumulate(step, model=model, local=local):
            with model.no_sync() if local else nullcontext():
                energy(model(rows(3, RANK, step, 0))).backward()
            energy(model(rows(3, RANK, step, 1))).backward()

        def whole(step, reference=reference):
            losses = [energy(reference(rows(3, rank, step, part))) for rank in range(WORKERS) for part in (0, 1)]
            (sum(losses) / WORKERS).backward()

        for each, backward in ((model, accumulate), (reference, whole)):
            fit(each, backward, optimizer=de.optimizer.Momentum(1.0, parameters=each.parameters(), grad_clip=clip))
        assert_same(model.state_dict(), reference.state_dict())


def case_a_sharded_optimizer_holds_its_share_of_the_state():
    model = de.DataParallel(nn.Linear(4, 30_000, bias_attr=False), shard_optimizer=True)
    optimizer = fit(model, lambda step: energy(model(de.ones([2, 4]))).backward(), 1)
    held = sum(array.size for arrays in optimizer._state._arrays.values() for array in arrays)
    assert held == pytest.approx(2 * 120_000 / WORKERS, rel=0.05)


def case_recompute_and_py_layers():
    class Double(de.autograd.PyLayer):
        forward = staticmethod(lambda ctx, x: x * 2)
        backward = staticmethod(lambda ctx, grad: grad * 2)

    class Reusing(Heads):
        def forward(self, x, recomputed):
            hidden = Double.apply(self.heads[0](x)).tanh()
            for layer in (self.heads[1], self.heads[2], self.heads[1]):
                hidden = de.autograd.recompute(layer, hidden) if recomputed else layer(hidden)
            return self.heads[2](hidden)

    compare(Reusing, lambda model, rank, step: energy(model(rows(3, rank), isinstance(model, de.DataParallel))))


def case_functional_grad_does_not_synchronise():
    def loss(model, rank, step):
        x = de.to_tensor(rows(3, rank, step), stop_gradient=False)
        slopes = [de.grad(model(x).sum(), x, create_graph=True)[0] for _ in range(rank + 1)]
        return energy(slopes[-1]) + energy(model(x))

    compare(mlp, loss)


def case_sparse_gradients_equal_dense_ones():
    model = de.DataParallel(built(lambda: nn.Sequential(nn.Embedding(12, 4, sparse=True), nn.Linear(4, 2))))
    reference = built(lambda: nn.Sequential(nn.Embedding(12, 4), nn.Linear(4, 2)))

    def loss(each, rank, step):
        return energy(each(de.to_tensor([rank, step, step, 11])))

    def backward(step):
        loss(model, RANK, step).backward()
        assert set(model.parameters()[0].grad.rows) == {*range(WORKERS), step, 11}

    fit(model, backward)
    fit(reference, lambda step: (sum(loss(reference, rank, step) for rank in range(WORKERS)) / WORKERS).backward())
    assert_same(model.state_dict(), reference.state_dict())


def case_bfloat16_on_the_wire_is_close_and_alike_on_all_ranks():
    values = [np.random.default_rng(rank).uniform(1, 2, 1001).astype("float32") for rank in range(WORKERS)]
    values[0][:2], own = (np.inf, np.nan), values[RANK]
    exact = np.sum(values, axis=0)
    distributed.bfloat16_hook(own, world())
    np.testing.assert_allclose(own, exact, rtol=2**-7)
    assert not (own.view("uint32") & 0xFFFF).any()
    assert len(set(gathered(own.tobytes()))) == 1


def case_low_rank_agrees_with_one_worker_and_its_state_fits_one():
    def train(ranks, steps, states=None, **options):
        """A step's 3 samples give a gradient of a lower rank than the factors'."""
        model = de.DataParallel(built(lambda: mlp(40)), bucket_hook=(hook := distributed.LowRank(4)), **options)
        optimizer = de.optimizer.Momentum(0.05, parameters=model.parameters())
        for part, state in zip((model, optimizer, hook), states or (), strict=False):
            part.set_state_dict(state)
        for step in steps:
            (sum(energy(model(rows(1 + 2 * (step > 1), rank, step))) for rank in ranks) / len(ranks)).backward()
            optimizer.step()
            optimizer.clear_grad()
        return [part.state_dict() for part in (model, optimizer, hook)]

    expected = alone(lambda: train(range(WORKERS), range(8)))
    for options in ({}, {"overlap": True}):
        for state, reference in zip(train([RANK], range(8), **options), expected, strict=True):
            assert_same(state, reference)
    halfway = train([RANK], range(4))
    assert_same(alone(lambda: train(range(WORKERS), range(4, 8), halfway))[0], expected[0])
    assert_same(train([RANK], range(4, 8), alone(lambda: train(range(WORKERS), range(4))))[0], expected[0])


def case_between_hosts_a_small_models_step_is_one_collective():
    model = de.DataParallel(built(lambda: normalised(nn.BatchNorm1D)))
    counts = []
    for step in range(3):  # The first two also compare the replicas.
        before = sum(world().monitor.begun.values())
        energy(model(rows(3, RANK, step))).backward()
        counts.append(sum(world().monitor.begun.values()) - before)
    assert (counts[-1] == 1) == (world().hosts > 1)


def normalised(batch_norm):
    return nn.Sequential(nn.Linear(4, 5, bias_attr=False), batch_norm(5), nn.Tanh(), nn.Linear(5, 2))


def case_streams_of_unequal_length():
    lengths = [3, 2, *[0] * WORKERS][:WORKERS]

    class Stream(de.io.IterableDataset):
        def __iter__(self):
            return (row for step in range(lengths[RANK]) for row in rows(3, RANK, step).numpy())

    model = de.DataParallel(built(lambda: normalised(nn.SyncBatchNorm)))
    optimizer, reference = (
        de.optimizer.Adam(0.05, parameters=model.parameters()),
        built(lambda: normalised(nn.BatchNorm1D)),
    )
    for x in distributed.lockstep(de.io.DataLoader(Stream(), batch_size=3)):
        if x is None:
            model.synchronize()
        else:
            distributed.global_mean((model(x) ** 2).sum(), 2 * len(x)).backward()
        optimizer.step()
        optimizer.clear_grad()

    def whole(step):
        energy(reference(de.concat([rows(3, r, step) for r in range(WORKERS) if step < lengths[r]]))).backward()

    theirs = fit(reference, whole, 3, de.optimizer.Adam(0.05, parameters=reference.parameters()))
    assert_same(model.state_dict(), reference.state_dict())
    assert_same(optimizer.state_dict(), theirs.state_dict())


def case_tokens_are_weighted_by_count_and_a_masked_rank_adds_nothing():
    model = de.DataParallel(Scale())
    tokens, mask = [([4.0], [1.0]), ([0.0] * 3, [1.0] * 3), ([7.0], [0.0])][min(RANK, 2)]
    loss = distributed.global_mean((model(de.to_tensor(tokens)) * de.to_tensor(mask)).sum(), sum(mask))
    loss.backward()
    assert (loss.item(), model.parameters()[0].grad.item()) == pytest.approx((1.0, 1.0))
    assert distributed.global_mean(de.to_tensor(0.0), 0).item() == 0


def everyones(tensor):
    distributed.all_gather(parts := [], tensor, differentiable=True)
    return parts


class Towers(nn.Layer):
    """Two encoders and a temperature, as in CLIP. The temperature is used after the gather."""

    def __init__(self):
        self.left, self.right, self.scale = normalised(nn.SyncBatchNorm), mlp(), Scale()

    def forward(self, x):
        return self.left(x).tanh(), self.right(x * x), self.scale.weight * 1


def own_rows_loss(left, right, scale):
    parts = everyones(right)
    first = sum(len(part) for part in parts[: distributed.get_rank()])
    logits = scale * left @ de.concat(parts).T
    total = F.cross_entropy(logits, de.arange(first, first + len(left)), reduction="sum")
    return distributed.global_mean(total, len(left))


def whole_loss(left, right, scale):
    logits = scale * de.concat(everyones(left)) @ de.concat(everyones(right)).T
    return F.cross_entropy(logits, de.arange(len(logits)))


def contrastive_training(loss, skips_empty_share=False, **options):
    """The batches have 7 samples and then 2, so that the shares are unequal and then one is empty."""
    model = de.DataParallel(built(Towers), **options)
    optimizer = de.optimizer.Momentum(0.1, parameters=model.parameters())
    for (x,) in sharded_loader(de.io.TensorDataset([rows(16, 1)]), global_batch_size=7):
        if skips_empty_share and not len(x):
            model.synchronize()
        else:
            loss(model, x).backward()
        optimizer.step()
        optimizer.clear_grad()
    return model.state_dict()


def case_a_contrastive_loss_gives_one_workers_gradients():
    expected = alone(lambda: contrastive_training(lambda model, x: whole_loss(*model(x))))
    for loss, options in [
        (whole_loss, {}),
        (own_rows_loss, {"overlap": True}),
        (own_rows_loss, {"skips_empty_share": True, "shard_optimizer": True}),
        (lambda *outputs: distributed.global_mean(whole_loss(*outputs), 1), {"skips_empty_share": True}),
        (lambda *outputs: de.autograd.recompute(whole_loss, *outputs), {}),
    ]:
        assert_same(contrastive_training(lambda model, x, loss=loss: loss(*model(x)), **options), expected)


def case_a_gather_has_gradients_of_any_order():
    def derivatives(own, loss):
        """Three, each of the sum of the squares of the one before."""
        found = []
        for _ in range(3):
            found += de.grad(loss, own, create_graph=True)
            loss = (found[-1] ** 2).sum()
        return found

    def loss_of(rank, parts):
        whole = de.concat(parts)
        return whole.sum() if rank == 1 else (whole @ whole.T * (rank + 1)).sin().mean()  # One's slope is constant.

    shares = [rows(rank, rank) for rank in range(WORKERS)]
    own, whole = (de.to_tensor(each, stop_gradient=False) for each in (shares[RANK], de.concat(shares)))
    expected = derivatives(whole, sum(loss_of(rank, [whole]) for rank in range(WORKERS)))
    for found, reference in zip(derivatives(own, loss_of(RANK, everyones(own))), expected, strict=True):
        np.testing.assert_allclose(np.concatenate(gathered(found.numpy())), reference.numpy(), rtol=1e-9)


def case_a_gather_serves_only_the_ranks_that_need_a_gradient():
    own = de.to_tensor(float(RANK), stop_gradient=RANK == 0)
    parts = everyones(own)
    assert [part.stop_gradient for part in parts] == [rank == 0 for rank in range(WORKERS)]
    (de.stack(parts) ** 2).sum().backward()
    assert own.grad is None if RANK == 0 else (own.grad.item(), own.grad.dtype) == (2 * RANK * WORKERS, de.float32)
    assert de.concat(everyones(de.to_tensor([RANK]))).tolist() == list(range(WORKERS))
    with de.no_grad():
        assert all(part.stop_gradient for part in everyones(own))
    distributed.all_gather(plain := [], own)
    assert all(part.stop_gradient for part in plain)


def case_a_rank_whose_loss_leaves_out_the_gather_is_named():
    model = de.DataParallel(built(mlp))
    parts = everyones(output := model(rows(2, RANK)))
    with pytest.raises(RuntimeError, match=r"all_gather at .*cases.py:\d+ on .* but not on rank 1,"):
        energy(output if RANK == 1 else de.concat(parts)).backward()


def case_a_gather_cannot_be_recorded():
    with pytest.raises(RuntimeError, match="cannot record a program: all_gather at"):
        de.program.record(lambda x: de.concat(everyones(x)), rows(2, RANK))


def trained(overrides):
    """The weights, and the validation loss. The last batches of both splits leave a rank without samples."""
    with tempfile.TemporaryDirectory() as folder:
        for name, count in (("train", 16), ("valid", 9)):
            np.savez(Path(folder, f"{name}.npz"), x=rows(count, count).numpy(), y=np.arange(count) % 2)
        config = {
            "output": gathered(f"{folder}/run")[0],
            "data": {"type": "arrays", "train": f"{folder}/train.npz", "valid": f"{folder}/valid.npz"},
            "train": {"epochs": 1, "batch_size": 7, "dtype": "float64"},
        }
        trainer = de.Trainer(config, [each.format(Path(__file__).with_name("contrastive.py")) for each in overrides])
        trainer.fit()
        return trainer.model.state_dict() | {"loss": trainer.evaluate()["loss"]}


def case_the_trainer_gives_one_workers_result_for_a_model_or_a_loss_that_gathers():
    for overrides in (["model.type=mlp", "loss={}:own_rows"], ["model.type={}:Centred", "loss={}:whole"]):
        assert_same(trained(overrides), alone(lambda overrides=overrides: trained(overrides)))


def case_the_trainer_refuses_to_gather_micro_batches():
    with pytest.raises(ValueError, match=r"all_gather at .*contrastive.py:\d+ .* train.reproducible"):
        trained(["model.type=mlp", "loss={}:own_rows", "train.reproducible=true"])
    with pytest.raises(ValueError, match=r"all_gather at .*contrastive.py:\d+ .* train.micro_batch_size"):
        alone(lambda: trained(["model.type={}:Centred", "train.micro_batch_size=2"]))


def sharded_loader(dataset, **options):
    return de.io.DataLoader(dataset, batch_sampler=de.io.DistributedBatchSampler(dataset, **options))


def case_each_pass_is_a_new_order_that_partitions_the_data():
    loader = sharded_loader(de.io.TensorDataset([np.arange(25)]), batch_size=4, shuffle=True)
    epochs = [gathered([x.tolist() for (x,) in loader]) for _ in range(2)]
    assert epochs[0] != epochs[1]
    for epoch in epochs:
        assert sorted(index for batches in epoch for batch in batches for index in batch) == list(range(25))
        assert {len(batches) for batches in epoch} == {len(loader)}


class Noisy(de.io.Dataset):
    def __len__(self):
        return 7

    def __getitem__(self, index):
        return index, np.ones(64, "float32"), de.io.sample_generator().random()


def case_dropout_and_augmentation_follow_the_sample():
    def draws():
        de.seed(3)
        loader, found = sharded_loader(Noisy(), global_batch_size=6), {}
        for epoch in range(2):
            for indices, x, noise in loader:
                for index, mask, value in zip(indices.tolist(), F.dropout(x).tolist(), noise.tolist(), strict=True):
                    found[epoch, index] = (tuple(mask), value)
        return found

    everyone = {key: value for part in gathered(draws()) for key, value in part.items()}
    assert everyone == alone(draws)
    assert [len(set(column)) for column in zip(*everyone.values(), strict=True)] == [14, 14]
    de.seed(3)
    assert len(set(gathered(F.dropout(de.ones([64])).numpy().tobytes()))) == WORKERS  # With no loader, by rank.


def own_loop(steps, folder=None):
    """Trains in float64 on batches of 12, the last of each epoch with 2 samples."""
    layers = built(lambda: nn.Sequential(normalised(nn.BatchNorm1D), nn.Dropout(0.3), nn.Linear(2, 2)))
    model = de.DataParallel(nn.SyncBatchNorm.convert_sync_batchnorm(layers))
    schedule = de.optimizer.lr.CosineAnnealingDecay(0.05, 20)
    optimizer = de.optimizer.Momentum(schedule, parameters=model.parameters())
    loader = sharded_loader(
        de.io.TensorDataset([rows(38, 1), rows(38, 2, width=2)]), global_batch_size=12, shuffle=True
    )
    checkpoints = folder and de.Checkpoints(folder, model=model, optimizer=optimizer, loader=loader)
    step = checkpoints.restore() if checkpoints else 0
    while step < steps:
        for x, y in loader:
            distributed.global_mean(F.mse_loss(model(x), y, "sum"), y.size).backward()
            optimizer.step()
            optimizer.clear_grad()
            schedule.step()
            if (step := step + 1) == steps:
                if checkpoints:
                    checkpoints.save(step)
                    assert checkpoints.wait()
                break
    return copy.deepcopy(model.state_dict())


def case_dropout_and_sync_batch_norm_equal_one_process():
    assert_same(own_loop(20), alone(lambda: own_loop(20)))


def case_an_own_loop_resumes_bit_for_bit_from_a_folder_that_only_the_first_rank_has():
    with tempfile.TemporaryDirectory() as folder:
        for steps in (3, 4, 9):
            resumed = own_loop(steps, folder)
    for name, expected in own_loop(9).items():
        assert np.array_equal(resumed[name], expected), name


def case_a_head_that_is_replaced_after_wrapping_is_averaged():
    for through_the_wrapper in (True, False):
        layers, reference = built(mlp), built(mlp)
        model = de.DataParallel(layers)
        for each in (layers, reference):
            each[4] = built(lambda: nn.Linear(5, 3))
        called = model if through_the_wrapper else layers
        fit(model, lambda step, called=called: energy(called(rows(3, RANK, step))).backward())
        whole = [de.concat([rows(3, rank, step) for rank in range(WORKERS)]) for step in range(4)]
        fit(reference, lambda step, reference=reference, whole=whole: energy(reference(whole[step])).backward())
        assert_same(model.state_dict(), reference.state_dict())


def case_a_new_head_that_differs_by_rank_is_named_until_it_is_wrapped_again():
    model = de.DataParallel(layers := built(mlp))
    de.seed(RANK)
    layers[4] = nn.Linear(5, 3).astype("float64")
    with pytest.raises(RuntimeError, match=r"changed since DataParallel wrapped it, and 4\.weight differs on rank"):
        energy(model(rows(3, RANK))).backward()
    model.clear_gradients()
    model = de.DataParallel(layers)
    fit(model, lambda step: energy(model(rows(3, RANK, step))).backward())
    assert_same(model.state_dict(), model.state_dict())


def case_a_copy_of_a_wrapper_trains_as_the_original_does():
    model = de.DataParallel(built(lambda: normalised(nn.SyncBatchNorm)))
    optimizer = fit(model, lambda step: energy(model(rows(3, RANK, step))).backward())
    _kept = copy.deepcopy(model) if RANK == 0 else None  # As the best model is. It must not communicate.
    pairs = [(model, optimizer), copy.deepcopy((model, optimizer)), pickle.loads(pickle.dumps((model, optimizer)))]
    for each, its_optimizer in pairs:
        fit(each, lambda step, each=each: energy(each(rows(3, RANK, step))).backward(), 2, its_optimizer)
    for each, _ in pairs[1:]:
        assert_same(each.state_dict(), model.state_dict())


def case_parameters_that_no_wrapper_holds_are_named():
    class Listed(nn.Layer):
        def __init__(self):
            self.first, self.blocks = nn.Linear(4, 4), [nn.Linear(4, 2, bias_attr=False)]

        def forward(self, x):
            return self.blocks[0](self.first(x))

    model, temperature = de.DataParallel(Listed()), de.to_tensor([1.0], stop_gradient=False)
    de.optimizer.SGD(0.1, parameters=[*model.parameters(), temperature])
    with redirect_stderr(io.StringIO()) as said:
        energy(model(de.ones([2, 4])) * temperature).backward()
    first = gathered(said.getvalue())[0]
    assert "Listed uses 'blocks[0].weight'" in first and "shape [1] that is in no DataParallel" in first


def case_a_buffer_that_the_model_combines_or_resets_itself_is_not_counted_twice():
    class Counting(Scale):
        def __init__(self):
            super().__init__()
            self.register_buffer("own", de.zeros([], "int64"))
            self.register_buffer("reduced", de.zeros([], "int64"))

        def forward(self, x):
            distributed.all_reduce(count := de.to_tensor(len(x)))
            self.own, self.reduced = self.own + len(x), self.reduced + count
            return super().forward(x)

    model = de.DataParallel(de.DataParallel(layer := Counting()))
    for _ in range(2):
        layer.own.set_value(np.array(100))
        (model(de.ones([RANK + 1])) + model(de.ones([1]))).sum().backward()
    samples = sum(range(2, WORKERS + 2))
    assert (layer.own.item(), layer.reduced.item()) == (100 + samples, 2 * samples)


def case_noise_without_positions_is_independent_inside_the_model_and_shared_outside():
    class Jitter(Scale):
        def forward(self, x):
            return de.randn_like(x).tolist(), de.rand([3]).tolist()

    de.seed(0)
    for_samples, shared = zip(*gathered(de.DataParallel(Jitter())(de.ones([3]))), strict=True)
    assert len(set(map(tuple, for_samples))) == WORKERS and len(set(map(tuple, shared))) == 1
    assert len(set(gathered(de.rand([]).item()))) == 1


def case_a_gradient_penalty_passes_sync_batch_norm_and_a_subclass_keeps_its_forward():
    class Doubled(nn.BatchNorm1D):
        def forward(self, x):
            return 2 * super().forward(x)

    def penalty(model, x):
        x.stop_gradient = False
        (slopes,) = de.grad(model(x).sin().sum(), x, create_graph=True)
        return distributed.global_mean(slopes.square().sum(), len(x))

    converted = nn.SyncBatchNorm.convert_sync_batchnorm(built(lambda: normalised(Doubled)))
    model, reference = de.DataParallel(copy.deepcopy(converted)), built(lambda: normalised(Doubled))
    whole = [de.concat([rows(rank + 1, rank, step) for rank in range(WORKERS)]) for step in range(4)]
    fit(model, lambda step: penalty(model, rows(RANK + 1, RANK, step)).backward())
    alone(lambda: fit(reference, lambda step: penalty(reference, whole[step]).backward()))
    assert_same(model.state_dict(), reference.state_dict())


def case_each_rank_resumes_its_own_stream():
    class Stream(de.io.IterableDataset):
        def __iter__(self):
            return iter(np.arange(9) + 100 * RANK)

    with tempfile.TemporaryDirectory() as folder:
        first, second = de.io.DataLoader(Stream()), de.io.DataLoader(Stream())
        batches = iter(first)
        for _ in range(RANK + 1):
            next(batches)
        (checkpoints := de.Checkpoints(folder, loader=first)).save(1)
        assert checkpoints.wait()
        de.Checkpoints(folder, loader=second).restore()
        assert [x.item() for x in second] == [x.item() for x in batches]
        if RANK == 0:
            with redirect_stderr(io.StringIO()) as said:
                alone(lambda: de.Checkpoints(folder, loader=second).restore())
            assert f"each of {WORKERS} workers saved its own state of loader" in said.getvalue()


def case_different_models_are_named():
    with pytest.raises(ValueError, match=r"rank 0 has weight as trainable float32\[2, 3\] where rank 1 has .*\[2, 4\]"):
        de.DataParallel(nn.Linear(2, 4 if RANK == 1 else 3))


def case_a_failed_backward_leaves_the_reducer_usable():
    model = de.DataParallel(built(mlp))
    handle = model.parameters()[0].register_hook(lambda _: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        energy(model(rows(3, RANK))).backward()
    handle.remove()
    model.clear_gradients()
    energy(model(rows(3, RANK))).backward()
    assert len(set(gathered(b"".join(each.grad.numpy().tobytes() for each in model.parameters())))) == 1


def case_noise_for_a_gradient_is_shared_and_replicas_that_drift_are_named():
    def warnings_with(noise):
        model = de.DataParallel(built(lambda: nn.Linear(4, 2)))
        optimizer = de.optimizer.SGD(0.1, parameters=model.parameters())
        data = de.io.TensorDataset([rows(8 * WORKERS)])
        with redirect_stderr(io.StringIO()) as said:
            for (x,) in de.io.DataLoader(data, batch_sampler=de.io.DistributedBatchSampler(data, 2)):
                energy(model(x)).backward()
                for parameter in model.parameters():
                    parameter.grad += noise(parameter.grad)
                optimizer.step()
                optimizer.clear_grad()
        return said.getvalue()

    assert not warnings_with(de.randn_like)
    assert warnings_with(lambda grad: de.randn(grad.shape, grad.dtype)).count("drifted apart: weight") == (RANK == 0)


def case_a_signal_to_one_rank_asks_every_own_loop_to_stop():
    checkpoints = de.Checkpoints("unused")
    assert not checkpoints.should_stop()
    if RANK == 1:
        signal.raise_signal(signal.SIGUSR1)
    assert checkpoints.should_stop()


CASES = {name.removeprefix("case_"): case for name, case in globals().items() if name.startswith("case_")}

if __name__ == "__main__":
    distributed.init_parallel_env()
    storage.BUCKET_BYTES = reducer.OVERLAPPED_BUCKET_BYTES = 128  # So that even small models fill several buckets.
    for name in sys.argv[1:] or CASES:
        CASES[name]()
        distributed.barrier()  # It has passed only if it has on every rank.
        Path(f"{name}.passed").touch()
