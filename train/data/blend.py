"""Which source each training sequence comes from. Whole numbers only, so that it is exact. Needs no torch."""

import heapq
import math
from collections.abc import Iterator, Mapping
from fractions import Fraction

from webtext.core.errors import require, suggestion


def shares(weights: Mapping[str, float]) -> dict[str, Fraction]:
    """Return each source's share, unless that is 0. Weights count as written, so 0.7 : 0.3 is exactly 70 : 30."""
    exact = {name: Fraction(str(weights[name])) for name in sorted(weights) if weights[name]}
    total = sum(exact.values())
    return {name: weight / total for name, weight in exact.items()}


def check_weights(weights: Mapping[str, float], tokens: Mapping[str, int], length: int) -> None:
    """`tokens` has the training tokens of each of the corpus's sources, and `length` is that of a sequence."""
    for name, weight in weights.items():
        hint = suggestion(name, tokens) or f" It has text from: {', '.join(tokens)}."
        require(name in tokens, f"data.weights names {name}, and the corpus has no text from such a source.{hint}")
        require(
            not weight or tokens[name] > length,
            f"The source {name} has {tokens[name]:,} training tokens, and one sequence takes {length + 1:,}. "
            f"Add text to it, or set data.weights.{name}=0.",
        )
    missing = [name for name, count in tokens.items() if count > length and name not in weights]
    require(
        not weights or not missing,
        f"data.weights has no weight for {', '.join(missing)}. Give every source one: 0 leaves a source out.",
    )


def turns(shares: Mapping[str, Fraction], drawn: Mapping[str, int]) -> Iterator[str]:
    """Yield sources without end, going on from where an earlier call had yielded each one `drawn` times.

    At every point each source has had its share, rounded up or down. A source's next turn is open once taking it
    would not put the source a whole sequence ahead, and due before it falls a whole one behind. Of the open turns,
    the one that is due first is taken. Taking the source furthest behind instead can miss by more, given many.
    """
    counts = {name: drawn.get(name, 0) for name in shares}
    total_drawn = sum(counts.values())
    waiting = sorted((counts[name] // share, name) for name, share in shares.items())
    ready: list[tuple[int, str]] = []
    while True:
        while waiting and waiting[0][0] <= total_drawn:
            name = heapq.heappop(waiting)[1]
            heapq.heappush(ready, (math.ceil((counts[name] + 1) / shares[name]), name))
        name = heapq.heappop(ready)[1]
        counts[name] += 1
        total_drawn += 1
        heapq.heappush(waiting, (counts[name] // shares[name], name))
        yield name
