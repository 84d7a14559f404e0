"""Whether a budget of tokens suits the model and the corpus."""

import math
from typing import Any

from webtext.core.figures import short
from webtext.corpus.manifest import Manifest
from webtext.train.data.blend import shares
from webtext.train.data.corpus import training_tokens
from webtext.train.depth import SAFE_EPOCHS, TOKENS_PER_PARAMETER
from webtext.train.model.families import spec_of
from webtext.train.plan.estimate import Estimate
from webtext.train.plan.law import Measured


def compute_optimal(plan: Estimate, measured: Measured | None) -> dict[str, int]:
    """Spend the same 6 x parameters x tokens at the best ratio. Only the experts that a token meets count."""
    active = spec_of(plan.settings.model).active_parameters
    fitted = measured.law.tokens_per_parameter() if measured else None
    ratio = fitted["best"] if fitted else TOKENS_PER_PARAMETER
    parameters = round(math.sqrt(active * plan.tokens / ratio))
    return {
        "parameters": parameters,
        "tokens": round(ratio * parameters),
        "tokens_for_this_model": round(ratio * active),
    }


def forecast(plan: Estimate, measured: Measured) -> dict[str, Any]:
    """Give what a measured law says of this run, and how far beyond its measurements that lies."""
    active, law = spec_of(plan.settings.model).active_parameters, measured.law
    return {
        "arm": measured.arm,
        "text": measured.text,
        **law.predict(active, plan.tokens),
        "tokens_per_parameter": law.tokens_per_parameter(),
        "times_the_largest_run": 6 * active * plan.tokens / law.largest_flops,
    }


def count_epochs(plan: Estimate, manifest: Manifest) -> dict[str | None, float]:
    """Return those of all the text that is trained on, under None, and those of each source of a blend."""
    tokens, blend = training_tokens(manifest), shares(plan.settings.data.weights)
    total = sum(tokens[source] for source in blend or tokens)
    epochs: dict[str | None, float] = {None: plan.tokens / total} if total else {}
    return epochs | {source: float(share * plan.tokens / tokens[source]) for source, share in blend.items()}


def overfitting(epochs: dict[str | None, float]) -> str | None:
    parts = {source: count for source, count in epochs.items() if source} or {"the corpus": epochs.get(None, 0)}
    worn = [f"{name} {short(count)} times" for name, count in parts.items() if count > SAFE_EPOCHS]
    if not worn:
        return None
    return (
        f"This reads {', '.join(worn)}. Past about {SAFE_EPOCHS} epochs, repeats help less and less and a large model "
        "overfits, as Megatron's 8.3B model did on 37 GB of text. Add text, or lower --tokens."
    )
