"""`webtext pretrain` as a user calls it, rightly and wrongly."""

import json
import math
import re
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace
from unittest import mock

import pytest
import torch

from tests.train.rig import learnable_tokens, logged, pretrain, small, write_corpus
from webtext import main
from webtext.core.errors import UsageError
from webtext.train.checkpoint.description import Checkpoint, saved_steps
from webtext.train.launch.machine import Machine
from webtext.train.metrics import throughput
from webtext.train.parallel.layout import Constraints
from webtext.train.presets import PRESETS, default_training, preset_model
from webtext.train.run_folder import claim
from webtext.train.settings import SETTING_TYPES, Layout
from webtext.train.step import Trainer


def test_the_loss_falls_and_every_step_is_logged(unbroken):
    rows = [json.loads(line) for line in (unbroken / "metrics.jsonl").read_text().splitlines()]
    steps = [row for row in rows if "loss" in row]
    assert [row["step"] for row in steps] == list(range(1, 21))
    assert steps[0]["loss"] == pytest.approx(math.log(257), abs=0.05)
    assert steps[-1]["loss"] < steps[0]["loss"] - 0.2
    last = steps[-1]
    assert last["tokens_per_second"] == pytest.approx(16 * last["samples_per_second"])
    weights = 3 * 12 * 24 * 24 + 257 * 24
    assert last["tflops_per_device"] * 1e12 / last["tokens_per_second"] == pytest.approx(6 * weights + 12 * 3 * 24 * 16)
    assert last["peak_memory_bytes"] > 50e6 and last["lr"] == pytest.approx(0.001) and last["grad_norm"] > 0
    assert rows[-1]["validation_perplexity"] == pytest.approx(math.exp(rows[-1]["validation_loss"]))


def test_the_page_is_written_at_a_checkpoint_and_at_the_end_and_never_stops_a_run(corpus, run, unbroken, capsys):
    with mock.patch("webtext.train.loop.write_page", side_effect=KeyError("broken")) as write_page:
        assert pretrain(corpus, run, "--steps=3", train__save_every=1) == 0
    assert write_page.call_count == 2 and "Cannot write" in capsys.readouterr().err
    assert saved_steps(run) == [3, 2, 1] and (unbroken / "report.html").exists()


def test_a_failed_step_does_not_lose_the_save_that_is_under_way(corpus, run):
    real = Trainer.step

    def step(trainer, *arguments):
        if trainer.state.step == 6:
            raise KeyboardInterrupt
        return real(trainer, *arguments)

    with mock.patch.object(Trainer, "step", step), mock.patch("webtext.train.loop.Saver.poll"):  # as on a slow disk
        assert pretrain(corpus, run) == 1
    assert saved_steps(run) == [5]


def test_a_corpus_with_no_validation_text_trains(tmp_path, run, capsys):
    assert pretrain(write_corpus(tmp_path / "corpus", [learnable_tokens(129, 0)]), run, "--steps=2") == 0
    assert "no validation" in capsys.readouterr().err
    assert (saved_steps(run), logged(run, "validation_loss")) == ([2], [])


