"""/v1/chat/completions against transformers' chat templates and greedy replies."""

import contextlib
import copy
import json
import shutil
from concurrent.futures import ThreadPoolExecutor

import gguf
import pytest
import tokenizers
import torch

from tests.train.twins import save_twin, their_model, their_tokens
from tests.train.using.conftest import text_of
from tests.train.using.test_serve import Server
from webtext import main
from webtext.core.errors import UsageError
from webtext.corpus.tokenizer import find_tokenizer
from webtext.train.chat.encoder import ChatEncoder
from webtext.train.infer.chat import ChatTemplate

TEMPLATE = """{{ bos_token }}
{% for message in messages %}
  {% if message.content == 'rude' %}{{ raise_exception('Mind your words.') }}{% endif %}
  {% if not message.content %}{% continue %}{% endif %}
{% generation %}{{ message.role[0] }}{{ message.content|tojson }}{% endgeneration %}
{% endfor %}
{% if add_generation_prompt and tools is none %}{{ mood|default('a') }}:{% endif %}"""
TALK = [
    {"role": "system", "content": "<é>"},
    {"role": "assistant", "content": ""},
    {"role": "user", "content": "Hi\nyou"},
]


def their_prompt(folder, messages, **variables):
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(folder)
    return tokenizer.apply_chat_template(messages, add_generation_prompt=True, **variables)["input_ids"]


@pytest.fixture(scope="module")
def chatty(tmp_path_factory):
    folder = tmp_path_factory.mktemp("chatty")
    twin = save_twin(folder)
    token = {"__type": "AddedToken", "content": "<|endoftext|>"}
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": token, "chat_template": TEMPLATE}
    (folder / "tokenizer_config.json").write_text(json.dumps(config))
    return twin, folder


@pytest.fixture(scope="module")
def server(chatty):
    with contextlib.closing(Server(chatty[1], "--context=64")) as server:
        yield server


def chat(server, messages, **options):
    return server.client.chat.completions.create(model="any", messages=messages, **{"temperature": 0} | options)


def test_the_reply_is_that_of_transformers_and_fills_the_context_by_default(chatty, server):
    twin, prompt = chatty[0], their_prompt(chatty[1], TALK, mood="z")
    expected = their_tokens(twin, prompt, 64 - len(prompt))
    parts = [{"type": "text", "text": text} for text in ("Hi", "you")]
    messages = [TALK[0] | {"role": "developer"}, TALK[1], {"role": "user", "content": parts}]
    reply = chat(server, messages, logprobs=True, top_logprobs=2, extra_body={"chat_template_kwargs": {"mood": "z"}})
    (choice,) = reply.choices
    assert (reply.object, reply.usage.prompt_tokens) == ("chat.completion", len(prompt))
    assert (choice.message.role, choice.message.content) == ("assistant", text_of(expected))
    assert [entry.bytes for entry in choice.logprobs.content] == [[token] for token in expected]
    best = twin(torch.tensor([prompt])).logits[0, -1].log_softmax(0).topk(2).values.tolist()
    assert [entry.logprob for entry in choice.logprobs.content[0].top_logprobs] == pytest.approx(best, abs=1e-4)


def test_the_official_client_joins_a_stream_into_the_whole_reply(server):
    options = {"model": "any", "messages": TALK, "n": 2, "seed": 1, "max_completion_tokens": 9}
    whole = server.client.chat.completions.create(**options)
    with server.client.chat.completions.stream(**options, stream_options={"include_usage": True}) as stream:
        joined = stream.until_done().current_completion_snapshot
    found, expected = (
        [(each.message.role, each.message.content, each.finish_reason) for each in reply.choices]
        for reply in (joined, whole)
    )
    assert found == expected and len(set(found)) == 2 and joined.usage == whole.usage


