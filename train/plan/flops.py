"""The matrix products of a forward and a backward pass, counted as Narayanan et al. (2021) do."""

from webtext.train.model.families import spec_of
from webtext.train.model.window import banded
from webtext.train.objectives.kinds import lengths_of
from webtext.train.settings import Settings


def flops_per_token(settings: Settings) -> int:
    """For each token of train.sequence_length. Leave out recomputation, as MFU does."""
    model, lengths = settings.model, lengths_of(settings.model, settings.train)
    output = 2 * model.hidden * (len(model.labels) or model.vocab_size) * lengths.targets // lengths.inputs
    if not (encoder := spec_of(model).encoder):
        return 3 * (model.layers * _layer_forward(settings) + output)
    # A decoder's layer is an encoder's on fewer tokens, with cross-attention: two of its four matrices for each half.
    weights, attention, share = 2 * encoder.block.size, _attention_forward(settings), lengths.decoded / lengths.inputs
    cross = encoder.block.attention.size
    decoding = cross + share * (weights + cross + attention * (1 + share))
    return 3 * round(encoder.layers * (weights + attention) + model.decoder_depth * decoding + output)


def recomputed_flops_per_token(settings: Settings) -> int:
    again = {"none": 0, "selective": _attention_forward(settings), "full": _layer_forward(settings)}
    return settings.model.layers * again[settings.train.recompute]


def _layer_forward(settings: Settings) -> int:
    return 2 * spec_of(settings.model).block_weights + _attention_forward(settings)


def _attention_forward(settings: Settings) -> int:
    """Of the mean layer, as if it were not causal."""
    model, length = settings.model, settings.train.sequence_length
    keys = length - banded(model, length)[0] * (length - model.window)
    return round(4 * model.heads * model.head_width * keys)
