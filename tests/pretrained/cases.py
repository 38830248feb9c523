"""The inputs that benchmarks/record_pretrained.py gives the peers, and the tests give us."""

from pathlib import Path

import numpy as np

TINY, RECORDED = Path(__file__).with_name("tiny"), Path(__file__).with_name("recorded.safetensors")
STEPS = 5

# Source, learning rate and vocabulary.
LANGUAGE_MODELS = {
    "gpt": (TINY / "gpt", 0.1, 260),
    "gpt_bfloat16_shards": (TINY / "gpt_bfloat16_shards", 0.1, 260),
    "distilgpt2": ("distilbert/distilgpt2", 1e-3, 50257),
}
# Source and image size.
IMAGE_MODELS = {
    "resnet": (TINY / "resnet", 64),
    "resnet_float16_bottleneck": (TINY / "resnet_float16_bottleneck", 64),
    "resnet18": ("timm/resnet18.a1_in1k", 224),
}


def tokens(vocabulary):
    return np.random.RandomState(0).randint(vocabulary, size=(2, 12))


def columns(vocabulary):
    """The logits that are kept, spread over the vocabulary."""
    return slice(None, None, vocabulary // 100)


def images(side):
    return np.random.RandomState(0).standard_normal((2, 3, side, side)).astype(np.float32)
