"""checkpoint.json: what a checkpoint is, and which file holds which run of each parameter. Needs no torch."""

import dataclasses
import hashlib
import json
import re
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from webtext.core.errors import WebtextError, check_version
from webtext.core.storage import Location
from webtext.train.settings import Settings
from webtext.train.state import RunState
from webtext.train.tokenizer_config import TokenizerConfig

FORMAT_VERSION = 1
DESCRIPTION = "checkpoint.json"
TOKENIZER = "tokenizer.json"
CHECKPOINTS = "checkpoints"


class CorruptCheckpoint(WebtextError):
    def __init__(self, file: Path, cause: str) -> None:
        super().__init__(f"The checkpoint {file.parent} is damaged: {file.name} {cause}.")


@dataclass(frozen=True)
class StoredFile:
    sha256: str
    kind: str  # weights, tokenizer, or a kind of state that an update rule keeps
    runs: dict[str, list[int]]  # [start, stop) in the flattened whole, by parameter

    def damage(self, path: Path) -> str | None:
        if not path.is_file():
            return "is missing"
        return None if Location.parse(path).sha256() == self.sha256 else "does not match its hash"


@dataclass(frozen=True)
class Checkpoint:
    folder: Path
    corpus_id: str
    end_of_text: int
    settings: Settings
    state: RunState
    shapes: dict[str, list[int]]
    files: dict[str, StoredFile]
    tokenizer_config: TokenizerConfig | None = None  # of the model that the run began with

    def write(self) -> None:
        content = {"format_version": FORMAT_VERSION} | dataclasses.asdict(self)
        del content["folder"]
        Location.parse(self.folder / DESCRIPTION).write_json(content | {"checksum": _checksum(content)})

    @classmethod
    def read(cls, folder: Path) -> "Checkpoint":
        """Read the description alone. Raises CorruptCheckpoint, or another WebtextError for a newer format."""
        file = folder / DESCRIPTION
        try:
            stored = json.loads(file.read_bytes())
            checksum, version = stored.pop("checksum", None), stored["format_version"]
            if version > FORMAT_VERSION:
                check_version(version, FORMAT_VERSION, str(file))
        except FileNotFoundError as error:
            raise CorruptCheckpoint(file, "is missing") from error
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            raise CorruptCheckpoint(file, f"cannot be read ({type(error).__name__}: {error})") from error
        if checksum != _checksum(stored):
            raise CorruptCheckpoint(file, "does not match its checksum")
        try:
            files = {name: StoredFile(**entry) for name, entry in stored["files"].items()}
            if any(Path(name).name != name for name in files):
                raise CorruptCheckpoint(file, "names a file outside its folder")
            settings = Settings.from_json(stored["settings"])
            state = RunState(**{"zero_rate_step": settings.train.steps} | stored["state"])  # which it had, if not said
            inherited = TokenizerConfig(**stored["tokenizer_config"]) if stored.get("tokenizer_config") else None
            corpus = stored["corpus_id"], stored["end_of_text"]
            return cls(folder, *corpus, settings, state, stored["shapes"], files, inherited)
        except (KeyError, TypeError) as error:  # the checksum holds, so this is no damage
            raise WebtextError(f"{file} comes from a newer release ({error}). Upgrade webtext.") from error


def _checksum(content: dict[str, Any]) -> str:
    return hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()


def checkpoint_folder(run: Path, step: int) -> Path:
    return run / CHECKPOINTS / f"step-{step}"


def saved_steps(run: Path) -> list[int]:
    """List a run's checkpoints, the newest first."""
    names = (re.fullmatch(r"step-([1-9][0-9]*)", path.name) for path in (run / CHECKPOINTS).glob("step-*"))
    return sorted((int(name[1]) for name in names if name), reverse=True)


def newest_checkpoint(run: Path, say: Callable[[str], None] = lambda message: None) -> Checkpoint | None:
    """Return the newest one whose description is intact, or None if the run has none at all."""
    damage = []
    for step in saved_steps(run):
        try:
            checkpoint = Checkpoint.read(checkpoint_folder(run, step))
        except CorruptCheckpoint as error:
            damage.append(str(error))
            continue
        for message in damage:
            say(message)
        return checkpoint
    if damage:
        raise none_intact(damage)
    return None


def none_intact(damage: Iterable[str]) -> WebtextError:
    return WebtextError(
        f"{' '.join(damage)} No intact checkpoint is left. Restore one, or start anew in another folder."
    )
