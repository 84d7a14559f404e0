"""One run of an experiment: its name, its training, and the scores that outlast it."""

import dataclasses
import functools
import hashlib
import shutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from webtext.compare import sample
from webtext.compare.eval_sets import EvalSet
from webtext.compare.results import Results, digest
from webtext.core.display import Display
from webtext.core.errors import WebtextError
from webtext.core.folders import file_lock
from webtext.core.progress import Progress
from webtext.core.storage import Location
from webtext.curate.corpus import Corpus
from webtext.train.checkpoint.description import checkpoint_folder, saved_steps
from webtext.train.curves import read_curves
from webtext.train.data.corpus import TokenizedCorpus
from webtext.train.evaluate.texts import bits
from webtext.train.launch.machine import Machine
from webtext.train.launch.ranks import run_on_ranks
from webtext.train.loop import pretrain
from webtext.train.metrics import METRICS
from webtext.train.settings import INCIDENTAL, ModelConfig, Settings, TrainConfig
from webtext.train.spec import RunSpec

_CURVE_POINTS = 50


class RunScore(NamedTuple):
    bits_per_byte: float
    item_bits: list[float]


@dataclass(frozen=True)
class Run:
    title: str  # for messages
    corpus: Corpus
    tokenized: TokenizedCorpus
    settings: Settings
    results: Results

    @functools.cached_property
    def name(self) -> str:
        """Name it after all that its weights depend on, so that any other comparison can use it."""
        manifest, train = self.corpus.manifest, _named(self.settings.train, after="allow_other_corpus")
        train = {name: value for name, value in train.items() if name not in ("seed", *INCIDENTAL)}
        recipe = [_named(self.settings.model, after="vocab_size"), train, dataclasses.asdict(self.settings.data)]
        # The order follows the documents' names, which are no part of a corpus's id.
        texts = [manifest.files[shard.text] for shard in manifest.shards if shard.split == "train"]
        tokenizer = hashlib.sha256(self.tokenized.definition).hexdigest(), self.tokenized.tokenizer.end_of_text
        recipe.append({"sample": sample.VERSION, "tokenizer": tokenizer, "texts": texts})
        return f"{manifest.corpus_id[:12]}-{digest(recipe)[:8]}-seed-{self.settings.train.seed}"

    @property
    def folder(self) -> Path:
        return self.results.out.absolute() / self.name

    @property
    def steps_done(self) -> int:
        return max(saved_steps(self.folder), default=0)

    @property
    def steps_left(self) -> int:
        return self.settings.train.steps - self.steps_done

    def score(self, eval_set: EvalSet) -> RunScore | None:
        """Return None until the run has been scored on it."""
        if (stored := self.results.get(self._question(eval_set))) is None:
            return None
        return RunScore(sum(stored) / sum(eval_set.sizes), stored)

    def curve(self) -> list[list[float]]:
        """Return pairs of a step and its training loss."""
        return list(self.results.get(["curve", self.name]) or [])

    def complete(self, eval_sets: Sequence[EvalSet], log: Callable[[str], None], tell: Callable[[int], None]) -> None:
        """Train if need be, and store the scores. `tell` is told each step that has been reached."""
        try:
            if self.steps_left:
                self._train(log, tell)
            checkpoint = checkpoint_folder(self.folder, self.settings.train.steps)
            means, _ = read_curves(self.folder / METRICS)["loss"].thinned(_CURVE_POINTS)
            self.results.put(["curve", self.name], [[float(step), float(loss)] for step, loss in means])
            for one in (one for one in eval_sets if self.score(one) is None):
                self.results.put(self._question(one), bits(str(checkpoint), one.items))
        except WebtextError as error:
            raise WebtextError(f"{self.title}: {error}") from error

    def _question(self, eval_set: EvalSet) -> list[Any]:
        return [self.name, [text for _, text in eval_set.items] if eval_set.kind == "text" else eval_set.items]

    def _train(self, log: Callable[[str], None], tell: Callable[[int], None]) -> None:
        scratch = self.results.out / "samples" / self.name
        with file_lock(Location.parse(scratch / "lock")):
            try:
                data = sample.write_sample(self.corpus, self.tokenized, self.settings, scratch)
                # Ranks in other processes cannot reach `tell`, so they show a bar of their own.
                is_here = self.settings.parallel.ranks == 1
                display = Display(log, functools.partial(_Steps, tell) if is_here else Progress)
                work = functools.partial(pretrain, RunSpec(self.settings, data, self.folder), display)
                step = run_on_ranks(work, self.settings.parallel, Machine.detect()).state.step
            finally:
                shutil.rmtree(scratch, ignore_errors=True)
        tell(step)
        if step < self.settings.train.steps:
            raise WebtextError(f"Stopped at step {step:,} of {self.folder}. Run the same command to carry on.")


class _Steps:
    """Stands in for a progress bar."""

    def __init__(self, tell: Callable[[int], None], *_: object) -> None:
        self._tell = tell

    def __enter__(self) -> "_Steps":
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def update(self, done: int, note: str = "") -> None:
        self._tell(done)


def _named(section: ModelConfig | TrainConfig, after: str) -> dict[str, Any]:
    """Stored results go by a run's name, so the settings that came later, `after` one, enter it only if changed."""
    defaults = {field.name: field.default for field in dataclasses.fields(section)}
    later = list(defaults)[list(defaults).index(after) + 1 :]
    values = {name: value for name, value in vars(section).items() if value is not None}
    return {name: value for name, value in values.items() if name not in later or value != defaults[name]}
