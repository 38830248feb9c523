import numpy as np


def case_data_sets(fw):
    io = fw.io
    first = io.TensorDataset([fw.arange(6).reshape([3, 2]), fw.to_tensor([[0.5], [1.5], [2.5]])])
    joined = io.ConcatDataset([io.Subset(first, [2, 0]), io.Subset(first, []), first])
    loader = io.DataLoader(io.Subset(joined, [4, 1, 0, 2, 3]), batch_size=3)
    return [joined.cumulative_sizes, joined[-4], io.ComposeDataset([first, first])[1], list(loader)]


def case_streams(fw):
    class Stream(fw.io.IterableDataset):
        def __iter__(self):
            return iter([1, fw.io.get_worker_info() is None])

    return list(iter(fw.io.ChainDataset([Stream(), Stream()])))


def case_sizes_of_a_random_split(fw):
    choices = ([3, 8], [0, 11], [0.3, 0.3, 0.4], [0.5, 0.25, 0.25], [1.0])
    return [[len(part) for part in fw.io.random_split(range(11), lengths)] for lengths in choices]


def case_samplers(fw):
    io = fw.io
    batches = [
        io.BatchSampler(range(5), batch_size=2),
        io.BatchSampler(sampler=io.SequenceSampler(range(5)), batch_size=2, drop_last=True),
        io.BatchSampler(sampler=[4, 1, 3], batch_size=4),
    ]
    drawn = [
        io.RandomSampler(range(4)),
        io.RandomSampler(range(1), True, 3),
        io.RandomSampler(range(9), num_samples=2, generator=iter([7, 5, 3])),
        io.WeightedRandomSampler(np.array([0, 3.0, 0]), 2),
        io.WeightedRandomSampler(np.array([1, 0, 9.0]), 2, False),
        io.SubsetRandomSampler([8, 2, 5]),
    ]
    distributed = io.DistributedBatchSampler(range(7), 2, 3, 1)
    return [
        [[len(each), list(each)] for each in batches],
        [[len(each), sorted(each)] for each in drawn],
        [getattr(distributed, name) for name in ("batch_size", "nranks", "local_rank", "num_samples", "total_size")],
    ]
