"""`webtext plan` and `pretrain --auto`, as a user calls them, and the search against brute force."""

import csv
import dataclasses
import itertools
import json
import shlex
import subprocess
import sys
from xml.etree import ElementTree

import pytest
import torch

from tests.train.rig import SMALL_RUN, learnable_tokens, logged, pretrain, write_corpus
from webtext import main
from webtext.train.checkpoint.description import Checkpoint
from webtext.train.launch.environment import Launcher
from webtext.train.launch.machine import Machine
from webtext.train.model.families import count_parameters
from webtext.train.parallel.layout import Constraints, divisors
from webtext.train.plan.estimate import Estimate
from webtext.train.plan.fit import fit_to_machine
from webtext.train.plan.gpus import built_in, named_gpu
from webtext.train.plan.search import Search
from webtext.train.presets import default_training, preset_model
from webtext.train.settings import Layout, PretrainSettings, Settings

SMALL = " ".join(f"--set {key}={value}" for key, value in SMALL_RUN.items())
FULL = "--set train.recompute=full"


@pytest.fixture
def plan(capsys):
    def call(flags, status=0):
        assert main(["plan", "--json", *flags.split()]) == status
        return json.loads(capsys.readouterr().out)

    return call


def test_the_published_runs_are_predicted_within_five_percent(real_data, plan, tmp_path):
    rows = list(csv.DictReader((real_data / "published-runs.csv").read_text().splitlines()))
    assert len(rows) >= 5
    for row in rows:
        names = {"n_layer": "layers", "n_embd": "hidden", "n_head": "heads", "n_positions": "context"}
        config = {key: int(row[name]) for key, name in (names | {"vocab_size": "vocabulary"}).items()}
        (tmp_path / "config.json").write_text(json.dumps(config))
        flags = "--gpu {gpu} --gpus {gpus} --tp {tp} --pp {pp} --set train.batch_size={batch} "
        flags += "--set train.micro_batch_size={micro_batch} --set train.recompute={recompute}"
        found = plan(f"--attention unfused --model {tmp_path} {flags.format(**row)}")
        assert f"{found['parameters'] / 1e9:.1f}" == row["billion_parameters"]
        assert found["tflops_per_gpu"] == pytest.approx(float(row["tflops_per_gpu"]), rel=0.05)


@pytest.mark.parametrize(
    ("flags", "tflops", "days"),
    [
        ("--model gpt3-175b --gpus 1024 --tokens 300B --tp 8 --pp 16", 140, 34),
        ("--model megatron-1t --gpus 3072 --tokens 450e9 --tp 8 --pp 64", 163, 84),
    ],
)
def test_the_published_training_times(plan, flags, tflops, days):
    found = plan(f"{flags} {FULL} --price 2 --attention unfused")
    assert found["flops"] / (found["gpus"] * tflops * 1e12) / 86_400 == pytest.approx(days, rel=0.05)
    assert found["days"] == pytest.approx(days, rel=0.1)
    assert found["tflops_per_gpu"] == pytest.approx(tflops, rel=0.1)
    assert found["mfu"] == pytest.approx(0.75 * found["tflops_per_gpu"] / 312, rel=0.01)
    assert found["cost"] == pytest.approx(2 * 24 * found["days"] * found["gpus"])
    assert found["bubble"] == (found["pp"] - 1) / (found["micro_batches"] * 2) and found["interleave"] == 2
    assert found["with_fused_attention"]["days"] < found["days"]


# From run_gpt2_124M.sh and run_gpt2_1558M.sh in the scripts of github.com/karpathy/llm.c. Nothing is fitted to them.
@pytest.mark.parametrize(
    ("flags", "seconds"),
    [
        ("--model gpt2 --gpu a100-80gb --set train.batch_size=512 --set train.micro_batch_size=64", 0.3),
        ("--model gpt2-xl --gpu h100 --set train.batch_size=1024 --set train.micro_batch_size=16", 2.8),
    ],
)
def test_the_headline_is_within_a_quarter_of_llm_cs_steps(plan, flags, seconds):
    call = f"{flags} --gpus 8 --dp 8 --zero 1 --set model.dropout=0 --set train.recompute=none"
    found, eager, unfused = (
        plan(f"{call} {more}") for more in ("", "--set train.compile=false", "--attention unfused")
    )
    assert found["step_seconds"] == pytest.approx(seconds, rel=0.25)
    assert found["step_seconds"] < eager["step_seconds"] < unfused["step_seconds"]
    assert (found["attention"], unfused["attention"]) == ("fused", "unfused")
    assert (
        found["with_fused_attention"]
        == unfused["with_fused_attention"]
        == {key: found[key] for key in ("step_seconds", "days")}
    )


