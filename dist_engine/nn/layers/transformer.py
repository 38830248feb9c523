"""The transformer's encoder and decoder, over [batch, time, features]."""

from collections.abc import Callable, Sequence
from types import FunctionType
from typing import Any, Self

from dist_engine.imperative.core.errors import warn_user
from dist_engine.imperative.functions.conversion import as_tensor
from dist_engine.imperative.functions.creation import full
from dist_engine.imperative.varbase import VarBase
from dist_engine.nn import functional
from dist_engine.nn.layer import Layer, joined
from dist_engine.nn.layers.attention import MultiHeadAttention
from dist_engine.nn.layers.common import Dropout, Linear
from dist_engine.nn.layers.configured import Configured
from dist_engine.nn.layers.containers import LayerList
from dist_engine.nn.layers.normalization import LayerNorm

__all__ = [
    "MultiHeadAttention",
    "Transformer",
    "TransformerDecoder",
    "TransformerDecoderLayer",
    "TransformerEncoder",
    "TransformerEncoderLayer",
]


class TransformerLayer(Configured):
    """Attention parts and then a feed-forward part, each with a residual connection, a norm and a dropout.

    `weight_attr` and `bias_attr` may each be a list, with an entry for each part.
    """

    _attentions: tuple[str, ...]
    _arguments: tuple[tuple[Any, ...], dict[str, Any]]
    self_attn: MultiHeadAttention

    def __new__(cls, *args: Any, **kwargs: Any) -> Self:
        # Kept here, so that a stack can build more of a subclass too.
        layer = super().__new__(cls)
        layer._arguments = args, kwargs
        return layer

    def __init__(
        self,
        d_model: int,
        nhead: int,
        dim_feedforward: int,
        dropout: float = 0.1,
        activation: str = "relu",
        attn_dropout: float | None = None,
        act_dropout: float | None = None,
        normalize_before: bool = False,
        weight_attr: Any = None,
        bias_attr: Any = None,
        layer_norm_eps: float = 1e-5,
    ) -> None:
        super().__init__()
        if activation not in functional.__all__:
            raise ValueError(f"activation must name a function of nn.functional, such as 'gelu', not {activation!r}")
        parts = len(self._attentions) + 1
        weights, biases = (self._for_each_part(attr, parts) for attr in (weight_attr, bias_attr))
        attn_dropout, act_dropout = (dropout if rate is None else rate for rate in (attn_dropout, act_dropout))
        self.activation = getattr(functional, activation)
        self.normalize_before = normalize_before
        for name, weight, bias in zip(self._attentions, weights, biases, strict=False):
            setattr(self, name, MultiHeadAttention(d_model, nhead, attn_dropout, weight_attr=weight, bias_attr=bias))
        self.linear1 = Linear(d_model, dim_feedforward, weights[-1], biases[-1])
        self.dropout = Dropout(act_dropout)
        self.linear2 = Linear(dim_feedforward, d_model, weights[-1], biases[-1])
        for number in range(1, parts + 1):
            setattr(self, f"norm{number}", LayerNorm(d_model, layer_norm_eps))
        for number in range(1, parts + 1):
            setattr(self, f"dropout{number}", Dropout(dropout))

    def _for_each_part(self, attr: Any, parts: int) -> Sequence[Any]:
        attrs = attr if isinstance(attr, list | tuple) else [attr] * parts
        if len(attrs) < parts:
            raise ValueError(f"{type(self).__name__} needs {parts} entries in a list for weight_attr or bias_attr")
        if len(attrs) > parts:
            count = "two" if parts == 2 else "three"
            warn_user(f"{type(self).__name__} uses only the first {count} entries of weight_attr and bias_attr")
        return attrs[:parts]

    def _part(
        self, number: int, x: VarBase, branch: Callable[[VarBase], Any], cache: Any = None
    ) -> tuple[VarBase, Any]:
        """Given a `cache`, the branch returns the new one after its output."""
        norm, dropout = getattr(self, f"norm{number}"), getattr(self, f"dropout{number}")
        output = branch(norm(x) if self.normalize_before else x)
        if cache is not None:
            output, cache = output
        x = x + dropout(output)
        return x if self.normalize_before else norm(x), cache

    def _feed_forward(self, x: VarBase) -> VarBase:
        return as_tensor(self.linear2(self.dropout(self.activation(self.linear1(x)))))