def test_a_message_that_spells_a_special_token_gets_its_letters(server):
    def prompt_tokens(content):
        return chat(server, [{"role": "user", "content": content}], max_tokens=1).usage.prompt_tokens

    assert prompt_tokens("<|endoftext|>") == prompt_tokens("<|endoftixt|>") == prompt_tokens("a") + 12


def test_a_rank_gets_an_encoder_that_still_spells_them_out():
    template = "<|endoftext|>{{ messages[0].name }}{{ messages[0].content }}"
    encoder = copy.deepcopy(ChatEncoder(find_tokenizer("bytes"), template, {}))
    message = {"role": "user", "name": "<|endoftext|>", "content": "é<|endoftext|>"}
    assert encoder.prompt([message]) == [256, *"<|endoftext|>é<|endoftext|>".encode()]


def test_an_export_keeps_the_template(chatty, call, tmp_path):
    call("export", chatty[1], "--format=hf", "--out", tmp_path)
    assert their_prompt(tmp_path, TALK) == their_prompt(chatty[1], TALK)


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({"messages": []}, "messages must be a list"),
        ({"messages": [{"role": ["user"], "content": "a"}]}, "whose role is one of"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, "parts of the type text"),
        ({"messages": [{"role": "user", "content": "rude"}]}, "Mind your words."),
        ({"messages": [{"role": "user", "content": "\ud800"}]}, "not valid Unicode"),
        ({"messages": TALK * 5}, "context is 64 tokens, but the prompt has"),
        ({"messages": TALK * 99}, "characters"),
        ({"messages": TALK, "tools": [{"type": "function"}]}, "tools is not supported"),
        ({"messages": TALK, "top_logprobs": 1}, "needs logprobs"),
        ({"messages": TALK, "echo": True}, "Unknown parameter echo"),
    ],
)
def test_a_bad_request_is_refused(server, body, cause):
    response = server.send(body, "/v1/chat/completions")
    assert response.status == 400 and cause in json.load(response)["error"]["message"]


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("{{ messages.__class__.__name__ }}", "unsafe"),
        ("{{ messages.pop() }}", "unsafe"),
        ("{% include 'README.md' %}", "no loader"),
        ("{% for %}", "not valid Jinja"),
    ],
)
def test_a_template_reaches_nothing_but_its_messages(source, cause):
    with pytest.raises(UsageError, match=cause):
        ChatTemplate(source, {}).render(TALK, {}, 100)


LOOPS = "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}"


@pytest.mark.parametrize(
    ("work", "cause"),
    [
        (LOOPS, "did not end within 2 seconds"),
        pytest.param("{{ (8 + messages|length) ** (9 ** 9) > 0 }}", "did not end", marks=pytest.mark.slow),
        ("{{ (messages[0].content * 10 ** 10)|length }}", "1 GiB of memory"),
    ],
)
def test_a_template_that_runs_away_is_stopped_and_still_serves_other_messages(work, cause):
    template = ChatTemplate(f"{{% if messages|length > 1 %}}{work}{{% endif %}}fine", {})
    with pytest.raises(UsageError, match=cause):
        template.render(TALK, {}, 100)
    assert template.render(TALK[:1], {}, 100) == "fine"


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:deprecated")
def test_a_server_outlives_a_template_that_never_ends(model, tmp_path):
    (tmp_path / "template").write_text(f"{{% if messages|length > 1 %}}{LOOPS}{{% endif %}}fine")
    flags = ["--batch-size=2", f"--chat-template={tmp_path}/template"]
    with contextlib.closing(Server(model, *flags)) as server, ThreadPoolExecutor(6) as clients:
        stuck = [clients.submit(server.send, {"messages": TALK}, "/v1/chat/completions") for _ in range(6)]
        assert server.complete("a", max_tokens=1).choices and not all(each.done() for each in stuck)
        assert [each.result().status for each in stuck] == [400] * 6
        assert chat(server, TALK[:1], max_tokens=1).usage.prompt_tokens == len("fine")
        server.process.terminate()
        assert server.process.wait(60) == 0