def test_a_llama_on_h100s_gets_a_range_and_is_told_what_that_rests_on(plan, capsys):
    found = plan("--model llama-8b --gpu h100 --gpus 64")
    for key, (low, high) in found["range"].items():
        assert low < found[key] < high
    assert found["mfu"] < 0.5
    for gpu, runs in (("h100", "runs on H100s"), ("v100-32gb", "fitted to five Megatron-LM runs on A100s")):
        assert main(["plan", "--model=gpt2", f"--gpu={gpu}"]) == 0
        text = " ".join(capsys.readouterr().out.split())
        assert runs in text and "which gives the range" in text


def test_the_search_takes_sequence_parallelism_and_zero_3_where_they_are_best(plan):
    long = "--model llama-8b --gpu h100 --gpus 8 --set model.context=32768"
    found, without = plan(long), plan(f"{long} --set parallel.sequence=false")
    assert found["sequence"] and "parallel.sequence=true" in found["command"] and found["days"] < without["days"]
    replicas = "--model llama-70b --gpu h100 --gpus 64 --tp 1 --pp 1"
    assert "--zero 3" in plan(replicas)["command"] and not plan(f"{replicas} --zero 2", status=1)["fits"]


def test_documents_and_a_window_never_slow_a_plan_down(plan):
    call = "--model llama-8b --gpu h100 --gpus 8 --dp 8 --zero 3 --set train.recompute=full"
    plain, masked, windowed = (
        plan(f"{call} {more}")["days"] for more in ("", "--set train.document_mask=true", "--set model.window=4096")
    )
    assert windowed < masked == plain


