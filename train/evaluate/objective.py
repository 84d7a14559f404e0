"""A corpus's validation set, for a model with another objective than the next token. The samples are the trainer's."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple, cast

import torch

from webtext.core.errors import WebtextError, require
from webtext.train.checkpoint.description import Checkpoint
from webtext.train.checkpoint.locate import StoredModel, config_of, with_special_tokens
from webtext.train.data.corpus import training_tokens
from webtext.train.data.labels import with_labels
from webtext.train.data.samples import Samples, Streams
from webtext.train.evaluate.corpus import open_validation
from webtext.train.evaluate.evaluation import Figures
from webtext.train.evaluate.scoring import Judgement, Score
from webtext.train.evaluate.tasks import share_figures
from webtext.train.metrics import perplexity
from webtext.train.model.heads import label_values
from webtext.train.objectives.sample import Sample
from webtext.train.settings import TrainConfig


class _Result(NamedTuple):
    loss: float
    targets: int
    judgement: Judgement | None


class ObjectiveValidation:
    def __init__(
        self, data: str, model: StoredModel, limit: int | None, label: str | None, say: Callable[[str], None]
    ) -> None:
        """`limit` counts the samples of each source."""
        corpus, config = open_validation(data, model, say), config_of(model)
        train = model.settings.train if isinstance(model, Checkpoint) else TrainConfig(sequence_length=config.context)
        self._labels = config.labels
        if config.labels:
            require(bool(label or train.label), f"{config.name} is a classifier. Name what it tells with --label.")
            corpus = with_labels(corpus, label or train.label, say, config.labels)
        self._streams = Streams(with_special_tokens(corpus, config, model), config, train)
        for file in self._streams.open("validation").files:
            file.verify()
        counts = {source: len(self._streams.open("validation", source)) for source in training_tokens(corpus)}
        self._counts = {source: min(count, limit or count) for source, count in counts.items() if count}
        if not self._counts:
            raise WebtextError(f"{data} has no validation text. Build it with more text, or a larger split.validation.")
        self.size = sum(self._counts.values())

    def queries(self) -> Iterator[Sample]:
        for source, count in self._counts.items():
            yield from map(cast(Samples, self._streams.open("validation", source)).__getitem__, range(count))

    def figures(self, scores: Iterator[Score]) -> Figures:
        owners = itertools.chain(*(itertools.repeat(source, count) for source, count in self._counts.items()))
        results: dict[str, list[_Result]] = {source: [] for source in self._counts}
        for source, score in zip(owners, scores, strict=True):
            results[source].append(_Result(score.loss, len(score.losses), score.judgement))
        whole = self._figures(list(itertools.chain(*results.values())))
        return whole | {"sources": {source: self._figures(of_source) for source, of_source in results.items()}}

    def _figures(self, results: Sequence[_Result]) -> Figures:
        count = sum(result.targets for result in results)
        loss = sum(result.loss for result in results) / count if count else math.nan
        if not self._labels:
            return {"loss": loss, "perplexity": perplexity(loss), "tokens": count, "count": len(results)}
        targets, outputs = map(torch.tensor, zip(*(each.judgement for each in results if each.judgement), strict=True))
        figures: Figures = {"loss": loss}
        if len(self._labels) > 1:
            figures |= share_figures("accuracy", (outputs.argmax(1) == targets).tolist())
        if len(self._labels) == len(targets.unique()) == 2:
            figures["auc"] = _auc(outputs[:, 1] - outputs[:, 0], targets == 1)
        if len(self._labels) == 1 and len(targets.unique()) > 1:
            figures["correlation"] = torch.stack([outputs[:, 0], label_values(targets)]).corrcoef()[0, 1].item()
        return figures | {"count": count}


def _auc(scores: torch.Tensor, is_second: torch.Tensor) -> float:
    """Return the chance that a document of the second class outscores one of the first. A tie counts half."""
    high, low = scores[is_second], scores[~is_second].sort().values
    below = sum(torch.searchsorted(low, high, right=right).sum().item() for right in (False, True)) / 2
    return below / (len(high) * len(low))
