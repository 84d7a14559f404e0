"""T5 against transformers': span corruption, training on any layout, generation and export."""

import functools
import re

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

import webtext
from tests.train.encoders import (
    END,
    all_logits,
    assert_their_loss_and_gradient,
    samples_for,
    special_tokens_of,
    t5_twin,
    their_loss,
)
from tests.train.rig import (
    alone,
    assert_same_curve,
    assert_same_runs,
    gradient_runs,
    logged,
    new_trainer,
    on_ranks,
    pretrain,
    small,
)
from tests.train.twins import in_float64
from webtext.train.launch.local import run_local
from webtext.train.launch.machine import Machine
from webtext.train.model.packing import EncoderRows, PairRows
from webtext.train.model.share import share_of
from webtext.train.objectives import spans
from webtext.train.objectives.examples import Example
from webtext.train.parallel.mesh import Mesh
from webtext.train.plan.dry_run import dry_run
from webtext.train.settings import Layout, TrainConfig

MARKS = special_tokens_of("spans")
REAL = "google-t5/t5-small"
FLAN = {"feed_forward_proj": "gated-gelu", "tie_word_embeddings": False}
SMALL = {"model__family": "t5", "model__context": 32, "train__batch_size": 8, "train__steps": 10}
PROMPTS = ["The <extra_id_0> of it", "a", "One that leaves less room in the context"]


@pytest.fixture(scope="module")
def t5(tmp_path_factory):
    folder = tmp_path_factory.mktemp("t5")
    return t5_twin(folder, **FLAN), folder


@given(st.integers(8, 2500), st.floats(0.01, 0.5), st.floats(1, 12), st.floats(0, 2), st.integers(0, 99))
def test_the_spans_and_the_rest_make_up_the_text_and_fit_their_row(length, share, span, fullness, seed):
    train = TrainConfig(sequence_length=length, mask_share=share, span_length=span)
    lengths, random = spans.lengths(train), np.random.default_rng(seed)
    text = random.integers(ord("a"), ord("z"), max(1, round(lengths.text * min(fullness, 1))))
    sample = spans.sample(np.append(text, 0), MARKS, train, random)
    assert len(lengths.row(sample)) == sum(lengths.parts)
    assert len(sample.inputs) == length or len(text) < lengths.text
    assert sample.decoded.tolist() == [MARKS["pad_token"], *sample.targets[:-1]]

    inputs, targets = ("".join(map(chr, part)).removesuffix(chr(END)) for part in (sample.inputs, sample.targets))
    removed = dict(re.findall("([^a-z])([a-z]+)", targets))
    assert list(map(ord, removed)) == [MARKS[f"<extra_id_{number}>"] for number in range(len(removed))]
    assert inputs.translate(str.maketrans(removed)) == "".join(map(chr, text))
    assert abs(sum(map(len, removed.values())) - share * len(text)) <= 1 and not re.search("[^a-z]{2}", inputs)


def test_a_sequence_of_512_has_the_lengths_of_the_published_recipe():
    lengths = spans.lengths(TrainConfig(sequence_length=512))
    assert (lengths.text, lengths.targets) == (568, 114)


@pytest.mark.parametrize("config", [{}, FLAN])
def test_the_loss_and_its_gradient_are_those_of_transformers_also_with_padding(two_sources, tmp_path, config):
    assert_their_loss_and_gradient(in_float64(t5_twin(tmp_path, **config)), tmp_path, two_sources)


def gradient(settings, mesh):
    trainer, train, random = new_trainer(settings, mesh), settings.train, np.random.default_rng(0)
    lengths = spans.lengths(train)
    texts = random.integers(256, size=(train.batch_size, lengths.text + 1))
    rows = np.stack([lengths.row(spans.sample(text, MARKS, train, random)) for text in texts])
    trainer.backward(torch.from_numpy(rows).chunk(mesh.data.size)[mesh.data.rank])
    return gradient_runs(trainer)


MODEL = {"family": "t5", "vocab_size": MARKS.size, "distance_buckets": 7, "decoder_layers": 2}
LAYOUTS = [
    {"tp": 2},
    {"pp": 3},  # the second stage ends the encoder and begins the decoder
    {"tp": 2, "pp": 2, "sequence": True, "train": {"recompute": "full"}},
    *(
        pytest.param(layout, marks=pytest.mark.slow)
        for layout in (
            {"tp": 3, "pp": 2, "train": {"recompute": "selective"}},
            {"pp": 2, "interleave": 2, "model": {"tied_output": False, "gated_mlp": True}},
            {"tp": 2, "pp": 2, "dp": 2, "zero": 2},
            {"dp": 2, "zero": 3, "train": {"recompute": "full"}},
            {"pp": 3, "dp": 2, "zero": 3},
        )
    ),
]


@pytest.mark.parametrize("layout", LAYOUTS, ids=str)
def test_gradients_in_float64_equal_one_process(layout):
    train = {"precision": "fp64", "micro_batch_size": 3, "sequence_length": 20} | layout.get("train", {})
    settings = small(**layout | {"model": MODEL | layout.get("model", {}), "train": train})
    assert spans.lengths(settings.train).decoded == 5  # which sequence parallelism has to pad
    assert_same_runs(on_ranks(gradient, settings), gradient(alone(settings), Mesh()), 1e-12)


