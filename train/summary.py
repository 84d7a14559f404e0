"""What the user is told when a run ends."""

import shlex
from pathlib import Path

from webtext.core.html.frame import PAGE
from webtext.train.checkpoint.description import checkpoint_folder, saved_steps
from webtext.train.loop import TrainingResult
from webtext.train.metrics import loss_text


def summary(run: Path, result: TrainingResult) -> str:
    """Tell why the run ended, and where its model is."""
    state, train = result.state, result.settings.train
    if state.step >= train.steps:
        lines = [f"Finished at step {state.step:,}."]
    elif state.overfits(train.patience):
        lines = [
            f"Stopped early at step {state.step:,}: {state.worse_validations} validations in a row showed overfitting."
        ]
    else:
        how = "The same command carries on" if result.interrupted else "Run it without --stop-after to carry on"
        lines = [f"Stopped at step {state.step:,} of {train.steps:,}. {how}."]
    if (run / PAGE).exists():
        lines.append(f"Curves: {run / PAGE}")
    lines.append(f"Last checkpoint: {checkpoint_folder(run, state.step)}")
    if state.stable_step and state.stable_step < state.step and state.stable_step in saved_steps(run):
        lines.append(f"Before the decay, for --branch-from: {checkpoint_folder(run, state.stable_step)}")
    if state.has_worsened:
        lines.append(
            f"No checkpoint beats the starting weights: their validation loss was {state.start_loss:.4f}, and the "
            f"lowest since is {state.best_loss:.4f}. Try a lower train.learning_rate or more text, in a new --out."
        )
    elif state.best_step and state.best_loss is not None and state.best_step in saved_steps(run):
        score = f"validation {loss_text(state.best_loss, result.settings.model)}"
        lines.append(f"Best checkpoint: {checkpoint_folder(run, state.best_step)} ({score})")
    if train.objective == "chat":
        lines.append(f"Talk to it: webtext generate {shlex.quote(str(run))} --chat")
    if result.settings.model.labels:
        lines.append(f"For score.NAME.model, export it: webtext export {shlex.quote(str(run))} --format hf --out DIR")
    return "\n".join(lines)
