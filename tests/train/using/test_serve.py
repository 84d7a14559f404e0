"""`webtext serve` as a process, with the official client and with plain HTTP."""

import contextlib
import http.client
import json
import os
import re
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import openai
import psutil
import pytest
import torch
from prometheus_client.parser import text_string_to_metric_families

from tests.support.ports import free_port
from tests.support.texts import prose
from tests.train.test_launch import slurm
from tests.train.using.conftest import text_of
from webtext.corpus.tokenizer import find_tokenizer

pytestmark = pytest.mark.filterwarnings("ignore:deprecated")  # the client now says so of all completions
KEY = "test-key"
ENDLESS = {"prompt": "a", "temperature": 0, "max_tokens": 60_000, "stream": True}


class Server:
    def __init__(self, model, *flags, **variables):
        self.process = psutil.Popen(
            [sys.executable, "-m", "webtext", "serve", model, "--port=0", *flags],
            stderr=subprocess.PIPE,
            text=True,
            env=os.environ | {"WEBTEXT_API_KEY": KEY, "CUDA_VISIBLE_DEVICES": "", "OMP_NUM_THREADS": "1"} | variables,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        said = ""
        while not (found := re.search(r"(http://127\.0\.0\.1:(\d+)/v1)", said)):
            line = self.process.stderr.readline()
            assert line, said
            said += line
        self.port, self.client = int(found[2]), openai.OpenAI(base_url=found[1], api_key=KEY, max_retries=0)

    def close(self):
        with contextlib.suppress(psutil.NoSuchProcess):
            self.process.kill()
        self.process.communicate()

    def complete(self, prompt, **options):
        return self.client.completions.create(model="any", prompt=prompt, **{"temperature": 0} | options)

    def send(self, body=None, path="/v1/completions", key=KEY):
        """Return the response, whose closing ends the connection."""
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=60)
        body = json.dumps(body) if isinstance(body, dict) else body
        headers = {"Authorization": f"Bearer {key}", "Connection": "close"}
        connection.request("GET" if body is None else "POST", path, body, headers)
        return connection.getresponse()

    def metric(self, name, **labels):
        families = text_string_to_metric_families(self.send(path="/metrics", key="").read().decode())
        return sum(s.value for family in families for s in family.samples if (s.name, s.labels) == (name, labels))

    def wait_for(self, running, waiting):
        deadline = time.monotonic() + 30
        while [self.metric(f"webtext_{state}_completions") for state in ("running", "waiting")] != [running, waiting]:
            assert time.monotonic() < deadline
            time.sleep(0.02)


@pytest.fixture(scope="module", params=["--tp=1", pytest.param("--tp=2 --pp=2", marks=pytest.mark.slow)])
def server(model, request):
    with contextlib.closing(Server(model, "--batch-size=6", "--max-body-bytes=5000", *request.param.split())) as server:
        yield server


@pytest.fixture(scope="module")
def endless_model(tmp_path_factory):
    """Its greedy text fills a very long context."""
    from transformers import GPT2Config, GPT2LMHeadModel

    torch.manual_seed(0)
    folder = tmp_path_factory.mktemp("endless")
    config = GPT2Config(
        n_layer=1, n_embd=16, n_head=2, n_positions=65_536, vocab_size=257, eos_token_id=256, bos_token_id=256
    )
    GPT2LMHeadModel(config).save_pretrained(folder)
    (folder / "tokenizer.json").write_bytes(find_tokenizer("bytes"))
    return folder


def test_the_official_client_gets_a_completion_and_the_model(server, model, greedy):
    reply = server.complete("Un café", max_tokens=12, frequency_penalty=0, logit_bias={}, user="me")
    (choice,) = reply.choices
    assert (choice.text, choice.finish_reason, choice.logprobs) == (text_of(greedy("Un café", 12)), "length", None)
    assert (reply.usage.prompt_tokens, reply.usage.completion_tokens, reply.usage.total_tokens) == (8, 12, 20)
    assert [each.id for each in server.client.models.list()] == [reply.model] == [model.name]
    assert server.client.models.retrieve(model.name).id == model.name
    assert json.load(server.send(path="/health", key="")) == {"status": "ok"}


def test_a_stream_adds_up_to_the_whole_reply(server):
    options = {"n": 2, "temperature": 1, "seed": 5, "max_tokens": 30, "logprobs": 1, "echo": True}
    whole = server.complete(["a", "bé"], **options)
    *events, last = server.complete(["a", "bé"], stream=True, stream_options={"include_usage": True}, **options)
    assert len({choice.text for choice in whole.choices}) == 4
    assert last.usage == whole.usage
    for choice in whole.choices:
        own = [event.choices[0] for event in events if event.choices[0].index == choice.index]
        assert "".join(part.text for part in own) == choice.text
        assert [token for part in own for token in part.logprobs.tokens] == choice.logprobs.tokens
        assert [part.finish_reason for part in own] == [None] * (len(own) - 1) + [choice.finish_reason]


