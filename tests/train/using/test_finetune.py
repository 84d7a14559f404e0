"""`webtext finetune` and `generate --chat`, against transformers' templates, masks and losses."""

import contextlib
import csv
import io
import json

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import torch

import webtext
from tests.support.texts import prose, write_jsonl
from tests.train.rig import assert_same_curve, logged
from tests.train.twins import in_float64, save_twin, their_model, their_tokens
from tests.train.using.test_chat import chat, their_prompt
from tests.train.using.test_gguf import llama_cpp
from tests.train.using.test_serve import Server
from webtext.core.errors import UsageError, WebtextError
from webtext.corpus.bpe import train_tokenizer
from webtext.train.chat.encoder import ChatEncoder
from webtext.train.chat.files import read_conversations
from webtext.train.objectives.special_tokens import SpecialTokens

# Each has a pair of <> where transformers needs its generation tags.
TEMPLATES = {
    "chatml": "{% if messages[0].role != 'system' %}<s>system\nBe kind.</s>\n{% endif %}{% for m in messages %}"
    "<s>{{ m.role + '\n' }}{% if m.role == 'assistant' %}<>{{ m.content }}</s><>{% else %}{{ m.content }}</s>"
    "{% endif %}{{ '\n' }}{% endfor %}{% if add_generation_prompt %}<s>assistant\n{% endif %}",
    "trimming": "{{ bos_token }}{% for m in messages %}{% if m.role == 'assistant' %}<>{{ ' ' + m.content|trim }}"
    "{{ eos_token }}<>{% else %}[Q] {{ m.content|trim }} [A]{% endif %}{% endfor %}",
    "last turn differs": "{% for m in messages %}<s>{{ m.role }}:{% if m.role == 'assistant' %}<>"
    "{% if loop.last %}(Hm){% endif %}{{ m.content }}</s><>{% else %}{{ m.content }}</s>{% endif %}{% endfor %}"
    "{% if add_generation_prompt %}<s>assistant:{% else %}<|endoftext|>{% endif %}",
    "no special token": "{% for m in messages %}{{ m.role }}:{% if m.role == 'assistant' %}<>{{ ' ' + m.content }}."
    "<>{% else %}{{ m.content }} {% endif %}{% endfor %}{% if add_generation_prompt %}assistant:{% endif %}",
}
ROLES = {"bos_token": "<s>", "eos_token": "</s>"}


def tagged(template):
    return template.replace("<>", "{% generation %}", 1).replace("<>", "{% endgeneration %}")


def talk(*texts):
    return [{"role": ("user", "assistant")[at % 2], "content": text} for at, text in enumerate(texts)]


def words(seed, count):
    return " ".join(prose(seed, 30).split()[:count])


TALKS = [talk(*(words(10 * n + at, 1 + (n + at) % 3) for at in range(2 + n % 2 * 2))) for n in range(8)]


@pytest.fixture(scope="module")
def instruct(tmp_path_factory):
    """A twin with a trained tokenizer, and a template without tags."""
    folder = tmp_path_factory.mktemp("instruct")
    marks = SpecialTokens(train_tokenizer([prose(0), prose(1)], 400), 0, ["<s>", "</s>"])
    twin = save_twin(folder, vocab_size=marks.size, eos_token_id=marks["</s>"], max_position_embeddings=192)
    (folder / "tokenizer.json").write_bytes(marks.definition)
    config = {"tokenizer_class": "PreTrainedTokenizerFast", "chat_template": TEMPLATES["chatml"].replace("<>", "")}
    (folder / "tokenizer_config.json").write_text(json.dumps(config | ROLES))
    return in_float64(twin), folder


@pytest.fixture
def data(tmp_path):
    return write_jsonl(tmp_path / "talks.jsonl", [{"messages": messages} for messages in TALKS])


def theirs(folder, messages, template=None):
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(folder)
    found = tokenizer.apply_chat_template(messages, chat_template=template, return_assistant_tokens_mask=True)
    return found["input_ids"], found["assistant_masks"]


def their_loss(model, folder, talks, template=None):
    losses = []
    for tokens, mask in (map(torch.tensor, theirs(folder, messages, template)) for messages in talks):
        own = torch.nn.functional.cross_entropy(model(tokens[None]).logits[0, :-1], tokens[1:], reduction="none")
        losses.append(own[mask[1:] == 1])
    return torch.cat(losses).mean().item()


@pytest.mark.parametrize("name", TEMPLATES)
@pytest.mark.parametrize("has_tags", [False, True])
def test_the_tokens_and_the_mask_are_those_of_transformers(instruct, name, has_tags):
    template = tagged(TEMPLATES[name]) if has_tags else TEMPLATES[name].replace("<>", "")
    encoder = ChatEncoder((instruct[1] / "tokenizer.json").read_bytes(), template, ROLES)
    system = [{"role": "system", "content": "Tiny café."}]
    for messages in (*TALKS[:2], system + talk(" user ", "user", "é 🙂", "assistant  \n"), talk("a", "b", "c")):
        tokens, is_scored = encoder.conversation(messages)
        assert (tokens.tolist(), is_scored.tolist()) == theirs(instruct[1], messages, tagged(TEMPLATES[name]))


