"""The model card."""

from webtext.train.checkpoint.description import Checkpoint
from webtext.train.export.source import Source
from webtext.train.metrics import loss_text
from webtext.train.model.families import FAMILIES, count_parameters, spec_of
from webtext.train.optim.rules import RULES

_TRANSFORMERS = """```python
from transformers import pipeline

write = pipeline("text-generation", "PATH/TO/THIS/FOLDER")
print(write("The", max_new_tokens={new_tokens})[0]["generated_text"])
```"""
_GRAPH = """The graph takes `input_ids`, `attention_mask`, `position_ids` and each layer's `past_key_values.N.key` and
`.value`, which are empty at first. It returns `logits`, and `present.N.key` and `.value` to pass in with the next
tokens. Text is encoded with `tokenizer.json`."""
_LLAMA_CPP = """```sh
llama-completion --model model.gguf --prompt "The" --n-predict {new_tokens} --no-conversation
```"""
_PIPELINE = """```python
from transformers import pipeline

print(pipeline("{task}", "PATH/TO/THIS/FOLDER")({text}))
```"""
_SEQ2SEQ = """```python
from transformers import AutoModelForSeq2SeqLM, AutoTokenizer

folder = "PATH/TO/THIS/FOLDER"
tokenizer, model = AutoTokenizer.from_pretrained(folder), AutoModelForSeq2SeqLM.from_pretrained(folder)
written = model.generate(**tokenizer("The <extra_id_0> is open.", return_tensors="pt"), max_new_tokens=20)
print(tokenizer.decode(written[0]))
```"""
_NO_CHAT = "It continues text, and was not taught to follow instructions.\n"
_USES = {"hf": ("transformers", _TRANSFORMERS), "gguf": ("gguf", _LLAMA_CPP)}
# By objective: the task's name on the hub, and an example.
_TASKS = {
    "masked": ("fill-mask", _PIPELINE.format(task="fill-mask", text='"The capital of France is [MASK]."')),
    "spans": ("text-generation", _SEQ2SEQ),
    "labels": (
        "text-classification",
        _PIPELINE.format(task="text-classification", text='"Some text", truncation=True'),
    ),
}


def model_card(source: Source, precision: str, kind: str) -> str:
    library, use = _USES.get(kind, ("onnx", _GRAPH))
    config = source.config
    task, use = _TASKS.get(spec_of(config).objectives[0], ("text-generation", use))
    entries = {
        "Parameters": f"{count_parameters(config):,}, in {precision}",
        "Shape": f"{config.layers} layers, width {config.hidden:,}, {config.heads} heads",
        "Context": f"{config.context:,} tokens",
        "Vocabulary": f"{config.vocab_size:,} tokens",
    }
    if config.sparsity:
        entries["Sparsity"] = f"{config.sparsity}, in the matrices of the blocks"
    if isinstance(source.model, Checkpoint):
        entries |= _training(source.model)
    else:
        entries["Origin"] = "Converted from a Hugging Face model, whose card and licence apply"
    limit = "" if source.vocabulary.chat_template or not spec_of(config).is_causal else _NO_CHAT
    rows = "\n".join(f"| {name} | {value} |" for name, value in entries.items())
    return f"""---
library_name: {library}
pipeline_tag: {task}
tags: [{config.family}, webtext]
---

# {source.name}

A language model with {FAMILIES[config.family].TITLE}'s architecture, exported by `webtext`.

| | |
|---|---|
{rows}

## Use

{use.format(new_tokens=min(50, config.context // 2))}

## Limits

{limit}It can repeat its training text, with that text's errors, biases and personal data.
"""


def _training(checkpoint: Checkpoint) -> dict[str, str]:
    train, state = checkpoint.settings.train, checkpoint.state
    entries = {
        "Steps": f"{state.step:,} of {train.steps:,}",
        "Batch": f"{train.batch_size:,} sequences of {train.sequence_length:,} tokens",
        "Optimizer": f"{RULES[train.optimizer].title}, peak rate {train.learning_rate:g}, in {train.precision}",
        "Corpus id": f"`{checkpoint.corpus_id}`",
    }
    if state.best_step == state.step and state.best_loss is not None:
        entries["Validation"] = loss_text(state.best_loss, checkpoint.settings.model)
        if state.start_loss is not None:
            entries["Before fine-tuning"] = loss_text(state.start_loss, checkpoint.settings.model)
    return entries
