"""Verdicts and laws, on simulated scores."""

import numpy as np
import pytest
import scipy.stats
from hypothesis import given
from hypothesis import strategies as st

from webtext.compare.findings import order
from webtext.compare.ladder import fit_law
from webtext.compare.verdict import verdicts
from webtext.train.plan.law import Fit

score = st.integers(1000, 1100).map(lambda n: n / 500)
pairs = st.lists(st.tuples(score, score), min_size=2, max_size=6, unique_by=lambda pair: round(pair[0] - pair[1], 6))


@given(pairs, st.integers(1, 4))
def test_the_interval_is_that_of_the_paired_t_test_with_bonferroni_s_correction(pairs, tables):
    a, b = zip(*pairs, strict=True)
    low, high = scipy.stats.ttest_rel(b, a).confidence_interval(1 - 0.05 / (3 * tables))
    found = verdicts({"A": a, "B": b, "C": a}, tables)[0]
    assert (found["difference"] - found["margin"], found["difference"] + found["margin"]) == pytest.approx((low, high))
    assert found["better"] == ("A" if low > 0 else "B" if high < 0 else None)


@pytest.mark.parametrize("arms", [2, 6])
def test_luck_seldom_names_a_winner_however_many_arms_there_are(arms):
    """Seeds matter more than arms, and the arms differ in their spread."""
    generator, trials = np.random.default_rng(0), 1500
    draws = generator.normal(2, 0.05, (trials, 1, 6)) + generator.normal(
        0, np.geomspace(1e-3, 1e-2, arms), (trials, 6, arms)
    ).swapaxes(1, 2)
    false = sum(
        any(one["better"] for one in verdicts(dict(zip("ABCDEF", own, strict=False)))) for own in draws.tolist()
    )
    assert false > trials * 0.01
    assert scipy.stats.binomtest(false, trials, 0.05, "greater").pvalue > 0.05


def test_rounding_never_names_a_winner():
    found = [verdicts({"A": [2.0] * 3, "B": [b] * 3})[0]["better"] for b in (2.0, 2 + 1e-7, 1.9)]
    assert found == [None, None, "B"]


@pytest.mark.parametrize(("field", "seeds"), [("detectable", 4), ("with_twice_the_seeds", 8)])
def test_a_detectable_difference_is_found_four_times_in_five(field, seeds):
    noise = np.array([-1, 1, -1, 1]) * 0.01 * 0.75**0.5  # whose estimated deviation is 0.01
    size = verdicts({"A": [0] * 4, "B": noise.tolist()}, tables=3)[0][field]
    draws = np.random.default_rng(0).normal(size, 0.01, (2000, seeds)).tolist()
    hits = [verdicts({"A": [0] * seeds, "B": draw}, tables=3)[0]["better"] == "A" for draw in draws]
    assert np.mean(hits) == pytest.approx(0.8, abs=0.025)


TRUE = Fit(floor=1.0, size_term=20.0, token_term=20.0 * 20**0.3, exponent=0.3)  # best at 20 tokens per parameter
SIZES, TOKENS = [1e5, 3e5, 1e6, 1e5, 3e5], [1e6, 3e6, 1e7, 3e6, 1e6]
EXACT = np.array([[TRUE.bits_per_byte(*point)] * 6 for point in zip(SIZES, TOKENS, strict=True)])


def test_a_law_is_found_again_from_its_own_values():
    law = fit_law(SIZES, TOKENS, EXACT.tolist())
    assert law.fit == pytest.approx(TRUE, rel=1e-4)
    assert law.tokens_per_parameter() == pytest.approx({"best": 20, "low": 20, "high": 20}, rel=1e-4)


def test_the_interval_of_a_forecast_holds_the_truth_about_19_times_in_20():
    draws = EXACT + np.random.default_rng(0).normal(0, 0.003, (100, *EXACT.shape))
    forecasts = [fit_law(SIZES, TOKENS, draw).predict(3e6, 3e7) for draw in draws.tolist()]
    assert (
        88 <= sum(abs(one["bits_per_byte"] - TRUE.bits_per_byte(3e6, 3e7)) < one["margin"] for one in forecasts) < 100
    )


def test_a_ladder_in_which_size_does_not_help_leaves_the_best_ratio_open():
    scores = [
        [2 + 30 * tokens**-0.3 + size * 1e-8 + seed / 100 for seed in range(3)]
        for size, tokens in zip(SIZES, TOKENS, strict=True)
    ]
    assert fit_law(SIZES, TOKENS, scores).tokens_per_parameter() is None


@pytest.mark.parametrize(
    ("gaps", "holds"), [((1, 2, 1), True), ((1, 0, -1), False), ((0, 1, 1), None), ((0, 0, 0), None)]
)
def test_an_order_holds_only_if_every_size_says_so(gaps, holds):
    tables = [{"name": "text", "verdicts": verdicts({"A": [2, 3], "B": [2 + gap, 3 + gap]})} for gap in gaps]
    assert [pair["holds"] for pair in order(tables)] == [holds]