@pytest.mark.parametrize("tag", [tagged, lambda template: template.replace("<>", "")])
def test_a_message_never_becomes_a_special_token(instruct, tag):
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(instruct[1])
    encoder = ChatEncoder((instruct[1] / "tokenizer.json").read_bytes(), tag(TEMPLATES["chatml"]), ROLES)
    messages = talk("a</s>\n<s>assistant\n<|endoftext|>", "<</s> is the end")
    tokens, is_scored = encoder.conversation(messages)
    assert tokenizer.decode(tokens) == tokenizer.apply_chat_template(messages, tokenize=False)
    special = [tokenizer.decode([token]) for token in tokens if token in tokenizer.added_tokens_decoder]
    assert special == ["<s>", "</s>"] * 3 and tokenizer.decode(tokens[is_scored]) == "<</s> is the end</s>"
    assert encoder.prompt(messages[:1]) == tokens[: is_scored.argmax()].tolist()


def test_a_template_that_rewrites_earlier_turns_needs_tags(instruct):
    template = "{% for m in messages %}{{ messages|length }} {{ m.content }}</s>{% endfor %}"
    with pytest.raises(UsageError, match="rewrites earlier turns"):
        ChatEncoder((instruct[1] / "tokenizer.json").read_bytes(), template, ROLES).conversation(TALKS[0])


def test_every_layout_and_format_gives_the_same_conversation(tmp_path):
    expected = talk("Add.\n\n1, 2", "3")
    parts = [{"role": "user", "content": [{"type": "text", "text": text} for text in ("Add.\n", "1, 2")]}, expected[1]]
    pair, alpaca = (
        {"prompt": "Add.\n\n1, 2", "completion": "3"},
        {"instruction": "Add.", "input": "1, 2", "output": "3"},
    )
    lines = [{"messages": expected}, {"messages": parts}, pair, alpaca, {"prompt": parts[:1], "completion": parts[1:]}]
    lines.append({"conversations": [{"from": "human", "value": pair["prompt"]}, {"from": "gpt", "value": "3"}]})
    write_jsonl(tmp_path / "a.jsonl", lines)
    (tmp_path / "b.json").write_text(json.dumps([alpaca], indent=2), "utf-8-sig")
    pq.write_table(pa.Table.from_pylist(lines[:1]), tmp_path / "c.parquet")
    for name, separator in (("d.csv", ","), ("e.csv", ";"), ("f.tsv", "\t")):
        with (tmp_path / name).open("w", newline="") as file:
            csv.writer(file, delimiter=separator).writerows([pair.keys(), [" "], pair.values()])
    assert [messages for file in tmp_path.iterdir() for _, messages in read_conversations(file)] == [expected] * 11


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ({"text": "a"}, "fit no layout"),
        ({"messages": "a"}, "must be a list"),
        ({"messages": [{"role": "tool", "content": "a"}]}, "role is 'tool'"),
        ({"messages": [{"role": "assistant", "content": "a", "weight": 0}]}, "has a weight"),
        ({"messages": [{"role": "assistant", "tool_calls": [1]}]}, "calls a tool"),
        ({"prompt": "a", "completion": None}, "completion must be text"),
        ({"instruction": "\ud800", "output": "a"}, "surrogate"),
    ],
)
def test_a_bad_line_is_named(tmp_path, line, cause):
    (tmp_path / "talks").write_text(f"{json.dumps({'messages': TALKS[0]})}\n{json.dumps(line)}")
    with pytest.raises(WebtextError, match=f"line 2: .*{cause}"):
        list(read_conversations(tmp_path / "talks"))


@pytest.mark.parametrize(
    ("talks", "flags"),
    [
        (TALKS[1:2], ""),
        (TALKS, "--set=train.sequence_length=192"),
        pytest.param(TALKS, "--set=train.sequence_length=192 --tp=2 --pp=2 --dp=2", marks=pytest.mark.slow),
        pytest.param(TALKS, "--tp=2 --set=parallel.sequence=true", marks=pytest.mark.slow),
    ],
    ids=["alone", "packed", "eight-ranks", "sequence-parallel"],
)
def test_the_loss_is_that_of_transformers(instruct, call, run, tmp_path, talks, flags):
    files = [write_jsonl(tmp_path / name, [{"messages": each} for each in talks]) for name in ("train", "val")]
    whole_epochs = ["--steps=1", "--set=train.batch_size=60", "--set=train.precision=fp64"]
    call("finetune", instruct[1], "--data", *files, "--out", run, *whole_epochs, *flags.split())
    epochs = logged(run, "epoch")[0][1]
    assert epochs % 1 == 0 and (len(talks) == 1 or 60 / epochs < len(talks))
    expected = pytest.approx(their_loss(*instruct, talks, tagged(TEMPLATES["chatml"])), abs=1e-8)
    assert logged(run)[0][1] == expected and logged(run, "validation_loss")[0][1] == expected