def test_a_hugging_face_config_gives_the_shape_and_the_corpus_the_vocabulary(corpus, run, tmp_path):
    config = {"model_type": "gpt2", "n_layer": 1, "n_embd": 10, "n_head": 5, "n_positions": 8, "n_inner": 12}
    (tmp_path / "config.json").write_text(json.dumps(config))
    call = ["pretrain", f"--data={corpus}", f"--out={run}", f"--model={tmp_path}/config.json", "--steps=2"]
    assert main([*call, "--stop-after=1"]) == main(call) == 0
    shapes = Checkpoint.read(run / "checkpoints/step-2").shapes
    assert (shapes["embedding.weight"], shapes["blocks.0.mlp.up.weight"]) == ([257, 10], [12, 10])


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ('{"model_type": "gemma"}', "model_type = 'gemma'"),
        ('{"model_type": "llama", "rope_scaling": {"rope_type": "longrope"}}', "lacks that scaling"),
        ('{"model_type": "llama", "partial_rotary_factor": 0.5}', "partial_rotary_factor"),
        ('{"model_type": "llama", "quantization_config": {"bits": 4}}', "quantization_config"),
        ('{"model_type": "qwen2", "use_sliding_window": true}', "max_window_layers that are not supported"),
        ('{"model_type": "gpt2", "activation_function": "relu"}', "activation_function"),
        ('{"model_type": "gpt2", "n_layer": "two"}', "n_layer = 'two'"),
        ("{}", "no model_type"),
        ("[1", "no JSON object"),
    ],
)
def test_a_config_of_another_architecture_is_refused(corpus, run, tmp_path, capsys, content, message):
    (tmp_path / "config.json").write_text(content)
    assert pretrain(corpus, run, "--model", tmp_path / "config.json") == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--tp 4", "needs an attention head, and the model has 3. The nearest layouts that work: --tp 3;"),
        ("--pp 4", "needs a layer, and the model has 3. The nearest layouts that work: --pp 3;"),
        ("--dp 3", "must divide train.batch_size (8). The nearest layouts that work: --dp 4; --dp 2"),
        ("--dp 2 --set train.micro_batch_size=8", "train.micro_batch_size (8)"),
        ("--dp 2 --ep 2", "set model.experts"),
        ("--ep 2 --set model.experts=4", "--dp 2 --ep 2"),
        ("--tp 3 --set parallel.sequence=true", "divide the sequence length"),
        ("--pp 3 --set parallel.interleave=2 --set model.layers=6", "must divide the 8 micro-batches"),
        ("--tp 0", "parallel.tp must be"),
        ("--steps 0", "train.steps must be"),
        ("--stop-after 0", "--stop-after must be"),
        ("--model gpt2xl", "Did you mean gpt2-xl?"),
        ("--set model.heads=5", "must divide model.hidden"),
        ("--set model.dropout=1", "model.dropout must be"),
        ("--set model.experts=1", "model.top_k"),
        ("--set train.learning_rate=inf", "must be finite"),
        ("--set train.sequence_length=17", "model.context"),
        ("--set train.recompute=some", "none, selective, full"),
        ("--set model.sparsity=1", "under 1"),
        ("--set model.sparsity=1:4", "must be one of 2:4"),
        ("--set model.sparsity=2:4 --set model.mlp_hidden=30", "one layer has 30"),
        ("--set model.sparsity=0.5 --model llama-tiny", "model.zero_init=false"),
        ("--set train.quantization_aware=true --tp 2", "would cut such a block"),
        ("--model llama-tiny --set train.optimizer=lamb", "model.zero_init=false"),
        ("--out s3://bucket/run", "file system"),
    ],
)
def test_a_wrong_call_is_refused_before_anything_is_written(corpus, run, capsys, flags, message):
    assert pretrain(corpus, run, *flags.split()) == 2
    assert message in capsys.readouterr().err
    assert not run.exists()


def test_tensor_groups_stay_inside_a_node_and_every_suggestion_works():
    constraints = Constraints(preset_model("megatron-8.3b"), 512, 1024, launched=32, per_node=8)
    with pytest.raises(UsageError, match=r"inside a node.* --tp 8 --dp 4"):
        constraints.check(Layout(tp=16, dp=2))
    nearest = constraints.nearest(Layout(tp=3, pp=5))
    assert len(nearest) == 3 and all(layout.ranks == 32 and 8 % layout.tp == 0 for layout in nearest)


@pytest.mark.parametrize("name", PRESETS)
def test_every_preset_has_a_working_default_batch(name):
    model = preset_model(name)
    train = default_training(model)
    assert Constraints(model, train.batch_size, model.context, train.micro_batch_size).problem(Layout()) is None


def test_a_model_too_big_for_the_machine_is_refused(corpus, run, capsys):
    assert main(["pretrain", f"--data={corpus}", f"--out={run}", "--model=megatron-1t", "--tp=2"]) == 1
    assert re.search(r"too big for this machine: with --tp 2, a rank needs 8,0\d\d\.\d GB", capsys.readouterr().err)
    assert not run.exists()


