"""Writes docs/settings.md from the settings' dataclasses: `python docs/make_settings.py`.

A setting's meaning is the docstring under its field. If that ends in "Default: ...", the page shows those words in
place of the field's value.
"""

import ast
import dataclasses
import functools
import inspect
import json
import textwrap
import typing
from collections.abc import Iterator
from itertools import pairwise
from pathlib import Path
from typing import Any, Literal

from webtext.curate.filters.selection import built_in
from webtext.curate.languages.norms import BY_LANGUAGE
from webtext.curate.settings import SECTIONS, ScoreSettings
from webtext.train.presets import PRESETS, default_training, preset_model
from webtext.train.settings import SETTING_TYPES, Settings

PAGE = Path(__file__).with_name("settings.md")

OPENING = """\
<!-- Written by docs/make_settings.py. Edit that script, or the docstring of a setting, and run it again. -->

# Settings

Give a setting with `--set KEY=VALUE`, as often as you need. A wrong key or value stops the command before it starts:

```console
$ webtext dataset articles.jsonl --out corpus --set filter.min_tokens=50 --set dedup.treshold=0.8
webtext: Unknown setting dedup.treshold. Did you mean dedup.threshold?
```

Or put settings into a TOML file, and give `--config FILE`. One file can serve both `webtext dataset` and
`webtext pretrain`:

```toml
[dedup]
threshold = 0.8

[train]
batch_size = 32
```

- A flag such as `--steps` wins over `--set`, which wins over `--config`, which wins over the defaults.
- `--config` also takes the name of a [recipe](filters.md#recipes), unless the current folder has such a file.
- A value in `--set` is written as in TOML, but a word needs no quotes: `--set extract.engine=resiliparse`.
- Keys that end in `_bytes` also take sizes, such as `20MB`.
- Paths are relative to the current folder, even inside a TOML file.
"""

# The sections in the page's order, each with the words above its table.
CURATION = {
    "input": "How the [input files](inputs.md) are read.",
    "links": "Which [links](corpus.md#links) are dropped before any download.",
    "fetch": "How links are [downloaded](inputs.md#downloading).",
    "extract": "How pages are [turned into text](extraction.md).",
    "repair": "What is [mended](extraction.md#repair) in every text.",
    "filter": "The checks that every corpus gets, and [your own](python.md#a-filter).",
    "language": "How a text's [language](filters.md#languages) is found.",
    "boilerplate": "Removes [lines that a site repeats](filters.md#boilerplate).",
    "gopher_repetition": "Gopher's rules on repetition (Rae et al. 2021). Here and in `gopher` and `fineweb`, a token "
    "is a word or a punctuation mark. To turn one rule off, set its maximum share to 1, or its minimum to 0. "
    "Some defaults are for English, and [differ in other languages](filters.md#rules-in-other-languages).",
    "gopher": "Gopher's rules on quality, from the same paper.",
    "c4": "C4's rules (Raffel et al. 2020).",
    "fineweb": "FineWeb's rules (Penedo et al. 2024).",
    "offensive": "Your own [lists of offensive words and sites](filters.md#offensive-text).",
    "classifier": "A [classifier that you have trained](quality.md#train-a-classifier), as a filter.",
    "custom": "`custom.NAME.KEY` is the setting KEY of [your own filter](python.md#a-filter), stage or scorer NAME.",
    "mask": "[Masks](filters.md#masks) for personal data.",
    "decontaminate": "Keeps the text of [benchmarks](filters.md#benchmarks) out of the corpus.",
    "score": "Each [score](quality.md#other-scorers) becomes the column NAME, rounded to six decimals. A score "
    "named `domain` or `copies` replaces that column. The limits apply after dedup.",
    "sources": "`sources.NAME.KEY` changes a setting for the source NAME alone, as in "
    "`sources.code.gopher.enabled=false`. KEY can be `filter.languages`, `filter.min_tokens`, `filter.custom`, "
    "`boilerplate.enabled`, `repair.enabled`, or any key of `input`, `language`, `gopher_repetition`, `gopher`, `c4`, "
    "`fineweb`, `offensive`, `classifier`, `mask` and `decontaminate`.",
    "dedup": "How [duplicates](corpus.md#dedup) are found.",
    "split": "How documents are divided into train and validation.",
    "tokenizer": "What turns the text into tokens.",
    "output": "The [files of the corpus](corpus.md#the-files).",
    "card": "The card of a [published](revising.md#publish) corpus. `dataset` and `select` store these for later.",
}
TRAINING = {
    "model": 'The [model](models.md). "By model" means that `--model` or `--init-from` decides.',
    "train": "The [run](training.md). [Fine-tuning](training.md#fine-tuning) has other defaults for the optimizer, "
    "the rate, the length, the batch and the intervals.",
    "parallel": "How the run is [split over ranks](scaling.md). A rank is one process, usually with one GPU. "
    "`--tp`, `--pp`, `--dp`, `--ep` and `--zero` set the keys of their names.",
    "data": "How [sources are blended](training.md#blending-sources).",
}
CLASSES = SECTIONS | {name: kind.Settings for name, kind in built_in().items()} | {"score": ScoreSettings}
CLASSES |= typing.get_type_hints(Settings)
# This setting has no field, since it becomes a train.batch_size.
BATCH_TOKENS = "The batch in tokens, in place of `train.batch_size`. It is rounded to whole sequences."


