"""From what the user gave to every setting of a run, by its model and its checkpoint. Needs no torch."""

import dataclasses
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

from webtext.core.errors import UsageError, require, suggestion
from webtext.train.arguments import RunArguments
from webtext.train.checkpoint.description import Checkpoint, newest_checkpoint
from webtext.train.checkpoint.huggingface import CONFIG, read_config
from webtext.train.checkpoint.locate import StoredModel, config_of, locate_model, locate_trunk
from webtext.train.data.blend import check_weights, shares
from webtext.train.data.conversations import ChatCorpus
from webtext.train.data.corpus import Counted, TokenizedCorpus, training_tokens
from webtext.train.data.samples import special_tokens_for
from webtext.train.depth import depth_of
from webtext.train.length import (
    Budget,
    Epoch,
    chat_defaults,
    fine_tuning_batch,
    fitted_to_corpus,
    scaled_to_budget,
    steps_for,
    steps_for_hours,
    with_batch_size,
)
from webtext.train.model import window
from webtext.train.model.families import family_named, spec_of
from webtext.train.objectives.kinds import check_options, lengths_of
from webtext.train.optim.schedule import steps_with_cooldown
from webtext.train.presets import PRESETS, default_training, is_preset, preset_model, smallest_preset
from webtext.train.settings import (
    DROPOUTS,
    INCIDENTAL,
    ROTARY,
    DataConfig,
    Layout,
    ModelConfig,
    Overrides,
    PretrainSettings,
    Settings,
    TrainConfig,
)

# These suit one machine or one call, so a resumed run does not take them from its checkpoint.
_NOT_INHERITED = ("micro_batch_size", "recompute", "compile", "allow_other_corpus")
# And why a run cannot go on with another value of these.
_BOUND = {
    "seed": "That would reorder the data",
    "sequence_length": "That would reorder the data",
    "label": "The model has learnt to tell the other",
    "objective": "The run has learnt another",
    "optimizer": "The checkpoint has no state for that one",
}
# Stored weights still fit when these change.
_FREE_OF_WEIGHTS = (
    "name",
    "init_std",
    "zero_init",
    "top_k",
    "balance_weight",
    "sparsity",
    *DROPOUTS,
    *ROTARY,
    *window.OPTIONS,
)
# 0 stands for a usual value in these settings, so what they come to is compared.
_RESOLVED = {
    "mlp_hidden": "mlp_width",
    "kv_heads": "kv_count",
    "head_size": "head_width",
    "decoder_layers": "decoder_depth",
}


class Start(NamedTuple):
    """What a run begins with. By default, nothing."""

    checkpoint: Checkpoint | None = None  # whose settings, optimizer state and data position it takes over
    weights: StoredModel | None = None  # that checkpoint, or a model to fine-tune
    is_branch: bool = False  # the checkpoint is another run's


_FROM_SCRATCH, _NO_BUDGET = Start(), Budget()


def starting_point(run: Path | None, arguments: RunArguments, say: Callable[[str], None]) -> Start:
    if not (run and (resumed := newest_checkpoint(run))):
        if arguments.branch_from is not None:
            trunk = locate_trunk(arguments.branch_from, say)
            return Start(trunk, trunk, is_branch=True)
        return Start(weights=locate_model(arguments.init_from) if arguments.init_from else None)
    if arguments.branch_from is not None:
        is_inside = Path(arguments.branch_from).expanduser().resolve().is_relative_to(run.resolve())
        require(
            resumed.state.branch_step is not None and not is_inside,
            f"{run} already holds a run. A branch needs an --out of its own.",
        )
    if flag := "--init-from" if arguments.init_from else "--branch-from" if arguments.branch_from else "":
        is_chat = arguments.init_from and resumed.settings.train.objective == "chat"
        say(f"{run} has a checkpoint, so it is resumed, and {arguments.init_from if is_chat else flag} is not read.")
    return Start(resumed, resumed)


def resolve_settings(
    given: PretrainSettings,
    precision: str,
    corpus: Counted | None,
    say: Callable[[str], None],
    start: Start = _FROM_SCRATCH,
    compiles: bool = False,
    budget: Budget = _NO_BUDGET,
) -> Settings:
    """Fill in all but what depends on the devices. With no corpus, the model keeps its own vocabulary.

    `precision` and `compiles` are the defaults that suit the devices.
    """
    model = _model(given.model, start, corpus, say)
    # An expert's count of tokens changes at every pass, and each would be compiled anew.
    by_device = {"precision": precision, "compile": compiles and not model.experts}
    if start.checkpoint and _can_keep(earlier := start.checkpoint.settings.train.precision, precision):
        by_device["precision"] = earlier
    blend = _blend(given.data, start.checkpoint, say)
    train = _training({**by_device, **given.train.values}, model, start, corpus, blend, budget, say)
    _check_matrices(model, train, is_new=start.weights is None)
    return Settings(model, train, given.parallel.applied_to(Layout()), blend)


