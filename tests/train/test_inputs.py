"""Several corpora in one run, and token files that other programs made."""

import struct

import numpy as np
import pytest

import webtext
from tests.train.rig import arguments, assert_same_curve, learnable_tokens, logged, pretrain, write_corpus
from webtext.core.errors import WebtextError
from webtext.train.arguments import RunArguments
from webtext.train.data import foreign
from webtext.train.data.inputs import open_inputs

TRAIN, VALIDATION = learnable_tokens(3000, 1), learnable_tokens(300, 2)


def open_data(call, say):
    inputs = open_inputs(call, say)
    return inputs.joined(inputs.tokenizer)


def bare(path, tokens, dtype="<u2"):
    np.asarray(tokens).astype(dtype).tofile(path)


def llm_c(path, tokens, magic=20240520, version=1, dtype="<u2"):
    header = struct.pack("<3i", magic, version, len(tokens)).ljust(1024, b"\0")
    path.write_bytes(header + tokens.astype(dtype).tobytes())


def megatron(path, tokens, code=4, dtype="<i4"):
    """Two documents, the first of them in two sentences."""
    bare(path, tokens, dtype)
    lengths, width = [7, 20, len(tokens) - 27], np.dtype(dtype).itemsize
    index = struct.pack("<9sQBQQ3i3q3q", b"MMIDIDX", 1, code, 3, 3, *lengths, 0, 7 * width, 27 * width, 0, 2, 3)
    path.with_suffix(".idx").write_bytes(index)


def stream(corpus, split):
    sequences = corpus.sequences(split, 1)
    rows = sequences.read(list(range(len(sequences))))
    return [rows[0, 0], *rows[:, 1]]


@pytest.mark.parametrize(
    "write",
    [
        bare,
        llm_c,
        lambda *given: llm_c(*given, 20240801, 7, "<u4"),
        megatron,
        lambda *given: megatron(*given, 8, "<u2"),
        lambda *given: megatron(*given, 5, "<i8"),
    ],
)
def test_each_format_gives_its_tokens_in_the_split_that_its_name_says(tmp_path, monkeypatch, write):
    monkeypatch.setattr(foreign, "_INDEX_ROWS", 2)
    for name, tokens in (("web_train_001", TRAIN), ("web_val_000", VALIDATION), ("web_test", TRAIN[:99])):
        write(tmp_path / f"{name}.bin", tokens)
    said = []
    corpus = open_data(RunArguments(data=[str(tmp_path)], tokenizer="bytes"), said.append)
    assert (stream(corpus, "train"), stream(corpus, "validation")) == (list(TRAIN), list(VALIDATION))
    assert len(said) == 1 and "web_test.bin is left out" in said[0]

    alone = open_data(RunArguments(data=[f"{tmp_path}/web_train_001"], tokenizer="bytes"), said.append)
    assert (stream(alone, "train"), stream(alone, "validation")) == (list(TRAIN[:2970]), list(TRAIN[2970:]))


def test_token_files_train_as_a_corpus_of_the_same_tokens_and_resume_from_another_folder(tmp_path, run):
    assert pretrain(write_corpus(tmp_path / "ours", [TRAIN], [VALIDATION]), tmp_path / "whole") == 0
    (files := tmp_path / "files").mkdir()
    llm_c(files / "train.bin", TRAIN)
    megatron(files / "val.bin", VALIDATION)
    assert pretrain(files, run, "--tokenizer=bytes", "--stop-after=7", "--dp=2") == 0
    assert pretrain(files.rename(tmp_path / "moved") / "*.bin", run, "--tokenizer=bytes") == 0
    assert_same_curve(run, tmp_path / "whole")
    assert webtext.load_model(run).score("text")[0].tokens == 4

    llm_c(tmp_path / "moved/train.bin", TRAIN[::-1])
    assert pretrain(tmp_path / "moved", run, "--tokenizer=bytes", "--steps=30") == 2


