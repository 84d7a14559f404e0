"""The model against its slow twins: transformers' GPT-2, plain torch, and a loop over tokens."""

import dataclasses
import math

import pytest
import torch
import torch.nn.functional as F

from tests.train.rig import (
    LLAMA,
    VOCAB,
    batch_for,
    changed,
    curve,
    hidden_states,
    learnable_tokens,
    loaded,
    logits_of,
    new_trainer,
    on_ranks,
    small,
)
from webtext.train import matmul
from webtext.train.checkpoint.huggingface import HuggingFaceModel
from webtext.train.checkpoint.huggingface_weights import HuggingFaceWeights
from webtext.train.model.encoder_decoder import build_stage
from webtext.train.model.families import count_parameters, spec_of
from webtext.train.model.randomness import InitialWeights
from webtext.train.model.transformer import Transformer
from webtext.train.optim.schedule import learning_rate
from webtext.train.parallel import loss
from webtext.train.parallel.group import Group
from webtext.train.parallel.mesh import Mesh
from webtext.train.presets import PRESETS, preset_model
from webtext.train.step import Trainer


def twin_trainer(folder, **train):
    model = HuggingFaceModel.read(folder, "twin")
    trainer = Trainer(dataclasses.replace(small(train=train), model=model.config), Mesh())
    trainer.optimizer.load({"weights": HuggingFaceWeights(model)})
    return trainer


def test_logits_equal_those_of_transformers(hugging_face):
    theirs, folder = hugging_face
    (ours,) = twin_trainer(folder).stages
    tokens = torch.from_numpy(learnable_tokens(32, 0)).view(2, 16)
    logits = logits_of(ours, tokens)
    assert logits.std() > 0.5
    torch.testing.assert_close(logits, theirs(tokens).logits, rtol=0, atol=1e-4)


@pytest.mark.slow
def test_the_real_gpt2_from_the_hub_gives_the_logits_of_transformers():
    from transformers import AutoTokenizer, GPT2LMHeadModel

    name = "openai-community/gpt2"
    tokens = AutoTokenizer.from_pretrained(name)(
        "A model is only as good as the text that it was trained on. " * 3, return_tensors="pt"
    ).input_ids[:, :32]
    # These logits reach 100 and more, where fp32's own rounding is near 1e-4.
    with torch.no_grad():
        logits = logits_of(loaded(name, torch.float64), tokens)[0]
        expected = GPT2LMHeadModel.from_pretrained(name).double()(tokens).logits[0]
    torch.testing.assert_close(logits, expected, rtol=0, atol=1e-8)


def test_steps_equal_a_plain_loop_over_transformers_and_torchs_adamw(hugging_face):
    theirs, folder = hugging_face
    ours = twin_trainer(folder, precision="fp64", micro_batch_size=4, learning_rate=0.02)
    train, theirs = ours.settings.train, theirs.double()
    groups = [
        {"params": [p for p in theirs.parameters() if p.dim() > 1], "weight_decay": 0.1},
        {"params": [p for p in theirs.parameters() if p.dim() == 1], "weight_decay": 0.0},
    ]
    optimizer = torch.optim.AdamW(groups, betas=(0.9, 0.95), eps=1e-8)
    for step in range(1, 9):
        batch = batch_for(ours)
        expected = F.cross_entropy(theirs(batch[:, :-1]).logits.flatten(0, 1), batch[:, 1:].flatten())
        optimizer.zero_grad()
        expected.backward()
        norm = torch.nn.utils.clip_grad_norm_(theirs.parameters(), train.clip_norm)
        for group in optimizer.param_groups:
            group["lr"] = learning_rate(train, step)
        optimizer.step()
        result = ours.step(batch)
        assert (result.loss, result.grad_norm) == pytest.approx((expected.item(), norm.item()), abs=1e-6)


