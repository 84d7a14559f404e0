"""From a MODEL on the command line to its files. Needs no torch."""

import dataclasses
import re
from collections.abc import Callable
from pathlib import Path

from webtext.core.errors import UsageError, WebtextError, require
from webtext.train.checkpoint.description import (
    DESCRIPTION,
    TOKENIZER,
    Checkpoint,
    CorruptCheckpoint,
    checkpoint_folder,
    newest_checkpoint,
    saved_steps,
)
from webtext.train.checkpoint.huggingface import CONFIG, MERGES, VOCABULARY, HuggingFaceModel
from webtext.train.data.corpus import TokenizedCorpus, token_meanings
from webtext.train.data.samples import special_tokens_for
from webtext.train.model.families import spec_of
from webtext.train.optim.schedule import current_rate
from webtext.train.settings import ModelConfig

StoredModel = Checkpoint | HuggingFaceModel


def locate_model(name: str, say: Callable[[str], None] = lambda message: None) -> StoredModel:
    """Take a checkpoint, a run folder, a Hugging Face folder or a hub name. `say` hears what is chosen from a run."""
    folder = Path(name).expanduser().absolute()
    if not folder.exists():
        is_hub_name = re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name) and not ("/" in name and folder.parent.is_dir())
        require(bool(is_hub_name), f"There is no model at {name}.")
        return HuggingFaceModel.download(name)
    if (folder / DESCRIPTION).exists():
        return Checkpoint.read(folder)
    if (folder / CONFIG).exists():
        return HuggingFaceModel.read(folder, name)
    if newest := newest_checkpoint(folder, say):
        state, train = newest.state, newest.settings.train
        has_ended = state.step >= train.steps or state.overfits(train.patience)
        if state.has_worsened:
            say(f"No checkpoint of this run beats the validation loss of {state.start_loss:.4f} that it began with.")
        if has_ended and state.best_step and state.best_step in saved_steps(folder):
            say(f"Using the run's {'least bad' if state.has_worsened else 'best'} checkpoint, step-{state.best_step}.")
            return Checkpoint.read(checkpoint_folder(folder, state.best_step))
        say(f"Using the run's newest checkpoint, {newest.folder.name}.")
        return newest
    raise UsageError(f"{name} is no model: it has no {DESCRIPTION}, no {CONFIG} and no checkpoints.")


def locate_trunk(name: str, say: Callable[[str], None]) -> Checkpoint:
    """Take a checkpoint to branch from. A run stands for its newest or, once finished, the last before its decay."""
    folder = Path(name).expanduser().absolute()
    is_run = not (folder / DESCRIPTION).exists()
    checkpoint = newest_checkpoint(folder, say) if is_run else Checkpoint.read(folder)
    if checkpoint is None:
        raise UsageError(f"{name} is neither a checkpoint nor a run that has one. For weights alone, use --init-from.")
    train, state, run = checkpoint.settings.train, checkpoint.state, checkpoint.folder.parent.parent
    if state.step < train.steps or state.stable_step == state.step:
        return checkpoint
    remedy = "To train on, give that run more --steps, or take its weights with --init-from."
    if state.stable_step and state.stable_step in saved_steps(run):
        stable = checkpoint_folder(run, state.stable_step)
        if is_run:
            say(f"{name} has cooled down, so the branch takes its last checkpoint at the full rate, {stable.name}.")
            return Checkpoint.read(stable)
        remedy = f"Branch from {stable}, the last checkpoint at the full rate."
    is_cold = train.final_rate_share == 0 and current_rate(train, state) < train.learning_rate
    require(
        not is_cold, f"{checkpoint.folder} has cooled down to a rate of 0, so a branch would learn nothing. {remedy}"
    )
    return checkpoint


def config_of(model: StoredModel) -> ModelConfig:
    return model.settings.model if isinstance(model, Checkpoint) else model.config


def tokenizer_of(model: StoredModel) -> bytes | None:
    """Return the model's tokenizer.json. A Hugging Face folder may have none."""
    file = model.folder / TOKENIZER
    if isinstance(model, Checkpoint) and (damage := model.files[TOKENIZER].damage(file)):
        raise CorruptCheckpoint(file, damage)
    if file.is_file():
        return file.read_bytes()
    if not ((model.folder / VOCABULARY).is_file() and (model.folder / MERGES).is_file()):
        return None

    from tokenizers.implementations import ByteLevelBPETokenizer

    try:
        tokenizer = ByteLevelBPETokenizer(str(model.folder / VOCABULARY), str(model.folder / MERGES))
    except Exception as error:  # tokenizers raises the bare class
        raise WebtextError(f"{VOCABULARY} or {MERGES} in {model.folder} is damaged ({error}).") from error
    tokenizer.add_special_tokens([token for token in ["<|endoftext|>"] if tokenizer.token_to_id(token) is not None])
    return str(tokenizer.to_str()).encode()


def with_special_tokens(corpus: TokenizedCorpus, config: ModelConfig, start: StoredModel | None) -> TokenizedCorpus:
    """Give the corpus the tokenizer that a model is to have: that of its weights, with the special tokens."""
    if spec_of(config).is_causal:
        return corpus
    definition = (tokenizer_of(start) if start else None) or corpus.definition
    specials = special_tokens_for(config, dataclasses.replace(corpus, definition=definition))
    assert specials
    require(
        specials.size <= config.vocab_size,
        f"{config.name} has {config.vocab_size:,} tokens, which leaves no room for the special ones of its objective, "
        f"such as {next(iter(specials.spellings.values()))}. Put its own {TOKENIZER} beside it.",
    )
    return dataclasses.replace(corpus, definition=specials.definition)


def can_read(model: StoredModel, corpus: TokenizedCorpus) -> bool:
    """Tell whether the corpus's token ids mean the same to the model."""
    # A model may have spare rows. Without a tokenizer beside it, its size is all that we can check.
    if corpus.tokenizer.vocab_size > config_of(model).vocab_size:
        return False
    definition, file = tokenizer_of(model), model.folder / TOKENIZER
    if definition is None or definition == corpus.definition:
        return True
    return token_meanings(definition, file) == token_meanings(corpus.definition, corpus.tokenizer.name)
