"""Copies of the metrics in TensorBoard, MLflow and Weights & Biases. Each library loads only if its setting is on.

A resumed run continues the same run in the tracker. MLflow and Weights & Biases show a step twice if it was repeated
after a crash.
"""

import dataclasses
import importlib.util
import os
import re
import time
import uuid
from collections.abc import Callable, Mapping
from typing import Any, Protocol

from webtext.core.errors import WebtextError, require
from webtext.train.run_folder import RunRecord
from webtext.train.settings import Settings, TrainConfig

_PROJECT = "webtext"
_SEND_SECONDS = 30  # MLflow's client waits for its server, so rows go in batches


class Tracker(Protocol):
    def log(self, step: int, values: Mapping[str, float]) -> None: ...

    def close(self, failed: bool) -> None: ...


class _TensorBoard:
    def __init__(self, record: RunRecord, settings: Settings, step: int) -> None:
        from torch.utils.tensorboard import SummaryWriter

        self._writer = SummaryWriter(str(record.run / "tensorboard"), purge_step=step + 1 if step else 0)

    def log(self, step: int, values: Mapping[str, float]) -> None:
        for name, value in values.items():
            self._writer.add_scalar(name, value, step)

    def close(self, failed: bool) -> None:
        self._writer.close()


class _MLflow:
    def __init__(self, record: RunRecord, settings: Settings, step: int) -> None:
        os.environ.setdefault("MLFLOW_DISABLE_TELEMETRY", "true")
        import mlflow

        address = os.environ.get("MLFLOW_TRACKING_URI") or f"sqlite:///{record.run}/mlflow.db"
        self._client, self._metric = mlflow.MlflowClient(address), mlflow.entities.Metric
        name = os.environ.get("MLFLOW_EXPERIMENT_NAME") or _PROJECT
        existing = self._client.get_experiment_by_name(name)
        experiment = existing.experiment_id if existing else self._client.create_experiment(name)
        earlier = record.tracker_runs.get("mlflow") if step else None
        if earlier and self._client.search_runs([experiment], f"attributes.run_id = '{earlier}'"):
            self._id = earlier
            self._client.update_run(earlier, status="RUNNING")
        else:  # a parameter cannot be changed, so these stay those of the first call
            self._id = self._client.create_run(experiment, run_name=record.run.name).info.run_id
            parameters = [mlflow.entities.Param(key, str(value)) for key, value in _by_key(settings).items()]
            self._client.log_batch(self._id, params=parameters)
        record.tracker_runs["mlflow"] = self._id
        self._unsent: list[Any] = []
        self._next_send = 0.0

    def log(self, step: int, values: Mapping[str, float]) -> None:
        now = int(time.time() * 1000)
        self._unsent += [
            self._metric(re.sub(r"[^\w/ -]", "_", name), float(values[name]), now, step) for name in values
        ]
        if time.monotonic() >= self._next_send:
            self._send()

    def _send(self) -> None:
        self._client.log_batch(self._id, self._unsent)
        self._unsent, self._next_send = [], time.monotonic() + _SEND_SECONDS

    def close(self, failed: bool) -> None:
        self._send()
        self._client.set_terminated(self._id, "FAILED" if failed else "FINISHED")


class _WeightsAndBiases:
    def __init__(self, record: RunRecord, settings: Settings, step: int) -> None:
        os.environ.setdefault("WANDB_ERROR_REPORTING", "false")
        import wandb

        self._teardown = wandb.teardown if wandb.run is None else None  # a caller's own run needs its service process
        record.tracker_runs["wandb"] = (step and record.tracker_runs.get("wandb")) or uuid.uuid4().hex
        self._run = wandb.init(
            project=os.environ.get("WANDB_PROJECT") or _PROJECT,
            name=record.run.name,
            id=record.tracker_runs["wandb"],
            resume="allow",
            reinit="create_new",
            dir=record.run,
            config=_by_key(settings),
            settings=wandb.Settings(console="off", quiet=True),
        )
        # Its own count of steps cannot go back, as that of a resumed run does.
        self._run.define_metric("*", step_metric="step")

    def log(self, step: int, values: Mapping[str, float]) -> None:
        self._run.log({"step": step, **values})

    def close(self, failed: bool) -> None:
        self._run.finish(exit_code=int(failed))
        if self._teardown:
            self._teardown()


# By the name of its setting, which is also that of its library.
_TRACKERS: dict[str, Callable[[RunRecord, Settings, int], Tracker]] = {
    "tensorboard": _TensorBoard,
    "mlflow": _MLflow,
    "wandb": _WeightsAndBiases,
}


def require_trackers(train: TrainConfig) -> None:
    for name in _TRACKERS:
        is_missing = getattr(train, name) and importlib.util.find_spec(name) is None
        require(not is_missing, f"train.{name} needs its library. Run: pip install {name}")


class Trackers:
    """One that cannot start stops the run before its first step. One that fails later is dropped, with a note."""

    def __init__(self, record: RunRecord, settings: Settings, step: int, say: Callable[[str], None]) -> None:
        self._say, self._open = say, dict[str, Tracker]()
        for name in [name for name in _TRACKERS if getattr(settings.train, name)]:
            try:
                self._open[name] = _TRACKERS[name](record, settings, step)
            except Exception as error:  # each library has errors of its own
                self.close(failed=True)
                raise WebtextError(
                    f"Cannot start {name} ({error}). To train without it, set train.{name}=false."
                ) from error

    def log(self, step: int, values: Mapping[str, float]) -> None:
        self._each(lambda tracker: tracker.log(step, values))

    def close(self, failed: bool) -> None:
        self._each(lambda tracker: tracker.close(failed))

    def _each(self, call: Callable[[Tracker], None]) -> None:
        for name, tracker in list(self._open.items()):
            try:
                call(tracker)
            except Exception as error:
                del self._open[name]
                self._say(f"Nothing more goes to {name}, which failed: {error}. metrics.jsonl still gets every row.")


def _by_key(settings: Settings) -> dict[str, Any]:
    sections = dataclasses.asdict(settings)
    return {f"{section}.{name}": value for section, values in sections.items() for name, value in values.items()}
