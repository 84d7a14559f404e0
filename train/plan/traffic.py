"""The bytes that a rank sends in one step. In a ring of n, a gather or a scatter sends (n - 1) / n of the whole
tensor, and an all-reduce is one of each."""

from typing import NamedTuple

from webtext.train.memory import value_bytes, whole_matrix_bytes
from webtext.train.model.share import Share
from webtext.train.parallel.schedule import passes_in_flight
from webtext.train.settings import Settings


class Traffic(NamedTuple):
    tensor: float
    pipeline: float  # with the sum of the tied embedding's gradient
    data: float
    experts: float


def ring(size: int) -> float:
    return (size - 1) / size


def rank_traffic(settings: Settings, share: Share) -> Traffic:
    layout, passes, whole = settings.parallel, settings.micro_batches, activation_bytes(settings)
    sends = stage_sends(settings, share)
    rounds = share.layers * tensor_rounds(settings) + 2 * (share.is_first + share.is_last)
    rounds += sends if joins_parts(settings) else 0
    scores = share.is_last * 3 * settings.micro_batch_tokens * value_bytes(settings)[1] * layout.tp
    summed = passes * (rounds * whole + scores) + 2 * _gradient_bytes(settings, share.partial)
    # A replica's matrices go to their owners among its tensor ranks, and come back.
    owned = 2 * share.hidden.kept(layout, is_sharded=True) * whole_matrix_bytes(settings)
    return Traffic(
        tensor=ring(layout.tp) * (summed + owned),
        pipeline=passes * sends * message_bytes(settings) + tied_bytes(settings, share),
        data=sum(replica_bytes(settings, share)) + gathered_bytes(settings, share),
        experts=passes * share.layers * expert_bytes(settings),
    )


def activation_bytes(settings: Settings) -> int:
    """Of one micro-batch's [tokens, hidden]."""
    return settings.micro_batch_tokens * settings.model.hidden * value_bytes(settings)[0]


def tensor_rounds(settings: Settings) -> int:
    """Count a layer's gathers and scatters for one micro-batch."""
    if settings.train.recompute != "full":
        return 8
    # Recomputation stops at the last value that the backward pass needs. Without dropout, that is before the last g.
    return 12 if settings.model.dropout else 11 if settings.parallel.sequence else 10


def stage_sends(settings: Settings, share: Share) -> int:
    """Count the messages to neighbouring stages for one micro-batch. As many arrive."""
    return 2 * settings.parallel.stages // settings.parallel.pp - share.is_first - share.is_last


def joins_parts(settings: Settings) -> bool:
    """Tell whether tensor ranks each send a part of what they all hold, for the receivers to gather."""
    return not settings.parallel.sequence and settings.micro_batch_tokens % settings.parallel.tp == 0


def message_bytes(settings: Settings) -> float:
    layout = settings.parallel
    return activation_bytes(settings) / (layout.tp if layout.sequence or joins_parts(settings) else 1)


def expert_bytes(settings: Settings) -> float:
    """Of one layer and micro-batch, if the routing is even."""
    exchanges = 6 if settings.train.recompute == "full" else 4
    return exchanges * settings.model.top_k * activation_bytes(settings) * ring(settings.parallel.ep)


def replica_bytes(settings: Settings, share: Share) -> tuple[float, float]:
    """Return what is sent to sum the gradients, and what to update and share the weights."""
    layout, (value, wide) = settings.parallel, value_bytes(settings)
    values = share.held.dense * ring(layout.dp) + share.held.expert * ring(layout.dp // layout.ep)
    rounds = settings.micro_batches if layout.zero >= 2 else 2 - layout.zero
    # With ZeRO, shards of whole matrices go to their owners and come back. Without it, all get every owner's results.
    matrices = sum(
        count * ring(size) * (2 / size if layout.zero else 1)
        for count, size in zip(share.hidden, (layout.dp, layout.dp // layout.ep), strict=True)
    )
    published = values * value if layout.zero in (1, 2) else 0.0
    return rounds * values * wide, published + matrices * whole_matrix_bytes(settings)


def gathered_bytes(settings: Settings, share: Share) -> float:
    """ZeRO-3 gathers the weights for every pass, but for the two units that stay where the direction turns.

    Interleaved stages turn less often, and are taken never to.
    """
    layout, passes = settings.parallel, settings.micro_batches
    if layout.zero < 3:
        return 0.0
    block = share.block.dense * ring(layout.dp) + share.block.expert * ring(layout.dp // layout.ep)
    before, after = share.input * ring(layout.dp), share.output * ring(layout.dp)
    whole = before + share.layers * block + after
    turns = 0 if layout.stages > layout.pp else passes - passes_in_flight(layout, share.pipeline_rank, passes) + 1
    kept_at_top, kept_at_bottom = (min(whole, block + (end or block)) for end in (after, before))
    values = 2 * passes * whole - turns * kept_at_top - max(turns - 1, 0) * kept_at_bottom
    return values * value_bytes(settings)[0]


def tied_bytes(settings: Settings, share: Share) -> float:
    is_end = share.is_first != share.is_last
    return is_end * _gradient_bytes(settings, share.tied)


def _gradient_bytes(settings: Settings, parameters: int) -> float:
    """After the sum over replicas, of which ZeRO leaves a rank only its shard."""
    return parameters * value_bytes(settings)[1] / (settings.parallel.dp if settings.parallel.zero else 1)
