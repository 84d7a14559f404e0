"""All that a run must remember besides tensors. Every rank holds the same values."""

from collections.abc import Iterable
from dataclasses import dataclass, field

_GROWTH_STEPS = 1000
_NOISE = 0.01  # a validation loss within this share of the best is no worse


@dataclass
class RunState:
    step: int = 0
    position: int = 0  # sequences drawn from the corpus, over all epochs
    updates: int = 0  # fewer than the steps, if fp16 skipped some
    loss_scale: float = 2.0**16  # for fp16 only
    steps_at_scale: int = 0
    best_step: int | None = None
    best_loss: float | None = None
    worse_validations: int = 0  # in a row, that showed overfitting
    drawn: dict[str, int] = field(default_factory=dict)  # sequences that blends took from each source
    drawn_in_blend: dict[str, int] = field(default_factory=dict)  # the same, since the weights last changed
    tokens: int = 0
    flops: int = 0  # of the model, without recomputation
    recent_loss: float = 0.0  # the training losses since the last validation, summed
    recent_steps: int = 0
    training_loss_at_best: float | None = None  # their mean before the best validation
    rewarm_step: int | None = None  # after which a raised schedule is approached
    rewarm_rate: float = 0.0  # the rate of that step
    branch_step: int | None = None  # after which the run cools down, having left another run's schedule
    branch_rate: float = 0.0  # the rate of that step
    stable_step: int | None = None  # the last before `wsd` decays, whose checkpoint is kept for branches
    zero_rate_step: int | None = None  # the last of a run that an earlier release began, whose rate falls right to 0
    start_loss: float | None = None  # the validation loss of the weights that fine-tuning began with

    def record_step(self, loss: float, tokens: int, flops: int) -> None:
        self.recent_loss, self.recent_steps = self.recent_loss + loss, self.recent_steps + 1
        self.tokens, self.flops = self.tokens + tokens, self.flops + flops

    def count_draws(self, sources: Iterable[str]) -> None:
        for source in sources:
            for counts in (self.drawn, self.drawn_in_blend):
                counts[source] = counts.get(source, 0) + 1

    def adapt_loss_scale(self, overflowed: bool) -> None:
        """Keep fp16 gradients as large as they can be: halve the scale on overflow, and double it after a calm."""
        self.steps_at_scale += 1
        if overflowed or self.steps_at_scale == _GROWTH_STEPS:
            self.loss_scale *= 0.5 if overflowed else 2.0
            self.steps_at_scale = 0

    def record_validation(self, loss: float, has_repeated_text: bool) -> None:
        """Overfitting is getting better on text that was read before, and worse on all other.

        Noise stays near the best loss, and an unstable step raises the training loss too. Neither counts.
        """
        training_loss = self.recent_loss / max(self.recent_steps, 1)
        self.recent_loss, self.recent_steps = 0.0, 0
        if self.best_loss is None or loss < self.best_loss:
            self.best_step, self.best_loss, self.worse_validations = self.step, loss, 0
            self.training_loss_at_best = training_loss
            return
        fits_better = self.training_loss_at_best is None or training_loss < self.training_loss_at_best
        is_overfitted = has_repeated_text and fits_better and loss > self.best_loss * (1 + _NOISE)
        self.worse_validations = self.worse_validations + 1 if is_overfitted else 0

    @property
    def kept_steps(self) -> tuple[int | None, ...]:
        """Those whose checkpoints are saved and never pruned."""
        return self.best_step, self.stable_step

    @property
    def has_worsened(self) -> bool:
        """Whether fine-tuning has been validated, and never beat the weights that it began with."""
        return self.start_loss is not None and self.best_loss is not None and self.best_loss >= self.start_loss

    def overfits(self, patience: int) -> bool:
        return 0 < patience <= self.worse_validations

    def change_blend(self) -> None:
        """New weights hold from here on, and make another validation loss. Each source goes on where it stands."""
        self.drawn_in_blend, self.start_loss = {}, None
        self._forget_best()

    def branch_off(self, rate: float) -> None:
        """The checkpoints stay behind in the other run."""
        self.branch_step, self.branch_rate = self.step, rate
        self.rewarm_step = self.stable_step = self.zero_rate_step = None
        self._forget_best()

    def _forget_best(self) -> None:
        self.best_step, self.best_loss, self.worse_validations = None, None, 0
        self.recent_loss, self.recent_steps, self.training_loss_at_best = 0.0, 0, None

    def change_corpus(self) -> None:
        """Positions and losses mean nothing in another corpus."""
        self.change_blend()
        self.position, self.drawn = 0, {}