def test_the_default_micro_batch_shrinks_to_fit(corpus, run, monkeypatch):
    monkeypatch.setattr(Machine, "detect", lambda: Machine(memory=1_000_000))
    assert pretrain(corpus, run, "--steps=1") == 0
    assert Checkpoint.read(run / "checkpoints/step-1").settings.train.micro_batch_size == 2


@pytest.mark.parametrize(
    ("name", "major", "precision", "peak"),
    [
        ("NVIDIA H100 80GB HBM3", 9, "bf16", 989),
        ("Tesla V100-SXM2-32GB", 7, "fp16", 125),
        ("NVIDIA H100 PCIe", 9, "bf16", 756),
        ("NVIDIA RTX A1000", 8, "bf16", None),
        ("Tesla T4", 7, "fp16", None),
    ],
)
def test_a_gpus_properties_choose_the_precision_and_the_peak(monkeypatch, name, major, precision, peak):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 2)
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: name)
    monkeypatch.setattr(torch.cuda, "get_device_properties", lambda _: SimpleNamespace(major=major, total_memory=9))
    for has_triton in (False, True):
        monkeypatch.setattr("webtext.train.launch.machine._has_triton", mock.Mock(return_value=has_triton))
        assert Machine.detect() == Machine(9, 2, precision, compiles=has_triton and precision == "bf16")
    measures = throughput(small(train={"precision": precision}), torch.device("cuda"), 1e-6)
    assert measures.get("mfu") == (peak and measures["tflops_per_device"] / peak)


def test_the_peak_of_a_process_is_its_own_and_not_its_parents():
    held = b"x" * 300_000_000
    script = "from webtext.core.machine import peak_resident_bytes as peak; len(b'x' * int(1e8)); print(peak())"
    assert 1e8 < int(subprocess.check_output([sys.executable, "-c", script])) < len(held)


def test_more_ranks_than_gpus_are_refused():
    with pytest.raises(UsageError, match="takes 4 GPUs, and this machine has 2"):
        Constraints(preset_model("gpt2"), 512, 1024, gpus=2).check(Layout(tp=2, dp=2))


def test_a_corpus_too_small_for_one_batch_is_refused(tmp_path, run, capsys):
    assert pretrain(write_corpus(tmp_path / "corpus", [learnable_tokens(128, 0)]), run) == 1
    assert "it has 128 training tokens, and one batch of 8 sequences takes 129" in capsys.readouterr().err


@pytest.mark.parametrize("flags", [[], ["--tp=2"]])
def test_a_run_that_diverges_stops_and_keeps_its_last_good_checkpoint(corpus, run, capsys, flags):
    assert pretrain(corpus, run, "--stop-after=2") == 0
    assert pretrain(corpus, run, *flags, train__learning_rate=1e39, train__save_every=1, train__keep_checkpoints=1) == 1
    message = capsys.readouterr().err
    assert "not finite at step 3" in message and "Traceback" not in message
    assert saved_steps(run) == [2]


@pytest.mark.parametrize("name", ["thesis.tex", "run.json", "metrics.jsonl"])
def test_a_folder_with_someone_elses_files_is_refused(corpus, run, capsys, name):
    run.mkdir()
    (run / name).write_text("{}")
    assert pretrain(corpus, run) == 2
    assert f"did not write ({name})" in capsys.readouterr().err
    assert [path.name for path in run.iterdir()] == [name]


@pytest.mark.parametrize("flags", [[], ["--dp=2"]])
def test_a_folder_that_another_run_is_using_is_refused(corpus, run, capsys, flags):
    with claim(run):
        assert pretrain(corpus, run, *flags) == 1
    assert "Another run is using" in capsys.readouterr().err


def test_the_settings_and_the_layout_rules_import_without_torch():
    modules = "webtext.commands.pretrain, webtext.train.parallel.layout, webtext.train.memory"
    subprocess.run([sys.executable, "-c", f"import sys, {modules}; assert 'torch' not in sys.modules"], check=True)


def test_every_setting_is_documented():
    pages = "".join(page.read_text() for page in (Path(__file__).parents[2] / "docs").glob("*.md"))
    assert len(SETTING_TYPES) > 30
    assert [key for key in SETTING_TYPES if f"`{key}`" not in pages] == []
