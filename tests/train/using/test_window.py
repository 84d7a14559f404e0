"""The sliding window: on any layout, and in generation."""

import json

import numpy as np
import pytest
import torch

from tests.train.rig import LLAMA, assert_same_gradient, first_gradient, on_ranks, pretrain, small
from tests.train.twins import save_twin, their_tokens
from tests.train.using.test_export import TOKENS, graphs_logits
from tests.train.using.test_generate import network_of
from webtext.train.evaluate.scoring import Query, Scorer
from webtext.train.infer import attention


@pytest.fixture(scope="module")
def windowed(tmp_path_factory):
    """A twin with one full layer and one of 7 tokens, and its folder."""
    folder = tmp_path_factory.mktemp("windowed")
    return save_twin(folder, "qwen2", use_sliding_window=True, sliding_window=7, max_window_layers=1), folder


@pytest.mark.slow
def test_the_gradient_is_the_same_on_any_layout():
    model = LLAMA | {"window": 5, "window_layers": "alternate", "layers": 3}
    train = {"precision": "fp64", "document_mask": True, "recompute": "selective", "micro_batch_size": 3}
    settings = small(model, train, tp=2, pp=2, sequence=True)
    assert_same_gradient(on_ranks(first_gradient, settings), settings)


@pytest.mark.parametrize("one_by_one", [("cpu",), ()])
def test_greedy_text_is_that_of_transformers_from_a_cache_of_one_window(windowed, call_json, monkeypatch, one_by_one):
    monkeypatch.setattr(attention, "_ONE_BY_ONE", one_by_one)
    prompts = ["The quiet river runs", "A", "Seven b"]
    flags = [*(f"--prompt={prompt}" for prompt in prompts), "--temperature=0", "--max-tokens=25"]
    expected = [their_tokens(windowed[0], list(prompt.encode()), 25) for prompt in prompts]
    assert [each["tokens"] for each in call_json("generate", windowed[1], *flags)] == expected
    network = network_of(windowed[1])
    network.reserve(2, 90)
    assert [layer.shape[3] for layer in network._cache] == [90, 7]


def test_answers_that_share_a_context_are_each_scored_within_the_window(windowed):
    context, answers = list(range(10, 22)), [[5, 6, 7, 8], [90, 3, 4], list(range(40, 50))]
    scores = Scorer(network_of(windowed[1]), 1).score([Query(context, answers)])
    for answer, score in zip(answers, scores, strict=True):
        logprobs = windowed[0](torch.tensor([context + answer])).logits[0, len(context) - 1 : -1].log_softmax(1)
        np.testing.assert_allclose(-score.losses, logprobs[range(len(answer)), answer], atol=1e-4)


@pytest.mark.slow
def test_the_graph_keeps_the_window(windowed, call, tmp_path):
    call("export", windowed[1], "--format=onnx", "--out", tmp_path)
    assert TOKENS.shape[1] > 7
    np.testing.assert_allclose(
        graphs_logits(tmp_path / "model.onnx"), windowed[0](torch.from_numpy(TOKENS)).logits, rtol=0, atol=1e-4
    )


def test_what_would_lose_the_window_is_refused(windowed, two_sources, run, call, tmp_path):
    assert pretrain(two_sources, run, "--steps=1", model__window=4) == 0
    for model, kind in ((run, "hf"), (windowed[1], "gguf")):
        assert "would lose its model.window" in call(
            "export", model, "--format", kind, "--out", tmp_path / "o", status=2
        )
    config = json.loads((windowed[1] / "config.json").read_text())
    (tmp_path / "config.json").write_text(json.dumps(config | {"layer_types": config["layer_types"][::-1]}))
    assert "every second one after a full one" in call("plan", "--model", tmp_path / "config.json", status=2)
