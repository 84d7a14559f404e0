"""The memory that a rank's tensors take, without building them. Needs no torch."""

from typing import NamedTuple

from webtext.train.model.families import spec_of
from webtext.train.model.share import Share, share_of, whole_matrices
from webtext.train.model.window import CHUNKS, banded, suits_flash
from webtext.train.optim.rules import RULES, rule_for
from webtext.train.parallel.layout import CPU_TILE, GPU_TILE
from webtext.train.parallel.schedule import passes_in_flight
from webtext.train.settings import Settings

VALUE_BYTES = {"fp32": 4, "bf16": 2, "fp16": 2, "fp64": 8}


class Memory(NamedTuple):
    """Bytes at the peak of a step."""

    weights: float
    gradients: float
    optimizer: float  # the update rules' state, the master copy of 16-bit weights, and pruning's masks
    activations: float  # kept for the backward pass
    buffers: float  # short-lived: logits, a recomputed layer, gradients on their way to a bucket, gathered weights

    @property
    def state(self) -> float:
        return self.weights + self.gradients + self.optimizer

    @property
    def total(self) -> float:
        return sum(self)


def value_bytes(settings: Settings) -> tuple[int, int]:
    """Return the size of a weight or activation, and that of a sum, such as a gradient."""
    value = VALUE_BYTES[settings.train.precision]
    return value, max(value, 4)


def rank_memory(settings: Settings, on_gpu: bool, pipeline_rank: int = 0, tensor_rank: int = 0) -> Memory:
    """Model state follows the ZeRO paper's formulas, with gradients of 32 bits or more."""
    layout, (value, wide) = settings.parallel, value_bytes(settings)
    share = share_of(settings.model, layout, pipeline_rank, tensor_rank)
    shard = share.held.kept(layout, is_sharded=True)
    passes = passes_in_flight(layout, pipeline_rank, settings.micro_batches)
    layer = _kept_by_layer(settings, share, on_gpu, settings.train.recompute)
    updated, hidden = (count.kept(layout, layout.zero > 0) for count in (share.held, share.hidden))
    per_vector, per_hidden = (len(RULES[rule_for(role, settings.train)].state) for role in ("vector", "hidden"))
    masks = hidden if settings.model.sparsity else 0
    activations = passes * share.stage_layers * layer
    return Memory(
        weights=value * (shard if layout.zero == 3 else share.parameters),
        gradients=wide * (shard if layout.zero >= 2 else share.parameters),
        optimizer=wide * ((value < wide) * updated + per_vector * (updated - hidden) + per_hidden * hidden) + masks,
        activations=activations,
        buffers=max(
            _buffers(settings, share, on_gpu, share.stage_layers * layer) + passes * _mask_bytes(settings, on_gpu),
            _update_buffers(settings, share) - activations,
        ),
    )


def whole_matrix_bytes(settings: Settings) -> int:
    """Return the size of a value in the whole matrices that the update rule works on, or 0 if it needs none."""
    if not RULES[rule_for("hidden", settings.train)].is_whole:
        return 0
    return 2 if settings.train.precision == "bf16" else value_bytes(settings)[1]


def _update_buffers(settings: Settings, share: Share) -> float:
    """An owner holds its matrices of one round about four times over, and without ZeRO also those of all replicas."""
    layout, size = settings.parallel, whole_matrix_bytes(settings)
    if not size:
        return 0
    largest = max(rows * columns for rows, columns in whole_matrices(settings.model))
    owned = max(largest, min(layout.bucket_bytes / 4, share.hidden.kept(layout, is_sharded=True)))
    return size * (4 * owned + (0 if layout.zero else min(layout.dp * owned, sum(share.hidden))))


def is_varlen(settings: Settings, on_gpu: bool) -> bool:
    """Tell whether attention within documents and windows goes without a mask."""
    return not settings.model.dropout_at("attention") and (not on_gpu or _has_flash(settings))


def _has_flash(settings: Settings) -> bool:
    """On a GPU. fp16 is taken for a sign of one before Ampere, since later ones train in bf16."""
    return settings.train.precision == "bf16" and suits_flash(2, settings.model.head_width)


def _mask_bytes(settings: Settings, on_gpu: bool) -> int:
    if is_varlen(settings, on_gpu):
        return 0
    train = settings.train
    share, keys = banded(settings.model, train.sequence_length)
    widths = (share < 1) * train.document_mask * train.sequence_length + (share > 0) * keys
    return settings.micro_batch_tokens * widths * value_bytes(settings)[0]


def _stream(settings: Settings) -> float:
    """Count the values of a micro-batch that a rank holds between the split regions."""
    layout = settings.parallel
    return settings.micro_batch_tokens * settings.model.hidden / (layout.tp if layout.sequence else 1)


