"""--hours: how many steps a run can take before its time is up, from a trial on its own ranks."""

import dataclasses
import time
from collections.abc import Callable
from typing import NamedTuple

from webtext.train.parallel.group import Group
from webtext.train.settings import TrainConfig

_TRIAL_SHARE, _LONGEST_TRIAL = 0.04, 60  # of the time that is left, and seconds
_UNTIMED_STEPS = 2  # which compile kernels and allocate memory


class Deadline(NamedTuple):
    at: float  # by time.time() on rank 0
    keeps_warmup: bool  # since the user gave it


def until(
    deadline: Deadline,
    train: TrainConfig,
    step: Callable[[Callable[[], bool]], bool],
    evaluate: Callable[[], object],
    world: Group,
) -> TrainConfig:
    """Return `train` with the steps that fit. Every rank must call this.

    `step` takes this rank's vote to stop and returns that of all. `evaluate` is all that a validation does.
    """
    for _ in range(_UNTIMED_STEPS):
        step(lambda: False)
    started, count = time.time(), 1
    end = started + min(_TRIAL_SHARE * (deadline.at - started), _LONGEST_TRIAL)
    while not step(lambda: time.time() > end):
        count += 1
    stepped = time.time()
    evaluate()
    now = time.time()
    steps = world.gather_values(steps_within(deadline.at - now, (stepped - started) / count, now - stepped, train))[0]
    warmup = train.warmup_steps if deadline.keeps_warmup else min(train.warmup_steps, steps // 10)
    return dataclasses.replace(train, steps=steps, warmup_steps=warmup)


def steps_within(seconds: float, per_step: float, per_validation: float, train: TrainConfig) -> int:
    """The last step has a validation of its own."""
    share = per_validation / train.validate_every if train.validate_every else 0
    return max(1, int((seconds - per_validation) / (per_step + share)))
