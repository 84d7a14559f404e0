"""Every command that takes a MODEL names the cause when it cannot use it."""

import json
import shutil

import pytest
import safetensors.torch

from tests.support.texts import write_jsonl
from webtext import main


def edit_json(file, change):
    file.write_text(json.dumps(change(json.loads(file.read_text()))))


def cut(file):
    file.write_bytes(file.read_bytes()[:-9])


def poison(folder):
    tensors = {
        name: values.clone() for name, values in safetensors.torch.load_file(folder / "model.safetensors").items()
    }
    tensors["transformer.ln_f.bias"][3] = float("nan")
    safetensors.torch.save_file(tensors, folder / "model.safetensors")


@pytest.fixture(params=["eval", "generate", "export", "serve"])
def use(request, call, tmp_path):
    flags = {
        "eval": ["--lambada", write_jsonl(tmp_path / "lambada.jsonl", [{"text": "a b"}])],
        "generate": ["--prompt=a"],
        "export": ["--format=hf", "--out", tmp_path / "out"],
        "serve": ["--port=0"],
    }
    return lambda model, status: call(request.param, model, *flags[request.param], status=status)


@pytest.mark.parametrize(
    ("harm", "status", "cause"),
    [
        (shutil.rmtree, 2, "There is no model at"),
        (lambda folder: edit_json(folder / "config.json", lambda c: c | {"model_type": "gemma"}), 2, "'gemma'"),
        (lambda folder: (folder / "model.safetensors").rename(folder / "pytorch_model.bin"), 2, "Pickled weights"),
        (lambda folder: cut(folder / "model.safetensors"), 1, "model.safetensors"),
        (lambda folder: cut(folder / "tokenizer.json"), 1, "tokenizer.json is damaged"),
        (lambda folder: (folder / "tokenizer.json").unlink(), 2, "has no tokenizer.json"),
        (lambda folder: edit_json(folder / "config.json", lambda c: c | {"vocab_size": 200}), 2, "not its tokenizer"),
        (poison, 1, "final_norm.bias"),
    ],
)
def test_a_hugging_face_folder_that_cannot_be_used(model, use, tmp_path, harm, status, cause):
    folder = shutil.copytree(model, tmp_path / "model")
    harm(folder)
    assert cause in use(folder, status)


@pytest.mark.parametrize("file", ["weights-00001-000.safetensors", "tokenizer.json", "checkpoint.json"])
def test_a_damaged_checkpoint(split_run, use, tmp_path, file):
    folder = shutil.copytree(split_run / "checkpoints/step-10", tmp_path / "step-10")
    cut(folder / file)
    assert f"is damaged: {file}" in use(folder, 1)


def test_a_damaged_checkpoint_of_a_run_is_not_passed_over_in_silence(split_run, capsys, tmp_path):
    run = shutil.copytree(split_run, tmp_path / "run")
    cut(run / "checkpoints/step-10/checkpoint.json")
    assert main(["generate", str(run), "--prompt=a"]) == 0
    said = capsys.readouterr().err
    assert "step-10 is damaged" in said
    assert "newest checkpoint, step-5" in said


def test_a_folder_with_gpt2s_older_tokenizer_files_works(model, call, tmp_path):
    folder = shutil.copytree(model, tmp_path / "model")
    (folder / "tokenizer.json").rename(folder / "vocab.json")
    edit_json(folder / "vocab.json", lambda definition: definition["model"]["vocab"])
    (folder / "merges.txt").write_text("#version: 0.2\n")
    flags = ["--prompt=<|endoftext|>Un café", "--seed=0"]
    assert call("generate", folder, *flags) == call("generate", model, *flags)


def test_a_corpus_with_another_tokenizer_needs_its_text(model, corpus, call):
    assert "validation-00000.parquet is missing" in call("eval", model, "--data", corpus, status=1)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["generate", "--prompt=" + "a" * 96], "96 tokens, which leaves no room in the context of 96"),
        (["generate", "--prompt=\udcff"], "not valid Unicode"),
        (["generate", "--prompt=a", "--temperature=-1"], "temperature must be 0 or more"),
        (["generate", "--prompt=a", "--top-p=nan"], "top-p must be from 0 to 1"),
        (["generate", "--prompt=a", "--stop="], "--stop cannot be empty"),
        (["generate", "--prompt=a", "--tp=4"], "each tensor rank needs an attention head"),
        (["eval"], "Name what to score"),
        (["eval", "--lambada=nowhere.jsonl"], "Cannot read nowhere.jsonl"),
        (["eval", "--lambada=x", "--limit=0"], "at least 1"),
        (["eval", "--lambada=x", "--shots=1"], "only to --task"),
        (["eval", "--wikitext=x", "--stride=97"], "more than the model's context"),
        (["export", "--format=hf", "--out=x", "--precision=int8"], "but not int8"),
        (["serve", "--api-key="], "The API key is empty"),
    ],
)
def test_a_wrong_call(model, call, arguments, cause):
    assert cause in call(arguments[0], model, *arguments[1:], status=2)


def test_a_cache_that_cannot_fit_is_refused_before_it_is_made(model, call):
    assert "GB for the key-value cache" in call("serve", model, "--port=0", "--batch-size=1000000000", status=1)


@pytest.mark.parametrize("pattern", ["tokens/validation-*.bin", "validation/*.parquet"])
def test_eval_refuses_a_validation_split_that_is_not_the_manifests(model, two_sources, call, tmp_path, pattern):
    copy = shutil.copytree(two_sources, tmp_path / "corpus", ignore=shutil.ignore_patterns("work"))
    file, other = sorted(copy.glob(pattern))
    file.write_bytes(bytes(file.stat().st_size) if file.suffix == ".bin" else other.read_bytes())
    assert f"{file.name} is damaged" in call("eval", model, "--data", copy, status=1)
