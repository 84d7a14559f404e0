"""The routes."""

import asyncio
import hmac
import json
import time
from collections.abc import AsyncIterator
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field

from aiohttp import web
from aiohttp.typedefs import Handler
from prometheus_client import CONTENT_TYPE_LATEST, generate_latest

from webtext.train.chat.encoder import ChatEncoder
from webtext.train.infer.completion import Delta
from webtext.train.infer.vocabulary import Vocabulary
from webtext.train.serve.fields import ApiError
from webtext.train.serve.metrics import Metrics
from webtext.train.serve.request import CompletionRequest, RequestParser
from webtext.train.serve.response import ChatResponse, CompletionResponse
from webtext.train.serve.scheduler import Scheduler
from webtext.train.settings import ModelConfig

_CLIENT_SECONDS = 30  # for which a client that neither sends nor reads can hold its places
_CLIENT_LEFT = 499  # as nginx counts it
_TEMPLATES_AT_ONCE = 4
_TEXT, _CHAT = "/v1/completions", "/v1/chat/completions"

Deltas = AsyncIterator[tuple[int, Delta]]


@dataclass(frozen=True)
class Service:
    name: str
    context: int
    batch_size: int
    queue: int
    max_body_bytes: int
    api_key: str | None = field(repr=False)
    chat: ChatEncoder | None = None


class Api:
    def __init__(self, service: Service, model: ModelConfig, vocabulary: Vocabulary, scheduler: Scheduler) -> None:
        self._service, self._vocabulary, self._scheduler = service, vocabulary, scheduler
        self._parser = RequestParser(vocabulary, model.vocab_size, service.context, scheduler.capacity, service.chat)
        self._chat_threads = ThreadPoolExecutor(_TEMPLATES_AT_ONCE, "chat")  # a slow template holds up only these
        self._metrics = Metrics(scheduler)
        self._model = {"id": service.name, "object": "model", "created": int(time.time()), "owned_by": "webtext"}

    def application(self) -> web.Application:
        app = web.Application(middlewares=[self._guard], client_max_size=self._service.max_body_bytes)
        app.router.add_post(_TEXT, self._complete)
        app.router.add_post(_CHAT, self._complete)
        app.router.add_get("/v1/models", self._list_models)
        app.router.add_get("/v1/models/{name:.+}", self._show_model)
        app.router.add_get("/health", self._health)
        app.router.add_get("/metrics", self._show_metrics)
        return app

    @web.middleware
    async def _guard(self, request: web.Request, handler: Handler) -> web.StreamResponse:
        """Check the key, give every refusal OpenAI's form, and count the outcome."""
        status = _CLIENT_LEFT
        try:
            try:
                if request.path not in ("/health", "/metrics"):
                    self._check_key(request)
                response = await handler(request)
            except ApiError as error:
                response = _refuse(error)
            except web.HTTPException as error:
                response = _refuse(ApiError(f"{error.reason}: {request.method} {request.path}", status=error.status))
            status = response.status
            return response
        finally:
            if request.path in (_TEXT, _CHAT):
                self._metrics.requests.labels(status).inc()

    def _check_key(self, request: web.Request) -> None:
        if self._service.api_key:
            scheme, _, key = request.headers.get("Authorization", "").partition(" ")
            given, wanted = (text.encode(errors="surrogateescape") for text in (key.strip(), self._service.api_key))
            if scheme.lower() != "bearer" or not hmac.compare_digest(given, wanted):
                message = "The API key is missing or wrong. Send it as Authorization: Bearer KEY."
                raise ApiError(message, code="invalid_api_key", status=401)

    async def _complete(self, request: web.Request) -> web.StreamResponse:
        scheduler, started = self._scheduler, time.monotonic()
        is_chat = request.path == _CHAT
        threads, read = (self._chat_threads, self._parser.read_chat) if is_chat else (None, self._parser.read_text)
        with scheduler.places(1):
            parsed = await asyncio.get_running_loop().run_in_executor(threads, read, await self._body(request))
            result = (ChatResponse if is_chat else CompletionResponse)(parsed, self._service.name, self._vocabulary)
            with scheduler.places(len(parsed.completions) - 1), scheduler.submitted(parsed.completions) as arriving:
                deltas = self._measured(parsed, arriving, started)
                if parsed.stream:
                    return await _send(request, "text/event-stream", _events(parsed, result, deltas))
                choices: list[list[Delta]] = [[] for _ in parsed.completions]
                async for index, delta in deltas:
                    choices[index].append(delta)
                return await _send(request, "application/json", _whole(result, choices))

    async def _body(self, request: web.Request) -> bytes:
        limit = self._service.max_body_bytes
        too_large = ApiError(
            f"The body is larger than the limit of {limit:,} bytes.", code="body_too_large", status=413
        )
        if (request.content_length or 0) > limit:
            raise too_large
        try:
            return await asyncio.wait_for(request.read(), _CLIENT_SECONDS)
        except web.HTTPRequestEntityTooLarge:
            raise too_large from None
        except web.RequestPayloadError as error:
            raise ApiError("The body does not fit its Content-Encoding or Transfer-Encoding.") from error
        except TimeoutError:
            raise ApiError(f"The body did not arrive within {_CLIENT_SECONDS} seconds.", status=408) from None

    async def _measured(self, parsed: CompletionRequest, deltas: Deltas, started: float) -> Deltas:
        metrics, counted, is_first = self._metrics, [0] * len(parsed.completions), True
        metrics.prompt_tokens.inc(parsed.prompt_tokens)
        async for index, delta in deltas:
            if is_first:
                metrics.first_token.observe(time.monotonic() - started)
            written, is_first = len(parsed.completions[index].tokens), False
            metrics.generated_tokens.inc(written - counted[index])
            counted[index] = written
            yield index, delta
        metrics.duration.observe(time.monotonic() - started)

    async def _list_models(self, request: web.Request) -> web.Response:
        return web.json_response({"object": "list", "data": [self._model]})

    async def _show_model(self, request: web.Request) -> web.Response:
        if request.match_info["name"] != self._service.name:
            raise ApiError(f"The only model here is {self._service.name}.", "model", "model_not_found", 404)
        return web.json_response(self._model)

    async def _health(self, request: web.Request) -> web.Response:
        return web.json_response({"status": "ok"})

    async def _show_metrics(self, request: web.Request) -> web.Response:
        return web.Response(body=generate_latest(self._metrics.registry), headers={"Content-Type": CONTENT_TYPE_LATEST})


