"""`webtext export`, read back by transformers, ONNX Runtime and Triton's schema."""

import json
import shutil

import numpy as np
import onnx
import pytest
import tokenizers
import torch

from tests.support.texts import prose
from tests.train.rig import loaded, logits_of
from webtext.train.checkpoint.locate import locate_model
from webtext.train.export import graph, huggingface
from webtext.train.infer.runtime import cpu_session

TOKENS = np.array([list(b"The quiet river."), list(b"A market opened.")])


def trainers_logits(run):
    return logits_of(loaded(run), torch.from_numpy(TOKENS)).numpy()


def graphs_logits(file):
    """Five tokens at once, and then one at a time from the cache."""
    session, logits = cpu_session(file, 1), []
    pasts = [past for past in session.get_inputs() if past.name.startswith("past_key_values")]
    dtype = np.float16 if "16" in pasts[0].type else np.float32
    feed = {past.name: np.zeros((2, past.shape[1], 0, past.shape[3]), dtype) for past in pasts}
    for start, end in [(0, 5), *((at, at + 1) for at in range(5, 16))]:
        feed["input_ids"], feed["attention_mask"] = TOKENS[:, start:end], np.ones((2, end), np.int64)
        feed["position_ids"] = np.tile(np.arange(start, end), (2, 1))
        own, *present = session.run(["logits", *(p.name.replace("past_key_values", "present") for p in pasts)], feed)
        logits.append(own)
        feed = {past.name: values for past, values in zip(pasts, present, strict=True)}
    return np.concatenate(logits, 1)


@pytest.mark.slow
@pytest.mark.parametrize("in_parts", [False, True])
def test_a_split_run_gives_the_same_logits_in_transformers_and_onnx_runtime(
    split_run, call, tmp_path, monkeypatch, in_parts
):
    from transformers import AutoModelForCausalLM

    if in_parts:
        monkeypatch.setattr(huggingface, "_FILE_BYTES", 30_000)
        monkeypatch.setattr(graph, "_INLINE_BYTES", 30_000)
    for kind in ("hf", "onnx"):
        call("export", split_run, "--format", kind, "--out", tmp_path / kind)
    assert (
        (tmp_path / "hf/model.safetensors.index.json").exists()
        == (tmp_path / "onnx/model.onnx_data").exists()
        == in_parts
    )
    theirs, report = AutoModelForCausalLM.from_pretrained(tmp_path / "hf", output_loading_info=True)
    assert not any(report.values())
    expected = trainers_logits(split_run)
    np.testing.assert_allclose(theirs(torch.from_numpy(TOKENS)).logits.detach(), expected, rtol=0, atol=1e-5)
    np.testing.assert_allclose(graphs_logits(tmp_path / "onnx/model.onnx"), expected, rtol=0, atol=1e-5)
    np.testing.assert_array_equal(trainers_logits(tmp_path / "hf"), expected)
    assert b"transformer.py" not in (tmp_path / "onnx/model.onnx").read_bytes(), "the tracer left paths in the graph"
    card = (tmp_path / "hf/README.md").read_text()
    assert locate_model(str(split_run)).corpus_id in card
    assert str(split_run.parent) not in card
    exec(card.split("```")[1].removeprefix("python").replace("PATH/TO/THIS/FOLDER", str(tmp_path / "hf")), {})


