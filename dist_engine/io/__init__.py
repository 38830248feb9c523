"""Data sets, and loading them in batches."""

from dist_engine.imperative.randomness import sample_generator
from dist_engine.io.datasets import (
    ChainDataset,
    ComposeDataset,
    ConcatDataset,
    Dataset,
    IterableDataset,
    Subset,
    TensorDataset,
    random_split,
)
from dist_engine.io.loader import DataLoader
from dist_engine.io.orders import RandomSampler, Sampler, SequenceSampler, SubsetRandomSampler, WeightedRandomSampler
from dist_engine.io.samplers import BatchSampler, DistributedBatchSampler
from dist_engine.io.workers import get_worker_info

__all__ = [
    "BatchSampler",
    "ChainDataset",
    "ComposeDataset",
    "ConcatDataset",
    "DataLoader",
    "Dataset",
    "DistributedBatchSampler",
    "IterableDataset",
    "RandomSampler",
    "Sampler",
    "SequenceSampler",
    "Subset",
    "SubsetRandomSampler",
    "TensorDataset",
    "WeightedRandomSampler",
    "get_worker_info",
    "random_split",
    "sample_generator",
]
