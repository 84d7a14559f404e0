"""`webtext generate`, and the parts that it shares with the server."""

import collections
import itertools
import shutil

import pytest
import tokenizers
import torch
import torch.nn.functional as F
from hypothesis import given
from hypothesis import strategies as st

from tests.support.texts import prose
from tests.train.using.conftest import text_of
from webtext.train import matmul
from webtext.train.checkpoint.load import open_weights
from webtext.train.checkpoint.locate import config_of, locate_model
from webtext.train.infer import attention, decoding
from webtext.train.infer.attention import Span
from webtext.train.infer.int8 import Int8Linear
from webtext.train.infer.network import Network
from webtext.train.infer.runtime import onnxruntime
from webtext.train.infer.sampling import Sampling
from webtext.train.infer.text import Decoder, Stopper
from webtext.train.infer.vocabulary import Vocabulary
from webtext.train.matmul import inference_linear
from webtext.train.model.families import count_parameters
from webtext.train.parallel.group import Group
from webtext.train.parallel.mesh import Mesh

PROMPTS = [prose(seed, 10)[: 1 + 3 * seed] for seed in range(20)]
PROMPT_FLAGS = [f"--prompt={prompt}" for prompt in PROMPTS]


def network_of(folder, precision="fp32"):
    stored = locate_model(str(folder))
    return Network(config_of(stored), open_weights(stored, Group()), Mesh(), precision)


@pytest.mark.parametrize(("tp", "batch_size"), [(1, 1), (1, 7), (2, 16)])
def test_greedy_text_equals_that_of_transformers(model, greedy, call_json, tp, batch_size):
    flags = ["--temperature=0", "--max-tokens=20", "--tp", tp, "--batch-size", batch_size]
    found, expected = call_json("generate", model, *PROMPT_FLAGS, *flags), [greedy(prompt, 20) for prompt in PROMPTS]
    assert len({token for tokens in expected for token in tokens}) > 20
    assert [(each["tokens"], each["text"]) for each in found] == [(tokens, text_of(tokens)) for tokens in expected]


@pytest.mark.parametrize("tp", [1, 2])
def test_prompts_are_printed_in_order_with_their_text(model, greedy, call, tp):
    printed = call("generate", model, *PROMPT_FLAGS[:3], "--temperature=0", "--max-tokens=9", "--tp", tp)
    assert printed == "\n".join(f"{prompt}{text_of(greedy(prompt, 9))}\n" for prompt in PROMPTS[:3])


def test_a_seed_fixes_the_text_whatever_the_batches_and_the_ranks(model, call_json):
    def texts(*flags):
        return [each["text"] for each in call_json("generate", model, *["--prompt=a"] * 4, "--top-p=0.9", *flags)]

    assert texts("--seed=1") == texts("--seed=1", "--batch-size=3", "--tp=2") != texts("--seed=2")
    assert len({*texts("--seed=1"), *texts(), *texts()}) == 12


def test_text_ends_before_a_stop_string_at_the_end_of_text_and_with_the_context(model, call_json):
    flags = ["generate", model, "--prompt=a", "--seed=0", "--max-tokens=500"]
    (whole,) = call_json(*flags, "--temperature=0")
    assert (len(whole["tokens"]), whole["finish_reason"]) == (95, "length")
    (whole,) = call_json(*flags)
    stop = whole["text"][8:11]
    (cut,) = call_json(*flags, f"--stop={stop}", "--stop=never")
    assert (cut["text"], cut["finish_reason"]) == (whole["text"].partition(stop)[0], "stop")
    ended = [each for each in call_json(*flags, *PROMPT_FLAGS, "--temperature=2") if 256 in each["tokens"]]
    assert ended
    for each in ended:
        assert (each["tokens"].index(256), each["finish_reason"]) == (len(each["tokens"]) - 1, "stop")
        assert each["text"] == text_of(each["tokens"])


def logits_among(network, others):
    """One prompt's logits, and those of its next token, in batches with other prompts."""
    prompts = [list(prompt.encode()) for prompt in (*others, "The quiet river")]
    network.reserve(21, 96)
    network.forward([Span(prompt, slot + 1) for slot, prompt in enumerate(prompts)])
    first = network.logits([sum(map(len, prompts[: n + 1])) - 1 for n in range(len(prompts))])[-1]
    network.forward([Span([32], slot + 1, len(prompt)) for slot, prompt in enumerate(prompts)])
    return torch.stack([first, network.logits(list(range(len(prompts))))[-1]])


@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("int8", 0.05)])
def test_the_rest_of_a_batch_changes_a_prompts_logits_by_rounding_at_most(model, precision, tolerance):
    network = network_of(model, precision)
    alone = logits_among(network, [])
    assert alone.std() > 20 * tolerance
    for count in (1, 4, 19):
        torch.testing.assert_close(logits_among(network, PROMPTS[:count]), alone, rtol=0, atol=tolerance)


