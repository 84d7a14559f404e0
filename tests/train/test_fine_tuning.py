"""The defaults of --init-from, what its run says of the result, and what a resumed run keeps."""

import numpy as np
import pytest

from tests.train.rig import assert_same_curve, learnable_tokens, logged, pretrain, write_corpus
from webtext.corpus.manifest import TokenizerInfo
from webtext.train.checkpoint.description import newest_checkpoint
from webtext.train.checkpoint.huggingface import HuggingFaceModel
from webtext.train.checkpoint.locate import locate_model
from webtext.train.data.corpus import TokenizedCorpus, TokenShard
from webtext.train.presets import preset_model
from webtext.train.resolve import Start, resolve_settings
from webtext.train.settings import PretrainSettings


def resolved(tokens, start, keys):
    shards = [TokenShard("train", "main", None, tokens, "")]
    shards += [TokenShard("train", "web", None, 10**9, "")] if "data.weights" in keys else []
    corpus = TokenizedCorpus("id", TokenizerInfo("test", 257, 256), b"", shards)
    return resolve_settings(PretrainSettings.from_keys(keys), "fp32", corpus, print, start).train


@pytest.mark.parametrize(
    ("tokens", "keys", "expected"),
    [
        (121_000, {}, (22, 8, 4)),
        (121_000, {"train.batch_size": 32}, (5, 32, 1)),
        (121_000, {"train.steps": 200}, (200, 32, 1)),
        (121_000, {"data.weights": {"main": 1, "web": 1}}, (44, 8, 7)),
        (7000, {}, (4, 2, 1)),
        (600_000, {}, (54, 16, 9)),
        (10**9, {}, (1000, 32, 100)),
    ],
)
def test_the_length_the_batch_and_the_validations_fit_the_corpus(tmp_path, tokens, keys, expected):
    train = resolved(tokens, Start(weights=HuggingFaceModel(tmp_path, preset_model("llama-135m"), [])), keys)
    assert (train.steps, train.batch_size, train.validate_every) == expected


@pytest.mark.parametrize(("tokens", "interval"), [(10**6, 50), (10**8, 190), (10**10, 1000)])
def test_a_new_model_is_validated_in_each_epoch(tokens, interval):
    assert resolved(tokens, Start(), {"model.name": "gpt2"}).validate_every == interval


def test_fine_tuning_ends_after_three_epochs_and_names_its_best(unbroken, run, tmp_path, capsys):
    corpus = write_corpus(tmp_path / "corpus", [learnable_tokens(513, 5)], [learnable_tokens(333, 3)])
    unset = {"train__steps": None, "train__validate_every": None, "train__learning_rate": 0.001}
    assert pretrain(corpus, run, "--init-from", unbroken, **unset) == 0
    assert logged(run, "epoch")[-1] == (12, 3)
    assert [step for step, _ in logged(run, "validation_loss")] == list(range(0, 13, 2))
    assert "Best checkpoint" in capsys.readouterr().out


def test_a_run_that_made_the_loss_worse_says_so_even_after_a_stop(unbroken, run, tmp_path, capsys):
    corpus = write_corpus(tmp_path / "corpus", [np.arange(900) % 3], [learnable_tokens(333, 3)])
    for flags in (["--stop-after=3"], []):
        assert pretrain(corpus, run, "--init-from", unbroken, *flags) == 0
    first, *later = (loss for _, loss in logged(run, "validation_loss"))
    printed, said = capsys.readouterr().out, []
    assert "Best checkpoint" not in printed
    assert f"was {first:.4f}, and the lowest since is {min(later):.4f}" in printed
    locate_model(str(run), said.append)
    assert f"beats the validation loss of {first:.4f}" in said[0] and "best" not in said[1]


@pytest.mark.parametrize("precision", ["bf16", "fp64"])
def test_a_run_resumes_in_its_own_precision(corpus, run, tmp_path, precision):
    assert pretrain(corpus, tmp_path / "whole", "--steps=4", train__precision=precision) == 0
    assert pretrain(corpus, run, "--steps=4", "--stop-after=2", train__precision=precision) == 0
    assert pretrain(corpus, run, "--steps=4") == 0
    assert_same_curve(run, tmp_path / "whole", tolerance=0)


def test_another_precision_is_announced(corpus, run, capsys):
    assert pretrain(corpus, run, "--stop-after=1", train__precision="bf16") == 0
    start = Start(newest_checkpoint(run), newest_checkpoint(run))
    assert resolve_settings(PretrainSettings(), "fp16", None, print, start).train.precision == "fp16"
    assert "train.precision was bf16 in step-1, and is now fp16" in capsys.readouterr().out
