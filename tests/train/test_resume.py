"""Checkpoints, through the command: resuming, damage, pruning and fine-tuning."""

import json
import shutil
import threading

import numpy as np
import pytest
import torch
import torch.nn.functional as F
from safetensors.numpy import load_file

from tests.train.rig import assert_same_curve, learnable_tokens, logged, pretrain, write_corpus
from webtext import main
from webtext.train.checkpoint import save
from webtext.train.checkpoint.description import Checkpoint, _checksum, saved_steps
from webtext.train.model.families import count_parameters
from webtext.train.step import Trainer

EIGHT_RANKS = ["--tp", 2, "--pp", 2, "--dp", 2, "--zero", 2]


@pytest.fixture
def stopped(corpus, run, capsys):
    """A run with checkpoints at steps 5, 10 and 12."""
    assert pretrain(corpus, run, "--stop-after", 12) == 0
    capsys.readouterr()
    return run


def test_a_resumed_run_is_exact_with_its_data_position_and_dropout(corpus, tmp_path):
    settings = {"model__dropout": 0.2, "train__steps": 45, "train__save_every": 0}  # over an epoch
    assert pretrain(corpus, tmp_path / "whole", **settings) == 0
    for flags in (["--stop-after", 7], ["--stop-after", 40], []):
        assert pretrain(corpus, tmp_path / "parts", *flags, **settings) == 0
    assert_same_curve(tmp_path / "parts", tmp_path / "whole", tolerance=0)
    assert logged(tmp_path / "parts", "epoch")[-1][1] > 1


