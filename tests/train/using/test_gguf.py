"""GGUF files, as llama.cpp runs them."""

import contextlib
import json
import random
import shutil
import subprocess
import time

import gguf
import pytest
import requests
import tokenizers
import torch

from tests.support.ports import free_port
from tests.support.runs import program
from tests.support.texts import prose, prose_in
from tests.train.twins import save_twin
from tests.train.using.test_llama import SMOL, TWINS
from webtext.corpus.bpe import train_tokenizer
from webtext.corpus.tokenizer import FIRST_PIECES, Tokenizer
from webtext.train.export import splitting

WIDE = {"hidden_size": 96, "intermediate_size": 64}  # Q8_0 takes rows in blocks of 32
FOR_LLAMA_CPP = {name: TWINS[name] for name in ("llama", "llama-biased-tied", "qwen2", "linear", "llama3", "yarn")}
FOR_LLAMA_CPP["qwen3"] = ("qwen3", {"head_dim": 12})


@contextlib.contextmanager
def llama_cpp(folder):
    """Give a function that posts to llama.cpp's server, on loopback."""
    port, session = free_port(), requests.Session()
    session.trust_env = False
    exact = ["--cache-type-k", "f32", "--cache-type-v", "f32", "--flash-attn", "off"]
    own = ["--model", folder / "model.gguf", "--host", "127.0.0.1", "--port", str(port), "--offline", "--no-warmup"]
    small = ["--threads", "1", "--parallel", "1", "--ctx-size", "256"]
    with (folder.parent / "llama.log").open("w+") as log:
        process = subprocess.Popen([program("llama-server"), *own, *exact, *small], stdout=log, stderr=log)

    def post(path, **body):
        response = session.post(f"http://127.0.0.1:{port}{path}", json=body, timeout=120)
        response.raise_for_status()
        return response.json()

    try:
        for _ in range(1200):
            assert process.poll() is None, (folder.parent / "llama.log").read_text(errors="replace")[-3000:]
            with contextlib.suppress(requests.RequestException):
                post("/tokenize", content="")
                break
            time.sleep(0.05)
        yield post
    finally:
        process.kill()
        process.wait()


def assert_same_logprobs(folder, twin, tolerance):
    """Of every token after a long prompt, which llama.cpp encodes itself."""
    prompt = prose(0, 30)[:80]
    expected = twin(torch.tensor([list(prompt.encode())])).logits[0, -1].log_softmax(0)
    with llama_cpp(folder) as post:
        reply = post("/completion", prompt=prompt, n_predict=1, n_probs=257, logit_bias=[[65, 100]], temperature=0)
    found = {each["id"]: each["logprob"] for each in reply["completion_probabilities"][0]["top_logprobs"]}
    assert expected.std() > 0.5
    assert [found[token] for token in range(257)] == pytest.approx(expected.tolist(), abs=tolerance)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "precision", "tolerance"),
    [
        *((name, "fp32", 2e-3) for name in FOR_LLAMA_CPP),
        ("llama", "fp16", 0.05),
        ("llama", "bf16", 0.3),
        ("llama", "int8", 1.0),
    ],
)
def test_llama_cpp_gives_the_logprobs_of_transformers(call, tmp_path, name, precision, tolerance):
    twin = save_twin(tmp_path / "twin", FOR_LLAMA_CPP[name][0], **WIDE | FOR_LLAMA_CPP[name][1])
    call("export", tmp_path / "twin", "--format=gguf", "--precision", precision, "--out", tmp_path / "out")
    assert_same_logprobs(tmp_path / "out", twin, tolerance)


@pytest.mark.slow
@pytest.mark.parametrize("name", [SMOL, "openai-community/gpt2"])
def test_llama_cpp_gives_our_tokens_and_our_greedy_text(call, call_json, tmp_path, name):
    prompt = "In 1850, the café's owner wrote:\n\n  \"The village lies where two rivers"
    call("export", name, "--format=gguf", "--out", tmp_path / "out")
    (ours,) = call_json("generate", name, "--prompt", prompt, "--temperature=0", "--max-tokens=32")
    with llama_cpp(tmp_path / "out") as post:
        assert (
            post("/tokenize", content=prompt)["tokens"] == tokenizers.Tokenizer.from_pretrained(name).encode(prompt).ids
        )
        assert post("/completion", prompt=prompt, n_predict=32, temperature=0)["content"] == ours["text"]
    shutil.rmtree(tmp_path / "out")