class TransformerEncoderLayer(TransformerLayer):
    _attentions = ("self_attn",)

    def forward(self, src: VarBase, src_mask: VarBase | None = None, cache: Any = None) -> Any:
        given = () if cache is None else (cache,)  # A user's attention in this place may take no cache.
        src, cache = self._part(1, src, lambda x: self.self_attn(x, x, x, src_mask, *given), cache)
        src, _ = self._part(2, src, self._feed_forward)
        return src if cache is None else (src, cache)

    def gen_cache(self, src: VarBase) -> Any:
        return self.self_attn.gen_cache(src)


class TransformerDecoderLayer(TransformerLayer):
    _attentions = ("self_attn", "cross_attn")
    cross_attn: MultiHeadAttention

    def forward(
        self,
        tgt: VarBase,
        memory: VarBase,
        tgt_mask: VarBase | None = None,
        memory_mask: VarBase | None = None,
        cache: Any = None,
    ) -> Any:
        steps, static = (None, None) if cache is None else cache
        tgt, new_steps = self._part(1, tgt, lambda x: self.self_attn(x, x, x, tgt_mask, steps), steps)
        tgt, _ = self._part(2, tgt, lambda x: self.cross_attn(x, memory, memory, memory_mask, static), static)
        tgt, _ = self._part(3, tgt, self._feed_forward)
        return tgt if cache is None else (tgt, (new_steps, static))

    def gen_cache(self, memory: VarBase) -> tuple[Any, Any]:
        return self.self_attn.gen_cache(memory), self.cross_attn.gen_cache(memory, memory, self.cross_attn.StaticCache)


def settings_of(model: Layer) -> dict[str, Any]:
    """By path, each sublayer's class and its public numbers, strings and functions. The mode is no setting."""
    found: dict[str, Any] = {}
    for path, layer in model.named_sublayers(include_self=True):
        for name, value in [("__class__", type(layer)), *vars(layer).items()]:
            if isinstance(value, type | FunctionType):
                found[joined(path, name)] = value.__name__
            elif isinstance(value, int | float | str) and name != "training" and not name.startswith("_"):
                found[joined(path, name)] = value
    return found


class Stack(Layer):
    """The given layer is the first. The others are built with its arguments and have weights of their own."""

    def __init__(self, first: TransformerLayer, argument: str, num_layers: int, norm: Layer | None) -> None:
        super().__init__()
        if num_layers < 1:
            raise ValueError(f"num_layers must be positive, not {num_layers}")
        args, kwargs = first._arguments
        self.layers: Any = LayerList([first, *(type(first)(*args, **kwargs) for _ in range(num_layers - 1))])
        self.num_layers = num_layers
        self.norm = norm
        if changes := settings_of(first).items() ^ settings_of(self.layers[-1]).items():
            warn_user(
                f"{type(self).__name__} builds its other layers from {argument}'s arguments, so they lack the change "
                f"to {min(name for name, _ in changes)}. Make it in each of `layers`."
            )

    def _through_layers(self, x: VarBase, *others: Any, cache: Sequence[Any] | None) -> Any:
        new_cache = []
        for number, layer in enumerate(self.layers):
            if cache is None:
                x = layer(x, *others)
            else:
                x, its_cache = layer(x, *others, cache=cache[number])
                new_cache.append(its_cache)
        x = x if self.norm is None else self.norm(x)
        return x if cache is None else (x, new_cache)


