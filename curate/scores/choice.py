"""From the settings score.NAME.* and output.measures to the scorers."""

import os
import re
from dataclasses import replace

from webtext.core.errors import UsageError, require
from webtext.core.storage import Location
from webtext.curate.filters.custom import CustomFilter
from webtext.curate.filters.fineweb import FineWeb
from webtext.curate.model_files import FASTTEXT_MAGIC
from webtext.curate.scores.base import Scorer
from webtext.curate.scores.builtin import BUILTIN, BuiltinQuality
from webtext.curate.scores.custom import CustomScorer
from webtext.curate.scores.measures import RuleMeasures
from webtext.curate.scores.ngrams import FastText, OurClassifier
from webtext.curate.scores.transformer import SequenceClassifier
from webtext.curate.settings import CurationSettings, ScoreSettings


def score_limits(settings: CurationSettings) -> dict[str, ScoreSettings]:
    """Without the models, so that what a cut depends on is plain."""
    limited = {name: score for name, score in settings.scores.items() if (score.min, score.max) != (None, None)}
    return {name: replace(score, model="", label="") for name, score in limited.items()}


def scorers(settings: CurationSettings) -> list[Scorer]:
    chosen = [_scorer(name, score, settings) for name, score in settings.scores.items()]
    chosen += [_measures(section, settings) for section in dict.fromkeys(settings.output.measures)]
    columns = [column for scorer in chosen for column in scorer.columns]
    for column in columns:
        require(columns.count(column) == 1, f"score.{column} has the name of a column of output.measures. Rename it.")
    return chosen


def for_manifest(settings: CurationSettings) -> dict[str, dict[str, object]]:
    """A file is named without its folder, and a model of the Hub with its owner."""

    def named(model: str) -> str:
        is_on_hub = re.fullmatch(r"[\w-][\w.-]*/[\w.-]+", model) and not os.path.exists(model)
        return model if is_on_hub else os.path.basename(model.rstrip("/"))

    return {name: vars(score) | {"model": named(score.model)} for name, score in settings.scores.items()}


def _measures(section: str, settings: CurationSettings) -> Scorer:
    if section == "fineweb":
        return RuleMeasures(section, FineWeb(settings.filters.get("fineweb")).settings.short_line_length)
    return RuleMeasures(section)


def _scorer(name: str, score: ScoreSettings, settings: CurationSettings) -> Scorer:
    model, label = score.model, score.label
    if model == BUILTIN:
        require(not label, f"score.{name}.label is for a Hugging Face or fastText model, and {model} is neither.")
        return BuiltinQuality((name,), model)
    is_custom = model.rpartition(":")[0].endswith(".py")
    entry = None if is_custom else Location.parse(model).stat()
    if not is_custom and (entry is None or entry.is_folder):
        return SequenceClassifier((name,), model, label)
    magic = b""
    if entry:
        with entry.location.open() as file:
            magic = file.read(4)
    if magic == FASTTEXT_MAGIC:
        return FastText((name,), model, label)
    require(not label, f"score.{name}.label is for a Hugging Face or fastText model, and {model} is neither.")
    if is_custom:
        return CustomScorer(name, CustomFilter(model, settings.custom))
    if magic == b"PAR1":
        return OurClassifier((name,), model)
    raise UsageError(
        f"score.{name}.model: {model} is no file of `webtext classifier` or fastText. "
        "Give a Hugging Face model by its folder, and a function as FILE.py:NAME."
    )