def test_int8_is_q8_0_where_a_row_allows_it(call, tmp_path):
    twin = save_twin(tmp_path / "twin", hidden_size=96)
    call("export", tmp_path / "twin", "--format=gguf", "--precision=int8", "--out", tmp_path / "out")
    assert sorted(path.name for path in (tmp_path / "out").iterdir()) == ["README.md", "export.json", "model.gguf"]
    tensors = {tensor.name: tensor for tensor in gguf.GGUFReader(tmp_path / "out/model.gguf").tensors}
    mlp = twin.model.layers[1].mlp
    for name, kind, expected in (("up", "Q8_0", mlp.up_proj.weight), ("down", "F16", mlp.down_proj.weight)):
        stored = tensors[f"blk.1.ffn_{name}.weight"]
        assert stored.tensor_type.name == kind
        assert gguf.dequantize(stored.data, stored.tensor_type) == pytest.approx(expected.numpy(), abs=5e-3)


@pytest.mark.parametrize(("name", "cause"), [("qwen3", "takes no model.biases"), ("yarn-tuned", "settings of YaRN")])
def test_a_model_that_llama_cpp_would_misread_is_refused(call, tmp_path, name, cause):
    save_twin(tmp_path / "twin", TWINS[name][0], **TWINS[name][1])
    assert cause in call("export", tmp_path / "twin", "--format=gguf", "--out", tmp_path / "out", status=2)
    assert not (tmp_path / "out").exists()


@pytest.mark.parametrize(
    ("change", "cause", "status"),
    [
        ({"pre_tokenizer": None}, "not byte-level BPE", 2),
        ({"normalizer": {"type": "Lowercase"}}, "llama.cpp would give the model other tokens", 1),
        ({"pre_tokenizer": json.loads(train_tokenizer([], 300, FIRST_PIECES))["pre_tokenizer"]}, "has no rule", 2),
    ],
)
def test_a_tokenizer_that_llama_cpp_lacks_is_refused(call, tmp_path, change, cause, status):
    save_twin(tmp_path, vocab_size=320)
    (tmp_path / "tokenizer.json").write_text(json.dumps(json.loads(train_tokenizer([prose(0)], 300)) | change))
    assert cause in call("export", tmp_path, "--format=gguf", f"--out={tmp_path}/out", status=status)
    assert not (tmp_path / "out").exists()


def test_dynamic_scaling_leaves_llama_cpp_the_context_before_it(call, tmp_path):
    save_twin(tmp_path, **TWINS["dynamic"][1])
    call("export", tmp_path, "--format=gguf", f"--out={tmp_path}/out")
    assert gguf.GGUFReader(tmp_path / "out/model.gguf").fields["llama.context_length"].contents() == 96


@pytest.mark.slow
@pytest.mark.parametrize("pattern", [key[0] for key in splitting._RULES if key[0].startswith("(")])
def test_llama_cpp_gives_the_tokens_of_a_trained_tokenizer(call, tmp_path, pattern):
    draw = random.Random(0)
    parts = [
        *"   \n\n\r\t.,'-(1237é\xa0\u200c🙂ि",
        "'s",
        "'LL",
        "river",
        "The",
        "1987",
        "नदी",
        "แม่น้ำ",
        "河流",
        "e\u0301",
    ]
    texts = ["".join(draw.choices(parts, k=60)) for _ in range(200)]
    texts += [prose(0), "ab" * 300, "." * 500, *(prose_in(language, 1) for language in ("hi", "zh", "th"))]
    definition = train_tokenizer(texts, 1000, pattern.replace(r"\s+(?!\S)|", ""))
    save_twin(tmp_path, vocab_size=1000)
    (tmp_path / "tokenizer.json").write_bytes(definition)
    call("export", tmp_path, "--format=gguf", f"--out={tmp_path}/out")
    ours = Tokenizer(definition)
    with llama_cpp(tmp_path / "out") as post:
        for text in texts:
            assert post("/tokenize", content=text)["tokens"] == ours.encode(text).tolist(), text