def test_recomputation_draws_the_same_dropout():
    train = {"precision": "fp64", "micro_batch_size": 6}
    plain, again, without = (
        gradient(small(MODEL | {"dropout": dropout}, train | {"recompute": how}), Mesh())
        for dropout, how in ((0.2, "none"), (0.2, "full"), (0.0, "none"))
    )
    assert_same_runs([again], plain, 1e-12)
    assert abs(plain[0][2] - without[0][2]).max() > 1e-3


def test_each_stage_holds_the_parameters_that_are_counted_for_it():
    settings = small(MODEL, {"micro_batch_size": 4}, tp=2, pp=3)
    for stage in range(3):
        assert dry_run(settings, 2 * stage).parameters == share_of(settings.model, settings.parallel, stage).parameters


def their_answer(model, prompt, count):
    parts = re.split("(<extra_id_0>)", prompt)
    tokens = [token for part in parts for token in ([MARKS[part]] if part in MARKS.spellings else part.encode())]
    # Its cache has only as many layers as the encoder.
    written = model.generate(torch.tensor([[*tokens, END]]), max_new_tokens=count, do_sample=False, use_cache=False)
    return written[0, 1:].tolist()


@pytest.mark.parametrize(
    "flags", [[], ["--tp=2", "--pp=2", "--batch-size=2"], pytest.param(["--pp=3"], marks=pytest.mark.slow)]
)
def test_generate_writes_what_transformers_writes(t5, call_json, flags):
    prompts = [f"--prompt={prompt}" for prompt in PROMPTS]
    found = call_json("generate", t5[1], *prompts, "--temperature=0", "--max-tokens=30", *flags)
    expected = [their_answer(t5[0], prompt, count) for prompt, count in zip(PROMPTS, (30, 30, 23), strict=True)]
    assert [each["tokens"] for each in found] == expected
    assert len(set(expected[0])) > 3 and expected[0][:5] != expected[1][:5]


def test_it_writes_from_python_and_in_int8_and_refuses_to_score_or_serve(t5, call, call_json):
    model = webtext.load_model(t5[1])
    (found,) = call_json("generate", t5[1], "--prompt=a", "--temperature=0", "--max-tokens=3", "--precision=int8")
    assert found["text"] == model.generate("a", temperature=0, max_tokens=3)
    with pytest.raises(webtext.Error, match="is a T5"):
        model.score("a")
    assert "is a T5, which reads one text" in call("serve", t5[1], status=2)


@pytest.mark.slow
def test_a_split_run_has_the_losses_of_one_process_and_exports_them(two_sources, tmp_path, call, call_json):
    from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

    one, four, out = (tmp_path / name for name in ("one", "four", "out"))
    assert pretrain(two_sources, one, train__validation_sequences=0, **SMALL) == 0
    assert pretrain(two_sources, four, "--tp=2", "--pp=2", train__validation_sequences=0, **SMALL) == 0
    assert_same_curve(four, one)
    assert logged(one)[-1][1] < logged(one)[0][1] - 1

    call("export", four, "--format=hf", "--out", out)
    theirs, report = AutoModelForSeq2SeqLM.from_pretrained(out, output_loading_info=True)
    assert not any(report.values())
    assert AutoTokenizer.from_pretrained(out)("a<extra_id_1>").input_ids == [ord("a"), MARKS["<extra_id_1>"], END]
    samples = samples_for(two_sources, out, "plain")
    samples = [samples[index] for index in range(len(samples))]
    expected = their_loss(theirs, samples).item() / sum(len(sample.targets) for sample in samples)
    assert logged(four, "validation_loss/plain")[-1][1] == pytest.approx(expected, abs=1e-4)
    for model in (four, out):
        (found,) = call_json("eval", model, "--data", two_sources)
        assert found["data"]["sources"]["plain"]["loss"] == pytest.approx(expected, abs=1e-4)
        (found,) = call_json("generate", model, f"--prompt={PROMPTS[0]}", "--temperature=0", "--max-tokens=6")
        assert found["tokens"] == their_answer(theirs, PROMPTS[0], 6)


@pytest.mark.slow
def test_the_real_t5_gives_the_logits_of_transformers_on_one_rank_and_two_and_translates(call_json):
    from transformers import AutoTokenizer, T5ForConditionalGeneration

    tokenizer, theirs = (
        AutoTokenizer.from_pretrained(REAL),
        in_float64(T5ForConditionalGeneration.from_pretrained(REAL)),
    )
    texts = ["A model is only as <extra_id_0> as its text. " * 12, "translate English to German: The house is small."]
    inputs = tokenizer(texts, padding=True, return_tensors="pt")  # the first is beyond the longest distance
    decoded = torch.cat([torch.zeros(2, 1, dtype=torch.long), inputs.input_ids[:1, :39].expand(2, -1)], 1)
    with torch.no_grad():
        expected = theirs(**inputs, decoder_input_ids=decoded).logits.flatten(0, 1).numpy()
    tokens = inputs.input_ids.where(inputs.attention_mask == 1, -1)
    packing = PairRows(EncoderRows(tokens, True, torch.float64), 40)
    work = functools.partial(all_logits, REAL, Example(torch.cat([tokens.flatten(), decoded.flatten()]), packing, None))
    for found in (work(Mesh()), run_local(work, Layout(tp=2), Machine(memory=0))[0]):
        print("largest difference:", abs(found - expected).max())
        np.testing.assert_allclose(found, expected, rtol=0, atol=1e-8)
    (found,) = call_json("generate", REAL, f"--prompt={texts[1]}", "--temperature=0")
    assert found["text"] == " Das Haus ist klein."