def _can_keep(precision: str, usual: str) -> bool:
    """The GPUs whose usual precision is fp16 have no bf16."""
    return (precision, usual) != ("bf16", "fp16")


def _check_matrices(model: ModelConfig, train: TrainConfig, is_new: bool) -> None:
    if model.zero_init and is_new:
        remedy = "so none may start at 0. Add --set model.zero_init=false."
        require(train.optimizer != "lamb", f"LAMB moves a matrix by a share of its size, {remedy}")
        require(not model.sparsity, f"Pruning keeps the largest weights of a matrix, {remedy}")
    if model.sparsity == "2:4":
        for inputs in (model.hidden, model.heads * model.head_width, model.mlp_width):
            require(inputs % 4 == 0, f"model.sparsity=2:4 takes a layer's inputs in fours, and one layer has {inputs}.")


def check_corpus(checkpoint: Checkpoint, corpus: TokenizedCorpus, train: TrainConfig) -> None:
    if checkpoint.corpus_id != corpus.corpus_id:
        require(
            train.allow_other_corpus,
            f"{checkpoint.folder} was trained on corpus {checkpoint.corpus_id[:12]}, and --data is corpus "
            f"{corpus.corpus_id[:12]}. To carry on with it, add --set train.allow_other_corpus=true. "
            "To start anew, name another --out.",
        )


def refuse_idle_changes(checkpoint: Checkpoint, settings: Settings, corpus_id: str) -> None:
    """For a call that has no step left to take: a setting that was meant to change the model would be lost."""
    earlier, now = dataclasses.asdict(checkpoint.settings), dataclasses.asdict(settings)
    harmless = (*INCIDENTAL, *_NOT_INHERITED, "name", "precision", "patience", "validation_sequences")
    changed = [
        f"{section}.{name}"
        for section in ("model", "train")
        for name, value in now[section].items()
        if value != earlier[section][name] and name not in harmless
    ]
    if shares(settings.data.weights) != shares(checkpoint.settings.data.weights):
        changed.append("data.weights")
    if corpus_id != checkpoint.corpus_id:
        changed.append("--data")
    step, train = checkpoint.state.step, settings.train
    limit = "--steps" if step >= train.steps else "train.patience" if checkpoint.state.overfits(train.patience) else ""
    require(
        not changed,
        f"The run has already reached step {step:,} and has no step left to take, so the new {', '.join(changed)} "
        f"would change nothing. Raise {limit or '--stop-after'} to train on, or name a new --out to start anew.",
    )


def _model(
    given: Overrides[ModelConfig], origin: Start, corpus: Counted | None, say: Callable[[str], None]
) -> ModelConfig:
    start = origin.weights
    stored, name = config_of(start) if start else None, given.values.get("name")
    default = smallest_preset(given.values.get("family", ModelConfig.family))
    base = stored if stored and name in (None, stored.name) else _named_model(name or default)
    vocab_size = (stored or (corpus.tokenizer if corpus else base)).vocab_size
    if isinstance(corpus, ChatCorpus):  # its template may have brought tokens
        vocab_size = max(vocab_size, corpus.tokenizer.vocab_size)
    elif not is_preset(base.name) and base.vocab_size != vocab_size:
        say(f"The model gets a vocabulary of {vocab_size:,} to fit the corpus, not the {base.vocab_size:,} of {name}.")
    if "dropout" in given:  # it then holds wherever the user gave no other
        base = dataclasses.replace(base, embedding_dropout=None, attention_dropout=None)
    model = dataclasses.replace(given.applied_to(base), vocab_size=vocab_size)
    if isinstance(corpus, TokenizedCorpus):
        family = family_named(model.family)
        can_judge = "labels" in family.OPTIONS or not corpus.labels
        require(can_judge, f"train.label needs an encoder, such as bert-base, and {model.name} is a {family.TITLE}.")
        model = dataclasses.replace(model, labels=corpus.labels)
        if not stored and (specials := special_tokens_for(model, corpus)):
            model = dataclasses.replace(model, vocab_size=specials.size)
    free = [*_FREE_OF_WEIGHTS]
    if not spec_of(model).positions:
        free.append("context")
    if not origin.checkpoint:  # other labels get a new head, but no state of the optimizer would fit that
        free.append("labels")
    if isinstance(corpus, ChatCorpus) and corpus.new_tokens:
        free.append("vocab_size")
    if start and stored:
        for field in ["family", *(field.name for field in dataclasses.fields(model))]:
            asked, had = (getattr(each, _RESOLVED.get(field, field)) for each in (model, stored))
            require(
                asked == had or field in free or (field == "biases" and {asked, had} == {None, "none"}),
                f"model.{field} is {asked}, but the weights in {start.folder} have {had}. "
                "Leave the model's shape to them, or start a run of its own in another --out.",
            )
            if asked != had and field not in ("name", "labels"):
                say(f"model.{field} was {had} in {start.folder.name}, and is now {asked}.")
    return model


