"""A folder that transformers loads as one of its own models."""

import json
from pathlib import Path

import safetensors.torch
from tokenizers.processors import TemplateProcessing

from webtext.core.errors import require
from webtext.core.storage import Location
from webtext.train.checkpoint.description import TOKENIZER, Checkpoint
from webtext.train.checkpoint.huggingface import (
    CONFIG,
    GENERATION_CONFIG,
    SPARSITY,
    TOKENIZER_CONFIG,
    WEIGHTS,
    WEIGHTS_INDEX,
)
from webtext.train.export.source import Source
from webtext.train.objectives.kinds import Objective, objective_of
from webtext.train.objectives.special_tokens import SPELLINGS, SpecialTokens
from webtext.train.step import DTYPES

_FILE_BYTES = 2 << 30  # a file is put together in memory


def write_weights(source: Source, precision: str, folder: Path) -> None:
    files: list[list[str]] = [[]]
    total = size = 0
    for name, parameter in source.parameters.items():
        tensor_bytes = parameter.size * DTYPES[precision].itemsize
        if size and size + tensor_bytes > _FILE_BYTES:
            files.append([])
            size = 0
        files[-1].append(name)
        total, size = total + tensor_bytes, size + tensor_bytes

    homes: dict[str, str] = {}
    for number, names in enumerate(files, 1):
        file = WEIGHTS if len(files) == 1 else f"model-{number:05}-of-{len(files):05}.safetensors"
        tensors = dict(source.read_as_theirs(name, precision) for name in names)
        Location.parse(folder / file).write_bytes(safetensors.torch.save(tensors, {"format": "pt"}))
        homes |= dict.fromkeys(tensors, file)
    if len(files) > 1:
        Location.parse(folder / WEIGHTS_INDEX).write_json({"metadata": {"total_size": total}, "weight_map": homes})


def write_configuration(source: Source, shape: dict[str, object], precision: str, folder: Path) -> None:
    """Write all but the weights: the model's shape, and its tokenizer."""
    vocabulary, location, objective = source.vocabulary, Location.parse(folder), objective_of(source.config)
    dtype = str(DTYPES.get(precision, DTYPES["fp32"])).removeprefix("torch.")
    ids, options, frame = _marked(source, objective) if objective else _causal(source)
    pruned = {SPARSITY: source.config.sparsity} if source.config.sparsity else {}
    (location / CONFIG).write_json(shape | ids | {"dtype": dtype} | pruned)
    if not objective or vocabulary.decoder_start is not None:
        ends = {"eos_token_id": vocabulary.ends} if len(vocabulary.ends) > 1 else {}
        padding = vocabulary.token_for("pad_token")
        padding = vocabulary.end_of_text if padding is None else padding
        (location / GENERATION_CONFIG).write_json({"pad_token_id": padding} | ids | ends)

    # A corpus's text was neither cut nor padded, so a prompt must not be.
    definition = json.loads(vocabulary.definition) | {"truncation": None, "padding": None} | frame
    (location / TOKENIZER).write_bytes(json.dumps(definition, ensure_ascii=False).encode())
    (location / TOKENIZER_CONFIG).write_json(
        {
            "tokenizer_class": "PreTrainedTokenizerFast",  # GPT-2's own class would impose GPT-2's splitting
            "model_max_length": source.config.context,
            "model_input_names": ["input_ids", "attention_mask"],
            "clean_up_tokenization_spaces": False,
            **options,
        }
    )


# The tokens in config.json, the rest of tokenizer_config.json, and what changes in tokenizer.json.
_Tokens = tuple[dict[str, int], dict[str, object], dict[str, object]]


def _causal(source: Source) -> _Tokens:
    vocabulary = source.vocabulary
    # transformers would add a token that the tokenizer lacks, for which the model has no row.
    tokens = {role: text for role, text in vocabulary.special_tokens.items() if vocabulary.token_for(role) is not None}
    tokens.setdefault("pad_token", vocabulary.spelling(vocabulary.end_of_text))
    if vocabulary.chat_template:
        tokens["chat_template"] = vocabulary.chat_template
    ids = {"bos_token_id": vocabulary.published_start, "eos_token_id": vocabulary.ends[0]}
    # Nor was a corpus's text framed by special tokens.
    post_processor = json.loads(vocabulary.definition).get("post_processor") or {}
    is_kept = vocabulary.bos is not None or post_processor.get("type") == "ByteLevel"
    return ids, {"padding_side": "left", **tokens}, {} if is_kept else {"post_processor": None}


def _marked(source: Source, objective: Objective) -> _Tokens:
    """The tokenizer frames a text as the objective did."""
    vocabulary = source.vocabulary
    specials = SpecialTokens(vocabulary.definition, vocabulary.end_of_text, objective.SPECIAL_TOKENS)
    require(
        specials.definition == vocabulary.definition,
        f"The tokenizer of {source.name} lacks special tokens of its family, so it is not the model's own.",
    )
    end = vocabulary.spelling(specials.end)
    tokens = {role: spelling for role, spelling in specials.spellings.items() if role in SPELLINGS}
    options: dict[str, object] = {"sep_token" if "cls_token" in tokens else "eos_token": end, **tokens}
    if source.config.labels and isinstance(source.model, Checkpoint):  # it has never seen a longer text
        options["model_max_length"] = source.model.settings.train.sequence_length
    start = {tokens["cls_token"]: specials["cls_token"]} if "cls_token" in tokens else {}
    single = [*start, "$A", end]
    frame = TemplateProcessing(single, [*single, "$B:1", f"{end}:1"], [*(start | {end: specials.end}).items()])
    ids = {"eos_token_id": specials.end, "pad_token_id": specials["pad_token"]}
    if vocabulary.decoder_start is not None:
        ids["decoder_start_token_id"] = vocabulary.decoder_start
    return ids, options, {"post_processor": json.loads(frame.__getstate__())}
