"""What an update rule works on."""

from collections.abc import Sequence

import torch
from torch import Tensor

from webtext.train.optim.rules import rate_factor
from webtext.train.parallel.data import Bucket
from webtext.train.settings import TrainConfig


class Shard:
    """The part of a bucket that this rank updates. All its tensors are flat, and as long as `bucket.gradient`."""

    def __init__(self, bucket: Bucket, kinds: Sequence[str], train: TrainConfig) -> None:
        self.bucket = bucket
        # 16-bit weights get an fp32 master copy. Wider ones are their own master.
        self.master = bucket.updated_weights.to(bucket.gradient.dtype)
        self.state: dict[str, Tensor] = {"weights": self.master} | {
            kind: torch.zeros_like(self.master) for kind in kinds
        }
        self.weight_decay = 0.0 if bucket.key.role == "vector" else train.weight_decay
        self.rate_factor = rate_factor(bucket.key.role, train)
