"""Small BERTs and T5s of transformers over bytes, to hold ours to, and corpora that suit them."""

import numpy as np
import torch

from tests.train.rig import loaded
from webtext.corpus.tokenizer import find_tokenizer
from webtext.train.objectives.kinds import OBJECTIVES
from webtext.train.objectives.marks import Marks

END = 256


def marks_of(objective):
    return Marks(find_tokenizer("bytes"), END, OBJECTIVES[objective].MARKS)


def saved(model, folder, objective):
    """Leave no parameter at 0 or 1."""
    torch.manual_seed(0)
    for parameter in model.parameters():
        parameter.data += 0.2 * torch.randn_like(parameter)
    model.save_pretrained(folder)
    (folder / "tokenizer.json").write_bytes(marks_of(objective).definition)
    return model.eval()


def bert_twin(folder, labels=0):
    """Three heads do not divide among two ranks."""
    from transformers import BertConfig, BertForMaskedLM, BertForSequenceClassification

    torch.manual_seed(0)
    shape = {"hidden_size": 24, "num_attention_heads": 3, "num_hidden_layers": 2, "intermediate_size": 31}
    shape |= {"hidden_dropout_prob": 0, "attention_probs_dropout_prob": 0, "max_position_embeddings": 32}
    config = BertConfig(**shape, vocab_size=260, pad_token_id=259, **{"num_labels": labels} if labels else {})
    return saved((BertForSequenceClassification if labels else BertForMaskedLM)(config), folder, "masked")


def their_loss(model, samples):
    """Return the summed loss of some samples, each taken by itself."""
    total = 0
    for sample in samples:
        inputs, targets = torch.from_numpy(sample.inputs)[None], torch.from_numpy(sample.targets)
        logits = model(inputs).logits[0][sample.scored]
        total += torch.nn.functional.cross_entropy(logits, targets, reduction="sum")
    return total


def all_logits(name, example, mesh):
    """The logits of a MODEL for every token of an example, in float64, from all tensor ranks."""
    model = loaded(name, torch.float64, mesh)
    own = model.head(model(example.inputs, example.packing)[0]) @ model.output_layer.weight.t()
    own += getattr(model.head, "bias", 0)
    return np.concatenate(mesh.tensor.gather_values(own.numpy()), -1)
