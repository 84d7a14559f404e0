"""A Hugging Face sequence classifier as a scorer, in the manner of FineWeb-Edu."""

import fnmatch
import json
import os
from collections.abc import Iterable, Mapping

from webtext.core.errors import UsageError, first_line, require
from webtext.curate.document import Document
from webtext.curate.filters.base import UserFiles
from webtext.curate.model_files import on_disk
from webtext.curate.scores.base import Scorer, Scores
from webtext.curate.scores.ngrams import choose_label

# Weights in any other format are pickles.
_FILES = ("config.json", "*.safetensors", "*.index.json", "*token*.json", "vocab.*", "merges.txt", "*.model")
_BATCH_TOKENS = {"cpu": 4096, "cuda": 65_536}
_MOST_TOKENS = 8192
_CHARACTERS_PER_TOKEN = 32  # far more than any text needs; it spares tokenizing a whole book


class SequenceClassifier(Scorer):
    """Its `model` is a name on the Hub, or a folder."""

    def prepare(self, files: UserFiles) -> dict[str, bytes]:
        import transformers  # noqa: F401  (so that a missing extra stops the run at its start)

        setting, folder = f"score.{self.name}.model", self._folder()
        names = sorted({name for pattern in _FILES for name in fnmatch.filter(os.listdir(folder), pattern)})
        is_ours = any(os.path.exists(os.path.join(folder, name)) for name in ("run.json", "checkpoint.json"))
        require(not is_ours, f"{setting}: export {self.model} first, with `webtext export {self.model} --format hf`.")
        has_weights = "config.json" in names and any(name.endswith(".safetensors") for name in names)
        require(has_weights, f"{setting}: {self.model} needs a config.json, and its weights as safetensors.")
        contents = {name: files.read(setting, os.path.join(folder, name)) for name in names}
        try:
            config = dict(json.loads(contents["config.json"]))
        except (ValueError, TypeError) as error:
            raise UsageError(f"{setting}: the config.json of {self.model} is damaged ({error}).") from error
        is_classifier = any(kind.endswith("ForSequenceClassification") for kind in config.get("architectures") or ())
        require(is_classifier, f"{setting}: {self.model} is no sequence classifier, so it would score at random.")
        labels = config.get("id2label", {"0": "LABEL_0", "1": "LABEL_1"})
        labels = [labels[key] for key in sorted(labels, key=int)]
        takes_last = not self.settings.label and len(labels) <= 2 and config.get("has_default_label", True)
        self._output = len(labels) - 1 if takes_last else choose_label(self.name, self.settings.label, labels)
        return contents

    def setup(self, files: Mapping[str, bytes]) -> None:
        os.environ.setdefault("HF_HUB_DISABLE_TELEMETRY", "1")
        import torch
        import transformers

        transformers.logging.disable_progress_bar()
        gpus = torch.cuda.device_count() if torch.cuda.is_available() else 0  # it also counts those it cannot use
        if gpus:
            torch.set_float32_matmul_precision("high")  # TF32
        self._device = torch.device(f"cuda:{os.getpid() % gpus}" if gpus else "cpu")
        with on_disk(files) as folder:
            self._tokenizer = transformers.AutoTokenizer.from_pretrained(folder, trust_remote_code=False)
            model = transformers.AutoModelForSequenceClassification.from_pretrained(
                folder, use_safetensors=True, trust_remote_code=False, dtype=torch.float32
            )
        self._model = model.to(self._device).eval()
        positions = getattr(model.config, "max_position_embeddings", _MOST_TOKENS)
        self._length = min(self._tokenizer.model_max_length, positions, _MOST_TOKENS)
        self._pads = self._tokenizer.pad_token is not None and model.config.pad_token_id is not None

    def score(self, documents: list[Document]) -> Iterable[Scores]:
        """Texts of like length share a batch, so that little of it is padding."""
        import torch

        texts = [document.text[: self._length * _CHARACTERS_PER_TOKEN] for document in documents]
        encoded = self._tokenizer(texts, truncation=True, max_length=self._length)
        waiting = sorted(range(len(texts)), key=lambda row: len(encoded["input_ids"][row]))
        scores: dict[int, float] = {}
        while waiting:
            longest = max(len(encoded["input_ids"][waiting[-1]]), 1)
            count = max(_BATCH_TOKENS[self._device.type] // longest, 1) if self._pads else 1
            waiting, rows = waiting[:-count], waiting[-count:]
            batch = {name: [values[row] for row in rows] for name, values in encoded.items()}
            padded = self._tokenizer.pad(batch, padding=self._pads, padding_side="right", return_tensors="pt")
            with torch.inference_mode():
                logits = self._model(**padded.to(self._device)).logits.double()
            if self._model.config.problem_type == "multi_label_classification":
                logits = logits.sigmoid()
            elif logits.shape[1] > 1 and self._model.config.problem_type != "regression":
                logits = logits.softmax(1)
            scores |= dict(zip(rows, logits[:, self._output].tolist(), strict=True))
        return ([scores[row]] for row in range(len(texts)))

    def _folder(self) -> str:
        if os.path.isdir(folder := os.path.expanduser(self.model)):
            return folder
        from huggingface_hub import snapshot_download

        try:
            return str(snapshot_download(self.model, allow_patterns=list(_FILES), ignore_patterns=["*/*"]))
        except Exception as error:  # the library has changed its HTTP client, and with it these types, more than once
            missing = f"{self.model} is no file or folder, and the Hub did not give it ({first_line(error)})"
            raise UsageError(f"score.{self.name}.model: {missing}.") from error