@pytest.fixture(scope="module")
def tuned(two_sources, on_cpus, tmp_path_factory):
    """A model with tokens of its own, and a run that went on from a run that went on from it, and was resumed."""
    folder = tmp_path_factory.mktemp("tuned")
    save_twin(folder / "model", vocab_size=260, bos_token_id=257, eos_token_id=258)
    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "model/tokenizer.json"))
    tokenizer.add_special_tokens(["<start>", "<stop>", "<pad>"])
    tokenizer.save(str(folder / "model/tokenizer.json"))
    roles = {"tokenizer_class": "PreTrainedTokenizerFast", "bos_token": "<start>", "eos_token": "<stop>"}
    (folder / "model/tokenizer_config.json").write_text(json.dumps(roles))
    (folder / "model/special_tokens_map.json").write_text(json.dumps({"pad_token": "<pad>"}))
    (folder / "model/chat_template.jinja").write_text(TEMPLATE + "{{ eos_token }}{{ pad_token }}")
    call = ["pretrain", f"--data={two_sources}", "--steps=2", "--set=train.batch_size=2"]
    assert main([*call, f"--init-from={folder}/model", f"--out={folder}/first"]) == 0
    assert main([*call, f"--init-from={folder}/first", f"--out={folder}/run", "--stop-after=1"]) == 0
    shutil.rmtree(folder / "first")
    assert main([*call, f"--out={folder}/run"]) == 0
    return folder / "model", folder / "run/checkpoints/step-2"


def test_fine_tuning_keeps_the_template_and_the_special_and_stop_tokens_in_each_export(tuned, call, tmp_path):
    from transformers import AutoConfig, AutoTokenizer, GenerationConfig

    for kind in ("hf", "gguf"):
        call("export", tuned[1], "--format", kind, "--out", tmp_path / kind)
    prompt, config = their_prompt(tmp_path / "hf", TALK), AutoConfig.from_pretrained(tmp_path / "hf")
    assert prompt == their_prompt(tuned[0], TALK) and (prompt[0], *prompt[-2:]) == (257, 258, 259)
    assert (config.bos_token_id, config.eos_token_id) == (257, 258)
    assert AutoTokenizer.from_pretrained(tmp_path / "hf").eos_token == "<stop>"
    assert GenerationConfig.from_pretrained(tmp_path / "hf").eos_token_id == [258, 256]
    fields = gguf.GGUFReader(tmp_path / "gguf/model.gguf").fields
    assert [fields[f"tokenizer.ggml.{role}_token_id"].contents() for role in ("bos", "eos", "eot")] == [257, 258, 256]
    assert fields["tokenizer.chat_template"].contents() == (tuned[0] / "chat_template.jinja").read_text()


@pytest.mark.slow
def test_a_fine_tuned_run_is_served_with_its_template_and_stops_at_its_token(tuned):
    with contextlib.closing(Server(tuned[1])) as server:
        reply = chat(server, TALK, logit_bias={"258": 100})
    assert reply.usage.prompt_tokens == len(their_prompt(tuned[0], TALK))
    assert (reply.choices[0].message.content, reply.choices[0].finish_reason) == ("", "stop")


@pytest.mark.slow
def test_smollm2_chats_as_in_transformers_on_two_ranks():
    from transformers import AutoTokenizer

    name, messages = "HuggingFaceTB/SmolLM2-135M-Instruct", [{"role": "user", "content": "Name the capital of France."}]
    written = their_tokens(their_model(name), their_prompt(name, messages), 40)
    with contextlib.closing(Server(name, "--context=256", "--batch-size=2", "--tp=2")) as server:
        (choice,) = chat(server, messages, max_tokens=40).choices
    assert choice.message.content == AutoTokenizer.from_pretrained(name).decode(written, skip_special_tokens=True)
    assert "Paris" in choice.message.content and choice.finish_reason == "stop"
