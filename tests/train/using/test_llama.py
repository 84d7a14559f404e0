"""The llama family against transformers' Llama, Mistral and Qwen: loading, using, training and exporting them."""

import functools
import json
import shutil

import numpy as np
import pytest
import tokenizers
import torch

from tests.support.runs import UNFILTERED, dataset
from tests.support.texts import prose, write_texts
from tests.train.rig import loaded, logits_of, pretrain, split_logits
from tests.train.twins import in_float64, save_twin, their_model, their_tokens
from tests.train.using.test_export import TOKENS, graphs_logits
from webtext import main
from webtext.corpus.bpe import train_tokenizer
from webtext.train.checkpoint.locate import config_of, locate_model
from webtext.train.evaluate.scoring import Query, Scorer
from webtext.train.export.source import Source
from webtext.train.infer import attention
from webtext.train.infer.deployment import Deployment
from webtext.train.infer.vocabulary import Vocabulary
from webtext.train.launch.machine import Machine
from webtext.train.launch.ranks import run_on_ranks
from webtext.train.model.packing import Rows
from webtext.train.settings import Layout

SMOL = "HuggingFaceTB/SmolLM2-135M"
LONG = torch.arange(180).view(2, 90)
ALTERNATE = ["full_attention", "sliding_attention"]
PLAIN = {
    "llama": ("llama", {"rope_parameters": {"rope_type": "default", "rope_theta": 300.0}}),
    "llama-biased-tied": ("llama", {"attention_bias": True, "mlp_bias": True, "tie_word_embeddings": True}),
    "qwen2": ("qwen2", {}),
    "qwen3": ("qwen3", {"head_dim": 12, "attention_bias": True}),
    "mistral": ("mistral", {"sliding_window": 37}),
    "ministral": ("ministral", {"sliding_window": 9, "layer_types": ALTERNATE, "head_dim": 8}),
    "qwen2-window": ("qwen2", {"use_sliding_window": True, "sliding_window": 32, "max_window_layers": 1}),
    "qwen3-window": ("qwen3", {"use_sliding_window": True, "sliding_window": 2, "max_window_layers": 0}),
}
SCALED = {
    "linear": {"factor": 4.0},
    "dynamic": {"factor": 4.0},
    "llama3": {"factor": 8.0, "low_freq_factor": 1.0, "high_freq_factor": 4.0, "original_max_position_embeddings": 40},
    "yarn": {"factor": 3.0, "original_max_position_embeddings": 32},
    "yarn-tuned": {"factor": 2.0, "beta_fast": 4, "beta_slow": 0.1, "mscale": 2.0, "mscale_all_dim": 0.5},
}
TWINS = PLAIN | {
    name: ("llama", {"head_dim": 32, "rope_parameters": {"rope_type": name.partition("-")[0], "rope_theta": 1e3} | own})
    for name, own in SCALED.items()
}


@pytest.fixture(scope="module")
def qwen(tmp_path_factory):
    """A twin with all that is optional, and its folder."""
    folder = tmp_path_factory.mktemp("qwen")
    return save_twin(folder, PLAIN["qwen3"][0], **PLAIN["qwen3"][1]), folder


@pytest.mark.parametrize("name", TWINS)
def test_a_model_has_the_logits_of_transformers_and_keeps_them_in_an_export(name, call, tmp_path):
    theirs = save_twin(tmp_path / "twin", TWINS[name][0], **TWINS[name][1])
    call("export", tmp_path / "twin", "--format=hf", "--out", tmp_path / "out")
    exported = their_model(tmp_path / "out")
    assert type(exported) is type(theirs)
    assert exported(LONG).logits.equal(theirs(LONG).logits)
    found, expected = logits_of(loaded(tmp_path / "out", torch.float64), LONG), in_float64(theirs)(LONG).logits
    assert expected.std() > 0.5
    # Both sides round a scaled frequency to float32, by other routes.
    torch.testing.assert_close(found, expected, rtol=0, atol=1e-8 if name in PLAIN else 2e-4)


