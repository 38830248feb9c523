"""GPT-2 as Transformers saves it. Its Conv1D layers already keep their weights as [inputs, outputs]."""

from collections.abc import Mapping
from typing import Any, ClassVar

import numpy as np

from dist_engine.models.published import PixelScaling, Sizes, architecture, require_settings
from dist_engine_ops.core.arrays import Array

SUPPORTED: dict[str, tuple[Any, ...]] = {
    "activation_function": ("gelu_new", "gelu_pytorch_tanh", "gelu_fast"),
    "layer_norm_epsilon": (1e-5,),
    "scale_attn_weights": (True,),
    "scale_attn_by_inverse_layer_idx": (False,),
    "add_cross_attention": (False,),
}
MASKS = (".attn.bias", ".attn.masked_bias")  # Older files store the causal mask.


class GPTLayout:
    changeable: ClassVar[tuple[str, ...]] = ("context", "dropout")

    def __init__(self, config: Mapping[str, Any]) -> None:
        if config.get("model_type") != "gpt2":
            raise ValueError(f"its architecture is {architecture(config)}, and GPT loads only Transformers' 'gpt2'")
        require_settings(config, SUPPORTED)
        self.heads = config.get("n_head", 12)
        if type(self.heads) is not int or self.heads < 1:
            raise ValueError(f"n_head must be a count, not {self.heads!r}")

    def state(self, tensors: Mapping[str, Array]) -> dict[str, Array]:
        state = {name.removeprefix("transformer."): x for name, x in tensors.items() if not name.endswith(MASKS)}
        # Of two tied tensors, a file may hold either or both.
        head = state.pop("lm_head.weight", None)
        if head is not None and not np.array_equal(head, state.setdefault("wte.weight", head)):
            raise ValueError("lm_head.weight differs from wte.weight, and GPT's head is its token table")
        return state

    def arguments(self, state: Mapping[str, Array]) -> dict[str, Any]:
        (vocabulary, width) = state["wte.weight"].shape
        context = len(state["wpe.weight"])
        depth = max(len({name.split(".")[1] for name in state if name.startswith("h.")}), 1)
        return {"vocabulary": vocabulary, "context": context, "width": width, "heads": self.heads, "depth": depth}

    def for_data(
        self, published: Mapping[str, Any], given: Mapping[str, Any], sizes: Sizes, scaling: PixelScaling | None
    ) -> dict[str, Any]:
        arguments = {**published, **given}
        if (needed := sizes["vocabulary"]()) > arguments["vocabulary"]:
            raise ValueError(f"it knows {arguments['vocabulary']} tokens and the data has {needed}. Use its tokenizer.")
        if arguments["context"] > published["context"]:
            raise ValueError(f"it has {published['context']} positions, so model.context can be no more")
        return arguments

    def fitted(self, state: Mapping[str, Array], model: Any) -> dict[str, Any]:
        return {**state, "wpe.weight": state["wpe.weight"][: model.context]}
