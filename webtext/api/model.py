"""Using a model in this process, on one device."""

import functools
import itertools
import math
import os
from collections.abc import Iterable, Sequence
from typing import Literal, NamedTuple, get_args

from webtext.core.errors import plain_errors, require
from webtext.core.progress import say
from webtext.train.model.families import count_parameters, require_causal

with plain_errors():  # they need the `train` extra
    from webtext.train.chat.talk import Prompter
    from webtext.train.checkpoint.locate import config_of, locate_model
    from webtext.train.evaluate.scoring import Scorer, windows
    from webtext.train.infer.deployment import Deployment
    from webtext.train.infer.generation import completions_for, generate
    from webtext.train.infer.network import Network
    from webtext.train.infer.sampling import Sampling
    from webtext.train.infer.vocabulary import Vocabulary

Precision = Literal["fp32", "bf16", "fp16", "int8"]

_SCORED_AT_ONCE = 4  # full contexts


class TextScore(NamedTuple):
    loss: float  # the mean over its tokens, in nats
    tokens: int
    bits_per_byte: float  # unlike the loss, this compares models that have different tokenizers


class Model:
    def __init__(self, network: Network, vocabulary: Vocabulary) -> None:
        self._network, self._vocabulary = network, vocabulary

    def __repr__(self) -> str:
        return f"Model({self._network.config.name!r}: {count_parameters(self._network.config):,} parameters)"

    def generate(
        self,
        prompt: str,
        *,
        max_tokens: int = 64,
        temperature: float = 1.0,
        top_k: int = 0,
        top_p: float = 1.0,
        min_p: float = 0.0,
        repetition_penalty: float = 1.0,
        frequency_penalty: float = 0.0,
        presence_penalty: float = 0.0,
        seed: int | None = None,
        stop: str | Sequence[str] = (),
        chat: bool = False,
    ) -> str:
        """Return the text that follows the prompt, or with `chat` the reply to it. A temperature of 0 is greedy."""
        require(isinstance(prompt, str), f"The prompt must be one str, not {prompt!r:.60}.")
        require(isinstance(max_tokens, int) and max_tokens > 0, f"max_tokens must be 1 or more, not {max_tokens!r}.")
        sampling = Sampling(temperature, top_k, top_p, min_p, repetition_penalty, frequency_penalty, presence_penalty)
        stops = [stop] if isinstance(stop, str) else list(stop)
        context = self._network.config.context
        tokens = self._prompter.tokens(prompt) if chat else self._vocabulary.encode_prompt(prompt)
        completions = completions_for([tokens], self._vocabulary, context, max_tokens, sampling, seed, stops, say)
        return generate(completions, 1, None, self._network)[0].text

    @functools.cached_property
    def _prompter(self) -> Prompter:
        return Prompter(self._vocabulary, None)

    def score(self, texts: str | Iterable[str]) -> list[TextScore]:
        """Tell how well the model predicts each text, by itself. Lower is better."""
        require_causal(self._network.config, "score")
        texts, context = [texts] if isinstance(texts, str) else list(texts), self._network.config.context
        require(all(isinstance(text, str) and text for text in texts), "Each text must be a str, and not empty.")
        documents = [[self._vocabulary.start, *self._vocabulary.encode(text)] for text in texts]
        queries = [list(windows(tokens, context, context)) for tokens in documents]
        scores = Scorer(self._network, _SCORED_AT_ONCE).score(itertools.chain(*queries))
        losses = [sum(score.loss for score in itertools.islice(scores, len(text_queries))) for text_queries in queries]
        return [
            TextScore(loss / max(len(tokens) - 1, 1), len(tokens) - 1, loss / math.log(2) / len(text.encode()))
            for text, tokens, loss in zip(texts, documents, losses, strict=True)
        ]


@plain_errors()
def load_model(name: str | os.PathLike[str], *, precision: Precision = "fp32") -> Model:
    """Load a run, a checkpoint, a Hugging Face folder, or a model of the hub by its name."""
    require(isinstance(name, str | os.PathLike), f"A model is given by its path or name, not as {name!r:.60}.")
    choices = get_args(Precision)
    require(precision in choices, f"precision must be one of {', '.join(choices)}, not {precision!r}.")
    deployment = Deployment.choose(locate_model(os.fspath(name), say), 1, precision)
    require_causal(config_of(deployment.model), "load_model", or_decoder=True)
    return Model(deployment.run(lambda network: network), Vocabulary(deployment.model))