@pytest.mark.parametrize(("tp", "one_by_one"), [(1, ("cpu",)), (1, ()), (3, ("cpu",))])
def test_greedy_text_is_that_of_transformers_even_on_more_ranks_than_key_value_heads(
    qwen, call_json, monkeypatch, tp, one_by_one
):
    monkeypatch.setattr(attention, "_ONE_BY_ONE", one_by_one)
    prompts = ["The quiet river", "A", "Market day"]
    flags = [*(f"--prompt={prompt}" for prompt in prompts), "--temperature=0", "--max-tokens=20", "--tp", tp]
    expected = [their_tokens(qwen[0], list(prompt.encode()), 20) for prompt in prompts]
    assert len({token for tokens in expected for token in tokens}) > 20
    assert [each["tokens"] for each in call_json("generate", qwen[1], *flags)] == expected


def test_fewer_bits_change_the_loss_only_a_little(qwen, two_sources, call_json):
    flags = ["eval", qwen[1], "--data", two_sources, "--limit=1", "--precision"]
    exact, *others = (call_json(*flags, precision)[0]["data"]["loss"] for precision in ("fp32", "int8", "bf16"))
    assert all(0 < abs(other - exact) < 0.03 for other in others)


@pytest.mark.parametrize(
    ("precision", "tolerance"),
    [("fp32", 1e-4), *(pytest.param(*each, marks=pytest.mark.slow) for each in (("fp16", 0.05), ("int8", 0.5)))],
)
def test_the_graph_has_the_logits_of_transformers(qwen, call, tmp_path, precision, tolerance):
    call("export", qwen[1], "--format=onnx", "--precision", precision, "--out", tmp_path)
    expected = qwen[0](torch.from_numpy(TOKENS)).logits
    np.testing.assert_allclose(graphs_logits(tmp_path / "model.onnx"), expected, rtol=0, atol=tolerance)


def test_a_published_tokenizers_first_token_and_every_end_token_are_honoured(qwen, call, call_json, tmp_path):
    from transformers import AutoTokenizer

    folder = shutil.copytree(qwen[1], tmp_path / "model")
    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.post_processor = tokenizers.processors.TemplateProcessing(
        "<|endoftext|> $A", None, [("<|endoftext|>", 256)]
    )
    tokenizer.save(str(folder / "tokenizer.json"))
    whole = their_tokens(qwen[0], [256, 65], 9)
    (folder / "generation_config.json").write_text(json.dumps({"eos_token_id": [256, whole[4]]}))
    call("export", folder, "--format=hf", "--out", tmp_path / "out")
    assert AutoTokenizer.from_pretrained(tmp_path / "out")("A").input_ids == [256, 65]
    for model in (folder, tmp_path / "out"):
        (found,) = call_json("generate", model, "--prompt=A", "--temperature=0")
        assert (found["tokens"], found["finish_reason"]) == (whole[: whole.index(whole[4]) + 1], "stop")


def test_fine_tuning_can_lengthen_the_context_but_not_change_the_heads(qwen, two_sources, run, call):
    flags = ["pretrain", "--data", two_sources, "--out", run, "--init-from", qwen[1], "--steps=1"]
    assert "model.kv_heads is 3" in call(*flags, "--set=model.kv_heads=3", status=2)
    assert "model.family is gpt2" in call(*flags, "--model=tiny", status=2)
    longer = ("model.context=192", "model.rope_scaling=yarn", "model.rope_factor=2", "train.batch_size=1")
    call(*flags, *(f"--set={each}" for each in longer))
    call("export", run, "--format=hf", "--out", run.with_name("out"))
    tokens = torch.arange(192)[None]
    found, expected = their_model(run.with_name("out"))(tokens).logits, logits_of(loaded(run), tokens)
    torch.testing.assert_close(found, expected, rtol=0, atol=5e-4)
    assert (expected - qwen[0](tokens).logits).abs().max() > 0.5


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ("model.qk_norm=true", "GPT-2 has no model.qk_norm"),
        ("model.family=mamba", "must be one of gpt2, llama"),
        ("model.family=llama model.kv_heads=3", "must divide model.heads (4)"),
        ("model.family=llama model.head_size=7", "an even head size"),
        ("model.family=llama model.rope_factor=2", "needs a model.rope_scaling"),
    ],
)
def test_a_model_that_cannot_be_built_is_refused(call, settings, cause):
    assert cause in call("plan", *(f"--set={each}" for each in settings.split()), status=2)


