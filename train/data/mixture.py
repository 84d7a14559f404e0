"""What a run trains and validates on: the corpus as one stream, or a blend of its sources."""

import itertools
from collections import Counter
from collections.abc import Callable, Generator, Iterable, Iterator

from torch import Tensor

from webtext.train.data.batches import Draw, ValidationSet, training_batches
from webtext.train.data.blend import shares, turns
from webtext.train.data.corpus import TokenizedCorpus, training_tokens
from webtext.train.data.samples import Streams
from webtext.train.model.randomness import derive_seed
from webtext.train.parallel.mesh import Mesh
from webtext.train.settings import Settings
from webtext.train.state import RunState


class Mixture:
    def __init__(self, corpus: TokenizedCorpus, settings: Settings, mesh: Mesh) -> None:
        self._train, self._mesh, self.shares = settings.train, mesh, shares(settings.data.weights)
        streams, sources = Streams(corpus, settings.model, settings.train), training_tokens(corpus)
        trained: list[str | None] = [*self.shares] if self.shares else [None]  # None is all sources as one stream
        self._streams = {source: streams.open("train", source) for source in trained}
        self.sequences = sum(stream.whole for stream in self._streams.values())
        scored = dict.fromkeys([*self._streams, *sources] if len(sources) > 1 else self._streams)
        sets = {source: ValidationSet(streams.open("validation", source), self._train) for source in scored}
        self._validation = {source: held_out for source, held_out in sets.items() if len(held_out)}
        self.unvalidated = [source for source in self.shares if source not in self._validation]
        self.has_validation = any(source in self._validation for source in self._streams)
        self.files = [file for stream in self._streams.values() for file in stream.files]
        self.files += [file for held_out in sets.values() for file in held_out.files]

    def batches(self, state: RunState) -> Generator[Tensor, None, None]:
        """Yield this replica's share of each batch from where `state` stands, and count a blend's draws there."""
        if self.shares:
            draws = self._draws(turns(self.shares, dict(state.drawn_in_blend)), Counter(state.drawn))
        else:
            draws = (Draw(self._streams[None], at, self._train.seed) for at in itertools.count(state.position))
        # Reading runs a batch ahead, in another thread, so the count follows the turns by itself.
        counted = turns(self.shares, state.drawn_in_blend) if self.shares else iter(())
        for batch in training_batches(draws, self._train.batch_size, self._mesh):
            state.count_draws(itertools.islice(counted, self._train.batch_size))
            yield batch

    def _draws(self, sources: Iterator[str], drawn: Counter[str]) -> Iterator[Draw]:
        seeds = {source: derive_seed(self._train.seed, source) for source in self.shares}
        for source in sources:
            yield Draw(self._streams[source], drawn[source], seeds[source])
            drawn[source] += 1

    def progress(self, state: RunState) -> dict[str, float]:
        """Return the fields of a step's row in metrics.jsonl."""
        row = {"epoch": state.position / self.sequences}
        for source in self.shares:
            drawn = state.drawn.get(source, 0)
            row |= {f"samples/{source}": drawn, f"epoch/{source}": drawn / self._streams[source].whole}
        return row

    def has_repeated(self, state: RunState) -> bool:
        """Tell whether the run has read any text twice."""
        return any(count > 1 for name, count in self.progress(state).items() if name.startswith("epoch"))

    def final_epochs(self, state: RunState) -> dict[str, float]:
        """Return how often each source of a blend will have been read after the last step."""
        left = (self._train.steps - state.step) * self._train.batch_size
        return {
            source: float(state.drawn.get(source, 0) + share * left) / self._streams[source].whole
            for source, share in self.shares.items()
        }

    def validate(self, evaluate: Callable[[Iterable[Tensor]], float]) -> tuple[float, dict[str, float]]:
        """Return the loss of what the run trains on, and that of each source. Every rank must call this."""
        losses = {source: evaluate(held_out.micro_batches(self._mesh)) for source, held_out in self._validation.items()}
        by_source = {source: loss for source, loss in losses.items() if source is not None}
        if not self.shares:
            return losses[None], by_source
        weights = {source: float(share) for source, share in self.shares.items() if source in losses}
        return sum(weights[source] * losses[source] for source in weights) / sum(weights.values()), by_source
