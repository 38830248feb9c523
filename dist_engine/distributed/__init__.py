"""Training on several workers: joining the job, collectives on tensors, and DataParallel."""

from dist_engine.comm.transports.combining import ReduceOp
from dist_engine.distributed.bucket_hooks import BucketHook, bfloat16_hook
from dist_engine.distributed.collectives import (
    all_gather,
    all_gather_object,
    all_reduce,
    barrier,
    broadcast,
    global_mean,
    lockstep,
    reduce_scatter,
)
from dist_engine.distributed.environment import ParallelEnv, get_rank, get_world_size, init_parallel_env, is_initialized
from dist_engine.distributed.low_rank import LowRank
from dist_engine.distributed.spawning import spawn

__all__ = [
    "BucketHook",
    "LowRank",
    "ParallelEnv",
    "ReduceOp",
    "all_gather",
    "all_gather_object",
    "all_reduce",
    "barrier",
    "bfloat16_hook",
    "broadcast",
    "get_rank",
    "get_world_size",
    "global_mean",
    "init_parallel_env",
    "is_initialized",
    "lockstep",
    "reduce_scatter",
    "spawn",
]