def _refuse(error: ApiError) -> web.Response:
    headers = {401: {"WWW-Authenticate": "Bearer"}, 429: {"Retry-After": "1"}}.get(error.status)
    return web.json_response(error.body, status=error.status, headers=headers)


async def _whole(result: CompletionResponse, choices: list[list[Delta]]) -> AsyncIterator[str]:
    yield await asyncio.to_thread(lambda: json.dumps(result.whole(choices)))  # logprobs can run to megabytes


async def _events(parsed: CompletionRequest, result: CompletionResponse, deltas: Deltas) -> AsyncIterator[str]:
    try:
        async for index, delta in deltas:
            if delta.text or delta.finish or parsed.completions[index].logprobs is not None:
                yield _event(json.dumps(result.event(index, delta)))
    except ApiError as error:  # the status has been sent
        yield _event(json.dumps(error.body))
        return
    if parsed.streams_usage:
        yield _event(json.dumps(result.usage()))
    yield _event("[DONE]")


def _event(data: str) -> str:
    return f"data: {data}\n\n"


async def _send(request: web.Request, content_type: str, parts: AsyncIterator[str]) -> web.StreamResponse:
    """Write while the request still holds its places, so that replies which nobody reads cannot pile up."""
    response = web.StreamResponse(headers={"Content-Type": content_type, "Cache-Control": "no-cache"})
    try:
        await response.prepare(request)
        async for part in parts:
            async with asyncio.timeout(_CLIENT_SECONDS):
                await response.write(part.encode())
    except (ConnectionError, TimeoutError):
        if request.transport:
            request.transport.abort()
        raise asyncio.CancelledError from None  # as aiohttp itself ends the handler of a client that has left
    return response