def test_a_batched_token_never_meets_a_kernel_for_leftover_rows(model, monkeypatch):
    """Which sums such kernels reorder depends on the processor, so look at what they are given."""
    given = {"fp32": [], "int8": []}

    def onednn(x, weight, bias=None):
        given["fp32"] += [len(factor) for factor in (x, weight) if len(factor) != 257]  # the output layer's own rows
        return F.linear(x, weight, bias)

    run = onnxruntime.InferenceSession.run
    monkeypatch.setattr(matmul, "_INSTRUCTIONS", "AVX2")
    monkeypatch.setattr(matmul, "_onednn", onednn)
    monkeypatch.setattr(
        onnxruntime.InferenceSession, "run", lambda *call: given["int8"].append(len(call[2]["x"])) or run(*call)
    )
    for precision, count in itertools.product(given, (0, 4)):
        logits_among(network_of(model, precision), PROMPTS[:count])
    assert ({rows % 8 for rows in given["fp32"]}, {rows % 2 for rows in given["int8"]}) == ({0}, {0})


def test_attention_in_one_call_as_on_a_gpu_gives_the_same_logits(model, monkeypatch):
    expected = logits_among(network_of(model), [])
    monkeypatch.setattr(attention, "_ONE_BY_ONE", ())
    torch.testing.assert_close(logits_among(network_of(model), PROMPTS[:19]), expected, rtol=0, atol=1e-4)


@pytest.mark.slow
def test_decoding_as_on_a_gpu_takes_a_few_fixed_shapes_of_one_graph_each(model, greedy, call_json, monkeypatch):
    shapes = []

    def note(graph, inputs):
        shapes.append(next(tuple(each.shape) for each in inputs if each.dtype == torch.long))
        return graph

    torch.compiler.reset()
    monkeypatch.setattr(attention, "_ONE_BY_ONE", ())
    monkeypatch.setattr(decoding, "decode", torch.compile(decoding.decode, fullgraph=True, dynamic=False, backend=note))
    monkeypatch.setattr(matmul, "_INSTRUCTIONS", None)
    prompts = ["a", "A river" * 12, "Seven", "b" * 80, "Two" * 25]  # the long ones soon fill the context
    found = call_json(
        "generate", model, *(f"--prompt={each}" for each in prompts), "--temperature=0", "--max-tokens=30"
    )
    assert [each["tokens"] for each in found] == [greedy(each, min(30, 96 - len(each))) for each in prompts]
    assert shapes == [(5, 3), (4, 3)]


def test_inference_keeps_attention_from_cudnn_and_then_gives_it_back(model, monkeypatch):
    allowed, attend = [], F.scaled_dot_product_attention

    def watched(*arguments, **options):
        allowed.append(torch.backends.cuda.cudnn_sdp_enabled())
        return attend(*arguments, **options)

    monkeypatch.setattr(F, "scaled_dot_product_attention", watched)
    logits_among(network_of(model, "bf16"), [])
    assert allowed == [False] * 4 and torch.backends.cuda.cudnn_sdp_enabled()


@pytest.mark.parametrize("precision", ["fp32", "int8"])
def test_experts_give_the_same_logits_from_the_cache(expert_run, precision):
    network, tokens = network_of(expert_run, precision), list(b"The quiet river")
    network.forward([Span(tokens)])
    expected = network.logits([len(tokens) - 1])
    network.reserve(3, 16)
    network.forward([Span(tokens[:-1], slot=2), Span([1, 2], slot=0)])
    network.forward([Span(tokens[-1:], slot=2, start=len(tokens) - 1)])
    torch.testing.assert_close(network.logits([0]), expected, rtol=0, atol=1e-5 if precision == "fp32" else 1e-2)


@pytest.mark.parametrize("precision", ["int8", "bf16", "fp16"])
@pytest.mark.parametrize("tp", [1, 2])
def test_fewer_bits_change_the_loss_only_a_little(model, two_sources, call_json, precision, tp):
    flags = ["eval", model, "--data", two_sources, "--limit=1"]
    exact, found = (
        call_json(*flags, *more)[0]["data"]["loss"] for more in ([], ["--precision", precision, "--tp", tp])
    )
    assert 0 < abs(found - exact) < 0.02


@pytest.mark.parametrize("tokens", [1, 5, 40])
def test_int8_products_do_not_saturate_or_depend_on_the_batch(tokens):
    """Without VNNI, a kernel can add pairs of products in 16 bits, which the largest values overflow."""
    weight, x = torch.ones(70, 300), torch.ones(tokens, 300) * torch.logspace(0, 4, tokens)[:, None]
    weight[::2] *= -1
    torch.testing.assert_close(Int8Linear(weight, torch.zeros(70))(x), x @ weight.t(), rtol=1e-4, atol=0)


@pytest.mark.parametrize("tokens", [0, 1, 3, 16, 33, 64])
def test_the_fast_product_equals_torchs(tokens):
    x, weight, bias = torch.randn(tokens, 24), torch.randn(37, 24), torch.randn(37)
    for own, is_batched in itertools.product((bias, None), (False, True)):
        torch.testing.assert_close(inference_linear(x, weight, own, is_batched), F.linear(x, weight, own))


