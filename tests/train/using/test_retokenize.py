"""A corpus in another tokenizer than the model's, against the same text built with the model's."""

import json
import shutil

import numpy as np
import pytest

import webtext
from tests.support.runs import UNFILTERED, dataset
from tests.train.rig import assert_same_curve, logged, pretrain
from webtext.train import depth, length
from webtext.train.checkpoint.description import newest_checkpoint


@pytest.fixture(scope="module")
def in_words(two_sources, tmp_path_factory):
    """The text of `two_sources`, which is in bytes, with a trained tokenizer."""
    folder = tmp_path_factory.mktemp("in_words") / "corpus"
    inputs = [f"{name}={two_sources.parent / name}.jsonl" for name in ("plain", "accented")]
    trained = ["--set=tokenizer.train=true", "--set=tokenizer.vocab_size=700"]
    assert dataset(folder, *inputs, *UNFILTERED, "--set=split.validation=0.3", *trained) == 0
    return folder


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache"


def test_eval_gives_the_figures_of_a_corpus_with_the_models_tokenizer(model, two_sources, in_words, call_json):
    assert call_json("eval", model, "--data", in_words) == call_json("eval", model, "--data", two_sources)


@pytest.mark.parametrize("flag", ["--tokenizer=bytes", "--init-from={model}"])
def test_a_run_has_the_same_curve_and_resumes_without_the_cache(model, two_sources, in_words, tmp_path, cache, flag):
    flags = [flag.format(model=model), "--epochs=0.08", "--set=train.validation_sequences=4"]
    shape = {f"model__{name}": None for name in ("layers", "hidden", "heads", "context") if "init" in flag}
    shape |= {"train__sequence_length": 16}
    assert pretrain(two_sources, tmp_path / "built", *flags, **shape) == 0
    assert not cache.exists()
    assert pretrain(in_words, tmp_path / "run", *flags, "--stop-after=1", **shape) == 0
    shutil.rmtree(cache)
    assert pretrain(in_words, tmp_path / "run", **shape | {"train__steps": None}) == 0
    assert len(logged(tmp_path / "run")) > 1
    assert_same_curve(tmp_path / "run", tmp_path / "built", 0)


def test_a_run_goes_on_with_a_corpus_in_another_tokenizer_if_the_user_says_so(two_sources, in_words, run):
    assert pretrain(two_sources, run, "--steps=1") == 0
    assert pretrain(in_words, run, "--steps=2") == 2
    assert pretrain(in_words, run, "--steps=2", train__allow_other_corpus=True) == 0
    assert newest_checkpoint(run).settings.model.vocab_size == 257


def test_a_removal_clears_the_text_from_the_cache(in_words, tmp_path, cache, run):
    corpus = shutil.copytree(in_words, tmp_path / "corpus", ignore=shutil.ignore_patterns("work"))
    assert pretrain(corpus, run, "--tokenizer=bytes", "--steps=1") == 0
    gone, stays = (next(iter(webtext.Corpus(corpus).documents(split))) for split in ("train", "validation"))

    def is_cached(document):
        tokens = np.frombuffer(document.text.encode(), np.uint8).astype(np.uint16).tobytes()
        return any(tokens in file.read_bytes() for file in cache.rglob("*.bin"))

    assert is_cached(gone)
    (tmp_path / "list").write_text(gone.id)
    assert len(webtext.remove(corpus, tmp_path / "list", workers=1)) == 1
    assert (is_cached(gone), is_cached(stays)) == (False, True)


def test_corpora_that_differ_get_the_tokenizer_of_the_largest(two_sources, in_words, run, capsys):
    assert pretrain(f"words={in_words}", run, "--data", f"bytes={two_sources}", "--steps=1") == 0
    assert newest_checkpoint(run).settings.model.vocab_size == 257
    assert logged(run, "validation_loss/words") == logged(run, "validation_loss/bytes") != []


def test_a_small_model_gets_a_small_vocabulary_unless_it_is_to_keep_the_corpuss(in_words, tmp_path, monkeypatch):
    monkeypatch.setattr(depth, "_VOCABULARY_PER_LAYER", 270)
    monkeypatch.setattr(depth, "_WIDTH_PER_LAYER", 16)

    brief = {"train.validate_every": 0, "train.batch_size": 1}

    def vocabulary(name, steps, **options):
        run = webtext.pretrain(in_words, tmp_path / name, steps=steps, settings=brief, **options)
        return newest_checkpoint(run.path).settings.model.vocab_size

    assert vocabulary("small", 1, model="llama-d1") == vocabulary("small", 2) == 270
    assert (
        vocabulary("own", 1, model="llama-d1", tokenizer="own")
        == webtext.Corpus(in_words).manifest.tokenizer.vocab_size
    )
    assert webtext.load_model(tmp_path / "small").score("Any text at all.")[0].tokens < 16


def test_a_short_run_takes_a_share_of_the_corpus_which_grows_with_it(in_words, run, cache, monkeypatch, capsys):
    monkeypatch.setattr(length, "_FEWEST_TOKENS", 1)

    def share_after(*flags):
        assert pretrain(in_words, run, "--tokenizer=bytes", *flags, train__validate_every=0) == 0
        return newest_checkpoint(run).settings.train.text_share

    first = share_after("--steps=2", "--stop-after=1")
    assert f"one document in {1 / first:.0f}" in capsys.readouterr().err
    written = sum(json.loads(file.read_text())["tokens"] for file in cache.rglob("*.json"))
    assert 2 * 2 * 8 * 16 <= written < sum(len(each.text) for each in webtext.Corpus(in_words).documents()) / 2
    assert first == share_after("--steps=2") < share_after("--steps=999", "--stop-after=3") == 1


def test_what_cannot_be_tokenized_again_is_refused(model, in_words, run, tmp_path, cache, call):
    flags = ["pretrain", "--out", run, "--steps=1", "--data"]
    assert "is not the tokenizer of" in call(
        *flags, in_words, "--init-from", model, "--tokenizer", in_words / "tokens", status=2
    )
    assert "attention head" in call(*flags, in_words, "--init-from", model, "--tp=4", status=2)
    bare = shutil.copytree(model, tmp_path / "bare", ignore=shutil.ignore_patterns("tokenizer.json"))
    assert "has no tokenizer.json" in call("eval", bare, "--data", in_words, status=2)
    assert not cache.exists() and not run.exists()

    damaged = shutil.copytree(in_words, tmp_path / "damaged", ignore=shutil.ignore_patterns("work"))
    next(damaged.glob("train/*.parquet")).write_bytes(b"PAR1")
    assert ".parquet is missing or damaged" in call(*flags, damaged, "--tokenizer=bytes", status=1)


@pytest.mark.slow
def test_an_encoder_resumes_and_is_scored_in_the_tokenizer_that_it_was_given(two_sources, in_words, run, call_json):
    call = ["--model=bert-tiny", "--steps=2", "--set=train.validation_sequences=4"]
    assert pretrain(in_words, run, *call, "--tokenizer=bytes", "--stop-after=1") == pretrain(in_words, run, *call) == 0
    assert call_json("eval", run, "--data", in_words) == call_json("eval", run, "--data", two_sources)
