"""Where a value lies on an axis, and which values get a tick."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from webtext.core.figures import short

_TICKS = 6  # as many labels as fit side by side on a phone
_LARGEST = 1e100  # further out, the arithmetic of ticks could overflow


@dataclass(frozen=True)
class Axis:
    title: str = ""
    log: bool = False
    zero: bool = False  # a linear axis reaches to 0
    whole: bool = False  # it counts things, so no tick lies between two integers
    years: bool = False  # its ticks are written as 2020, and not as 2.02k
    ticks: Sequence[float] = ()  # in place of round numbers

    def shows(self, value: float) -> bool:
        return (1 / _LARGEST if self.log else -_LARGEST) < value < _LARGEST


class Tick(NamedTuple):
    at: float
    label: str


class Scale:
    """Maps values to percentages of an axis. With `pad`, a linear axis ends on ticks, and a log axis has a margin."""

    def __init__(self, axis: Axis, values: Sequence[float], pad: bool) -> None:
        self._log = axis.log
        values = [*values, *axis.ticks, *([0] if axis.zero and not axis.log else [])] or [1]
        low, high = self._straighten(min(values)), self._straighten(max(values))
        if high - low <= 1e-9 * max(abs(high), 1e-30):
            margin = max(abs(high) / 10, axis.whole) or 1
            low, high = low if axis.zero and not low else low - margin, high + margin
        if axis.log:
            margin = (high - low) * 0.04 * pad
            low, high = low - margin, high + margin
            ticks = axis.ticks or _log_ticks(10**low, 10**high, axis.whole)
        else:
            step = _round_step(high - low, axis.whole)
            if pad:
                low = math.floor(low / step + 1e-9) * step
                high = max(math.ceil(high / step - 1e-9) * step, low + step)
            ticks = axis.ticks or _multiples(step, low, high)
        self._low, self._high = low, high
        are_round = all(math.isclose(tick, float(f"{tick:.3g}"), rel_tol=1e-12) for tick in ticks)
        self.ticks = [Tick(self.at(tick), short(tick) if are_round else f"{tick:,.12g}") for tick in ticks]
        if axis.years:
            self.ticks = [Tick(self.at(tick), f"{tick:.0f}") for tick in ticks]

    def at(self, value: float) -> float:
        return round(100 * (self._straighten(value) - self._low) / (self._high - self._low), 2)

    def _straighten(self, value: float) -> float:
        return math.log10(value) if self._log else value


def _round_step(span: float, whole: bool) -> float:
    least = max(span / (_TICKS - 0.5), whole)
    decade = 10.0 ** math.floor(math.log10(least))
    return next(decade * factor for factor in (1, 2, 5, 10) if decade * factor >= least)


def _multiples(step: float, low: float, high: float) -> list[float]:
    return [n * step for n in range(math.ceil(low / step - 1e-9), math.floor(high / step + 1e-9) + 1)]


def _log_ticks(low: float, high: float, whole: bool) -> list[float]:
    if high < 10 * low:
        return _multiples(_round_step(high - low, whole), low, high)
    decades = range(math.floor(math.log10(low)), math.ceil(math.log10(high)) + 1)
    for factors in ((1, 2, 5), (1, 3), (1,)):
        ticks = [factor * 10.0**decade for decade in decades for factor in factors]
        ticks = [tick for tick in ticks if low * (1 - 1e-9) <= tick <= high * (1 + 1e-9)]
        if len(ticks) <= _TICKS:
            break
    return ticks[:: math.ceil(len(ticks) / _TICKS)]
