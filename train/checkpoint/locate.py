"""From a MODEL on the command line to its files. Needs no torch."""

import json
import re
from pathlib import Path

from curate.errors import UsageError, WebtextError, require
from train.checkpoint.description import (
    DESCRIPTION,
    TOKENIZER,
    Checkpoint,
    checkpoint_folder,
    newest_checkpoint,
    saved_steps,
)
from train.checkpoint.huggingface import CONFIG, HuggingFaceModel
from train.data.corpus import Corpus
from train.settings import ModelConfig

StoredModel = Checkpoint | HuggingFaceModel


def locate_model(name: str) -> StoredModel:
    """Take a checkpoint, a run folder, a Hugging Face folder or a hub name."""
    folder = Path(name).expanduser().absolute()
    if not folder.exists():
        is_hub_name = re.fullmatch(r"\w[\w.-]*(/\w[\w.-]*)?", name) and not ("/" in name and folder.parent.is_dir())
        require(bool(is_hub_name), f"There is no model at {name}.")
        return HuggingFaceModel.download(name)
    if (folder / DESCRIPTION).exists():
        return Checkpoint.read(folder)
    if (folder / CONFIG).exists():
        return HuggingFaceModel.read(folder, name)
    if newest := newest_checkpoint(folder):
        state, train = newest.state, newest.settings.train
        has_ended = state.step >= train.steps or state.overfits(train.patience)
        if has_ended and state.best_step and state.best_step in saved_steps(folder):
            return Checkpoint.read(checkpoint_folder(folder, state.best_step))
        return newest
    raise UsageError(f"{name} is no model: it has no {DESCRIPTION}, no {CONFIG} and no checkpoints.")


def config_of(model: StoredModel) -> ModelConfig:
    return model.settings.model if isinstance(model, Checkpoint) else model.config


def check_tokenizer(model: StoredModel, corpus: Corpus) -> None:
    """Refuse a corpus whose token ids mean something else to the model."""
    config, tokenizer, file = config_of(model), corpus.manifest.tokenizer, model.folder / TOKENIZER
    # A model may have spare rows. Without a tokenizer beside it, its size is all that we can check.
    fits = tokenizer.vocab_size <= config.vocab_size
    require(
        fits and (not file.exists() or _vocabulary(file) == _vocabulary(corpus.tokenizer_file)),
        f"The corpus's tokenizer ({tokenizer.name}, {tokenizer.vocab_size:,} tokens) is not that of {model.folder} "
        f"({config.vocab_size:,} tokens). Build the corpus with --set tokenizer.name="
        + (str(file) if file.exists() else "THE_MODEL'S_TOKENIZER"),
    )


def _vocabulary(file: Path) -> object:
    """The same tokenizer can be written in many ways, so compare only the meaning of its ids."""
    try:
        return json.loads(file.read_bytes())["model"]["vocab"]
    except (ValueError, KeyError, TypeError) as error:
        raise WebtextError(f"{file} is damaged: it holds no vocabulary ({error!r}).") from error
