"""The seconds of one step: what the slowest pipeline rank computes, sends and waits for."""

import math
from typing import NamedTuple

from webtext.train.memory import value_bytes
from webtext.train.model.share import Share, share_of
from webtext.train.plan import traffic
from webtext.train.plan.gpus import Gpu
from webtext.train.plan.kernels import Kernels
from webtext.train.settings import Settings


class StepTime(NamedTuple):
    """Seconds. Those of a kind of parallelism are the time for which its traffic holds the computation up."""

    compute: float
    tensor: float
    pipeline: float
    data: float
    experts: float
    bubble: float
    update: float

    @property
    def total(self) -> float:
        return sum(self)


class _Link(NamedTuple):
    bytes_per_second: float
    latency: float

    def seconds(self, sent: float, collectives: float) -> float:
        return sent / self.bytes_per_second + collectives * self.latency


def _link(gpu: Gpu, node: int, size: int, stride: int, is_ring: bool = True) -> _Link:
    """Return the link of a group whose `size` ranks lie `stride` apart, on nodes of `node` ranks."""
    speed = gpu.link_gb_per_second
    if node % (size * stride):  # a ring leaves a node once, over the adapters of all its ranks there
        speed = min(speed, gpu.network_gb_per_second * (min(size, max(1, node // stride)) if is_ring else 1))
    return _Link(speed * 1e9 * gpu.link_share, gpu.latency * math.log2(size))


def bubble(settings: Settings) -> float:
    """Return how long a pipeline rank idles, as a share of the time that it works."""
    layout = settings.parallel
    return (layout.pp - 1) / (settings.micro_batches * layout.stages // layout.pp)


def step_time(settings: Settings, gpu: Gpu) -> StepTime:
    model, layout, passes, kernels = settings.model, settings.parallel, settings.micro_batches, Kernels(settings, gpu)
    node = gpu.node_size(layout.ranks)
    tensor, data = _link(gpu, node, layout.tp, 1), _link(gpu, node, layout.dp, layout.tp)
    experts = _link(gpu, node, layout.ep, layout.tp, is_ring=False)
    pipeline = _link(gpu, node, layout.pp, layout.tp * layout.dp, is_ring=False)._replace(latency=gpu.latency)
    first, last = share_of(model, layout), share_of(model, layout, layout.pp - 1)
    layer = kernels.layer(first.slice)

    def busy_time(share: Share) -> tuple[float, float, float, float]:
        """Return the seconds of all micro-batches. None of this traffic overlaps with computation."""
        sent, sends = traffic.rank_traffic(settings, share), passes * traffic.stage_sends(settings, share)
        layers = passes * share.layers
        return (
            layers * layer + passes * kernels.ends(share),
            tensor.seconds(sent.tensor, layers * traffic.tensor_rounds(settings) / 2),
            pipeline.seconds(sent.pipeline, sends),
            experts.seconds(sent.experts, 4 * layers),
        )

    # The first rank has the most layers, and the last has the loss. The slower one sets the pace for all.
    at_first = busy_time(first)
    compute, tensor_wait, pipeline_wait, expert_wait = (
        max(at_first, busy_time(last), key=sum) if layout.pp > 1 else at_first
    )

    # On a GPU, the sums over replicas hide behind the backward passes that they start in: two thirds of a pass.
    # ZeRO-3's gathers share the link with them, half in the backward pass, and half in the forward one.
    summing, sharing = traffic.replica_bytes(settings, first)
    sums, gathering = passes if layout.zero >= 2 else 1, traffic.gathered_bytes(settings, first) / 2
    hidden = 0 if gpu.is_cpu else first.layers * layer * sums
    backward, forward = (data.seconds(sent, sent / layout.bucket_bytes) for sent in (summing + gathering, gathering))
    # The embedding's gradient is the last to be complete, with nothing left to hide behind.
    tail = summing / sums * first.slice.vocabulary * model.hidden / first.parameters
    data_wait = max(backward - 2 / 3 * hidden, data.seconds(tail, 1)) + max(forward - hidden / 3, 0)
    if gathering:  # nor has the step's first gather
        data_wait += data.seconds(first.input * value_bytes(settings)[0] * traffic.ring(layout.dp), 1)
    data_wait += data.seconds(sharing, 2 * sharing / layout.bucket_bytes) + passes * kernels.sharding(first.parameters)

    updated = first.held.kept(layout, layout.zero > 0)
    idle = bubble(settings) * sum(at_first)
    return StepTime(
        compute, tensor_wait, pipeline_wait, data_wait, expert_wait, idle, kernels.update(updated, first.layers)
    )