def test_a_model_that_transformers_has_no_class_for_is_not_exported(two_sources, run, call):
    assert pretrain(two_sources, run, "--model=llama-tiny", "--steps=1", model__biases="mlp") == 0
    assert "qk_norm and model.biases=mlp" in call("export", run, "--format=hf", "--out", run / "out", status=2)


@pytest.mark.parametrize("is_trained", [False, True])
def test_biases_like_qwens_do_not_bring_qwens_tokenizer(two_sources, run, call, tmp_path, is_trained):
    from transformers import AutoTokenizer

    text, out = "In 1987, cafe\u0301 नदी.\n\n " * 3, tmp_path / "out"
    if is_trained:
        save_twin(run, "qwen2", vocab_size=300)
        (run / "tokenizer.json").write_bytes(train_tokenizer([text], 300))
    else:
        assert (
            pretrain(two_sources, run, "--model=llama-tiny", "--steps=2", model__biases="qkv", model__qk_norm=False)
            == 0
        )
    call("export", run, "--format=hf", "--out", out)
    assert AutoTokenizer.from_pretrained(out)(text).input_ids == Vocabulary(locate_model(str(run))).encode(text)
    tokens = torch.from_numpy(TOKENS)
    torch.testing.assert_close(their_model(out)(tokens).logits, logits_of(loaded(run), tokens), rtol=0, atol=1e-4)


def test_an_export_whose_tokens_transformers_would_change_is_not_kept(call, tmp_path, monkeypatch):
    save_twin(tmp_path, "qwen2", vocab_size=300)
    (tmp_path / "tokenizer.json").write_bytes(train_tokenizer(["नदी के किनारे " * 9], 300))
    monkeypatch.setattr(Source, "has_qwens_tokenizer", True)
    assert "transformers would give" in call("export", tmp_path, "--format=hf", f"--out={tmp_path}/out", status=1)
    assert not (tmp_path / "out").exists()


@pytest.fixture(scope="module")
def dynamic(tmp_path_factory):
    """A twin's folder, and a function that loads it anew, since it remembers its longest sequence."""
    folder = tmp_path_factory.mktemp("dynamic")
    save_twin(folder, **TWINS["dynamic"][1], max_position_embeddings=10)
    return folder, lambda: their_model(folder)


def test_dynamic_scaling_acts_beyond_the_original_context_and_in_an_export(dynamic, call, tmp_path):
    folder, theirs = dynamic
    call("export", folder, "--format=hf", "--out", tmp_path)
    expected, model = theirs()(LONG[:, :40]).logits, loaded(tmp_path)
    assert their_model(tmp_path)(LONG[:, :40]).logits.equal(expected) and model.config.context == 40
    torch.testing.assert_close(logits_of(model, LONG[:, :40]), expected, rtol=0, atol=5e-4)
    assert (logits_of(model, LONG[:, :10]) - expected[:, :10]).abs().max() > 0.1

    tokens, begins = LONG[:1, :40], torch.isin(LONG[:1, :40], torch.tensor([6, 27]))
    packed = (
        model(tokens.flatten(), Rows(tokens, model.config, torch.float32, begins))[0] @ model.output_layer.weight.t()
    )
    alone = torch.cat([theirs()(part).logits[0] for part in tokens.tensor_split([6, 27], 1)])
    torch.testing.assert_close(packed, alone, rtol=0, atol=5e-4)


