"""Run the GPU tests and benchmarks in under 9 minutes, with no network, and write one report.

    python -m benchmarks.gpu_check [--out out/gpu-check.md]

A part that runs out of time is stopped, and counts as failed. Time that a part leaves goes to the next.

It needs a GPU of 80 GB, and fails if `gpt2` is under 40% MFU, or `llama-1b` under 45%. On a CPU, the tests cover the
precisions, compilation and all parallelism over gloo, the choices for made-up devices, and the devices of a step's
tensors. They cannot cover NCCL, flash attention through SDPA and `varlen_attn`, CUDA graphs, Triton's kernels, TF32,
pinned batches, or the seeding of CUDA's dropout.
"""

import argparse
import contextlib
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import psutil

ROOT = Path(__file__).parents[1]
OFFLINE = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "ORT_DISABLE_TELEMETRY": "1"}
DEVICES = """
import torch
assert torch.cuda.is_available(), "torch finds no GPU that it can use"
print("torch", torch.__version__, "with CUDA", torch.version.cuda, "and cuDNN", torch.backends.cudnn.version())
for index in range(torch.cuda.device_count()):
    print(torch.cuda.get_device_properties(index))
"""
SPEED = "-m benchmarks.train_speed --alone --steps 6"
TESTS = "tests/train/test_gpu.py tests/train/using/test_on_gpus.py"


class Part(NamedTuple):
    name: str
    arguments: list[str]  # of Python
    seconds: float


PARTS = [
    Part("Devices", ["-c", DEVICES], 45),
    Part("Attention", ["-m", "benchmarks.train_attention", "--length=16384"], 25),
    Part("gpt2 at 40% MFU", f"{SPEED} --model gpt2 --batch 256 --micro-batch 32 --least-mfu 0.40".split(), 90),
    Part("llama-1b at 45% MFU", f"{SPEED} --model llama-1b --batch 32 --micro-batch 2 --least-mfu 0.45".split(), 115),
    Part("Tests", f"-m pytest -v --tb=short {TESTS}".split(), 250),
]


class Result(NamedTuple):
    part: Part
    outcome: str
    seconds: float
    output: str


def run(part, deadline):
    started = time.monotonic()
    with tempfile.TemporaryFile("w+", errors="replace") as log:
        command = [sys.executable, "-u", *part.arguments]
        process = subprocess.Popen(command, cwd=ROOT, env=os.environ | OFFLINE, stdout=log, stderr=log)
        try:
            outcome = "failed" if process.wait(deadline - started) else "passed"
        except subprocess.TimeoutExpired:
            outcome = "out of time"
            for member in [*psutil.Process(process.pid).children(recursive=True), process]:
                with contextlib.suppress(psutil.NoSuchProcess):
                    member.kill()
            process.wait()
        log.seek(0)
        return Result(part, outcome, time.monotonic() - started, log.read())


def report(results):
    lines = ["# GPU check", "", "| Part | Outcome | Seconds |", "|---|---|--:|"]
    lines += [f"| {each.part.name} | {each.outcome} | {each.seconds:.0f} |" for each in results]
    for each in results:
        lines += ["", f"## {each.part.name}", "", "```", each.output.rstrip(), "```"]
    return "\n".join(lines) + "\n"


def check(parts, out):
    """Return whether all passed. The first must, for the others to run."""
    out.parent.mkdir(parents=True, exist_ok=True)
    results, deadline = [], time.monotonic()
    for part in parts:
        deadline += part.seconds
        results.append(run(part, deadline))
        print(f"{part.name}: {results[-1].outcome}", flush=True)
        out.write_text(report(results))
        if results[0].outcome != "passed":
            break
    print(f"The report is in {out}.")
    return all(each.outcome == "passed" for each in results)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--out", type=Path, default=Path("out/gpu-check.md"))
    sys.exit(not check(PARTS, parser.parse_args().out))


if __name__ == "__main__":
    main()
