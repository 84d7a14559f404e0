"""The update rules, and which parameters each takes. Needs no torch."""

from typing import NamedTuple

from webtext.train.parallel.placement import Role
from webtext.train.settings import TrainConfig


class Rule(NamedTuple):
    title: str  # of its class, in the module that has the rule's name
    state: tuple[str, ...]  # what it keeps for each weight, under the names that checkpoints use
    roles: tuple[Role, ...] | None = None  # that it takes, leaving the rest to AdamW; None is all
    is_whole: bool = False  # it works on whole matrices, which must then travel to one rank and back


RULES = {
    "adamw": Rule("AdamW", ("first_moments", "second_moments")),
    "muon": Rule("Muon", ("momentum",), roles=("hidden",), is_whole=True),
    "lamb": Rule("LAMB", ("first_moments", "second_moments")),
}
NEWTON_SCHULZ_STEPS = 5  # of Muon


def rule_for(role: Role, train: TrainConfig) -> str:
    roles = RULES[train.optimizer].roles
    return train.optimizer if roles is None or role in roles else "adamw"


def rate_factor(role: Role, train: TrainConfig) -> float:
    """Return what a parameter's steps are multiplied by. Its weight decay is not."""
    if rule_for(role, train) == "muon":
        return train.muon_rate_factor
    return train.embedding_rate_factor if role == "embedding" else 1.0
