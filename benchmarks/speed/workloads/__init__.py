"""Models with a batch each, written once for dist-engine and for PyTorch."""

from types import ModuleType
from typing import Any

from workloads.dense import field, mlp
from workloads.graphs import graph
from workloads.images import cnn, fourier, mobile, resnet, signal, unet
from workloads.kit import Kit, Workload
from workloads.sequences import encoder, gpt, recurrent

Table = dict[str, tuple[Any, ...]]  # A builder and its sizes, the first of which is the batch.

MAIN: Table = {
    "tiny": (mlp, 32, 64, 64, 64),
    "mlp": (mlp, 128, 784, 1024, 1024),
    "cnn": (cnn, 64, 28, 1, 32, 64),
    "resnet": (resnet, 32, 32, *[16] * 4, *[32] * 3, *[64] * 3),
    "gpt": (gpt, 8, 128, 256, 256, 4, 4),
}
FAMILIES: Table = MAIN | {
    "lstm": (recurrent, 32, 96, "LSTM", 12, 128, 2, 1),
    "gru": (recurrent, 16, 60, "GRU", 40, 64, 1, 2),
    "encoder": (encoder, 16, 96, 2000, 128, 4, 2),
    "mobile": (mobile, 16, 32, 16, 16, 24, 24, 48, 48),
    "unet": (unet, 4, (64, 64), 16, 32, 64),
    "signal": (signal, 16, 512, 5, 4, 32, 32, 32, 32),
    "field": (field, 2048, 2, 64, 64, 64),
    "unet3d": (unet, 2, (32, 32, 32), 8, 16, 32),
    "fourier": (fourier, 8, 64, 32, 12, 4),
    "graph": (graph, 10_000, 100_000, 64, 3),
}
# So that kernels are not tuned to the sizes above.
OTHER: Table = {
    "MLP 300-777-513-129, batch 37": (mlp, 37, 300, 777, 513, 129),
    "MLP 2048-2048-2048, batch 16": (mlp, 16, 2048, 2048, 2048),
    "MLP 100-250-250-250, batch 1000": (mlp, 1000, 100, 250, 250, 250),
    "CNN 3-10-20-50 on 45x45, batch 23": (cnn, 23, 45, 3, 10, 20, 50),
    "CNN 3-64-128-256 on 64x64, batch 8": (cnn, 8, 64, 3, 64, 128, 256),
    "ResNet 8 to 32 wide on 32x32, batch 32": (resnet, 32, 32, 8, 8, 8, 16, 32),
    "ResNet 12 to 40 wide on 27x27, batch 13": (resnet, 13, 27, 12, 12, 24, 24, 40, 40),
    "ResNet 64 to 512 wide on 16x16, batch 8": (resnet, 8, 16, 64, 128, 256, 512, 512),
    "GPT 64 wide, 32 x 16 tokens": (gpt, 32, 16, 65, 64, 8, 2),
    "GPT 120 wide, 5 x 77 tokens": (gpt, 5, 77, 1001, 120, 5, 3),
    "GPT 128 wide, 1 x 1024 tokens": (gpt, 1, 1024, 8000, 128, 2, 2),
    "LSTM 50 wide, both ways, 7 x 201 steps": (recurrent, 7, 201, "LSTM", 9, 50, 1, 2),
    "LSTM 512 wide, 16 x 35 steps": (recurrent, 16, 35, "LSTM", 300, 512, 1, 1),
    "GRU 200 wide, 3 layers, 45 x 24 steps": (recurrent, 45, 24, "GRU", 5, 200, 3, 1),
    "Encoder 90 wide, 7 x 211 tokens": (encoder, 7, 211, 5000, 90, 6, 3),
    "MobileNet 10 to 52 wide on 57x57, batch 5": (mobile, 5, 57, 10, 10, 22, 22, 52),
    "U-Net 12 to 48 wide on 100x76, batch 3": (unet, 3, (100, 76), 12, 24, 48),
    "3-D U-Net 12 to 24 wide on 20x36x28, batch 1": (unet, 1, (20, 36, 28), 12, 24),
    "Signal 3-50-70 wide, 5 x 3001 steps": (signal, 5, 3001, 7, 3, 50, 70, 50),
    "Field 3-50-50-50-50, 777 points": (field, 777, 3, 50, 50, 50, 50),
    "Fourier 20 wide on 85x85, batch 5": (fourier, 5, 85, 20, 9, 3),
    "Graph 20 wide, 3,001 nodes, 9,000 edges": (graph, 3001, 9000, 20, 5),
}


def named(name: str, framework: ModuleType, seed: int) -> Workload:
    builder, *sizes = (FAMILIES | OTHER)[name]
    return builder(Kit(framework, seed), *sizes)