def _kept_by_layer(settings: Settings, share: Share, on_gpu: bool, recompute: str) -> float:
    """Return the bytes that a layer keeps of one micro-batch (after Korthikanti et al., 2022)."""
    model, part, (value, wide) = settings.model, share.slice, value_bytes(settings)
    if recompute == "full":
        return _stream(settings) * value
    mask = 0 if not model.dropout else 1 if on_gpu else value
    block, mlps = spec_of(model).block, model.active_mlps * part.mlp
    widths = 2 if block.one_mlp.gate else 1
    # For each token: the inputs of both split regions, then query, key, value and their mix, then the activation's.
    has_masks = not is_varlen(settings, on_gpu)
    is_grouped = not on_gpu or (_has_flash(settings) and not (has_masks and settings.train.document_mask))
    values: float = 2 * (model.hidden + part.attention + (part.keys if is_grouped else part.attention)) + widths * mlps
    length = settings.train.sequence_length
    bands, band = banded(model, length)
    if on_gpu and has_masks and part.keys < part.attention:  # a window's mask has keys repeated for every chunk
        values += bands * 2 * (CHUNKS * part.attention - (part.keys if is_grouped else part.attention))
    # A CPU's RMSNorm is no single kernel. It keeps a wide copy of its input, and of its result before the gain.
    is_composed = block.attention_norm.bias is None and not on_gpu
    norm = 2 * wide if is_composed else value
    if model.experts:  # the rows that go to the experts and come back, and the router's wide copy of its input
        values += (2 * model.top_k - 1 + wide // value) * model.hidden
    scores = normed = 0.0
    if recompute == "none":
        values += widths * mlps
        normed = part.attention + part.keys if block.attention.query_norm else 0
        # Fused attention on a CPU has neither dropout nor the gradient of a bias, so it keeps the scores.
        if (model.dropout_at("attention") or spec_of(model).distances) and not on_gpu:
            scores = 3 * part.heads * (length + bands * (band - length))
    per_token = values * value + normed * norm + scores * wide
    kept = 2 * _stream(settings) * (norm + mask) + settings.micro_batch_tokens * per_token
    if settings.train.quantization_aware:  # each product keeps its own rounded copies
        matrices = part.attention_matrices + part.mlp_matrices * max(model.experts // settings.parallel.ep, 1)
        copies = (len(part.attention_matrices) + len(part.mlp_matrices) - 4) * model.hidden + part.attention
        kept += value * (sum(inputs * outputs for inputs, outputs in matrices) + settings.micro_batch_tokens * copies)
    return kept


def _buffers(settings: Settings, share: Share, on_gpu: bool, kept_by_pass: float) -> float:
    """Return the most that a pass needs besides what is kept: at the loss, in a layer, or at the embedding."""
    model, layout, part, (value, wide) = settings.model, settings.parallel, share.slice, value_bytes(settings)
    tokens, table = settings.micro_batch_tokens, part.vocabulary * model.hidden
    whole, stream, matrix = tokens * model.hidden, _stream(settings) * value, part.mlp * model.hidden
    # Until a bucket is summed, ZeRO-2 holds its whole gradient, and gloo as much again. Two can be under way, and
    # with ZeRO-2 those of one pass still are during the next.
    is_sharded = layout.zero > 0 and layout.dp > 1
    is_whole = is_sharded and layout.zero >= 2
    copies = is_whole + (is_sharded and not on_gpu)
    tables = (share.is_first or share.is_last) if share.tied else share.is_first + share.is_last
    body = (share.parameters - tables * table) * wide
    bucket = min(max(matrix * wide, layout.bucket_bytes), body)
    under_way = copies * min(2 * bucket, body)
    carried = (copies * table * wide if share.is_first else under_way) if is_whole and settings.micro_batches > 1 else 0
    summing = is_whole * bucket + max(carried, under_way - kept_by_pass * min(1, 2 * bucket / body))

    # The loss makes the table's gradient at once. If it is tied to an embedding in this stage, that waits for it.
    waiting = table * value if layout.pp == 1 and share.tied else 0
    recomputed = _kept_by_layer(settings, share, on_gpu, "none")
    recomputed -= _kept_by_layer(settings, share, on_gpu, settings.train.recompute)
    gradients = (tokens * model.active_mlps * part.mlp + matrix) * value + 2 * stream
    # ZeRO-3 has two units whole: a block, and either the next or an end of the model.
    is_gathered = layout.zero == 3 and layout.dp > 1
    sizes = (share.block.dense + (layout.dp > layout.ep) * share.block.expert, share.input, share.output)
    block, before, after = (value * size if is_gathered else 0 for size in sizes)
    needs = [waiting + recomputed + gradients + summing + 2 * block]
    if share.is_last:
        chunk, rows = map(min, GPU_TILE if on_gpu else CPU_TILE, (tokens, part.vocabulary))
        products = rows * (model.hidden + (chunk if value < wide else 0)) * value
        scoring = stream + whole * value + (table + whole + chunk * part.vocabulary) * wide + products
        needs.append(carried + scoring + block + after)
    if share.is_first:  # by now this pass has let go of its activations
        dense = table * value * (2 if on_gpu and waiting else 1)
        needs.append(dense + copies * table * wide + under_way + 2 * stream - kept_by_pass + block + before)
    return max(needs)
