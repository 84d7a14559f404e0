"""Text that the model writes as it is being trained, on its own ranks and layout, and samples.jsonl, which holds it."""

import contextlib
import json
from pathlib import Path
from typing import NamedTuple

import torch
from torch import Tensor

from webtext.train.data.conversations import ChatCorpus
from webtext.train.data.corpus import TokenizedCorpus
from webtext.train.infer.vocabulary import Vocabulary
from webtext.train.model.packing import Rows
from webtext.train.model.transformer import Transformer
from webtext.train.step import DTYPES, Trainer

SAMPLES = "samples.jsonl"
_TEMPERATURE = 0.8


class SampleText(NamedTuple):
    step: int
    prompt: str
    text: str


def append_sample(run: Path, sample: SampleText) -> None:
    with (run / SAMPLES).open("a") as file:
        print(json.dumps(sample._asdict()), file=file)


def read_samples(run: Path) -> list[SampleText]:
    samples = []
    for line in (run / SAMPLES).read_bytes().splitlines() if (run / SAMPLES).exists() else []:
        with contextlib.suppress(ValueError, TypeError):  # cut short by a crash
            samples.append(SampleText(**json.loads(line)))
    return samples


class Sampler:
    """It begins a document or, for a chat model, answers the shortest prompt that is held out."""

    def __init__(self, corpus: TokenizedCorpus) -> None:
        self._vocabulary = Vocabulary(corpus)
        self._prompt, self._shown = [self._vocabulary.start], ""
        if isinstance(corpus, ChatCorpus):
            conversations = corpus.conversations["validation"] or corpus.conversations["train"]
            prompts = (each.tokens[: max(each.is_scored.argmax(), 1)].tolist() for each in conversations)
            self._prompt = min(prompts, key=len)
            self._shown = self._vocabulary.decode(self._prompt)

    def sample(self, trainer: Trainer) -> SampleText:
        """Every rank must call this. Each call draws the same random numbers, so only the model changes the text."""
        train, generator = trainer.settings.train, torch.Generator().manual_seed(0)
        tokens = list(self._prompt)
        for _ in range(min(train.sample_tokens, train.sequence_length + 1 - len(tokens))):
            chances = (_next_logits(tokens, trainer) / _TEMPERATURE).nan_to_num().softmax(0)
            token = int(torch.multinomial(chances, 1, generator=generator))
            if token in self._vocabulary.ends:
                break
            tokens.append(token)
        return SampleText(trainer.state.step, self._shown, self._vocabulary.decode(tokens[len(self._prompt) :]))


def _next_logits(tokens: list[int], trainer: Trainer) -> Tensor:
    """The trainer's model has no cache, so each token takes a pass over all the text."""
    train, mesh = trainer.settings.train, trainer.mesh
    has_one_shape = mesh.layout.pp > 1 or mesh.layout.sequence or train.compile
    shape = (train.micro_batch_size, train.sequence_length) if has_one_shape else (1, len(tokens))
    rows = torch.zeros(shape, dtype=torch.long, device=mesh.device)
    rows[0, : len(tokens)] = torch.tensor(tokens)
    logits = torch.zeros(trainer.settings.model.vocab_size, dtype=torch.float64, device=mesh.device)

    def forward(model: Transformer, x: Tensor, micro_batch: Tensor, key: int) -> Tensor:
        packing = Rows(micro_batch, model.config, DTYPES[train.precision])
        x, _ = model(micro_batch.flatten() if model.stage.is_first else x, packing)
        if model.stage.is_last and mesh.data.rank == 0:
            output = model.output_layer
            logits[output.first_row : output.first_row + len(output.weight)] = output.weight @ x[len(tokens) - 1]
        return x

    trainer.infer([rows], forward)
    return mesh.world.all_reduce(logits).cpu()
