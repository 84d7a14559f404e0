"""A scaling law that `webtext compare --sizes` has measured, and the file that holds it."""

import math
import statistics
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from webtext.core.errors import UsageError, WebtextError, check_version, require
from webtext.core.figures import short
from webtext.core.storage import Location

COMPARISON, FORMAT_VERSION = "comparison.json", 1


class Fit(NamedTuple):
    """Chinchilla's form (Hoffmann et al., 2022), with one exponent for both terms.

    While tokens and parameters grow alike, that is a power law in compute, with half this exponent.
    """

    floor: float
    size_term: float
    token_term: float
    exponent: float

    def bits_per_byte(self, parameters: float, tokens: float) -> float:
        terms = (
            self.size_term * math.pow(parameters, -self.exponent),
            self.token_term * math.pow(tokens, -self.exponent),
        )
        return self.floor + sum(terms)


class Law(NamedTuple):
    fit: Fit
    without_each_seed: list[Fit]
    quantile: float  # of Student's t, for a 95% interval
    largest_flops: float  # 6 x parameters x tokens, of the largest run that it rests on

    def estimate(self, figure: Callable[[Fit], float]) -> tuple[float, float]:
        """Return any figure of the fit, and its margin by the jackknife."""
        others = [figure(fit) for fit in self.without_each_seed]
        return figure(self.fit), self.quantile * math.sqrt((len(others) - 1) * statistics.pvariance(others))

    def predict(self, parameters: float, tokens: float) -> dict[str, float]:
        value, margin = self.estimate(lambda fit: fit.bits_per_byte(parameters, tokens))
        return {"bits_per_byte": value, "margin": margin}

    def tokens_per_parameter(self) -> dict[str, float] | None:
        """Return the ratio that makes the most of any compute, unless the ladder leaves it open by a factor of 100."""
        if not all(fit.size_term and fit.token_term for fit in (self.fit, *self.without_each_seed)):
            return None
        log, margin = self.estimate(lambda fit: math.log(fit.token_term / fit.size_term) / fit.exponent)
        if margin > math.log(10) or abs(log) > math.log(1e6):
            return None
        return {"best": math.exp(log), "low": math.exp(log - margin), "high": math.exp(log + margin)}

    def to_json(self) -> dict[str, Any]:
        others = [fit._asdict() for fit in self.without_each_seed]
        return self._asdict() | {"fit": self.fit._asdict(), "without_each_seed": others}

    @classmethod
    def from_json(cls, stored: dict[str, Any]) -> "Law":
        fit, *others = (
            Fit(*(float(one[name]) for name in Fit._fields)) for one in (stored["fit"], *stored["without_each_seed"])
        )
        if len(others) < 2 or not all(
            one.exponent > 0 and 0 <= min(one) <= sum(one) < math.inf for one in (fit, *others)
        ):
            raise ValueError("its fit is no scaling law")
        return cls(fit, others, float(stored["quantile"]), float(stored["largest_flops"]))


def describe_ratio(ratio: Mapping[str, float]) -> str:
    return f"{short(ratio['best'])} tokens per parameter ({short(ratio['low'])} to {short(ratio['high'])})"


class Measured(NamedTuple):
    arm: str
    text: str
    law: Law


def read_law(path: str, arm: str | None) -> Measured:
    """Take the law of one arm, by default the first, on the comparison's first text."""
    file = Path(path).expanduser()
    file = file / COMPARISON if file.is_dir() else file
    if not file.is_file():
        raise UsageError(f"--law: there is no {file}. Name the --out folder of `webtext compare --train --sizes`.")
    try:
        stored = Location.parse(file).read_json()
        check_version(stored.get("format_version"), FORMAT_VERSION, str(file))
        ladder = stored.get("training", {}).get("ladder")
        require(bool(ladder), f"{file} holds no scaling law. Run that comparison with --sizes.")
        laws = [one for one in ladder["laws"] if arm in (None, one["arm"])]
        arms = ", ".join(dict.fromkeys(one["arm"] for one in ladder["laws"]))
        require(bool(laws), f"{file} has no arm {arm}. It has {arms}.")
        return Measured(str(laws[0]["arm"]), str(laws[0]["text"]), Law.from_json(laws[0]))
    except (ValueError, KeyError, TypeError, AttributeError) as error:
        raise WebtextError(
            f"{file} is damaged ({error!r}). Run that comparison again, which trains nothing."
        ) from error
