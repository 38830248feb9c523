"""Recurrent models and transformers."""

from typing import Any

import numpy as np

from workloads.kit import CLASSES, Kit, Workload

DROPOUT = 0.1


def recurrent(
    kit: Kit, batch: int, time: int, cell: str, features: int, width: int, depth: int, directions: int
) -> Workload:
    if kit.is_torch:
        options: dict[str, Any] = {"batch_first": True, "bidirectional": directions == 2}
    else:
        options = {"direction": "bidirect" if directions == 2 else "forward"}
    model = kit.module(
        lambda model, x: model.head(model.cells(x)[0][:, -1]),
        cells=getattr(kit.nn, cell)(features, width, depth, **options),
        head=kit.nn.Linear(directions * width, CLASSES),
    )
    return kit.classification(model, batch, time, features)


def encoder(kit: Kit, batch: int, time: int, vocabulary: int, width: int, heads: int, depth: int) -> Workload:
    """The stock encoder layers, with their dropout and a mask over the padding."""
    nn = kit.nn

    def classify(model: Any, ids: Any) -> Any:
        mask = {"src_key_padding_mask": ids == 0} if kit.is_torch else {"src_mask": (ids != 0)[:, None, None, :]}
        return model.head(model.layers(model.tokens(ids), **mask)[:, 0])

    options = {"batch_first": True} if kit.is_torch else {}
    layers = nn.TransformerEncoder(
        nn.TransformerEncoderLayer(width, heads, 4 * width, DROPOUT, "gelu", **options), depth
    )
    model = kit.module(classify, tokens=nn.Embedding(vocabulary, width), layers=layers, head=nn.Linear(width, CLASSES))
    ids = kit.random.integers(1, vocabulary, size=(batch, time))
    ids[np.arange(time) >= kit.random.integers(time // 2, time + 1, size=(batch, 1))] = 0
    return Workload(model, ids, kit.random.integers(CLASSES, size=batch))


def gpt(kit: Kit, batch: int, time: int, vocabulary: int, width: int, heads: int, depth: int) -> Workload:
    nn = kit.nn
    heads_first = (lambda x: x.transpose(1, 2)) if kit.is_torch else (lambda x: x)

    def attend(_: Any, packed: Any) -> Any:
        parts = [part.reshape([batch, time, heads, -1]) for part in kit.framework.chunk(packed, 3, -1)]
        mixed = nn.functional.scaled_dot_product_attention(*map(heads_first, parts), is_causal=True)
        return heads_first(mixed).reshape([batch, time, width])

    def block() -> Any:
        gelu = nn.GELU("tanh" if kit.is_torch else True)
        return nn.Sequential(
            kit.residual(nn.LayerNorm(width), nn.Linear(width, 3 * width), kit.module(attend), nn.Linear(width, width)),
            kit.residual(nn.LayerNorm(width), nn.Linear(width, 4 * width), gelu, nn.Linear(4 * width, width)),
        )

    model = kit.module(
        lambda gpt, ids: gpt.body(gpt.tokens(ids) + gpt.positions.weight).reshape([-1, vocabulary]),
        tokens=nn.Embedding(vocabulary, width),
        positions=nn.Embedding(time, width),
        body=nn.Sequential(*(block() for _ in range(depth)), nn.LayerNorm(width), nn.Linear(width, vocabulary)),
    )
    text = kit.random.integers(vocabulary, size=(batch, time + 1))
    return Workload(model, text[:, :-1].copy(), text[:, 1:].reshape(-1))