def test_a_seed_gives_the_text_of_generate_and_a_stop_string_cuts_it(server, model, call_json):
    text = call_json("generate", model, "--prompt=a", "--seed=3", "--max-tokens=30", "--top-p=0.9")[0]["text"]
    options = {"temperature": 1, "seed": 3, "max_tokens": 30, "top_p": 0.9}
    assert server.complete("a", **options).choices[0].text == text
    events = list(server.complete("a", stop=text[9:12], stream=True, **options))
    assert "".join(event.choices[0].text for event in events) == text.partition(text[9:12])[0]
    assert events[-1].choices[0].finish_reason == "stop"


@pytest.mark.parametrize("max_tokens", [0, 1])
def test_echoed_token_ids_get_the_logprobs_of_transformers(server, twin, greedy, max_tokens):
    texts = ["Un café noir", "Hi"]
    reply = server.complete([list(text.encode()) for text in texts], echo=True, logprobs=3, max_tokens=max_tokens)
    for text, choice in zip(texts, reply.choices, strict=True):
        tokens, found = list(text.encode()) + greedy(text, 1)[:max_tokens], choice.logprobs
        expected = twin(torch.tensor([tokens])).logits[0, :-1].log_softmax(1)
        assert choice.text == text_of(tokens)
        assert found.token_logprobs[0] is found.top_logprobs[0] is None
        assert found.token_logprobs[1:] == pytest.approx(expected[range(len(expected)), tokens[1:]].tolist(), abs=1e-4)
        for top, row, token in zip(found.top_logprobs[1:], expected, found.tokens[1:], strict=True):
            assert list(top.values())[:3] == pytest.approx(row.topk(3).values.tolist(), abs=1e-4)
            assert token in top
    found = reply.choices[0].logprobs
    assert (found.tokens[5:9], found.text_offset[5:9]) == (["f", "bytes:\\xc3", "bytes:\\xa9", " "], [5, 6, 6, 7])


def test_biases_and_penalties_act_as_their_definitions_say(server, twin, greedy):
    ids, biases = torch.tensor([list(b"Un caf")]), {greedy("Un caf", 1)[0]: -100.0, 256: -100.0, 65: 1.5}
    options = {"repetition_penalty": 1.3, "sequence_bias": [[[token], bias] for token, bias in biases.items()]}
    expected = twin.generate(ids, attention_mask=torch.ones_like(ids), max_new_tokens=40, pad_token_id=256, **options)
    reply = server.complete("Un caf", max_tokens=40, logit_bias=biases, extra_body={"repetition_penalty": 1.3})
    assert reply.choices[0].text == text_of(expected[0, 6:].tolist())

    written = []
    while len(written) < 40:
        counts = torch.tensor(written, dtype=torch.long).bincount(minlength=257)
        logits = twin(torch.tensor([[*b"Un caf", *written]])).logits[0, -1] - 0.3 * counts + 0.8 * (counts > 0)
        written.append(int(logits[:256].argmax()))
    reply = server.complete(
        "Un caf", max_tokens=40, frequency_penalty=0.3, presence_penalty=-0.8, logit_bias={256: -100}
    )
    assert reply.choices[0].text == text_of(written) != text_of(greedy("Un caf", 40))


def test_a_null_prompt_starts_a_document_and_chunks_before_the_usage_have_a_null_one(server):
    body = {"prompt": None, "logit_bias": {"256": 100}, "ignore_eos": True, "max_tokens": 3, "logprobs": None}
    response = server.send(
        body | {"repetition_penalty": 1.0, "stream": True, "stream_options": {"include_usage": True}}
    )
    usages = [json.loads(event.removeprefix(b"data: "))["usage"] for event in response.read().split(b"\n\n")[:-2]]
    assert usages == [None, None, None, {"prompt_tokens": 1, "completion_tokens": 3, "total_tokens": 4}]
    refusal = server.send({"messages": [{"role": "user", "content": "a"}]}, "/v1/chat/completions")
    assert refusal.status == 400 and b"no chat template" in refusal.read()


def test_sixteen_clients_each_get_the_text_that_they_would_get_alone(server, greedy):
    orders = [(prose(seed, 10)[: 2 + 2 * seed], 50 - 3 * seed) for seed in range(16)]
    before = server.metric("webtext_generated_tokens_total")
    with ThreadPoolExecutor(16) as clients:
        replies = list(clients.map(lambda order: server.complete(order[0], max_tokens=order[1]), orders))
    expected = [greedy(*order) for order in orders]
    assert [reply.choices[0].text for reply in replies] == list(map(text_of, expected))
    assert server.metric("webtext_generated_tokens_total") - before == sum(map(len, expected))