@pytest.mark.slow
@pytest.mark.parametrize(("precision", "tolerance"), [("fp32", 1e-4), ("fp16", 0.05), ("int8", 0.5)])
def test_a_triton_repository_fits_tritons_schema_and_its_graph(twin, model, call, tmp_path, precision, tolerance):
    from google.protobuf import text_format
    from tritonclient.grpc import model_config_pb2 as schema

    call("export", model, "--format=triton", "--precision", precision, "--out", tmp_path)
    config = text_format.Parse((tmp_path / model.name / "config.pbtxt").read_text(), schema.ModelConfig())
    file = tmp_path / config.name / "1" / "model.onnx"
    session, types = cpu_session(file, 1), {"int64": "TYPE_INT64", "float": "TYPE_FP32", "float16": "TYPE_FP16"}
    assert (config.backend, config.max_batch_size) == ("onnxruntime", 0)
    for declared, actual in ((config.input, session.get_inputs()), (config.output, session.get_outputs())):
        assert [(each.name, schema.DataType.Name(each.data_type), list(each.dims)) for each in declared] == [
            (each.name, types[each.type[7:-1]], [-1 if isinstance(size, str) else size for size in each.shape])
            for each in actual
        ]
    np.testing.assert_allclose(graphs_logits(file), twin(torch.from_numpy(TOKENS)).logits, rtol=0, atol=tolerance)
    largest = max(onnx.load(file).graph.initializer, key=lambda constant: np.prod(constant.dims))
    assert len(largest.raw_data) / np.prod(largest.dims) == {"fp32": 4, "fp16": 2, "int8": 1}[precision]


def test_transformers_encodes_as_the_models_own_tokenizer_does(model, call, tmp_path):
    from transformers import AutoTokenizer

    own = tokenizers.Tokenizer(tokenizers.models.BPE())
    splitters = tokenizers.pre_tokenizers
    own.pre_tokenizer = splitters.Sequence(
        [splitters.Split(".", "isolated"), splitters.ByteLevel(False, use_regex=False)]
    )
    own.train_from_iterator([prose(0)], tokenizers.trainers.BpeTrainer(vocab_size=257, special_tokens=["</s>"]))
    own.enable_truncation(3)
    source, text = shutil.copytree(model, tmp_path / "source"), prose(0, 20)
    for out, expected in ((tmp_path / "bytes", list(text.encode())), (tmp_path / "own", None)):
        call("export", source, "--format=hf", "--out", out)
        own.save(str(source / "tokenizer.json"))
        plain = tokenizers.Tokenizer.from_str(own.to_str())
        plain.no_truncation()
        theirs = AutoTokenizer.from_pretrained(out)
        assert theirs(text).keys() == {"input_ids", "attention_mask"}
        assert theirs(text).input_ids == (expected or plain.encode(text).ids)
        assert theirs.eos_token_id == json.loads((out / "config.json").read_text())["eos_token_id"]


@pytest.mark.slow
def test_a_graph_that_differs_from_the_model_is_not_kept(model, call, tmp_path, monkeypatch):
    call("export", model, "--format=hf", "--out", tmp_path / "earlier")
    before = sorted((tmp_path / "earlier").iterdir())
    monkeypatch.setattr(graph._Linear, "forward", lambda linear, x: x @ linear.weight.t())  # it forgets its bias
    for out in ("earlier", "new"):
        assert "does not match the model" in call("export", model, "--format=onnx", "--out", tmp_path / out, status=1)
    assert sorted(tmp_path.glob("*/*")) == before
    assert not (tmp_path / "new").exists()


def test_only_an_earlier_export_is_replaced(model, call, tmp_path):
    for kind in ("triton", "hf"):
        call("export", model, "--format", kind, "--out", tmp_path)
    names = {path.name for path in tmp_path.iterdir()}
    assert "model.safetensors" in names
    assert model.name not in names
    (tmp_path / "notes.txt").write_text("mine")
    assert "such as notes.txt" in call("export", model, "--format=onnx", "--out", tmp_path, status=2)
    assert "such as config.json" in call("export", model, "--format=hf", "--out", model, status=2)
    assert {path.name for path in tmp_path.iterdir()} == names | {"notes.txt"}


@pytest.mark.parametrize("kind", ["hf", "onnx", "triton"])
def test_experts_are_refused_with_the_reason(expert_run, call, tmp_path, kind):
    assert "4 experts in each layer" in call(
        "export", expert_run, "--format", kind, "--out", tmp_path / "out", status=2
    )
    assert not (tmp_path / "out").exists()
