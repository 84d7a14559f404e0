"""metrics.jsonl, and the measures of speed and memory that go into it."""

import json
import math
import sys
from pathlib import Path
from typing import Any

import torch

from webtext.core.machine import peak_resident_bytes
from webtext.core.storage import Location
from webtext.train.plan.flops import flops_per_token
from webtext.train.plan.gpus import recognise
from webtext.train.settings import ModelConfig, Settings
from webtext.train.trackers import Trackers

METRICS = "metrics.jsonl"


class MetricsLog:
    """Appends rows. Those past the step that a run resumes from are dropped first, so each step appears once."""

    def __init__(self, run: Path, step: int, trackers: Trackers) -> None:
        path = run / METRICS
        drop_rows_after(step, path)
        self._file, self._trackers = path.open("a"), trackers

    def write(self, step: int, values: dict[str, float]) -> None:
        finite = {name: value for name, value in values.items() if math.isfinite(value)}
        # JSON has no infinity, so the gradient norm of a step that fp16 skipped is null.
        print(json.dumps({"step": step} | dict.fromkeys(values) | finite), file=self._file, flush=True)
        self._trackers.log(step, finite)

    def close(self) -> None:
        self._file.close()


def drop_rows_after(step: int, path: Path) -> None:
    if path.exists():
        lines = path.read_bytes().splitlines(keepends=True)
        kept = [line for line in lines if step and _is_kept(line, step)]
        if kept != lines:
            Location.parse(path).write_bytes(b"".join(kept))


def _is_kept(line: bytes, last_step: int) -> bool:
    try:
        row: Any = json.loads(line)
        return line.endswith(b"\n") and row["step"] <= last_step
    except (ValueError, KeyError, TypeError):  # cut short by a crash
        return False


def throughput(settings: Settings, device: torch.device, seconds: float) -> dict[str, float]:
    samples = settings.train.batch_size / seconds
    tokens = samples * settings.train.sequence_length
    tflops = tokens * flops_per_token(settings) / settings.parallel.ranks / 1e12
    measures = {"tokens_per_second": tokens, "samples_per_second": samples, "tflops_per_device": tflops}
    has_peak = device.type == "cuda" and settings.train.precision in ("bf16", "fp16")
    if has_peak and (gpu := recognise(torch.cuda.get_device_name(device))):
        measures["mfu"] = tflops / gpu.tflops
    return measures


def peak_memory_bytes(device: torch.device) -> int:
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device)
    return peak_resident_bytes()


def loss_text(loss: float, model: ModelConfig) -> str:
    return f"loss {loss:.4f}" + ("" if model.labels else f", perplexity {perplexity(loss):,.1f}")


def perplexity(loss: float) -> float:
    return math.exp(loss) if loss < math.log(sys.float_info.max) else math.inf
