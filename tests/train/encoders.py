"""Small BERTs and T5s of transformers over bytes, to hold ours to, and corpora that suit them."""

import numpy as np
import pytest
import torch

from tests.train.rig import loaded
from webtext.corpus.tokenizer import find_tokenizer
from webtext.train.checkpoint.huggingface_weights import HuggingFaceWeights, hf_tensor
from webtext.train.checkpoint.locate import locate_model, with_special_tokens
from webtext.train.data.corpus import TokenizedCorpus
from webtext.train.data.samples import Streams
from webtext.train.model.families import spec_of
from webtext.train.objectives.kinds import OBJECTIVES, lengths_of
from webtext.train.objectives.special_tokens import SpecialTokens
from webtext.train.parallel.mesh import Mesh
from webtext.train.settings import Layout, Settings, TrainConfig
from webtext.train.step import Trainer

END = 256


def special_tokens_of(objective):
    return SpecialTokens(find_tokenizer("bytes"), END, OBJECTIVES[objective].SPECIAL_TOKENS)


def saved(model, folder, objective):
    """Leave no parameter at 0 or 1."""
    torch.manual_seed(0)
    for parameter in model.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    (folder / "tokenizer.json").write_bytes(special_tokens_of(objective).definition)
    return model.eval()


def bert_twin(folder, labels=0):
    """Three heads do not divide among two ranks."""
    from transformers import BertConfig, BertForMaskedLM, BertForSequenceClassification

    torch.manual_seed(0)
    shape = {"hidden_size": 24, "num_attention_heads": 3, "num_hidden_layers": 2, "intermediate_size": 31}
    shape |= {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0, "max_position_embeddings": 32}
    config = BertConfig(**shape, vocab_size=260, pad_token_id=259, **{"num_labels": labels} if labels else {})
    return saved((BertForSequenceClassification if labels else BertForMaskedLM)(config), folder, "masked")


def t5_twin(folder, **config):
    from transformers import T5Config, T5ForConditionalGeneration

    torch.manual_seed(0)
    shape = {"d_model": 24, "num_heads": 3, "d_kv": 5, "d_ff": 31, "num_layers": 2, "num_decoder_layers": 3}
    shape |= {"relative_attention_num_buckets": 8, "relative_attention_max_distance": 20, "n_positions": 64}
    tokens = {"vocab_size": 360, "eos_token_id": END, "pad_token_id": 257, "decoder_start_token_id": 257}
    model = T5ForConditionalGeneration(T5Config(**shape, **tokens, dropout_rate=0, **config))
    if config.get("tie_word_embeddings") is False:  # transformers 5 ties them all the same
        model.lm_head.weight = torch.nn.Parameter(torch.randn(360, 24) / 5)
    return saved(model, folder, "spans")


def samples_for(corpus, folder, source=None, length=32):
    """The validation samples of a MODEL."""
    stored = locate_model(str(folder))
    marked = with_special_tokens(TokenizedCorpus.open(str(corpus)), stored.config, stored)
    return Streams(marked, stored.config, TrainConfig(sequence_length=length)).open("validation", source)


def assert_their_loss_and_gradient(theirs, folder, corpus):
    """Validation has a short sample and rows of padding. Training has fewer targets than there is room for."""
    stored, stream = locate_model(str(folder)), samples_for(corpus, folder)
    train = TrainConfig(batch_size=6, micro_batch_size=3, sequence_length=32, precision="fp64")
    trainer = Trainer(Settings(stored.config, train, Layout()), Mesh())
    trainer.optimizer.load({"weights": HuggingFaceWeights(stored)})
    indices = [0, 1, 2, len(stream) - 1, len(stream), len(stream)]
    samples = [stream[index] for index in indices[:4]]
    assert len(samples[3].inputs) < 32
    mean = their_loss(theirs, samples) / sum(len(sample.targets) for sample in samples)
    assert trainer.evaluate(torch.from_numpy(stream.read(indices)).split(3)) == pytest.approx(mean.item(), abs=1e-12)

    batch = torch.from_numpy(stream.read([0, 1, 2, *[len(stream)] * 3]))
    count, room = sum(len(sample.targets) for sample in samples[:3]), 6 * lengths_of(stored.config, train).targets
    (their_loss(theirs, samples[:3]) / count).backward()
    trainer.backward(batch)
    for bucket in trainer.replicas.buckets:
        for name in bucket.placements:
            parameter = spec_of(stored.config).by_name[name]
            found = hf_tensor(parameter, bucket.view(bucket.gradient, name), stored.config)
            expected = theirs.get_parameter(parameter.hf.name).grad
            torch.testing.assert_close(found * room / count, expected, rtol=0, atol=1e-11)
    norm = torch.nn.utils.get_total_norm([parameter.grad for parameter in theirs.parameters()])
    assert trainer.step(batch).grad_norm == pytest.approx(norm.item(), rel=1e-10)


def their_loss(model, samples):
    """Return the summed loss of some samples, each taken by itself."""
    total = 0
    for sample in samples:
        inputs, targets = torch.from_numpy(sample.inputs)[None], torch.from_numpy(sample.targets)
        decoded = {"labels": targets[None]} if len(sample.decoded) else {}  # from which it makes the decoder's inputs
        logits = model(inputs, **decoded).logits[0][sample.scored]
        total += torch.nn.functional.cross_entropy(logits, targets, reduction="sum")
    return total


def all_logits(name, example, mesh):
    """The logits of a MODEL for every token of an example, in float64, from all tensor ranks."""
    model = loaded(name, torch.float64, mesh)
    own = model.head(model(example.inputs, example.packing)[0]) @ model.output_layer.weight.t()
    own += getattr(model.head, "bias", 0)
    return np.concatenate(mesh.tensor.gather_values(own.numpy()), -1)
