"""Data sets, and loading them in batches."""

from dist_engine.imperative.randomness import sample_generator
from dist_engine.io.datasets import Dataset, IterableDataset, TensorDataset
from dist_engine.io.loader import DataLoader
from dist_engine.io.samplers import DistributedBatchSampler

__all__ = ["DataLoader", "Dataset", "DistributedBatchSampler", "IterableDataset", "TensorDataset", "sample_generator"]
