"""An own loop with nn.utils and samplers. As a script, it saves each rank's results under the given prefix."""

import sys

import numpy as np

import dist_engine as de

nn, utils, io = de.nn, de.nn.utils, de.io


class Net(nn.Layer):
    def __init__(self, input_shape=(6,), outputs=3):
        super().__init__()
        self.first = utils.spectral_norm(nn.Linear(input_shape[0], 200))  # Large enough to span two shards.
        self.rnn = nn.RNN(utils.weight_norm(nn.GRUCell(100, 4), "weight_hh"))
        self.head = utils.weight_norm(nn.Linear(4, outputs), dim=None)

    def forward(self, x):
        x = nn.functional.dropout(self.first(x), 0.2, training=self.training)
        return self.head(self.rnn(x.reshape([0, 2, 100]))[1])


def data():
    """For the trainer. Each rank has drawn something else before the split."""
    x = np.random.default_rng(0).normal(size=(30, 6))
    halves = [io.TensorDataset([part, part[:, :3].argmax(1)]) for part in (x[:10], x[10:])]
    de.rand([de.distributed.get_rank()])
    return dict(zip(("train", "valid"), io.random_split(io.ConcatDataset(halves), [25, 5]), strict=True))


class Unruly(io.Sampler):
    """It draws another order on each rank."""

    def __iter__(self):
        return iter(np.random.default_rng(de.distributed.get_rank()).permutation(9).tolist())


def trained(sampler, shard_optimizer):
    de.seed(de.distributed.get_rank())
    samples = data()["train"]
    de.seed(0)
    whole = io.BatchSampler(sampler=sampler(), batch_size=8)  # The last batch has one sample.
    loader = io.DataLoader(samples, batch_sampler=io.DistributedBatchSampler(samples, batch_sampler=whole))
    model = de.DataParallel(Net().astype("float64"), shard_optimizer=shard_optimizer)
    optimizer = de.optimizer.Momentum(0.1, parameters=model.parameters(), grad_clip=nn.ClipGradByNorm(0.02))
    norms = []
    for order in (2, 1, np.inf):
        for x, y in loader:
            total = nn.functional.cross_entropy(model(x), y, reduction="sum")
            de.distributed.global_mean(total, len(y)).backward()
            utils.clip_grad_value_(model.parameters(), 0.3)
            norms.append(utils.clip_grad_norm_(model.parameters(), 0.1, order))
            optimizer.step()
            optimizer.clear_grad()
    return utils.parameters_to_vector([*model.state_dict().values(), *norms]).numpy()


def results():
    return {
        "weighted": trained(lambda: io.WeightedRandomSampler(np.arange(25), 17), shard_optimizer=False),
        "sharded": trained(Unruly, shard_optimizer=True),
    }


if __name__ == "__main__":
    de.distributed.init_parallel_env()
    np.savez(f"{sys.argv[1]}{de.distributed.get_rank()}.npz", **results())
    list(io.DataLoader(range(2), batch_sampler=io.BatchSampler(range(2))))
