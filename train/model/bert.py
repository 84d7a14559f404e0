"""BERT: an encoder whose norms follow each sum. It fills in masked words or, with labels, judges a whole document.

Needs no torch.
"""

from webtext.core.errors import require
from webtext.train.model.hf_config import Fields, HFConfig
from webtext.train.model.spec import (
    MLP,
    Attention,
    Block,
    HFWeight,
    LabelHead,
    Linear,
    ModelSpec,
    Norm,
    Parameter,
    Table,
    WordHead,
)
from webtext.train.settings import ModelConfig

TITLE = "BERT"
NATURE = "reads a whole text at once, and writes none"
MODEL_TYPES = ("bert",)
PREFIX = "bert."
OPTIONS = ("init_std", "labels")

_FIELDS: Fields = {
    "layers": ("num_hidden_layers", 12),
    "hidden": ("hidden_size", 768),
    "heads": ("num_attention_heads", 12),
    "context": ("max_position_embeddings", 512),
    "mlp_hidden": ("intermediate_size", 3072),
    "vocab_size": ("vocab_size", 30_522),
    "norm_epsilon": ("layer_norm_eps", 1e-12),
    "init_std": ("initializer_range", 0.02),
    "dropout": ("hidden_dropout_prob", 0.1),
    "attention_dropout": ("attention_probs_dropout_prob", 0.1),
}
_SEGMENTS = 2
_FIXED: dict[str, tuple[object, ...]] = {
    "hidden_act": ("gelu",),
    "position_embedding_type": ("absolute", None),
    "type_vocab_size": (_SEGMENTS,),
    "is_decoder": (False,),
    "add_cross_attention": (False,),
    "tie_word_embeddings": (True,),
}
_CLASSIFIER = "BertForSequenceClassification"


def describe(config: ModelConfig) -> ModelSpec:
    hidden, wide, std, layer = config.hidden, config.mlp_width, config.init_std, "bert.encoder.layer.{}"
    query, key, value = (
        Linear.column(hidden, hidden, "heads", std, True, HFWeight(f"{layer}.attention.self.{name}"))
        for name in ("query", "key", "value")
    )
    out = Linear.row(hidden, hidden, "heads", std, True, HFWeight(f"{layer}.attention.output.dense", transposed=True))
    mlp = MLP(
        up=Linear.column(hidden, wide, "mlp", std, True, HFWeight(f"{layer}.intermediate.dense")),
        down=Linear.row(wide, hidden, "mlp", std, True, HFWeight(f"{layer}.output.dense", transposed=True)),
        activation="gelu",
    )
    norms = [Norm.layer(hidden, f"{layer}.{name}.LayerNorm") for name in ("attention.output", "output")]
    tokens, positions, segments = (
        HFWeight(f"bert.embeddings.{name}_embeddings.weight") for name in ("word", "position", "token_type")
    )
    table, tied = (config.vocab_size, hidden), not config.labels
    return ModelSpec(
        config=config,
        is_causal=False,
        objectives=("labels" if config.labels else "masked",),
        embedding=Table(Parameter(table, "embedding", tokens, "vocabulary", tied=tied, std=std)),
        positions=Table(Parameter((config.context, hidden), "positions", positions, std=std)),
        segments=Table(Parameter((_SEGMENTS, hidden), "positions", segments, std=std)),
        embedding_norm=Norm.layer(hidden, "bert.embeddings.LayerNorm"),
        block=Block(norms[0], Attention(query=query, key=key, value=value, out=out), norms[1], mlp, is_post_norm=True),
        head=_head(config),
    )


def _head(config: ModelConfig) -> LabelHead | WordHead:
    hidden, std = config.hidden, config.init_std
    if config.labels:
        pool = Linear.whole(hidden, hidden, std, "bert.pooler.dense")
        return LabelHead(pool, Linear.whole(hidden, len(config.labels), std, "classifier"))
    return WordHead(
        Parameter((config.vocab_size,), "vector", HFWeight("cls.predictions.bias"), "vocabulary"),
        Linear.whole(hidden, hidden, std, "cls.predictions.transform.dense"),
        Norm.layer(hidden, "cls.predictions.transform.LayerNorm", inside=True),
    )


def read_config(hf: HFConfig, name: str) -> ModelConfig:
    hf.hold_to(_FIXED)
    values = hf.take(_FIELDS)
    if values["attention_dropout"] == values["dropout"]:
        del values["attention_dropout"]
    if _CLASSIFIER in hf.get("architectures", []):
        names = hf.get("id2label", {"0": "LABEL_0", "1": "LABEL_1"})
        require(set(names) == set(map(str, range(len(names)))), f"{hf.file} has gaps in its id2label.")
        values["labels"] = tuple(str(names[str(index)]) for index in range(len(names)))
        hf.hold_to({"problem_type": (_problem_type(values["labels"]), None)})
    return ModelConfig(name, family="bert", **values)


def write_config(config: ModelConfig) -> dict[str, object]:
    written = {
        "architectures": ["BertForMaskedLM"],
        "model_type": "bert",
        **{key: allowed[0] for key, allowed in _FIXED.items()},
        **{hf: getattr(config, ours) for ours, (hf, _) in _FIELDS.items()},
        "intermediate_size": config.mlp_width,
        "attention_probs_dropout_prob": config.dropout_at("attention"),
    }
    if not config.labels:
        return written
    return written | {
        "architectures": [_CLASSIFIER],
        "problem_type": _problem_type(config.labels),
        "id2label": {str(index): label for index, label in enumerate(config.labels)},
        "label2id": {label: index for index, label in enumerate(config.labels)},
        # A scorer takes the second of two labels by default, and ours are merely in alphabetical order.
        "has_default_label": len(config.labels) == 1 or config.labels == ("false", "true"),
    }


def _problem_type(labels: tuple[str, ...]) -> str:
    return "regression" if len(labels) == 1 else "single_label_classification"
