"""The matrix products of a forward and a backward pass, counted as Narayanan et al. (2021) do."""

from webtext.train.model.families import spec_of
from webtext.train.objectives.kinds import lengths_of
from webtext.train.settings import Settings


def flops_per_token(settings: Settings) -> int:
    """Leave out recomputation, as MFU does."""
    model, lengths = settings.model, lengths_of(settings.model, settings.train)
    output = 2 * model.hidden * (len(model.labels) or model.vocab_size) * lengths.targets // lengths.inputs
    return 3 * (model.layers * _layer_forward(settings) + output)


def recomputed_flops_per_token(settings: Settings) -> int:
    again = {"none": 0, "selective": _attention_forward(settings), "full": _layer_forward(settings)}
    return settings.model.layers * again[settings.train.recompute]


def _layer_forward(settings: Settings) -> int:
    return 2 * spec_of(settings.model).block_weights + _attention_forward(settings)


def _attention_forward(settings: Settings) -> int:
    """As if it were not causal."""
    return 4 * settings.model.heads * settings.model.head_width * settings.train.sequence_length
