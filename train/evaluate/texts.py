"""The bits that a model needs for any texts. Unlike a loss, they compare models that have different tokenizers."""

import functools
import itertools
import math
from collections.abc import Iterator, Sequence

from webtext.core.display import Display
from webtext.train.checkpoint.locate import config_of, locate_model
from webtext.train.evaluate.evaluation import Figures, evaluate
from webtext.train.evaluate.scoring import Query, Score, in_windows
from webtext.train.evaluate.tasks import encode_answer
from webtext.train.infer.deployment import Deployment
from webtext.train.infer.vocabulary import Vocabulary


def bits(model: str, items: Sequence[tuple[str, str]]) -> list[float]:
    """Score a MODEL in this process, on each text after its prompt. A text with no prompt starts a document."""
    stored = locate_model(model)
    evaluation = _Texts(items, Vocabulary(stored), config_of(stored).context)
    figures = Deployment.choose(stored).run(functools.partial(evaluate, {"texts": evaluation}, 4, Display()))
    return list(figures["texts"]["bits"])


class _Texts:
    def __init__(self, items: Sequence[tuple[str, str]], vocabulary: Vocabulary, context: int) -> None:
        self._queries = [in_windows(*encode_answer(*item, vocabulary), context) for item in items]
        self.size = sum(map(len, self._queries))

    def queries(self) -> Iterator[Query]:
        return itertools.chain.from_iterable(self._queries)

    def figures(self, scores: Iterator[Score]) -> Figures:
        losses = (score.loss / math.log(2) for score in scores)
        return {"bits": [sum(itertools.islice(losses, len(text_queries))) for text_queries in self._queries]}
