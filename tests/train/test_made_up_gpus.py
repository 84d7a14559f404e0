"""What can be known of the CUDA path without a GPU: its choices, its devices and its graphs."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from torch._subclasses.fake_tensor import FakeTensorMode

from tests.support.runs import program
from tests.train.rig import LLAMA, MODERN, batch_for, changed, curve, new_trainer, on_ranks, pretrain, small
from webtext.core.errors import WebtextError
from webtext.train.arguments import RunArguments
from webtext.train.launch import cluster, machine
from webtext.train.launch.environment import Launcher
from webtext.train.launch.machine import Machine
from webtext.train.model.transformer import Transformer
from webtext.train.parallel import loss
from webtext.train.parallel.mesh import Mesh
from webtext.train.plan.dry_run import fake_ranks
from webtext.train.settings import Layout, PretrainSettings
from webtext.train.spec import prepare_run
from webtext.train.step import Trainer


@pytest.fixture
def prepared(corpus, run, monkeypatch):
    """Resolve a call on a machine that claims some A100s."""

    def prepare(gpus, keys=None, has_triton=True):
        monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
        monkeypatch.setattr(torch.cuda, "device_count", lambda: gpus)
        monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "NVIDIA A100-SXM4-40GB")
        monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: SimpleNamespace(major=8, total_memory=40e9))
        monkeypatch.setattr(machine, "_has_triton", lambda: has_triton)
        given = PretrainSettings.from_keys(keys or {})
        return prepare_run(given, Machine.detect(), RunArguments(data=[str(corpus)], out=str(run)), print, 0).settings

    return prepare


@pytest.mark.parametrize(("gpus", "replicas"), [(1, 1), (2, 2), (3, 2), (8, 8)])
def test_with_no_layout_every_gpu_that_the_batch_allows_is_a_replica(prepared, capsys, gpus, replicas):
    settings = prepared(gpus)
    assert (settings.parallel, settings.train.micro_batch_size) == (Layout(dp=replicas), 8 // replicas)
    assert (f"{replicas} of the {gpus} GPUs" in capsys.readouterr().out) == (gpus > 1)


def test_a_given_size_is_kept_and_a_model_too_big_for_replicas_is_split(prepared):
    assert prepared(8, {"parallel.dp": 1}).parallel == Layout()
    assert prepared(8, {"parallel.zero": 1, "train.micro_batch_size": 2}).parallel == Layout(dp=4, zero=1)
    large = {"model.name": "megatron-8.3b", "train.batch_size": 8, "train.sequence_length": 128}
    layout = prepared(8, large).parallel
    assert layout.ranks == 8 and layout != Layout(dp=8)
    with pytest.raises(WebtextError, match="GPUs would do"):
        prepared(2, large)


def test_a_gpu_compiles_a_dense_model_unless_it_cannot_or_is_told_not_to(prepared):
    assert prepared(1).train.compile
    others = [prepared(1, has_triton=False), prepared(1, {"train.compile": False}), prepared(1, {"model.experts": 2})]
    assert not any(settings.train.compile for settings in others)


@pytest.mark.parametrize(
    ("gpus", "given", "flags"),
    [
        (0, "DATA=c", "--tp 2"),
        (1, "DATA=c", ""),
        (8, "DATA=c", ""),
        (0, "OUT=c", "--tp 2"),
        (2, "OUT=c ARGS=--init-from=gpt2", "--init-from=gpt2"),
    ],
)
def test_make_chooses_a_layout_only_on_a_cpu(tmp_path, gpus, given, flags):
    (tmp_path / "bin").mkdir()
    (tmp_path / "bin/python").symlink_to(sys.executable)
    (tmp_path / "torch.py").write_text(f"class cuda: is_available = lambda: {gpus} > 0")
    call = [program("make"), "--just-print", "pretrain", f"VENV={tmp_path}", f"--old-file={tmp_path}/.train"]
    call += [f"RUN={tmp_path}", *given.split()]
    variables = {"PATH": os.environ["PATH"], "PYTHONPATH": str(tmp_path)}
    printed = subprocess.check_output(call, cwd=Path(__file__).parents[2], env=variables, text=True)
    (line,) = [line for line in printed.splitlines() if "webtext pretrain" in line]
    assert line.split()[2:] == ["--data", '"c"', "--out", f'"{tmp_path}"', *flags.split()]


@pytest.mark.slow
def test_the_layout_for_eight_gpus_trains_the_model_of_one(prepared):
    settings = changed(prepared(8), steps=3, precision="fp32", compile=False, sequence_length=16)
    found, expected = on_ranks(curve, settings)[0], curve(changed(prepared(1), **vars(settings.train)), Mesh())
    assert [each.loss for each in found] == pytest.approx([each.loss for each in expected], abs=1e-4)


def test_tasks_that_each_see_one_gpu_are_told_what_to_ask_slurm_for(monkeypatch, capsys):
    launcher = Launcher("Slurm", 0, 2, 0, 2, "127.0.0.1", 1)
    monkeypatch.setattr(Machine, "take_device", lambda *_: sys.exit())
    for gpus in (1, 2):
        with pytest.raises(SystemExit):
            cluster.run_launched(print, Layout(dp=2), Machine(0, gpus, launcher=launcher), launcher)
        assert ("--gpus-per-node" in capsys.readouterr().err) == (gpus == 1)


@pytest.mark.parametrize(
    ("flags", "precision", "advice"),
    [("avx2 avx512_bf16", None, "may train faster"), ("avx2", "bf16", "far slower"), ("avx2", None, None)],
)
def test_a_cpu_is_offered_bf16_only_if_it_has_the_instructions(
    corpus, run, monkeypatch, capsys, flags, precision, advice
):
    monkeypatch.setattr(machine, "_CPU_INFO", run.with_name("cpuinfo"))
    machine._CPU_INFO.write_text(f"flags\t: fpu {flags}\n")
    assert pretrain(corpus, run, "--steps=1", train__precision=precision) == 0
    said = [line for line in capsys.readouterr().err.splitlines() if "This processor" in line]
    assert [advice in line for line in said] == [True] * bool(advice)


def take_fake_step(settings, rank=0):
    """Fake tensors check that devices agree, and `meta` stands in for CUDA, which torch for CPUs cannot fake."""
    with fake_ranks(settings.parallel, rank, torch.device("meta")) as mesh, FakeTensorMode(allow_non_fake_inputs=True):
        trainer = Trainer(settings, mesh)
        batch = torch.zeros(12 // mesh.data.size, 13, dtype=torch.long, device=mesh.device)
        result = trainer.step(batch)
        trainer.infer([batch[: settings.train.micro_batch_size]], trainer._forward)
    return trainer.state.updates, result.loss


@pytest.fixture
def made_up_values(monkeypatch):
    """A fake tensor has no values, and the step reads five."""
    monkeypatch.setattr(torch._subclasses.FakeTensor, "tolist", lambda tensor: [144.0, 0.0, 1.0, 0.0, 144.0])


@pytest.mark.parametrize(
    ("model", "train", "layout", "rank"),
    [
        ({}, {"precision": "bf16"}, {}, 0),
        ({}, {"precision": "fp16", "recompute": "full"}, {"tp": 2, "sequence": True, "dp": 2, "zero": 2}, 3),
        ({}, {"precision": "bf16", "recompute": "selective"}, {"tp": 2, "pp": 2, "dp": 2, "zero": 1}, 7),
        (LLAMA, MODERN | {"precision": "bf16"}, {"tp": 2, "dp": 2, "zero": 1}, 2),
        (LLAMA | {"head_size": 8, "attention_dropout": 0}, MODERN | {"precision": "bf16"}, {"dp": 2, "zero": 3}, 1),
    ],
)
def test_a_step_keeps_every_tensor_on_its_device(made_up_values, model, train, layout, rank):
    settings = small(model | {"layers": 2, "dropout": 0.1}, train | {"micro_batch_size": 6}, **layout)
    assert take_fake_step(settings, rank) == (1, 1.0)


def test_a_tensor_left_on_the_host_would_be_caught(made_up_values, monkeypatch):
    arange = torch.arange
    monkeypatch.setattr(Transformer, "_embed", lambda model, tokens, *_: model.embedding(tokens) + arange(20))
    with pytest.raises(RuntimeError, match="device"):
        take_fake_step(small({"layers": 1}))


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "train", "sequence"),
    [({}, {}, False), ({}, {}, True), (LLAMA, MODERN, True), (LLAMA | {"attention_dropout": 0}, MODERN, False)],
)
def test_each_half_of_a_block_and_of_the_loss_is_one_graph(model, train, sequence, monkeypatch):
    graphs, compile_ = [], torch.compile

    def note(graph, _):
        graphs.append(graph)
        return graph

    torch.compiler.reset()
    monkeypatch.setattr(torch, "compile", lambda function: compile_(function, fullgraph=True, backend=note))
    monkeypatch.setattr(loss, "_compiled", torch.compile)
    settings = small(
        model | {"layers": 3, "dropout": 0.1}, train | {"compile": True, "precision": "bf16"}, tp=2, sequence=sequence
    )
    with fake_ranks(settings.parallel, 0, torch.device("cpu")) as mesh:
        trainer = new_trainer(settings, mesh)
        trainer.backward(batch_for(trainer))
    assert len(graphs) == 4  # for all three layers and twelve micro-batches