def meanings(kind: type) -> dict[str, str]:
    [definition] = ast.parse(textwrap.dedent(inspect.getsource(kind))).body
    return {
        field.target.id: " ".join(after.value.value.split())
        for field, after in pairwise(definition.body)
        if isinstance(field, ast.AnnAssign) and isinstance(after, ast.Expr) and isinstance(after.value, ast.Constant)
    }


def shown(value: Any, key: str = "") -> str:
    if value in ("", None):
        return "none"
    if key.endswith("_bytes"):
        return f"`{value // 10**6}MB`" if value % 10**6 == 0 else f"`{value / 2**20:g}MiB`"
    return f"`{value if isinstance(value, str) else json.dumps(value).replace('e-0', 'e-')}`"


@functools.cache
def presets(section: str) -> dict[str, Any]:
    models = {name: preset_model(name.replace("dN", "d12")) for name in sorted([*PRESETS, "llama-dN"])}
    return models if section == "model" else {name: default_training(model) for name, model in models.items()}


def default_of(section: str, field: dataclasses.Field[Any]) -> str:
    """The field's own value, and any other that a language or a preset gives it."""
    usual = field.default_factory() if field.default is dataclasses.MISSING else field.default
    if f"{section}.{field.name}" in BY_LANGUAGE:
        return f"{shown(usual)} in English"
    others: dict[Any, list[str]] = {}
    for name, preset in presets(section).items() if section in ("model", "train") else ():
        if (value := getattr(preset, field.name)) != usual:
            others.setdefault(value, []).append(name)
    if len(others) > 2:
        return "by model"
    llamas = ", ".join(f"`{name}`" for name in presets("model") if name.startswith("llama"))
    exceptions = [f"{shown(value)} in {', '.join(map(shown, names))}" for value, names in others.items()]
    return "; ".join([shown(usual, field.name), *exceptions]).replace(llamas, "`llama-*`")


def choices(hint: Any) -> list[Any]:
    """Those of a Literal, also of one that is optional or in a list. A setting that can be any number has none."""
    if typing.get_origin(hint) is Literal:
        return [choice for choice in typing.get_args(hint) if choice != ""]
    return [] if float in (parts := typing.get_args(hint)) else [each for part in parts for each in choices(part)]


def rows(section: str) -> Iterator[tuple[str, str, str]]:
    kind = CLASSES[section]
    described, hints = meanings(kind), typing.get_type_hints(kind)
    for field in dataclasses.fields(kind):
        key = f"{section}{'.NAME' * (section == 'score')}.{field.name}"
        if section in TRAINING and key not in SETTING_TYPES:
            continue
        meaning, _, default = described.get(field.name, "").partition(" Default: ")
        allowed = list(map(shown, choices(hints[field.name])))
        if meaning and any(choice not in meaning for choice in allowed):
            meaning += f" Choices: {', '.join(allowed)}."
        yield key, default.removesuffix(".") or default_of(section, field), meaning
        if key == "train.batch_size":
            yield "train.batch_tokens", "none", BATCH_TOKENS


def page() -> str:
    def wrapped(text: str) -> str:
        return textwrap.fill(text, 120, break_on_hyphens=False)

    parts = [OPENING.rstrip()]
    for command, sections in (("dataset", CURATION), ("pretrain", TRAINING)):
        parts.append(wrapped(f"For `webtext {command}`: {', '.join(f'[{name}](#{name})' for name in sections)}."))
    for section, introduction in (CURATION | TRAINING).items():
        parts += [f"## {section}", wrapped(introduction)]
        if section in CLASSES:
            lines = [f"| `{key}` | {default} | {meaning} |" for key, default, meaning in rows(section)]
            parts.append("\n".join(["| Key | Default | Meaning |", "|---|---|---|", *lines]))
    return "\n\n".join(parts) + "\n"


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
