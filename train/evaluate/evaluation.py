"""What every evaluation offers. It is prepared before the model loads, so that bad input fails at once."""

from collections.abc import Iterable, Iterator, Mapping
from typing import Any, Protocol

from webtext.core.display import Display
from webtext.train.evaluate.scoring import Query, Score, Scorer
from webtext.train.infer.network import Network
from webtext.train.objectives.sample import Sample

Figures = dict[str, Any]


class Evaluation(Protocol):
    size: int  # how many continuations its queries have

    def queries(self) -> Iterable[Query | Sample]: ...

    def figures(self, scores: Iterator[Score]) -> Figures: ...


def evaluate(
    evaluations: Mapping[str, Evaluation], batch_size: int, display: Display, network: Network
) -> dict[str, Figures]:
    scorer = Scorer(network, batch_size)

    def with_progress(name: str, evaluation: Evaluation) -> Iterator[Score]:
        with display.progress(name, evaluation.size, "sequences", 0) as bar:
            for done, score in enumerate(scorer.score(evaluation.queries()), 1):
                if bar:
                    bar.update(done)
                yield score

    return {name: evaluation.figures(with_progress(name, evaluation)) for name, evaluation in evaluations.items()}
