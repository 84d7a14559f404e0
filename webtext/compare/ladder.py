"""A ladder of models of growing size, and the scaling law that their scores give."""

import dataclasses
import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import minimize_scalar, nnls

from webtext.compare.verdict import quantile
from webtext.core.errors import require
from webtext.core.figures import short
from webtext.train.model.families import spec_of
from webtext.train.plan.law import Fit, Law
from webtext.train.settings import ModelConfig, Settings

_EXPONENTS = np.geomspace(0.01, 2, 60)


class Rung(NamedTuple):
    """Each is a multiple of the proxy's."""

    width: float
    tokens: float
    is_aside: bool = False  # it has one size with the tokens of another, and serves only the fit


def rungs(base: Settings, sizes: Sequence[int]) -> list[Rung]:
    """Tokens grow with the parameters. That alone cannot tell what each is worth, so the two smallest also swap."""
    if not sizes:
        return []
    model, asked = base.model, dict[float, int]()  # the size that was asked for, by the width that it got
    unit = model.heads // model.kv_count / model.heads  # the width grows by whole key-value heads

    def size(width: float) -> int:
        return spec_of(dataclasses.replace(model, **_shape(model, width))).active_parameters

    for wanted in sorted(set(sizes)):
        above = next(count for count in itertools.count(1) if size(count * unit) >= wanted)
        width = min(max(above - 1, 1) * unit, above * unit, key=lambda width: abs(math.log(size(width) / wanted)))
        require(
            width not in asked,
            f"--sizes {short(asked.get(width, 0))} and {short(wanted)} give the same model, of {short(size(width))} "
            "parameters. Choose sizes further apart.",
        )
        asked[width] = wanted
    ladder = [Rung(width, size(width) / size(1)) for width in asked]
    first, second = ladder[:2]
    return [*ladder, Rung(first.width, second.tokens, True), Rung(second.width, first.tokens, True)]


def scaled(values: Mapping[str, Any], base: Settings, rung: Rung) -> tuple[dict[str, Any], int | None]:
    """Return a rung's settings and tokens. `base` is what `values` come to.

    A step of Muon grows with the root of the width, so the rate falls with it.
    """
    changes = {f"model.{name}": value for name, value in _shape(base.model, rung.width).items()}
    changes |= {"model.name": base.model.name, "train.learning_rate": base.train.learning_rate / math.sqrt(rung.width)}
    return {**values, **changes}, round(base.train.steps * rung.tokens) * base.step_tokens or 1


def _shape(model: ModelConfig, width: float) -> dict[str, Any]:
    """Depth grows with the width, and a head keeps its size. A setting that is 0 follows the others by itself."""
    sizes = {name: getattr(model, name) for name in ("layers", "hidden", "heads", "kv_heads", "mlp_hidden")}
    return {name: max(1, math.floor(size * width + 0.5)) for name, size in sizes.items() if size}


def fit_law(parameters: Sequence[int], tokens: Sequence[int], scores: Sequence[Sequence[float]]) -> Law:
    """`scores` is [rung][seed]. The fit is made again without each seed, which gives its intervals."""
    points, losses = np.array([parameters, tokens], float).T, np.array(scores)
    seeds = losses.shape[1]
    others = [_fit(points, np.delete(losses, seed, axis=1).mean(1)) for seed in range(seeds)]
    return Law(_fit(points, losses.mean(1)), others, quantile(seeds - 1), 6 * float(points.prod(1).max()))


def _fit(points: NDArray[np.float64], losses: NDArray[np.float64]) -> Fit:
    """For a given exponent the law is linear in its other three numbers, none of which can be negative."""
    scale = points.min(0)

    def solve(exponent: float) -> Any:
        return nnls(np.column_stack([np.ones(len(points)), (points / scale) ** -exponent]), losses)

    best = int(np.argmin([solve(exponent)[1] for exponent in _EXPONENTS]))
    bounds = _EXPONENTS[max(best - 1, 0)], _EXPONENTS[min(best + 1, len(_EXPONENTS) - 1)]
    exponent = float(minimize_scalar(lambda x: solve(x)[1], bounds=bounds, options={"xatol": 1e-9}).x)
    floor, size_term, token_term = (solve(exponent)[0] * [1, *scale**exponent]).tolist()
    return Fit(floor, size_term, token_term, exponent)