@pytest.mark.parametrize("model", [{}, LLAMA])
def test_with_a_document_mask_each_document_is_computed_as_if_alone(model):
    trainer = new_trainer(small(model, {"precision": "fp64", "document_mask": True}))
    documents = [[5, 6, 7], [0], [0, 9, 8, 7, 6], [0, 3, 4], [0, *range(1, 12)]]  # in two rows; 0 ends a text
    tokens = torch.tensor([token for document in documents for token in document]).view(2, 12)
    example = trainer.objective(F.pad(tokens, (0, 1)))
    found, _ = trainer.stages[0](example.inputs, example.packing)
    alone = [hidden_states(trainer.stages[0], torch.tensor([document]))[0] for document in documents]
    torch.testing.assert_close(found, torch.cat(alone), rtol=0, atol=1e-12)
    assert (found - hidden_states(trainer.stages[0], tokens)[0]).abs().max() > 0.1


def test_the_rate_warms_up_and_then_follows_a_cosine():
    train = small(train={"steps": 110, "warmup_steps": 10, "learning_rate": 1.0}).train
    rates = [learning_rate(train, step) for step in (1, 10, 35, 60, 110)]
    assert rates == pytest.approx([0.1, 1.0, 0.1 + 0.45 * (1 + math.sqrt(0.5)), 0.55, 0.1])


@pytest.mark.parametrize("compiled", [False, True])
@pytest.mark.parametrize("tile", [(7, 50), (1000, 1000)])
def test_the_fused_loss_equals_the_plain_one(tile, compiled, monkeypatch):
    monkeypatch.setattr(loss, "_compiled", lambda function: function)  # the slow tests have the compiler itself
    monkeypatch.setattr(loss, "CPU_TILE", tile)
    torch.manual_seed(0)
    x = (torch.randn(30, 8, dtype=torch.float64) * 300).requires_grad_()  # such logits overflow a naive softmax
    x.data[:20] /= 300
    weight = torch.randn(VOCAB, 8, dtype=torch.float64, requires_grad=True)
    targets = torch.cat([torch.tensor([0, 49, 50, VOCAB - 1, -1, -1]), torch.randint(VOCAB, (24,))])
    found = loss.cross_entropy(x, weight, targets, Group(), scale=0.25, compiled=compiled)
    expected = F.cross_entropy(x @ weight.t(), targets, ignore_index=-1, reduction="sum") * 0.25
    torch.testing.assert_close(found, expected)
    torch.testing.assert_close(
        torch.autograd.grad(3 * found, (x, weight)), torch.autograd.grad(3 * expected, (x, weight))
    )


@pytest.mark.parametrize(("inputs", "outputs"), [(24, 100), (100, 24)])
@pytest.mark.parametrize("transposed", [False, True])
def test_the_fast_linear_layer_equals_torchs(inputs, outputs, transposed, monkeypatch):
    monkeypatch.setattr(matmul, "_HAS_ONEDNN", True)  # on any processor
    torch.manual_seed(0)
    weight = torch.randn(inputs, outputs).t() if transposed else torch.randn(outputs, inputs)
    arguments = [tensor.requires_grad_() for tensor in (torch.randn(64, inputs), weight, torch.randn(outputs))]
    found, expected, upstream = matmul.linear(*arguments), F.linear(*arguments), torch.randn(64, outputs)
    torch.testing.assert_close(found, expected, rtol=0, atol=1e-4)
    gradients = [torch.autograd.grad(result, arguments, upstream) for result in (found, expected)]
    torch.testing.assert_close(*gradients, rtol=0, atol=1e-4)