def test_dynamic_scaling_gives_the_text_and_the_scores_of_transformers(dynamic, call_json):
    (folder, theirs), prompts = dynamic, ["The quiet river ran", "A"]
    found = call_json("generate", folder, *(f"--prompt={own}" for own in prompts), "--temperature=0", "--max-tokens=20")
    assert [each["tokens"] for each in found] == [their_tokens(theirs(), list(own.encode()), 20) for own in prompts]

    context, endings = list(range(9)), [[1, 2], list(range(20)), list(range(7))]
    scorer = Deployment.choose(locate_model(str(folder))).run(lambda network: Scorer(network, 2))
    for ending, score in zip(endings, scorer.score([Query(context, endings)]), strict=True):
        logits = theirs()(torch.tensor([context + ending[:-1]])).logits[0, 8:]
        assert score.loss == pytest.approx(-logits.log_softmax(1)[range(len(ending)), ending].sum().item(), abs=2e-3)


@pytest.mark.slow
def test_dynamic_scaling_is_part_of_the_graph(dynamic, call, tmp_path):
    call("export", dynamic[0], "--format=onnx", "--out", tmp_path)
    theirs, cache, expected = dynamic[1](), None, []
    for part in torch.from_numpy(TOKENS).split([5] + [1] * 11, 1):
        output = theirs(part, past_key_values=cache)
        cache, expected = output.past_key_values, [*expected, output.logits]
    np.testing.assert_allclose(graphs_logits(tmp_path / "model.onnx"), torch.cat(expected, 1), rtol=0, atol=5e-4)


@pytest.fixture(scope="module")
def smol():
    """SmolLM2's prompt, and what transformers makes of it: greedy tokens, and logits in float64."""
    prompt = "The village lies where two rivers meet, and since 1850 it"
    theirs, tokens = their_model(SMOL), Vocabulary(locate_model(SMOL)).encode_prompt(prompt)
    written = their_tokens(theirs, tokens, 16)
    tokens = torch.tensor([tokens + written])
    return prompt, written, tokens, theirs.double()(tokens).logits, in_float64(theirs)(tokens).logits


@pytest.mark.slow
@pytest.mark.parametrize("tp", [1, 2, 3])
def test_smollm2_gives_the_logits_and_the_text_of_transformers(smol, call_json, tp):
    prompt, written, tokens, with_float32_norms, expected = smol
    found = torch.from_numpy(run_on_ranks(functools.partial(split_logits, SMOL, tokens), Layout(tp=tp), Machine(0)))
    print(f"off by {(found - expected).abs().max():.1e}, and {(found - with_float32_norms).abs().max():.1e}")
    torch.testing.assert_close(found, expected, rtol=0, atol=1e-8)
    torch.testing.assert_close(found, with_float32_norms, rtol=0, atol=1e-4)
    flags = ["--prompt", prompt, "--temperature=0", "--max-tokens=16", "--tp", tp]
    assert call_json("generate", SMOL, *flags)[0]["tokens"] == written


@pytest.mark.slow
def test_smollm2_trains_on_four_ranks_and_goes_back_to_transformers(smol, call, run, tmp_path):
    texts = write_texts(tmp_path / "texts.jsonl", [prose(seed, 30) for seed in range(8)])
    assert dataset(tmp_path / "corpus", texts, *UNFILTERED, f"--set=tokenizer.name={SMOL}") == 0
    small = [f"--set=train.{each}" for each in ("batch_size=2", "sequence_length=32", "validate_every=0")]
    flags = [f"--data={tmp_path}/corpus", f"--out={run}", f"--init-from={SMOL}", "--tp=2", "--pp=2", "--steps=3"]
    assert main(["pretrain", *flags, *small]) == 0
    call("export", run, "--format=hf", "--out", tmp_path / "out")
    assert config_of(locate_model(str(tmp_path / "out"))).kv_heads == 3
    tokens, before = smol[2], smol[4]
    found = in_float64(their_model(tmp_path / "out"))(tokens).logits
    torch.testing.assert_close(found, logits_of(loaded(run, torch.float64), tokens), rtol=0, atol=1e-8)
    assert (found - before).abs().max() > 0.1
    shutil.rmtree(tmp_path)  # 2 GB