def _named_model(name: str) -> ModelConfig:
    if is_preset(name):
        return preset_model(name)
    path = Path(name).expanduser()
    file = path / CONFIG if path.is_dir() else path
    if not file.exists():
        hint = suggestion(name, PRESETS) or f" The presets are {', '.join(PRESETS)} and llama-dN, such as llama-d12."
        raise UsageError(f"--model {name} is neither a preset nor a {CONFIG}.{hint}")
    return read_config(file, name)


def _training(
    given: dict[str, Any],
    model: ModelConfig,
    start: Start,
    corpus: Counted | None,
    blend: DataConfig,
    budget: Budget,
    say: Callable[[str], None],
) -> TrainConfig:
    defaults, resumed = default_training(model, fine_tuning=start.weights is not None), start.checkpoint
    if isinstance(corpus, ChatCorpus):
        defaults = chat_defaults(defaults, corpus)
    else:
        require(given.get("objective") != "chat", "train.objective=chat needs conversations: see `webtext finetune`.")
    if given.get("objective") == spec_of(model).objectives[0]:
        given = given | {"objective": None}
    stored = dataclasses.asdict(resumed.settings.train) if resumed else {}
    earlier = {name: value for name, value in stored.items() if name not in _NOT_INHERITED}
    given = with_batch_size(given, (earlier | given).get("sequence_length", defaults.sequence_length))
    train = dataclasses.replace(defaults, **earlier | given)
    check_options(model, train)
    if corpus:
        check_weights(blend.weights, training_tokens(corpus), lengths_of(model, train).text)
    epoch = Epoch.of(corpus, model, train, blend) if corpus else None
    if depth_of(model.name) and not start.weights:
        defaults = scaled_to_budget(defaults, given, model, budget, epoch)
        train = dataclasses.replace(defaults, **given)
    if epoch and not resumed:
        if start.weights and not {"steps", "batch_size", "micro_batch_size"} & given.keys():
            defaults = dataclasses.replace(defaults, batch_size=fine_tuning_batch(defaults.batch_size, epoch))
        batch_size = given.get("batch_size", defaults.batch_size)
        defaults = fitted_to_corpus(defaults, batch_size, epoch, fine_tuning=start.weights is not None)
        train = dataclasses.replace(defaults, **given)
    if budget.hours and resumed:
        given = given | {"steps": steps_for_hours(budget.hours, resumed)}
    elif budget.tokens or budget.epochs:
        given = given | {"steps": steps_for(budget, train, epoch, resumed)}
    elif resumed and start.is_branch:
        given = {"steps": steps_with_cooldown(train, resumed.state.step)} | given
    if resumed:
        for name in [name for name in given if name in earlier and given[name] != earlier[name]]:
            change = f"train.{name} was {earlier[name]} in {resumed.folder.name}, and is now {given[name]}."
            require(name not in _BOUND, f"{change} {_BOUND.get(name)}: use a new --out, with --init-from if you like.")
            say(change)
    if budget.hours or given.get("steps", earlier.get("steps")) != earlier.get("steps"):
        given = given | {"hours": budget.hours or 0.0}
    given = earlier | given
    train = dataclasses.replace(defaults, **given)
    if resumed and start.is_branch:
        require(
            train.steps > resumed.state.step,
            f"{resumed.folder} is at step {resumed.state.step:,}, so a branch that ends at step {train.steps:,} has "
            "none to take. --steps and --tokens count from the beginning of the run that it branches from.",
        )
    require(
        train.sequence_length <= model.context,
        f"train.sequence_length ({train.sequence_length}) cannot be more than model.context ({model.context}).",
    )
    if "warmup_steps" in given:
        return train
    # A short run would otherwise never reach its rate.
    return dataclasses.replace(train, warmup_steps=min(train.warmup_steps, train.steps // 10))


def _blend(given: Overrides[DataConfig], resumed: Checkpoint | None, say: Callable[[str], None]) -> DataConfig:
    earlier = resumed.settings.data if resumed else DataConfig()
    data = given.applied_to(earlier)
    if resumed and shares(data.weights) != shares(earlier.weights):
        say(
            f"data.weights was {earlier.weights} in {resumed.folder.name}, and is now {data.weights}. "
            "That changes what validation measures, so its best loss is forgotten."
        )
    return data


def size_problem(corpus: Counted, model: ModelConfig, train: TrainConfig) -> str | None:
    if isinstance(corpus, ChatCorpus):
        if any(each.cut(train.sequence_length).has_target for each in corpus.conversations["train"]):
            return None
        return f"No answer begins within a train.sequence_length of {train.sequence_length:,} tokens."
    needed, available = train.batch_size * lengths_of(model, train).text + 1, sum(training_tokens(corpus).values())
    if available >= needed or model.labels:  # a document is a sequence, however short
        return None
    return (
        f"The corpus is too small: it has {available:,} training tokens, and one batch of {train.batch_size:,} "
        f"sequences takes {needed:,}. Add text, or lower train.batch_size or train.sequence_length."
    )
