"""The parts of a comparison in words, which the summary and the page share."""

import json
from collections.abc import Mapping
from typing import Any

from webtext.compare.documents import ABSENT
from webtext.train.plan.law import describe_ratio

Part = Mapping[str, Any]


def document_name(document: Part) -> str:
    return str(document["url"] or f"{document['source']} #{document['source_id'] or ''}".rstrip(" #"))


def why_dropped(cause: Part, other: str) -> str:
    rule = f" ({cause['rule']})" if cause["rule"] else ""
    return f"not in {other}'s inputs" if cause["reason"] == ABSENT else f"{cause['reason']}{rule} in {other}"


def method(training: Part) -> str:
    first, cost = training["arms"][0], training["cost"]
    seeds = f"{len(training['seeds'])} paired seeds"
    shape = f"{first['layers']} x {first['hidden']}, vocabulary {first['vocab_size']:,}"
    return f"{training['model']} ({shape}) with {seeds}: {cost['runs']:,} runs, {cost['flops']:.2g} FLOPs"


def varied(arm: Part) -> str:
    return ", ".join(
        f"{key}={value if isinstance(value, str) else json.dumps(value)}" for key, value in arm["varied"].items()
    )


def scored(text: Part) -> str:
    what = "passages" if text["kind"] == "text" else "right answers"
    return f"{text['name']}: {text['passages']:,} {what}, {text['bytes']:,} bytes"


def left_out(counts: Mapping[str, int]) -> str:
    """
    >>> left_out({"in_a": 2, "in_b": 1, "too_short": 0})
    '2 overlap with A, 1 with B, and 0 are too short to check'
    """
    shared = ", ".join(f"{count:,} with {cause[3:].upper()}" for cause, count in counts.items() if cause[:3] == "in_")
    return f"{shared.replace(' with', ' overlap with', 1)}, and {counts['too_short']:,} are too short to check"


def difference(verdict: Part) -> str:
    return f"{verdict['difference']:+.4f} ± {verdict['margin']:.4f}"


def conclusion(verdict: Part) -> str:
    return f"{verdict['better']} is better" if verdict["better"] else "no clear difference"


def law(fitted: Part) -> str:
    exponent, ratio = fitted["compute_exponent"], fitted["tokens_per_parameter"]
    power = f"-{exponent['value']:.3f} ± {exponent['margin']:.3f}"
    best = f"does best with {describe_ratio(ratio)}" if ratio else "leaves the best tokens per parameter open"
    floor = f"levels off at {fitted['fit']['floor']:.2f}" if fitted["fit"]["floor"] else "shows no floor"
    return f"falls with compute to the power {power}, {floor}, and {best}"


def order(pair: Part) -> str:
    """
    >>> order({"a": "A", "b": "B", "better": ["A", None, "B"], "holds": False})
    'A and B: the order turns over. From the smallest size, the better is A, unclear, B.'
    """
    names, better = f"{pair['a']} and {pair['b']}", pair["better"]
    if pair["holds"]:
        return f"{names}: the order holds. {better[0]} is better at every size."
    if not any(better):
        return f"{names}: no clear difference at any size."
    verdict = "not every size gives a verdict" if pair["holds"] is None else "the order turns over"
    return f"{names}: {verdict}. From the smallest size, the better is {', '.join(one or 'unclear' for one in better)}."