@pytest.mark.parametrize("top_k", [1, 2])
def test_every_token_reaches_its_experts_however_crowded_they_are(top_k):
    settings = small({"experts": 4, "top_k": top_k}, {"precision": "fp64"})
    layer = new_trainer(settings).stages[0].blocks["0"].mlp
    torch.manual_seed(0)
    x = torch.randn(24, 20, dtype=torch.float64) + 8 * layer.router[2].detach()  # most want expert 2
    found, balance = layer(x, 12)

    probabilities = (x @ layer.router.t()).softmax(1)
    load = torch.zeros(2, 4, dtype=torch.float64)
    for token, row in enumerate(probabilities):
        chosen = row.argsort(descending=True)[:top_k].tolist()
        total = row[chosen].sum() if top_k > 1 else 1
        expected = sum(row[e] / total * layer.experts[str(e)](x[token : token + 1])[0] for e in chosen)
        torch.testing.assert_close(found[token], expected)
        load[token // 12, chosen] += 1 / (12 * top_k)
    assert load[:, 2].min() > 0.3
    torch.testing.assert_close(balance, 4 * (load * probabilities.view(2, 12, 4).mean(1)).sum())


def test_the_balancing_loss_has_the_gradient_of_its_weighted_mean():
    settings = small({"experts": 4, "layers": 2, "balance_weight": 0.5}, {"precision": "fp64", "micro_batch_size": 3})
    trainer = new_trainer(settings)
    batch, (model,) = batch_for(trainer), trainer.stages
    x, balance = hidden_states(model, batch[:, :-1])
    objective = F.cross_entropy(x @ model.embedding.weight.t(), batch[:, 1:].flatten()) + 0.5 * balance / len(batch)
    (expected,) = torch.autograd.grad(objective, model.blocks["0"].mlp.router)
    trainer.backward(batch)
    (bucket,) = [bucket for bucket in trainer.replicas.buckets if "blocks.0.mlp.router" in bucket.placements]
    torch.testing.assert_close(bucket.view(bucket.gradient, "blocks.0.mlp.router"), expected)


def idle_experts(settings, mesh):
    """Send every token to expert 0, which leaves the second rank with no rows at all."""
    trainer = new_trainer(settings, mesh)
    block = trainer.stages[0].blocks["0"]
    block.mlp_norm.bias.data.fill_(10)
    block.mlp.router.data[0] = 1
    return [trainer.step(batch_for(trainer)).loss for _ in range(2)]


def test_a_rank_whose_experts_get_no_token_keeps_in_step():
    model = {"experts": 2, "top_k": 1, "layers": 1}
    (expected,) = on_ranks(idle_experts, small(model))
    assert on_ranks(idle_experts, small(model, dp=2, ep=2)) == [pytest.approx(expected, abs=1e-5)] * 2


@pytest.mark.parametrize(
    ("name", "billions"),
    [
        ("gpt2", 0.124),
        ("gpt2-xl", 1.56),
        ("gpt3-xl", 1.3),
        ("megatron-8.3b", 8.3),
        ("mt-nlg-530b", 530),
        ("llama-135m", 0.1345),
        ("llama-1b", 1.24),
        ("llama-3b", 3.21),
        ("llama-8b", 8.03),
        ("llama-70b", 70.6),
    ],
)
def test_presets_have_their_published_size(name, billions):
    assert count_parameters(preset_model(name)) == pytest.approx(billions * 1e9, rel=0.015)


@pytest.mark.parametrize("config", [*map(preset_model, PRESETS), small({"experts": 3, "mlp_hidden": 7}).model])
def test_the_modules_have_the_parameters_of_the_spec(config):
    built = {name: tuple(parameter.shape) for name, parameter in build_stage(config, Mesh()).named_parameters()}
    assert built == {name: parameter.shape for name, parameter in spec_of(config).by_name.items()}
    assert sum(map(math.prod, built.values())) == count_parameters(config)


def test_initial_weights_are_gpt2s_however_they_are_read():
    placements = Transformer(preset_model("tiny"), Mesh()).placements()
    source = InitialWeights(placements, seed=1)
    whole = {name: source.read(name, placement.elements) for name, placement in placements.items()}
    assert whole["embedding.weight"].std() == pytest.approx(0.02, rel=0.01)
    assert whole["blocks.0.mlp.down.weight"].std() == pytest.approx(0.02 / math.sqrt(8), rel=0.02)
    assert whole["final_norm.weight"].eq(1).all() and whole["blocks.1.mlp.up.bias"].eq(0).all()
    assert not torch.equal(whole["blocks.0.mlp.up.weight"], whole["blocks.1.mlp.up.weight"])
    run = range(60_000, 200_001)
    assert torch.equal(source.read("embedding.weight", run), whole["embedding.weight"][60_000:200_001])
    assert not torch.equal(
        InitialWeights(placements, 2).read("embedding.weight", run), source.read("embedding.weight", run)
    )


@pytest.mark.slow
def test_compiled_blocks_and_loss_follow_the_same_curve():
    settings = small({"layers": 2}, {"steps": 4, "micro_batch_size": 6}, tp=2, sequence=True)
    expected, found = (on_ranks(curve, changed(settings, compile=compiled))[0] for compiled in (False, True))
    assert [step.loss for step in found] == pytest.approx([step.loss for step in expected], abs=1e-4)
