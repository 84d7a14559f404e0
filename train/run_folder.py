"""RUN: whether it is ours to write in, its lock, and run.json."""

import contextlib
import dataclasses
from collections.abc import Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from webtext.core.errors import require
from webtext.core.folders import file_lock, read_marker, require_empty
from webtext.core.storage import Location
from webtext.train.checkpoint.description import DESCRIPTION, FORMAT_VERSION, checkpoint_folder, saved_steps
from webtext.train.checkpoint.retention import delete_drafts, try_renaming
from webtext.train.model.families import count_parameters
from webtext.train.settings import Settings
from webtext.train.state import RunState

RUN_FILE = "run.json"
LOCK = ".lock"
_MADE_BY = "webtext pretrain"


def run_path(out: str) -> Path:
    """Accept a folder that is missing, empty or an earlier run's."""
    require(bool(out) and "://" not in out, f"--out {out!r} must be a folder on a file system that all ranks share.")
    run = Path(out).expanduser().absolute()
    if not (_stored(run) or any((checkpoint_folder(run, step) / DESCRIPTION).exists() for step in saved_steps(run))):
        require_empty(Location.parse(run), but=[LOCK])
    return run


@contextlib.contextmanager
def claim(run: Path) -> Iterator[None]:
    """Hold the folder against other runs, and find out now whether it can take a checkpoint."""
    with file_lock(Location.parse(run / LOCK)):
        delete_drafts(run)
        try_renaming(run)
        yield


@dataclass
class RunRecord:
    """run.json: the latest call that trained, and what the run keeps from call to call."""

    run: Path
    resumed_at: list[int] = field(default_factory=list)  # steps
    tracker_runs: dict[str, str] = field(default_factory=dict)  # the run's id in MLflow and in Weights & Biases

    @classmethod
    def read(cls, run: Path) -> "RunRecord":
        stored = _stored(run) or {}
        return cls(run, list(stored.get("resumed_at", [])), dict(stored.get("tracker_runs", {})))

    def begin_at(self, step: int) -> None:
        """Later entries belong to steps that were lost."""
        self.resumed_at = [earlier for earlier in self.resumed_at if earlier < step]
        if step > 0:
            self.resumed_at.append(step)

    def write(self, settings: Settings, corpus_id: str, state: RunState) -> None:
        header = {"format_version": FORMAT_VERSION, "made_by": _MADE_BY, "corpus_id": corpus_id}
        work = {
            "parameters": count_parameters(settings.model),
            "step": state.step,
            "tokens": state.tokens,
            "flops": state.flops,
        }
        calls = {"resumed_at": self.resumed_at, "tracker_runs": self.tracker_runs}
        Location.parse(self.run / RUN_FILE).write_json(
            header | work | calls | {"settings": dataclasses.asdict(settings)}
        )


def _stored(run: Path) -> dict[str, Any] | None:
    return read_marker(Location.parse(run / RUN_FILE), FORMAT_VERSION, made_by=_MADE_BY)