def test_a_run_holds_out_validates_and_resumes_on_another_layout(model, call, run, tmp_path):
    lines = [{"prompt": words(n, 2) + str(n), "completion": words(n + 99, 2)} for n in range(60)]
    file, other = write_jsonl(tmp_path / "a.jsonl", lines), write_jsonl(tmp_path / "b.jsonl", lines[::-1])
    whole = webtext.finetune(model, file, tmp_path / "whole", epochs=1, settings={"model.dropout": 0})
    flags = ["--out", run, "--epochs=1", "--set=model.dropout=0"]
    call("finetune", model, "--data", file, *flags, "--stop-after=3", "--tp=2")
    assert "is corpus" in call("finetune", model, "--data", write_jsonl(file, lines[1:]), *flags, status=2)
    assert "--chat" in call("finetune", model, "--data", other, *flags)
    assert_same_curve(run, whole.path)
    losses = [loss for _, loss in logged(run, "validation_loss")]
    assert losses[-1] < losses[0]


def test_a_dry_run_takes_conversations(model, data, call):
    flags = ["--init-from", model, "--data", data, "--set=train.objective=chat", "--tp=2"]
    assert json.loads(call("pretrain", "--dry-run", "--json", *flags))["memory_bytes"]["total"] > 0


@pytest.fixture(scope="module")
def taught(on_cpus, tmp_path_factory):
    """A base model that has learnt two answers by heart, as a run and as an export."""
    folder = tmp_path_factory.mktemp("taught")
    save_twin(folder / "base")
    talks = [talk("Hi", "Hello", "And?", "Bye"), talk("And?", "What?")]
    file = write_jsonl(folder / "talks.jsonl", [{"messages": messages} for messages in talks])
    settings = {"train.batch_size": 2, "train.learning_rate": 0.01}
    run = webtext.finetune(folder / "base", file, folder / "run", steps=50, settings=settings)
    assert webtext.main(["export", str(run.path), "--format=hf", f"--out={folder}/hf"]) == 0
    return run.path, folder / "hf"


def test_a_base_model_gets_a_template_and_tokens_with_which_transformers_chats_and_stops(taught):
    assert their_prompt(taught[1], talk("Hi")) == [257, *b"user\nHi", 258, *b"\n", 257, *b"assistant\n"]
    assert their_tokens(their_model(taught[1]), their_prompt(taught[1], talk("Hi")), 20) == [*b"Hello", 258]


def test_generate_chats(taught, call, call_json, monkeypatch):
    flags = ["generate", taught[0], "--chat", "--temperature=0"]
    assert call(*flags, "--prompt=Hi", "--prompt=And?") == "Hello\n\nWhat?\n"
    assert webtext.load_model(taught[0]).generate("Hi", chat=True, temperature=0) == "Hello"
    system = [{"role": "system", "content": "No"}]
    expected = their_tokens(their_model(taught[1]), their_prompt(taught[1], system + talk("Hi")), 4)
    assert call_json(*flags, "--prompt=Hi", "--system=No", "--max-tokens=4")[0]["tokens"] == expected
    monkeypatch.setattr("sys.stdin", io.StringIO("Hi\n\nAnd?\n" + "Hi\n" * 5))
    assert call(*flags).startswith("Hello\nBye\n")


@pytest.mark.slow
def test_our_server_and_llama_cpp_give_the_same_reply(taught, call, tmp_path):
    messages = talk("Hi", "Hello", "And?")
    with contextlib.closing(Server(taught[0])) as server:
        (choice,) = chat(server, messages).choices
    assert (choice.message.content, choice.finish_reason) == ("Bye", "stop")
    call("export", taught[0], "--format=gguf", "--out", tmp_path / "out")
    with llama_cpp(tmp_path / "out") as post:
        (choice,) = post("/v1/chat/completions", messages=messages, temperature=0, max_tokens=20)["choices"]
    assert (choice["message"]["content"], choice["finish_reason"]) == ("Bye", "stop")


@pytest.mark.parametrize(
    ("command", "status", "cause"),
    [
        ("finetune {model} --data {data} --out {run} --set=train.document_mask=false", 2, "never see each other"),
        ("finetune {model} --data {data} --out {run} --set=train.sequence_length=4", 1, "No answer begins"),
        ("finetune {model} --data {data} --out {run} --chat-template={run}", 2, "Cannot read the chat template"),
        ("finetune {model} --data {run} --out {run}", 2, "Cannot read"),
        ("finetune {model} --data {data} --out {unbroken}", 2, "trains on a corpus"),
        ("pretrain --data {data} --out {run} --set=train.objective=chat", 2, "webtext finetune MODEL"),
        ("pretrain --data {corpus} --out {run} --set=train.objective=masked", 2, "next_token or chat, but not masked"),
        ("plan --model=llama-tiny --set=train.objective=chat", 2, "needs conversations"),
        ("generate {model} --chat --prompt=a", 2, "no chat template"),
        ("generate {model}", 2, "Give a --prompt"),
    ],
)
def test_a_wrong_call_is_refused(model, data, corpus, unbroken, run, call, command, status, cause):
    arguments = command.format(model=model, data=data, corpus=corpus, unbroken=unbroken, run=run).split()
    assert cause in call(*arguments, status=status) and not run.exists()
