"""How often `webtext select` takes each document, given a budget, weights, an order and a number of copies."""

import math
import numbers
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from fractions import Fraction
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from webtext.core.errors import require
from webtext.corpus.texts import text_schema
from webtext.curate.condition import numbers_of, order_keys
from webtext.curate.records import hash_key

# A document's place in the order, which no other has, and what it offers. `tokens` includes the end-of-text token.
OFFERS = pa.schema({"rank": pa.binary(), "copies": pa.int64(), "tokens": pa.int64()})
MOST_COPIES = 1000
MOST_PASSES = 100

_RANK_BYTES = 200  # of an order by long texts
_RANKS_IN_MEMORY = 200_000
_PIVOTS = 1000


@dataclass(frozen=True)
class Mixture:
    """The fields have the names of the flags."""

    tokens: int | None = None
    weights: Mapping[str, float] | None = None
    order_by: str | None = None
    copies: str | None = None

    def __post_init__(self) -> None:
        is_count = type(self.tokens) is int and self.tokens > 0
        require(self.tokens is None or is_count, f"--tokens must be a whole number from 1 up, not {self.tokens!r}.")
        if self.weights is not None:
            require(isinstance(self.weights, Mapping), 'weights must be a dictionary, such as {"news": 3, "web": 1}.')
            for name, weight in self.weights.items():
                is_valid = isinstance(weight, numbers.Real) and 0 <= float(weight) < math.inf
                require(is_valid, f"--weights: the weight of {name} must be a number from 0 up, not {weight!r}.")
            require(any(self.weights.values()), "--weights: at least one weight must be above 0.")
        require(
            self.order_by is None or self.has_budget,
            "--order-by says which documents a budget takes first. Add --tokens or --weights.",
        )

    def __bool__(self) -> bool:
        return self.has_budget or self.copies is not None

    @property
    def has_budget(self) -> bool:
        return self.tokens is not None or self.weights is not None

    def check(self, sources: Collection[str], scores: Sequence[str]) -> None:
        offers(text_schema(scores).append(pa.field("split", pa.string())).empty_table(), self.order_by, self.copies, 0)
        if self.weights is None:
            return
        known = f"The sources are {', '.join(sources)}. NAME=CORPUS makes a corpus a source."
        for name in self.weights:
            require(name in sources, f"--weights names {name!r}, which is no source. {known}")
        for name in sources:
            require(name in self.weights, f"--weights has no weight for the source {name}. {name}=0 leaves it out.")

    def for_manifest(self) -> dict[str, Any]:
        weights = self.weights and {name: float(weight) for name, weight in sorted(self.weights.items())}
        return vars(self) | {"weights": weights}

    def budgets(self, offered: Mapping[str, int]) -> dict[str, int]:
        """Share out the tokens. Both are by source if there are weights, and otherwise under the one name ""."""
        weights = {name: Fraction(str(float(weight))) for name, weight in (self.weights or {"": 1}).items()}
        shares = {name: weight / sum(weights.values()) for name, weight in weights.items() if weight}
        for name in shares:
            causes = "--where, dedup or --copies can leave it none, and a null in --copies counts as 0"
            require(bool(offered.get(name)), f"{name_of_pool(name)} has no document left in its train split. {causes}.")
        total = self.tokens or min(offered[name] / share for name, share in shares.items())
        budgets = {name: math.floor(total * share) for name, share in shares.items()}
        for name, budget in budgets.items():
            require(
                budget <= MOST_PASSES * offered[name],
                f"{name_of_pool(name)} has {offered[name]:,} tokens, and {budget:,} would repeat them more than "
                f"{MOST_PASSES} times. Lower --tokens.",
            )
        return budgets


def name_of_pool(name: str) -> str:
    return f"The source {name}" if name else "The selection"


def offers(documents: pa.Table, order_by: str | None, copies: str | None, generation: int) -> pa.Table:
    """A hash breaks ties, and decides whether a fraction of a copy is one more."""
    ids = documents["id"].to_pylist()
    keys = order_keys(order_by, documents) if order_by is not None else [b""] * len(ids)
    ranks = [key[:_RANK_BYTES] + hash_key(f"order {name}") for key, name in zip(keys, ids, strict=True)]
    counts = np.ones(len(ids), np.int64)
    if copies is not None:
        wanted = numbers_of(copies, "--copies", documents)
        for row in np.flatnonzero(~((wanted >= 0) & (wanted <= MOST_COPIES)))[:1]:
            limits = f"It must be from 0 to {MOST_COPIES:,}, which least(…) and greatest(…) ensure."
            require(False, f"--copies gives {wanted[row]:g} for the document {ids[row]}. {limits}")
        draws = np.array([int.from_bytes(hash_key(f"copies {generation} {name}")[:6]) / 2**48 for name in ids])
        counts = (np.floor(wanted) + (draws < wanted % 1)).astype(np.int64)
    return pa.table([ranks, counts, pc.add(documents["token_count"], 1)], schema=OFFERS)


class Quota(NamedTuple):
    """Whole passes over the documents, and then one that ends at the rank `last`, after `of_last` of its copies."""

    passes: int
    last: bytes = b""
    of_last: int = 0

    def times(self, rank: bytes, copies: int) -> int:
        return self.passes * copies + (copies if rank < self.last else self.of_last if rank == self.last else 0)


def find_quota(read: Callable[[], Iterable[pa.Table]], documents: int, offered: int, budget: int) -> Quota:
    """Take all that fits the budget. Each reading of the offers narrows the end down to a thousandth of them."""
    passes, left = divmod(budget, offered)
    if not left:
        return Quota(passes)
    low, high = b"", b"\xff" * (_RANK_BYTES + 17)

    def between() -> Iterator[pa.Table]:
        for table in read():
            yield table.filter(pc.and_(pc.greater_equal(table["rank"], low), pc.less(table["rank"], high)))

    while documents > _RANKS_IN_MEMORY:
        step = max(documents // _PIVOTS, 1)
        samples = (table["rank"].take(np.arange(0, len(table), step)) for table in between())
        edges = np.array([low, *sorted(rank for ranks in samples for rank in ranks.to_pylist()), high], object)
        counts, tokens = np.zeros((2, len(edges) - 1), np.int64)
        for table in between():
            places = np.searchsorted(edges, np.array(table["rank"].to_pylist(), object), "right") - 1
            np.add.at(counts, places, 1)
            np.add.at(tokens, places, tokens_in(table))
        place, left = _first_past(tokens, left)
        low, high, documents = edges[place], edges[place + 1], int(counts[place])
    held = pa.concat_tables(between()).sort_by("rank")
    place, left = _first_past(tokens_in(held), left)
    return Quota(passes, held["rank"][place].as_py(), left // held["tokens"][place].as_py())


def tokens_in(offered: pa.Table) -> NDArray[np.int64]:
    return np.asarray(pc.multiply(offered["copies"], offered["tokens"]))


def _first_past(sizes: NDArray[np.int64], budget: int) -> tuple[int, int]:
    """Return the first place that no longer fits, and what those before it leave of the budget."""
    place = int(np.searchsorted(np.cumsum(sizes), budget, "right"))
    return place, budget - int(sizes[:place].sum())