class TransformerEncoder(Stack):
    def __init__(self, encoder_layer: TransformerEncoderLayer, num_layers: int, norm: Layer | None = None) -> None:
        super().__init__(encoder_layer, "encoder_layer", num_layers, norm)

    def forward(self, src: VarBase, src_mask: VarBase | None = None, cache: Sequence[Any] | None = None) -> Any:
        return self._through_layers(src, src_mask, cache=cache)

    def gen_cache(self, src: VarBase) -> list[Any]:
        return [layer.gen_cache(src) for layer in self.layers]


class TransformerDecoder(Stack):
    def __init__(self, decoder_layer: TransformerDecoderLayer, num_layers: int, norm: Layer | None = None) -> None:
        super().__init__(decoder_layer, "decoder_layer", num_layers, norm)

    def forward(
        self,
        tgt: VarBase,
        memory: VarBase,
        tgt_mask: VarBase | None = None,
        memory_mask: VarBase | None = None,
        cache: Sequence[Any] | None = None,
    ) -> Any:
        return self._through_layers(tgt, memory, tgt_mask, memory_mask, cache=cache)

    def gen_cache(self, memory: VarBase, do_zip: bool = False) -> list[Any]:
        """A pair for each layer or, with `do_zip`, all the Caches and then all the StaticCaches."""
        pairs = [layer.gen_cache(memory) for layer in self.layers]
        return list(zip(*pairs, strict=True)) if do_zip else pairs


def three_attrs(attr: Any) -> list[Any]:
    """For self-attention, cross-attention and the feed-forward part. Of two, the first is for both attentions."""
    attrs = list(attr) if isinstance(attr, list | tuple) else [attr]
    if not 1 <= len(attrs) <= 3:
        raise ValueError(f"Transformer takes 1 to 3 entries in a list for weight_attr or bias_attr, not {len(attrs)}")
    return attrs[:1] * (3 - len(attrs)) + attrs


class Transformer(Layer):
    def __init__(
        self,
        d_model: int = 512,
        nhead: int = 8,
        num_encoder_layers: int = 6,
        num_decoder_layers: int = 6,
        dim_feedforward: int = 2048,
        dropout: float = 0.1,
        activation: str = "relu",
        attn_dropout: float | None = None,
        act_dropout: float | None = None,
        normalize_before: bool = False,
        weight_attr: Any = None,
        bias_attr: Any = None,
        custom_encoder: Layer | None = None,
        custom_decoder: Layer | None = None,
    ) -> None:
        super().__init__()
        settings = d_model, nhead, dim_feedforward, dropout, activation, attn_dropout, act_dropout, normalize_before
        weights, biases = three_attrs(weight_attr), three_attrs(bias_attr)
        encoder, decoder = custom_encoder, custom_decoder
        if encoder is None:
            encoder_layer = TransformerEncoderLayer(*settings, weights[::2], biases[::2])
            encoder = TransformerEncoder(encoder_layer, num_encoder_layers, LayerNorm(d_model))
        if decoder is None:
            decoder_layer = TransformerDecoderLayer(*settings, weights, biases)
            decoder = TransformerDecoder(decoder_layer, num_decoder_layers, LayerNorm(d_model))
        self.encoder, self.decoder = encoder, decoder
        self.d_model = d_model
        self.nhead = nhead

    def forward(
        self,
        src: VarBase,
        tgt: VarBase,
        src_mask: VarBase | None = None,
        tgt_mask: VarBase | None = None,
        memory_mask: VarBase | None = None,
    ) -> Any:
        memory = self.encoder(src, src_mask=src_mask)
        return self.decoder(tgt, memory, tgt_mask=tgt_mask, memory_mask=memory_mask)

    def generate_square_subsequent_mask(self, length: int | VarBase) -> VarBase:
        """To add to the scores: -inf where the key comes after the query."""
        return full([length, length], float("-inf")).triu(1)
