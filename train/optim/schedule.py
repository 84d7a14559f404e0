"""The learning rate of each step."""

import math

from webtext.train.settings import TrainConfig
from webtext.train.state import RunState

_SHORTEST_REWARM = 10  # steps
_HALF_STEP = 0.5  # a rate of 0 would waste the last step, so a fall to 0 stops this far before its end


def learning_rate(train: TrainConfig, step: int, margin: float = _HALF_STEP) -> float:
    """Rise in a line to the full rate, and fall to its final share: along a cosine, or in a line at the end."""
    if step <= train.warmup_steps:  # steps count from 1
        return train.learning_rate * step / train.warmup_steps
    at = _place(train, step, margin)
    if train.schedule == "cosine":
        remaining = (1 + math.cos(math.pi * ((at - train.warmup_steps) / (train.steps - train.warmup_steps)))) / 2
    else:
        length = _decay_steps(train)
        remaining = min(1, (train.steps - at) / length) if length else 1
    return train.learning_rate * (train.final_rate_share + (1 - train.final_rate_share) * remaining)


def _place(train: TrainConfig, step: int, margin: float) -> float:
    return step - margin if step == train.steps and train.final_rate_share == 0 else step


def _decay_steps(train: TrainConfig) -> int:
    return max(0, min(train.steps - train.warmup_steps, round(train.decay_share * train.steps)))


def ends_stable_phase(train: TrainConfig, state: RunState) -> bool:
    """Tell whether the state's step is the last that `wsd` takes at the full rate."""
    return train.schedule == "wsd" and state.branch_step is None and state.step == train.steps - _decay_steps(train)


def planned_rate(train: TrainConfig, state: RunState, step: int) -> float:
    """Return the schedule's rate or, in a branch, that on a line from where it branched off to the final rate."""
    margin = 0 if state.zero_rate_step == train.steps else _HALF_STEP
    if state.branch_step is None:
        return learning_rate(train, step, margin)
    final = min(state.branch_rate, train.learning_rate * train.final_rate_share)
    left = train.steps - _place(train, step, margin)
    return final + (state.branch_rate - final) * left / (train.steps - state.branch_step)


def current_rate(train: TrainConfig, state: RunState) -> float:
    """Return the rate of the state's step: the planned one, or less while the run warms up to it again."""
    rate = planned_rate(train, state, state.step)
    if state.rewarm_step is None or (done := state.step - state.rewarm_step) >= rewarm_steps(train):
        return rate
    return min(rate, state.rewarm_rate + (rate - state.rewarm_rate) * done / rewarm_steps(train))


def rewarm_steps(train: TrainConfig) -> int:
    return max(train.warmup_steps, _SHORTEST_REWARM)


def rewarm_if_raised(earlier: TrainConfig, train: TrainConfig, state: RunState) -> bool:
    """On resuming, start a new warm-up if the new schedule stands above the old one, as after more steps."""
    step = state.step
    if step >= train.steps or planned_rate(train, state, step) <= planned_rate(earlier, state, step):
        return False
    state.rewarm_rate, state.rewarm_step = current_rate(earlier, state), step
    return True


def steps_with_cooldown(train: TrainConfig, step: int) -> int:
    """Return the length of the run whose decay would begin after a step."""
    return max(step + 1, round(step / (1 - train.decay_share)))
