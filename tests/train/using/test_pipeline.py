"""Inference with --pp: each stage holds its own layers, and the results are those of one rank."""

import functools
import gc
import json
import sys

import pytest

from tests.support.ports import free_port
from tests.support.texts import prose
from tests.train.processes import finish
from tests.train.test_memory import live_bytes
from tests.train.twins import save_twin, their_tokens
from webtext.train.checkpoint.load import open_weights
from webtext.train.checkpoint.locate import locate_model
from webtext.train.infer.network import Network
from webtext.train.launch import machine
from webtext.train.launch.local import run_local
from webtext.train.model.families import spec_of
from webtext.train.settings import Layout

PROMPTS = [prose(seed, 20)[: 1 + 4 * seed] for seed in range(20)]
GREEDY = [*(f"--prompt={prompt}" for prompt in PROMPTS), "--temperature=0", "--max-tokens=10"]


@pytest.fixture(scope="module")
def deep(tmp_path_factory):
    """A twin of four layers, and its folder."""
    folder = tmp_path_factory.mktemp("deep")
    return save_twin(folder, num_hidden_layers=4, intermediate_size=300), folder


@pytest.fixture(scope="module")
def expected(deep):
    found = [their_tokens(deep[0], list(prompt.encode()), 10) for prompt in PROMPTS]
    assert len({token for tokens in found for token in tokens}) > 20
    return found


@pytest.mark.parametrize("flags", ["--pp=2", "--pp=2 --tp=2", pytest.param("--pp=3", marks=pytest.mark.slow)])
def test_greedy_text_is_that_of_transformers(deep, expected, call_json, flags):
    assert [each["tokens"] for each in call_json("generate", deep[1], *GREEDY, *flags.split())] == expected


@pytest.mark.parametrize("precision", ["fp32", pytest.param("int8", marks=pytest.mark.slow)])
def test_micro_batches_give_the_loss_of_one_rank_with_a_tied_output_too(model, two_sources, call_json, precision):
    flags = ["eval", model, "--data", two_sources, "--batch-size=20", "--precision", precision]
    (alone,), (staged,) = call_json(*flags), call_json(*flags, "--pp=2")
    assert alone["data"]["tokens"] > 1024 and staged["data"]["loss"] == pytest.approx(alone["data"]["loss"], abs=1e-6)


def held_bytes(folder, mesh):
    gc.freeze()
    stored = locate_model(str(folder))
    network = Network(stored.config, open_weights(stored, mesh.world), mesh)
    weights = live_bytes()
    if mesh.world.rank:
        network.follow()
    else:
        network.reserve(3, 50)
        network.dismiss()
    return weights, live_bytes() - weights


@pytest.mark.parametrize("tp", [1, pytest.param(2, marks=pytest.mark.slow)])
def test_a_stage_holds_half_of_the_blocks_and_half_of_the_cache(deep, tp):
    spec = spec_of(locate_model(str(deep[1])).config)
    weights, cache = 4 * (2 * spec.block.size + spec.embedding.size), 4 * 2 * 3 * 50 * 2 * 16
    for found in run_local(functools.partial(held_bytes, deep[1]), Layout(tp=tp, pp=2), machine.Machine(memory=0)):
        assert found == pytest.approx((weights / tp, cache / tp), rel=0.01)


def test_a_layout_that_does_not_fit_is_refused_before_any_rank_starts(deep, call, monkeypatch):
    assert "5 pipeline stages needs a layer" in call("generate", deep[1], "--prompt=a", "--pp=5", status=2)
    monkeypatch.setattr(machine, "host_memory", lambda: 500_000)
    assert "--tp or --pp" in call("generate", deep[1], "--prompt=a", "--pp=2", status=1)


@pytest.mark.slow
def test_under_a_launcher_each_node_is_a_stage(deep, expected, start):
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nnodes=2", "--nproc-per-node=2"]
    torchrun += ["--master-addr=127.0.0.1", f"--master-port={free_port()}"]
    generate = ["-m", "webtext", "generate", deep[1], *GREEDY, "--json"]
    nodes = [start([*torchrun, f"--node-rank={node}", *generate]) for node in (0, 1)]
    lines = "".join(map(finish, nodes)).splitlines()
    assert [json.loads(line)["tokens"] for line in lines if line.startswith('{"prompt"')] == expected