def brute_force(settings, gpu, gpus):
    """The fastest plan that fits for each tp x pp x dp, on the default schedule or else on the plain one."""
    model, train, best = settings.model, settings.train, {}
    sizes = [(tp, pp, gpus // (tp * pp)) for tp in divisors(gpus) for pp in divisors(gpus // tp)]
    for (tp, pp, dp), zero, sequence, size, recompute in itertools.product(
        sizes, (0, 1, 2, 3), (False, True), divisors(train.batch_size), ("none", "selective", "full")
    ):
        rules = Constraints(model, train.batch_size, train.sequence_length, size, per_node=min(gpus, gpu.per_node))
        chunks = [count for count in range(2, model.layers) if pp > 1 and model.layers % (pp * count) == 0][:1]
        layouts = [Layout(tp, pp, dp, zero=zero, sequence=sequence, interleave=count) for count in [*chunks, 1]]
        chosen = dataclasses.replace(train, micro_batch_size=size, recompute=recompute)
        plans = [Estimate(Settings(model, chosen, layout), gpu) for layout in layouts if not rules.problem(layout)]
        if found := next((plan for plan in plans if plan.fits), None):
            best[tp, pp] = min(found.time.total, best.get((tp, pp), 1e9))
    return sorted(best.values())


@pytest.mark.parametrize(
    ("name", "gpu", "gpus"),
    [("gpt2-xl", "v100-32gb", 4), ("megatron-8.3b", "a100-40gb", 16), ("gpt3-175b", "h100", 64)],
)
def test_the_search_finds_what_brute_force_finds(name, gpu, gpus):
    model = preset_model(name)
    settings = Settings(model, dataclasses.replace(default_training(model), batch_size=64, precision="bf16"), Layout())
    found = Search(settings, frozenset(), named_gpu(gpu)).plans(gpus, count=3)
    assert len(found) == 3 and [plan.time.total for plan in found] == brute_force(settings, named_gpu(gpu), gpus)[:3]


def test_what_is_given_is_pinned_and_a_size_makes_the_others_1_if_that_fits(plan):
    found = plan(f"--model gpt-10b --gpus 32 --tp 4 --zero 2 --set train.micro_batch_size=2 {FULL}")
    keys = ("tp", "pp", "dp", "zero", "micro_batch_size", "recompute", "alternatives")
    assert [found[key] for key in keys] == [4, 1, 8, 2, 2, "full", []]
    found = plan("--model gpt3-175b --gpus 256 --tp 2 --zero 1")
    assert found["pp"] > 1 and {other["tp"] for other in [found, *found["alternatives"]]} == {2}


@pytest.mark.slow
def test_when_nothing_fits_the_fewest_gpus_that_would_do_are_named(plan):
    found = plan("--model gpt3-175b --gpus 8", status=1)
    assert (
        not found["fits"] and found["command"] is None and f"{found['gpus_needed']} GPUs would do" in found["problem"]
    )
    assert plan(f"--model gpt3-175b --gpus {found['gpus_needed']}")["fits"]
    assert not plan(f"--model gpt3-175b --gpus {found['gpus_needed'] - 8}", status=1)["fits"]
    assert plan("--model gpt3-175b --gpus 8 --tp 8 --pp 1 --zero 0", status=1)["gpus_needed"] is None


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--model gpt3-175", "Did you mean gpt3-175b?"),
        ("--gpu a100", "Did you mean a100-80gb?"),
        ("--gpu h20", "Did you mean h200?"),
        ("--gpu missing.toml", "missing.toml: No such file"),
        ("--model gpt2 --gpus 16 --tp 3", "no multiple of 3. The nearest layouts that work: --tp 4 --dp 4;"),
        (
            "--model gpt-10b --gpus 64 --tp 16",
            "inside a node, so --tp must divide its 8 ranks. The nearest layouts that work: --tp 8 --dp 8",
        ),
        ("--model gpt2 --gpus 1009", "it works with --gpus 896 or --gpus 1024"),
        ("--gpus 1024 --pp 35", "left to the planner, it works with --gpus 96 or --gpus 128"),
        ("--set train.micro_batch_size=5", "must divide train.batch_size (8), as 4 does"),
        ("--gpus 2 --ep 2", "set model.experts"),
        ("--gpus 0", "no count"),
        ("--tokens 1,5B", "no count"),
        ("--tokens 0.5", "no count"),
        ("--gpu local --attention unfused", "measures this trainer"),
        ("--price -1", "--price must be"),
        ("--plot scaling.png", "must end in .svg"),
        ("--data nowhere", "no corpus folder"),
    ],
)
def test_a_wrong_call_gets_the_nearest_right_one(capsys, flags, message):
    assert main(["plan", *flags.split()]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize("tokens", ["1.5M", "1,500,000", "1_500_000", "15e5", "1500k"])
def test_a_budget_is_rounded_up_to_whole_steps(plan, tokens):
    assert plan(f"--tokens {tokens}")["steps"] == 1465


def test_a_gpu_can_be_described_in_a_file(plan, tmp_path, capsys):
    file, h100 = tmp_path / "mine.toml", plan("--model gpt2 --gpus 16 --gpu h100")
    lines = [f"{key} = {json.dumps(value)}" for key, value in h100["gpu_description"].items()]
    file.write_text("\n".join(["[mine]", *lines]))
    assert plan(f"--model gpt2 --gpus 16 --gpu {file}") == h100 | {"gpu": str(file)}
    for content, message in (
        ("tflops = 1", "needs memory_gib"),
        ("tflop = 1", "Did you mean tflops?"),
        ("memory_gib = 1\ntflops = 0\nmemory_gb_per_second = 1", "must be over 0"),
        ("memory_gib = 1\ntflops = 1\nmemory_gb_per_second = 1\nlink_share = 75", "must be at most 1"),
    ):
        file.write_text(content)
        assert main(["plan", f"--gpu={file}"]) == 2 and message in capsys.readouterr().err


def test_each_type_has_a_source_and_a_better_gpu_is_faster(plan):
    assert all(gpu.source for gpu in built_in().values())
    days = [plan(f"--model gpt2 --gpus 2 --gpu {name}")["days"] for name in built_in()]
    assert len(days) == 5 and days == sorted(days, reverse=True)


def test_a_corpus_gives_the_vocabulary_the_epochs_and_a_warning(plan, tmp_path):
    corpus = write_corpus(tmp_path, [learnable_tokens(9216, 0), learnable_tokens(1024, 1)], sources=["web", "news"])
    found = plan(f"--data {corpus} --tokens 20480")
    assert (found["epochs"], found["warnings"]) == (2, []) and found["parameters"] < 1e6
    assert "the corpus 10 times" in plan(f"--data {corpus} --tokens 102400")["warnings"][0]
    found = plan(f"--data {corpus} --tokens 20480 --set data.weights={{news=1,web=1}}")
    assert found["source_epochs"]["news"] == 10 and "reads news 10 times. " in found["warnings"][0]


def test_the_compute_optimal_estimate_gives_chinchilla_for_gophers_budget(plan):
    found = plan("--model gpt3-175b --gpus 64 --tokens 560B")["compute_optimal_estimate"]
    assert (found["parameters"], found["tokens"]) == pytest.approx((70e9, 1.4e12), rel=0.01)


def test_the_text_has_every_part_and_the_plot_every_count(tmp_path, capsys):
    assert main(["plan", "--model=gpt-10b", "--gpus=64", "--price=2", f"--plot={tmp_path}/scaling.svg"]) == 0
    text = capsys.readouterr().out
    for part in ("11,274,946,560", "optimizer", "MFU", "cost", "bubble", "8 nodes", "webtext pretrain", "an estimate"):
        assert part in text
    assert "100%  ####" in text.partition("Scaling")[2]
    assert {"8", "64", "512"} <= set(ElementTree.parse(tmp_path / "scaling.svg").getroot().itertext())


def test_a_plan_needs_neither_torch_nor_beam():
    hidden = "sys.modules['torch'] = sys.modules['safetensors'] = sys.modules['apache_beam'] = None"
    script = f"import sys, webtext; {hidden}; sys.exit(webtext.main(['plan', '--model=gpt2']))"
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def test_the_printed_command_runs_as_planned(plan, tmp_path, run):
    corpus = write_corpus(tmp_path / "corpus", [learnable_tokens(999, 0)] * 2, sources=["a", "b"])
    pins = "--pp 2 --set model.layers=4 --set train.micro_batch_size=2 --set data.weights={a=3,b=1}"
    found = plan(f"{SMALL} --data {corpus} --gpus 2 --tokens 256 {pins}")
    assert main([str(run) if word == "RUN" else word for word in shlex.split(found["command"])[1:]]) == 0
    stored = Checkpoint.read(run / "checkpoints/step-2").settings
    assert (stored.parallel, stored.data.weights) == (Layout(pp=2, interleave=2), {"a": 3, "b": 1})
    assert (stored.train.micro_batch_size, count_parameters(stored.model)) == (
        found["micro_batch_size"],
        found["parameters"],
    )


@pytest.mark.parametrize("gpus", [1, 2])
def test_local_measures_this_machine(plan, gpus):
    found = plan(f"{SMALL} --gpu local --gpus {gpus} --set train.batch_size=2")
    assert (found["gpu"], found["precision"], found["gpus"]) == ("cpu", "fp32", gpus) and found["step_seconds"] > 0
    assert "Measured" in found["gpu_description"]["source"]
    assert (found["gpu_description"]["link_gb_per_second"] != 1) == (gpus > 1)


def test_auto_says_what_it_chose_and_trains_the_same_model(corpus, run, unbroken, capsys, monkeypatch):
    monkeypatch.setattr(Machine, "detect", lambda: Machine(memory=800_000))
    assert pretrain(corpus, run, "--auto", "--stop-after=3") == 0
    chosen = Checkpoint.read(run / "checkpoints/step-3").settings.train
    assert chosen.micro_batch_size < 8
    assert (
        f"The planner chose --tp 1 --pp 1 --dp 1 --zero 0 --set train.micro_batch_size={chosen.micro_batch_size}"
        in capsys.readouterr().err
    )
    assert dict(logged(run)) == pytest.approx(dict(logged(unbroken)[:3]), abs=1e-4)
    assert pretrain(corpus, run.with_name("big"), "--auto", model__hidden=960) == 1
    assert "does not fit on 1 x cpu" in capsys.readouterr().err


@pytest.mark.parametrize("launcher", [None, Launcher("torchrun", 3, 32, 3, 8, "node0", 1)])
def test_auto_takes_the_planners_layout_for_the_gpus_at_hand(plan, monkeypatch, launcher):
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "NVIDIA A100-SXM4-80GB")
    model = preset_model("gpt-10b")
    settings = Settings(model, dataclasses.replace(default_training(model), precision="bf16", compile=True), Layout())
    chosen = fit_to_machine(
        settings, PretrainSettings(), Machine(80 << 30, 8, "bf16", launcher), auto=True, say=lambda _: None
    )
    planned = plan(f"--model gpt-10b --gpu a100-80gb --gpus {32 if launcher else 8}")
    assert chosen.parallel == Layout(
        **{key: planned[key] for key in ("tp", "pp", "dp", "zero", "sequence", "interleave")}
    )
    assert (chosen.train.micro_batch_size, chosen.train.recompute) == (
        planned["micro_batch_size"],
        planned["recompute"],
    )
