"""From the settings score.NAME.* and output.measures to the scorers."""

import os
import re
from collections.abc import Iterator

from webtext.core.errors import UsageError, require
from webtext.core.settings import build_section
from webtext.core.storage import Location
from webtext.corpus.ledger import TEXT
from webtext.curate.filters.custom import CustomFilter
from webtext.curate.filters.fineweb import FineWeb
from webtext.curate.scores.base import Scorer, ScoreSettings
from webtext.curate.scores.custom import CustomScorer
from webtext.curate.scores.measures import RuleMeasures
from webtext.curate.scores.ngrams import FASTTEXT_MAGIC, FastText, OurClassifier
from webtext.curate.scores.transformer import SequenceClassifier
from webtext.curate.settings import CurationSettings

_NAME = re.compile(r"[a-z][a-z0-9_]*")


def score_settings(settings: CurationSettings) -> dict[str, ScoreSettings]:
    """By the name of their column, in the order of the names."""
    found = {}
    for name in sorted({key.split(".")[1] for key in settings.filters if key.startswith("score.")}):
        is_free = bool(_NAME.fullmatch(name)) and name not in (*TEXT.names, "split", "tokens")
        require(is_free, f"score.{name}: name a score in lower case, as in score.edu.model, and not as another column.")
        require(
            f"score.{name}" not in settings.filters, f"score.{name} is no setting. Did you mean score.{name}.model?"
        )
        own = found[name] = build_section(ScoreSettings, f"score.{name}", settings.filters)
        require(bool(own.model), f"score.{name} has no model. Set score.{name}.model.")
        require(None in (own.min, own.max) or own.min <= own.max, f"score.{name}.min is above its max.")
    return found


def score_limits(settings: CurationSettings) -> dict[str, ScoreSettings]:
    """Without the models, so that what a cut depends on is plain."""
    limits = {name: ScoreSettings(min=score.min, max=score.max) for name, score in score_settings(settings).items()}
    return {name: limit for name, limit in limits.items() if limit != ScoreSettings()}


def scorers(settings: CurationSettings) -> list[Scorer]:
    found = [*(_scorer(name, own, settings) for name, own in score_settings(settings).items()), *_measures(settings)]
    columns = [column for scorer in found for column in scorer.columns]
    for column in columns:
        require(columns.count(column) == 1, f"score.{column} has the name of a column of output.measures. Rename it.")
    return found


def for_manifest(settings: CurationSettings) -> dict[str, dict[str, object]]:
    """A file is named without its folder, and a model of the Hub with its owner."""

    def named(model: str) -> str:
        is_on_hub = re.fullmatch(r"[\w-][\w.-]*/[\w.-]+", model) and not os.path.exists(model)
        return model if is_on_hub else os.path.basename(model.rstrip("/"))

    return {name: vars(own) | {"model": named(own.model)} for name, own in score_settings(settings).items()}


def _measures(settings: CurationSettings) -> Iterator[Scorer]:
    short = settings.filters.get("fineweb.short_line_length", FineWeb.Settings.short_line_length)
    return (RuleMeasures(name, short * (name == "fineweb")) for name in dict.fromkeys(settings.output.measures))


def _scorer(name: str, own: ScoreSettings, settings: CurationSettings) -> Scorer:
    is_custom = own.model.rpartition(":")[0].endswith(".py")
    entry = None if is_custom else Location.parse(own.model).stat()
    if not is_custom and (entry is None or entry.is_folder):
        return SequenceClassifier((name,), own.model, own.label)
    magic = b""
    if entry:
        with entry.location.open() as file:
            magic = file.read(4)
    if magic == FASTTEXT_MAGIC:
        return FastText((name,), own.model, own.label)
    require(not own.label, f"score.{name}.label is for a Hugging Face or fastText model, and {own.model} is neither.")
    if is_custom:
        return CustomScorer(name, CustomFilter(own.model, settings.filters))
    if magic == b"PAR1":
        return OurClassifier((name,), own.model)
    raise UsageError(
        f"score.{name}.model: {own.model} is no file of `webtext classifier` or fastText. "
        "Give a Hugging Face model by its folder, and a function as FILE.py:NAME."
    )