@pytest.mark.parametrize(
    "layouts",
    [
        pytest.param([["--tp", 2], ["--dp", 2, "--zero", 1], ["--pp", 2]], id="two-ranks"),
        pytest.param([["--dp", 2, "--zero", 3], [], ["--dp", 2, "--zero", 3]], id="zero3"),
        pytest.param(
            [["--tp", 3], [*EIGHT_RANKS[:-1], 3], ["--dp", 4, "--zero", 3], ["--pp", 2, "--dp", 2, "--zero", 1]],
            id="to-and-from-zero3",
            marks=pytest.mark.slow,
        ),
        pytest.param([EIGHT_RANKS, ["--pp", 3]], id="eight-ranks-then-pp3", marks=pytest.mark.slow),
        pytest.param([["--tp", 3], EIGHT_RANKS, []], id="tp3-then-eight-ranks", marks=pytest.mark.slow),
    ],
)
def test_a_checkpoint_resumes_on_any_other_layout(corpus, run, unbroken, layouts):
    for index, flags in enumerate(layouts, 1):
        assert pretrain(corpus, run, *flags, "--stop-after", 20 * index // len(layouts)) == 0
    assert_same_curve(run, unbroken)


def test_experts_resume_on_another_placement(corpus, tmp_path):
    settings = {"model__experts": 4, "model__layers": 2, "train__steps": 8, "train__validate_every": 2}
    assert pretrain(corpus, tmp_path / "whole", **settings) == 0
    assert pretrain(corpus, tmp_path / "parts", "--dp=2", "--ep=2", "--zero=2", "--stop-after=4", **settings) == 0
    assert pretrain(corpus, tmp_path / "parts", "--tp=2", "--set=parallel.sequence=true", **settings) == 0
    assert_same_curve(tmp_path / "parts", tmp_path / "whole")


def test_interleaved_stages_validate_and_save(corpus, tmp_path):
    settings = {"model__layers": 4, "train__steps": 4, "train__validate_every": 2}
    assert pretrain(corpus, tmp_path / "whole", **settings) == 0
    assert pretrain(corpus, tmp_path / "parts", "--pp=2", "--stop-after=3", parallel__interleave=2, **settings) == 0
    assert pretrain(corpus, tmp_path / "parts", **settings) == 0
    assert_same_curve(tmp_path / "parts", tmp_path / "whole")


def test_each_rank_saves_only_its_share_and_nothing_is_pickled(corpus, run):
    assert pretrain(corpus, run, "--tp=2", "--pp=2", "--stop-after=1", model__layers=2, model__heads=2) == 0
    folder = run / "checkpoints/step-1"
    sizes = [sum(map(np.size, load_file(file).values())) for file in folder.glob("weights-*")]
    assert len(sizes) == 4 and max(sizes) < 0.4 * sum(sizes)
    assert sum(sizes) == count_parameters(Checkpoint.read(folder).settings.model)
    assert {path.suffix for path in folder.iterdir()} == {".json", ".safetensors"}
    assert (folder / "tokenizer.json").read_bytes() == (corpus / "tokens/tokenizer.json").read_bytes()


def test_state_that_fills_many_files_resumes(corpus, run, unbroken, monkeypatch):
    monkeypatch.setattr(save, "_FILE_BYTES", 20_000)
    assert pretrain(corpus, run, "--stop-after=3") == 0
    assert len(list(run.glob("checkpoints/step-3/weights-*"))) > 3
    assert pretrain(corpus, run) == 0
    assert_same_curve(run, unbroken, tolerance=0)


def test_settings_come_from_the_checkpoint_but_the_layout_does_not(corpus, run, unbroken):
    assert pretrain(corpus, run, "--tp=2", "--stop-after=3", train__micro_batch_size=2) == 0
    assert main(["pretrain", f"--data={corpus}", f"--out={run}"]) == 0
    assert_same_curve(run, unbroken)
    settings = json.loads((run / "run.json").read_text())["settings"]
    assert (settings["parallel"]["tp"], settings["train"]["micro_batch_size"]) == (1, 8)


def test_a_changed_schedule_is_announced_and_a_finished_run_is_left_alone(corpus, stopped, capsys):
    assert pretrain(corpus, stopped, "--steps=14") == 0
    assert "train.steps was 20 in step-12, and is now 14" in capsys.readouterr().err
    before = (stopped / "metrics.jsonl").read_bytes()
    assert pretrain(corpus, stopped, "--steps=14") == 0
    assert "Finished at step 14" in capsys.readouterr().out
    assert (stopped / "metrics.jsonl").read_bytes() == before


@pytest.mark.parametrize("change", [{"model__layers": 4}, {"model__heads": 2}, {"train__seed": 1}])
def test_a_change_that_the_checkpoint_cannot_follow_is_refused(corpus, stopped, capsys, change):
    assert pretrain(corpus, stopped, **change) == 2
    assert next(iter(change)).replace("__", ".") in capsys.readouterr().err


def flip_a_bit(file):
    content = bytearray(file.read_bytes())
    content[-9] ^= 1
    file.write_bytes(content)


DAMAGE = {
    "flipped": ("second_moments-00000-000.safetensors", flip_a_bit),
    "missing": ("weights-00000-000.safetensors", lambda file: file.unlink()),
    "cut": ("checkpoint.json", lambda file: file.write_bytes(file.read_bytes()[:100])),
    "edited": (
        "checkpoint.json",
        lambda file: file.write_text(file.read_text().replace('"position": 96', '"position": 9')),
    ),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_checkpoint_is_named_and_the_one_before_it_is_used(corpus, stopped, unbroken, capsys, damage):
    name, spoil = DAMAGE[damage]
    spoil(stopped / "checkpoints/step-12" / name)
    assert pretrain(corpus, stopped) == 0
    message = capsys.readouterr().err
    assert f"step-12 is damaged: {name}" in message and "step-10 is used" in message
    assert (stopped / "checkpoints/damaged-step-12/tokenizer.json").exists()
    assert_same_curve(stopped, unbroken, tolerance=0)


def test_with_no_intact_checkpoint_nothing_is_overwritten(corpus, stopped, capsys):
    for file in stopped.glob("checkpoints/*/weights-*"):
        flip_a_bit(file)
    assert pretrain(corpus, stopped, "--dp=2") == 1
    assert "No intact checkpoint is left" in capsys.readouterr().err
    assert (saved_steps(stopped), len(logged(stopped))) == ([12, 10, 5], 12)


@pytest.mark.parametrize("news", [{"format_version": 2}, {"state": {"step": 12, "unheard_of": 1}}])
def test_a_newer_format_is_refused_and_not_taken_for_damage(corpus, stopped, capsys, news):
    file = stopped / "checkpoints/step-12/checkpoint.json"
    content = json.loads(file.read_text()) | news
    del content["checksum"]
    file.write_text(json.dumps(content | {"checksum": _checksum(content)}))
    assert pretrain(corpus, stopped) == 1
    assert "Upgrade webtext" in capsys.readouterr().err
    assert file.exists()


@pytest.mark.parametrize("has_room", [True, False])
def test_training_goes_on_while_a_copy_is_written_if_the_host_has_room(corpus, run, unbroken, monkeypatch, has_room):
    write, step, went_on, seen = save._write, Trainer.step, threading.Event(), []

    def late_write(path, content):
        assert not has_room or went_on.wait(60)
        return write(path, content)

    def watched_step(trainer, *arguments):
        if trainer.state.step == 8:
            seen.append(saved_steps(run))
            went_on.set()
        return step(trainer, *arguments)

    monkeypatch.setattr(save, "host_memory", lambda: 1e12 * has_room)
    monkeypatch.setattr(save, "_write", late_write)
    monkeypatch.setattr(Trainer, "step", watched_step)
    assert pretrain(corpus, run, "--stop-after=9") == 0
    assert (seen, saved_steps(run)) == ([[] if has_room else [5]], [9, 5])
    shutil.rmtree(run / "checkpoints/step-9")
    assert pretrain(corpus, run) == 0  # from the weights and the state of step 5, and of no later one
    assert_same_curve(run, unbroken, tolerance=0)


def test_a_full_disk_in_a_save_loses_nothing(corpus, stopped, unbroken, monkeypatch, capsys):
    write = save._write

    def fill_up(path, content):
        if path.name.startswith("second_moments"):
            raise OSError(28, "No space left on device")
        return write(path, content)

    with monkeypatch.context() as patch:
        patch.setattr(save, "_write", fill_up)
        assert pretrain(corpus, stopped) == 1
    assert "Free some space" in capsys.readouterr().err
    assert saved_steps(stopped) == [12, 10, 5]
    with (stopped / "metrics.jsonl").open("a") as metrics:
        metrics.write('{"step": 16, "lo')
    assert pretrain(corpus, stopped) == 0
    assert_same_curve(stopped, unbroken, tolerance=0)
    assert not list(stopped.glob("checkpoints/.*"))


def test_pruning_spares_a_checkpoint_that_holds_someone_elses_file(corpus, stopped):
    (stopped / "checkpoints/step-5/notes.txt").write_text("mine")
    assert pretrain(corpus, stopped, train__keep_checkpoints=2) == 0
    assert saved_steps(stopped) == [20, 15, 5]


def test_another_corpus_is_refused_unless_the_user_says_so(tmp_path, stopped, capsys):
    other = write_corpus(tmp_path / "other", [learnable_tokens(1281, 9)])
    assert pretrain(other, stopped) == 2
    assert "train.allow_other_corpus=true" in capsys.readouterr().err
    assert pretrain(other, stopped, train__allow_other_corpus=True) == 0
    assert dict(logged(stopped, "epoch"))[13] == 0.1


@pytest.mark.parametrize("inside", ["", "checkpoints/step-20"])
def test_init_from_takes_our_weights_and_starts_a_new_schedule(corpus, run, unbroken, inside):
    assert pretrain(corpus, run, "--init-from", unbroken / inside, "--steps=2", "--tp=2") == 0
    assert logged(run, "validation_loss")[0] == (0, pytest.approx(logged(unbroken, "validation_loss")[-1][1], abs=1e-5))
    assert [step for step, _ in logged(run)] == [1, 2]


@pytest.mark.parametrize("max_shard_size", ["1GB", "30KB"])
def test_init_from_takes_a_hugging_face_gpt2_and_improves_on_it(corpus, run, hugging_face, max_shard_size):
    model, folder = hugging_face
    shutil.rmtree(folder)
    model.save_pretrained(folder, max_shard_size=max_shard_size)
    assert pretrain(corpus, run, "--init-from", folder, "--tp=2", "--steps=5") == 0

    tokens = torch.from_numpy(learnable_tokens(333, 3))
    logits = torch.cat([model(inputs[None]).logits[0] for inputs in tokens[:-1].split(16)])
    (_, before), (_, after) = logged(run, "validation_loss")
    assert before == pytest.approx(F.cross_entropy(logits, tokens[1:]).item(), abs=1e-4)
    assert after < before


def rename_the_tokens(folder):
    (folder / "tokenizer.json").write_text(json.dumps({"model": {"vocab": {"a": 0}}}))


def widen_the_config(folder):
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"n_inner": 48}))


@pytest.mark.parametrize(
    ("spoil", "message"),
    [
        (lambda folder: (folder / "model.safetensors").rename(folder / "pytorch_model.bin"), "never loaded"),
        (lambda folder: (folder / "model.safetensors").write_bytes(b"half"), "Cannot read"),
        (rename_the_tokens, "tokenizer.json is damaged"),
        (widen_the_config, "its config implies"),
        (shutil.rmtree, "There is no model at"),
    ],
)
def test_a_model_that_cannot_be_continued_is_refused(corpus, run, hugging_face, capsys, spoil, message):
    spoil(hugging_face[1])
    assert pretrain(corpus, run, "--init-from", hugging_face[1]) != 0
    assert message in capsys.readouterr().err
