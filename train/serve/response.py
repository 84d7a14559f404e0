"""A response in OpenAI's form, whole or as the events of a stream."""

import math
import time
import uuid
from collections.abc import Sequence
from typing import Any

from webtext.train.infer.completion import Delta, Token
from webtext.train.infer.vocabulary import Vocabulary
from webtext.train.serve.request import CompletionRequest

_IMPOSSIBLE = -9999.0  # OpenAI's logprob where JSON would need an infinity


class CompletionResponse:
    _PREFIX, _WHOLE, _CHUNK = "cmpl", "text_completion", "text_completion"

    def __init__(self, request: CompletionRequest, model: str, vocabulary: Vocabulary) -> None:
        self._request, self._vocabulary, self._label = request, vocabulary, vocabulary.label
        self._head = {
            "id": f"{self._PREFIX}-{uuid.uuid4().hex}",
            "object": self._CHUNK if request.stream else self._WHOLE,
            "created": int(time.time()),
            "model": model,
        }
        self._begun: set[int] = set()  # choices

    def whole(self, deltas: Sequence[Sequence[Delta]]) -> dict[str, Any]:
        return self.usage() | {"choices": [self._choice(index, of_choice) for index, of_choice in enumerate(deltas)]}

    def event(self, index: int, delta: Delta) -> dict[str, Any]:
        later: dict[str, Any] = {"usage": None} if self._request.streams_usage else {}
        return self._head | {"choices": [self._choice(index, [delta])]} | later

    def usage(self) -> dict[str, Any]:
        prompts, written = self._request.prompt_tokens, sum(len(each.tokens) for each in self._request.completions)
        usage = {"prompt_tokens": prompts, "completion_tokens": written, "total_tokens": prompts + written}
        return self._head | {"choices": [], "usage": usage}

    def _choice(self, index: int, deltas: Sequence[Delta]) -> dict[str, Any]:
        is_asked = self._request.completions[index].logprobs is not None
        return {
            "index": index,
            **self._content(index, "".join(delta.text for delta in deltas)),
            "logprobs": self._logprobs([token for delta in deltas for token in delta.tokens]) if is_asked else None,
            "finish_reason": deltas[-1].finish,
        }

    def _content(self, index: int, text: str) -> dict[str, Any]:
        return {"text": text}

    def _logprobs(self, tokens: Sequence[Token]) -> dict[str, Any]:
        return {
            "tokens": [self._label(token.id) for token in tokens],
            "token_logprobs": [token.likelihood and _finite(token.likelihood.logprob) for token in tokens],
            "top_logprobs": [self._alternatives(token) for token in tokens],
            "text_offset": [token.offset for token in tokens],
        }

    def _alternatives(self, token: Token) -> dict[str, float] | None:
        """The token itself is always among them. Where two share a label, the likelier stands."""
        if token.likelihood is None:
            return None
        labelled: dict[str, float] = {}
        for other, logprob in (token.likelihood.top | {token.id: token.likelihood.logprob}).items():
            labelled.setdefault(self._label(other), _finite(logprob))
        return labelled


class ChatResponse(CompletionResponse):
    _PREFIX, _WHOLE, _CHUNK = "chatcmpl", "chat.completion", "chat.completion.chunk"

    def _content(self, index: int, text: str) -> dict[str, Any]:
        if not self._request.stream:
            return {"message": {"role": "assistant", "content": text, "refusal": None}}
        role = {} if index in self._begun else {"role": "assistant"}
        self._begun.add(index)
        return {"delta": role | {"content": text}}

    def _logprobs(self, tokens: Sequence[Token]) -> dict[str, Any]:
        def entry(token: int, logprob: float) -> dict[str, Any]:
            return {"token": self._label(token), "logprob": _finite(logprob), "bytes": self._vocabulary.bytes_of(token)}

        content = [
            entry(token, likelihood.logprob) | {"top_logprobs": [entry(*other) for other in likelihood.top.items()]}
            for token, _, likelihood in tokens
            if likelihood
        ]
        return {"content": content, "refusal": None}


def _finite(logprob: float) -> float:
    return logprob if math.isfinite(logprob) else _IMPOSSIBLE