def test_named_corpora_blend_as_the_sources_of_one_do_in_any_order(tmp_path, run):
    train, validation = [TRAIN, TRAIN[:900] // 2], [VALIDATION, VALIDATION // 2]
    weights = {"news": 3, "web": 1}
    flag = "--set=data.weights={news=3,web=1}"
    assert pretrain(write_corpus(tmp_path / "one", train, validation, sources=list(weights)), tmp_path / "a", flag) == 0
    news, web = (write_corpus(tmp_path / name, [train[n]], [validation[n]]) for n, name in enumerate(weights))
    assert pretrain(f"news={news}", run, "--data", f"web={web}", flag, "--stop-after=5") == 0
    webtext.pretrain({"web": [web], "news": news}, run)
    assert_same_curve(run, tmp_path / "a", tolerance=0)
    assert logged(run, "samples/web")[-1] == (20, 40)


def test_a_file_that_changes_during_a_run_is_noticed(tmp_path):
    bare(tmp_path / "a.bin", TRAIN)
    (file,) = open_data(RunArguments(data=[str(tmp_path)], tokenizer="bytes"), print).sequences("train", 4).files
    file.verify()
    bare(tmp_path / "a.bin", TRAIN[::-1])
    with pytest.raises(WebtextError, match="has changed since the run began"):
        file.verify()


def test_a_file_with_no_end_of_text_gets_a_warning(tmp_path, capsys):
    bare(tmp_path / "a.bin", TRAIN % 200)
    assert pretrain(tmp_path, tmp_path / "run", "--tokenizer=bytes", "--dry-run") == 0
    assert "No end-of-text token (256)" in capsys.readouterr().err


def cut(write, suffix, count):
    def spoil(path, tokens):
        write(path, tokens)
        path.with_suffix(suffix).write_bytes(path.with_suffix(suffix).read_bytes()[:-count])

    return spoil


def with_a_gap(path, tokens):
    megatron(path, tokens)
    index = path.with_suffix(".idx")
    index.write_bytes(index.read_bytes().replace(struct.pack("<q", 28), struct.pack("<q", 32)))


@pytest.mark.parametrize(
    ("write", "flags", "cause"),
    [
        (bare, "", "Name that with --tokenizer"),
        (bare, "--tokenizer=./none.json", "--tokenizer: cannot read"),
        (bare, "--tokenizer=bytes --end-of-text=<end>", "has no <end>. Set --end-of-text"),
        (bare, "--tokenizer=bytes --data other={file}", "the same tokens twice"),
        (bare, "--tokenizer=bytes --data {corpus}", "a model with another tokenizer needs it"),
        (bare, "--tokenizer=own", "Name that with --tokenizer"),
        (lambda path, tokens: bare(path, tokens + 1), "--tokenizer=bytes", "holds the token 257"),
        (lambda path, tokens: bare(path, tokens, "<u4"), "--tokenizer=bytes", "its tokens are wider"),
        (lambda path, tokens: bare(path, []), "--tokenizer=bytes", "holds no tokens"),
        (cut(bare, ".bin", 1), "--tokenizer=bytes", "no whole number of 16-bit tokens"),
        (cut(llm_c, ".bin", 2), "--tokenizer=bytes", "its header describes 7,024"),
        (lambda *given: llm_c(*given, version=2), "--tokenizer=bytes", "version 2 of llm.c"),
        (cut(megatron, ".bin", 4), "--tokenizer=bytes", "its index describes 12,000"),
        (cut(megatron, ".idx", 8), "--tokenizer=bytes", "a.idx is damaged"),
        (cut(megatron, ".idx", 90), "--tokenizer=bytes", "not Megatron-LM's memory-mapped index"),
        (with_a_gap, "--tokenizer=bytes", "do not lie end to end"),
        (lambda *given: megatron(*given, 7, "<f4"), "--tokenizer=bytes", "no token ids"),
    ],
)
def test_what_cannot_be_read_for_sure_is_refused(corpus, tmp_path, run, capsys, write, flags, cause):
    write(file := tmp_path / "a.bin", TRAIN)
    assert webtext.main(arguments(file, run, *flags.format(file=file, corpus=corpus).split())) != 0
    assert cause in capsys.readouterr().err
    assert not run.exists()
