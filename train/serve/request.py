"""From the body of a request to completions."""

from dataclasses import dataclass
from typing import Any

from webtext.core.errors import UsageError
from webtext.train.chat.encoder import ChatEncoder, TooLong
from webtext.train.infer.completion import Completion, seed_for
from webtext.train.infer.vocabulary import Vocabulary
from webtext.train.serve.fields import SAMPLING, ApiError, Fields

_DEFAULT_TOKENS, _MOST_LOGPROBS, _MOST_TOKENS = 16, 20, 2**63
_OF_BOTH = (*SAMPLING, "model", "user", "max_tokens", "n", "stop", "seed", "ignore_eos", "stream", "stream_options")
_OF_TEXT = (*_OF_BOTH, "logprobs", "prompt", "echo", "best_of")
_OF_CHAT = (*_OF_BOTH, "logprobs", "messages", "max_completion_tokens", "top_logprobs", "chat_template_kwargs")
_IDLE_IN_CHAT: dict[str, tuple[object, ...]] = {
    "tools": (),
    "store": (),
    "tool_choice": ("none", "auto"),
    "parallel_tool_calls": (True,),
    "response_format": ({"type": "text"},),
}
_ROLES = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}


@dataclass(frozen=True)
class CompletionRequest:
    """What a request asks for."""

    completions: list[Completion]  # the choices: n for each prompt
    prompt_tokens: int
    stream: bool
    streams_usage: bool


@dataclass(frozen=True)
class RequestParser:
    vocabulary: Vocabulary
    vocab_size: int
    context: int
    most_completions: int
    chat: ChatEncoder | None

    def read_text(self, body: bytes) -> CompletionRequest:
        fields = Fields.parse(body, _OF_TEXT, {"suffix": ()})
        n = fields.number("n", 1, 1, self.most_completions)
        if fields.get("best_of", n) != n:
            raise ApiError("best_of is not supported, except equal to n.", "best_of")
        prompts = self._prompts(fields.get("prompt", "" if "prompt" in fields.given else None), n)
        wanted = fields.number("max_tokens", None, 0, _MOST_TOKENS)
        lengths = [self._new_tokens(len(prompt), wanted, _DEFAULT_TOKENS, "prompt") for prompt in prompts]
        return self._request(fields, prompts, lengths, fields.number("logprobs", None, 0, _MOST_LOGPROBS))

    def read_chat(self, body: bytes) -> CompletionRequest:
        fields = Fields.parse(body, _OF_CHAT, _IDLE_IN_CHAT)
        if self.chat is None:
            raise ApiError("This model has no chat template. Use /v1/completions, or serve it with --chat-template.")
        if not (isinstance(given := fields.get("messages"), list) and given):
            raise ApiError("messages must be a list that is not empty.", "messages")
        try:
            messages, variables = list(map(_message, given)), fields.table("chat_template_kwargs")
            prompt = self.chat.prompt(messages, variables, self._longest) or [self.vocabulary.start]
        except TooLong as error:
            raise self._too_long(f"the prompt has over {self._longest:,} characters", "messages") from error
        except UsageError as error:
            raise ApiError(str(error), "messages") from error
        wanted = fields.number(
            "max_completion_tokens", fields.number("max_tokens", None, 1, _MOST_TOKENS), 1, _MOST_TOKENS
        )
        alternatives, is_asked = fields.number("top_logprobs", 0, 0, _MOST_LOGPROBS), fields.flag("logprobs")
        if alternatives and not is_asked:
            raise ApiError("top_logprobs needs logprobs to be true.", "top_logprobs")
        length = self._new_tokens(len(prompt), wanted, self.context, "messages")
        return self._request(fields, [prompt], [length], alternatives if is_asked else None)

    def _request(
        self, fields: Fields, prompts: list[list[int]], lengths: list[int], logprobs: int | None
    ) -> CompletionRequest:
        n, seed = fields.number("n", 1, 1, self.most_completions), fields.number("seed", None, -(2**63), 2**64)
        sampling = fields.sampling(self.vocab_size)
        options = fields.stops(), logprobs, fields.flag("echo"), fields.flag("ignore_eos")
        completions = [
            Completion(self.vocabulary, prompts[at // n], lengths[at // n], sampling, seed_for(seed, at), *options)
            for at in range(n * len(prompts))
        ]
        streams_usage = Fields(fields.table("stream_options")).flag("include_usage")
        return CompletionRequest(completions, sum(map(len, prompts)), fields.flag("stream"), streams_usage)

    @property
    def _longest(self) -> int:
        """A prompt of more characters cannot fit, which spares the time to encode it."""
        return self.context * self.vocabulary.longest_token

    def _prompts(self, given: object, n: int) -> list[list[int]]:
        several = given if isinstance(given, list) and given and not isinstance(given[0], int) else [given]
        if len(several) * n > self.most_completions:
            raise ApiError(f"A request can ask for {self.most_completions} completions at most.", "prompt")
        return [self._tokens(prompt) for prompt in several]

    def _tokens(self, prompt: object) -> list[int]:
        if isinstance(prompt, str):
            if len(prompt) > self._longest:
                raise self._too_long(f"the prompt has {len(prompt):,} characters", "prompt")
            try:
                return self.vocabulary.encode_prompt(prompt)
            except UsageError as error:
                raise ApiError(str(error), "prompt") from error
        if not (isinstance(prompt, list) and prompt and all(type(token) is int for token in prompt)):
            raise ApiError("prompt must be a string, a list of token ids, or a list of either.", "prompt")
        if min(prompt) < 0 or max(prompt) >= self.vocab_size:
            raise ApiError(f"The model's token ids are 0 to {self.vocab_size - 1}.", "prompt")
        return prompt

    def _new_tokens(self, prompt: int, wanted: int | None, default: int, param: str) -> int:
        room = self.context - prompt
        if room < (1 if wanted is None else wanted):
            added = f" and max_tokens adds {wanted:,}" if wanted else ""
            raise self._too_long(f"the prompt has {prompt:,}{added}", param)
        return min(default, room) if wanted is None else wanted

    def _too_long(self, cause: str, param: str) -> ApiError:
        message = f"The model's context is {self.context:,} tokens, but {cause}."
        return ApiError(message, param, "context_length_exceeded")


def _message(given: Any) -> dict[str, Any]:
    """Return a message as templates expect it, with its content as one string."""
    if not (isinstance(given, dict) and isinstance(role := given.get("role"), str) and role in _ROLES):
        raise ApiError(f"Each message must be an object whose role is one of {', '.join(_ROLES)}.", "messages")
    if given.get("tool_calls") or given.get("function_call"):
        raise ApiError("Tools are not supported.", "messages")
    content = given.get("content")
    parts = content if isinstance(content, list) else [{"type": "text", "text": content}]
    texts = [part.get("text") if isinstance(part, dict) and part.get("type") == "text" else None for part in parts]
    if not all(isinstance(text, str) for text in texts):
        raise ApiError("A message's content must be a string, or a list of parts of the type text.", "messages")
    name = {"name": given["name"]} if isinstance(given.get("name"), str) else {}
    return {"role": _ROLES[role], "content": "\n".join(map(str, texts))} | name