@pytest.mark.parametrize(
    "sampling",
    [
        Sampling(),
        Sampling(0.5, top_k=5),
        Sampling(2, top_p=0.6),
        Sampling(1.5, 9, 0.8),
        Sampling(1, top_p=0),
        Sampling(2, min_p=0.5),
        Sampling(1, 20, 0.8, 0.3),
    ],
)
def test_tokens_are_drawn_as_often_as_by_transformers(sampling):
    from transformers import MinPLogitsWarper, TopKLogitsWarper, TopPLogitsWarper

    logits = torch.randn(30, generator=torch.Generator().manual_seed(0))
    warped = TopKLogitsWarper(sampling.top_k or 30)(None, logits[None] / sampling.temperature)
    expected = MinPLogitsWarper(sampling.min_p)(None, TopPLogitsWarper(sampling.top_p)(None, warped)).softmax(1)[0]
    counts = collections.Counter(sampling.choose(logits, draw / 500) for draw in range(500))
    assert [counts[token] / 500 for token in range(30)] == pytest.approx(expected.tolist(), abs=0.0021)
    assert expected[list(counts)].min() > 0


def test_a_temperature_near_zero_is_greedy():
    assert Sampling(5e-324).choose(torch.tensor([1.0, 3.0, 2.0]), 0.99) == 1


@pytest.fixture(scope="module")
def vocabularies(model, tmp_path_factory):
    """Bytes, and a tokenizer that marks the starts of words and falls back on bytes, as SentencePiece does."""
    pieces = ["</s>", "▁", "a", "b", "▁a", *(f"<0x{byte:02X}>" for byte in range(128, 245))]
    other = tokenizers.Tokenizer(
        tokenizers.models.BPE({piece: n for n, piece in enumerate(pieces)}, [("▁", "a")], byte_fallback=True)
    )
    other.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace()
    other.decoder = tokenizers.decoders.Sequence([tokenizers.decoders.ByteFallback(), tokenizers.decoders.Metaspace()])
    folder = shutil.copytree(model, tmp_path_factory.mktemp("other"), dirs_exist_ok=True)
    other.save(str(folder / "tokenizer.json"))
    return [Vocabulary(locate_model(str(each))) for each in (model, folder)]


@given(st.text("ab é語🙂", min_size=1), st.text("ab é語🙂"))
def test_streamed_text_never_splits_a_character(vocabularies, prompt, rest):
    for vocabulary in vocabularies:
        start, whole = vocabulary.encode(f"b{prompt}b"), vocabulary.encode(f"b{prompt}b{rest}")
        decoder = Decoder(vocabulary, start)
        assert "".join(decoder.add(token) for token in whole[len(start) :]) == rest


@given(st.binary())
def test_streamed_bytes_give_the_text_of_all_at_once(vocabularies, data):
    decoder = Decoder(vocabularies[0])
    assert "".join(map(decoder.add, data)) + decoder.flush() == data.decode(errors="replace")


@given(st.lists(st.text("abc", max_size=3), min_size=1), st.lists(st.text("abc", min_size=1, max_size=4), max_size=3))
def test_no_part_of_a_stop_string_is_shown(pieces, stops):
    stopper, shown, written = Stopper(stops), "", ""
    for number, piece in enumerate(pieces, 1):
        shown, written = shown + stopper.add(piece, number == len(pieces)), written + piece
        if stopper.stopped:
            break
    assert shown == written[: min([written.index(stop) for stop in stops if stop in written], default=None)]


def test_a_prompt_can_name_the_end_of_text_and_a_document_cannot(vocabularies):
    vocabulary = vocabularies[0]
    assert vocabulary.encode_prompt("<|endoftext|>a") == [256, 97]
    assert vocabulary.encode_prompt("") == [256]
    assert vocabulary.encode("<|endoftext|>") == list(b"<|endoftext|>")
    assert [vocabulary.label(0xE8), vocabularies[1].label(4)] == ["bytes:\\xe8", " a"]


def test_a_rank_reads_only_its_own_part(model):
    stored, read = locate_model(str(model)), []
    weights = open_weights(stored, Group())

    class Counting:
        def read(self, name, elements):
            values = weights.read(name, elements)
            read.append(len(values))
            return values

    Network(stored.config, Counting(), Mesh(tensor=Group(rank=2, size=3)))
    assert sum(read) < 0.4 * count_parameters(stored.config)


@pytest.mark.slow
@pytest.mark.parametrize("tp", [1, 2])
def test_the_real_gpt2_writes_what_transformers_writes(call_json, tp):
    from transformers import AutoTokenizer, GPT2LMHeadModel

    name = "openai-community/gpt2"
    tokenizer = AutoTokenizer.from_pretrained(name, padding_side="left", pad_token="<|endoftext|>")
    inputs = tokenizer(PROMPTS, padding=True, return_tensors="pt")
    written = GPT2LMHeadModel.from_pretrained(name).generate(**inputs, max_new_tokens=16, do_sample=False)
    expected = tokenizer.batch_decode(written[:, inputs.input_ids.shape[1] :], skip_special_tokens=True)
    found = call_json("generate", name, *PROMPT_FLAGS, "--temperature=0", "--max-tokens=16", "--tp", tp)
    assert [each["text"] for each in found] == expected