@pytest.mark.parametrize(
    ("body", "status", "cause"),
    [
        (b"{", 400, "not valid JSON"),
        (b"[" * 4000, 400, "not valid JSON"),
        (b"[]", 400, "must be a JSON object"),
        ({}, 400, "prompt must be"),
        ({"prompt": [1, "a"]}, 400, "prompt must be"),
        ({"prompt": [[]]}, 400, "prompt must be"),
        ({"prompt": [257]}, 400, "0 to 256"),
        ({"prompt": "\ud800"}, 400, "not valid Unicode"),
        ({"prompt": "a" * 97, "max_tokens": 0}, 400, "context is 96 tokens, but the prompt has 97"),
        ({"prompt": "a" * 90, "max_tokens": 7}, 400, "max_tokens adds 7"),
        ({"prompt": "a" * 4000}, 400, "4,000 characters"),
        ({"prompt": "a" * 5000}, 413, "limit of 5,000 bytes"),
        ([b"a" * 3000] * 2, 413, "limit of 5,000 bytes"),
        ({"prompt": ["a"] * 36, "n": 2}, 400, "70 completions at most"),
        ({"prompt": "a", "temperature": float("nan")}, 400, "temperature must be a number from 0 to 2"),
        ({"prompt": "a", "max_tokens": True}, 400, "max_tokens must be a whole number"),
        ({"prompt": "a", "stop": [""]}, 400, "stop must be"),
        ({"prompt": "a", "stream": "yes"}, 400, "stream must be true or false"),
        ({"prompt": "a", "max_token": 1}, 400, "Did you mean max_tokens?"),
        ({"prompt": "a", "suffix": "b"}, 400, "suffix is not supported"),
        ({"prompt": "a", "repetition_penalty": 0}, 400, "repetition_penalty must be a number from 0.01"),
        ({"prompt": "a", "logit_bias": {"257": 1}}, 400, "logit_bias must map token ids from 0 to 256"),
        ({"prompt": "a", "logit_bias": {"5": "1"}}, 400, "logit_bias must map"),
        (None, 405, "GET /v1/completions"),
    ],
)
def test_a_bad_request_is_refused_in_openais_form(server, body, status, cause):
    response = server.send(body)
    error = json.load(response)["error"]
    assert (response.status, error.keys()) == (status, {"message", "type", "param", "code"})
    assert cause in error["message"]


def test_the_key_is_required_and_only_loopback_is_bound(server, model, call):
    with pytest.raises(openai.AuthenticationError):
        server.client.with_options(api_key="wrong").models.list()
    assert server.send({"prompt": "a"}, key="").status == 401
    processes = [server.process, *server.process.children(recursive=True)]
    listening = {c.laddr.ip for process in processes for c in process.net_connections() if c.status == "LISTEN"}
    assert listening == {"127.0.0.1"}
    assert "Choose another --port" in call("serve", model, "--port", server.port, status=1)


def test_requests_join_a_batch_wait_are_refused_and_free_their_slots_by_leaving(endless_model):
    with contextlib.closing(Server(endless_model, "--batch-size=2", "--queue=1")) as server:
        first = server.send(ENDLESS)
        assert server.complete("b", max_tokens=3).usage.completion_tokens == 3
        second = server.send(ENDLESS)
        silent = http.client.HTTPConnection("127.0.0.1", server.port)
        silent.request(
            "POST", "/v1/completions", json.dumps(ENDLESS | {"stream": False}), {"Authorization": f"Bearer {KEY}"}
        )
        server.wait_for(running=2, waiting=1)
        with pytest.raises(openai.RateLimitError, match="The server is full"):
            server.complete("c")
        first.close()
        server.wait_for(running=2, waiting=0)
        silent.close()
        second.close()
        server.wait_for(running=0, waiting=0)
        assert [server.metric("webtext_requests_total", status=str(status)) for status in (200, 429, 499)] == [1, 1, 3]

        # A signal lets an open request finish.
        last = server.send(ENDLESS | {"max_tokens": 600})
        server.process.send_signal(signal.SIGINT)
        assert last.read().endswith(b"data: [DONE]\n\n")
        assert server.process.wait(60) == 0
        assert "Traceback" not in server.process.stderr.read()


@pytest.mark.slow
@pytest.mark.parametrize("victim", [0, 1, None])
def test_a_dead_rank_ends_the_server_with_an_error_and_a_signal_without(endless_model, victim):
    with contextlib.closing(Server(endless_model, "--tp=2")) as server:
        ranks = sorted((rank for child in server.process.children() for rank in child.children()), key=lambda p: p.pid)
        if victim is None:
            response = server.send(ENDLESS | {"max_tokens": 100})
            server.process.terminate()
            assert response.read().endswith(b"data: [DONE]\n\n")
            assert server.process.wait(60) == 0
        else:
            response = server.send(ENDLESS)
            ranks[victim].kill()
            assert server.process.wait(60) == 1
            assert re.search(r"Rank \d was killed by SIGKILL", server.process.stderr.read())
        assert psutil.wait_procs(ranks, 10)[1] == []


@pytest.mark.slow
def test_under_a_launcher_a_dead_rank_is_an_error_for_the_client_and_the_server(endless_model):
    port, command = free_port(), [sys.executable, "-m", "webtext", "serve", endless_model]
    with subprocess.Popen(command, env=os.environ | {"CUDA_VISIBLE_DEVICES": ""} | slurm(1, port)) as follower:
        try:
            with contextlib.closing(Server(endless_model, **slurm(0, port))) as server:
                events = server.complete(**ENDLESS)
                next(events)
                follower.kill()
                with pytest.raises(openai.APIError, match="The model has failed"):
                    list(events)
                assert server.process.wait(60) == 1
        finally:
            follower.kill()
