"""Hold the planner against the trainer: `real` for small runs on this machine, `dry` for dry runs of giant layouts.

    python -m benchmarks.train_plan_check real|dry

A real run takes the command that `webtext plan --gpu local` prints, and its median step in metrics.jsonl. Its memory
is the peak of torch's own allocator, over building the trainer and taking a step.

`real` needs an idle machine.
"""

import functools
import json
import shlex
import statistics
import sys
import tempfile
import time
from pathlib import Path

from tests.train.processes import output_and_peak
from tests.train.rig import allocated_peak, learnable_tokens, write_corpus
from webtext.train.launch.machine import Machine
from webtext.train.launch.ranks import run_on_ranks
from webtext.train.settings import Settings

STEPS = 8
WIDE = "--set model.hidden=256 --set model.context=256"
# name: vocabulary, flags
REAL = {
    "`tiny`": (50_257, ""),
    "6 layers of 384, dropout, full recomputation": (
        257,
        "--set model.layers=6 --set model.hidden=384 --set model.heads=6 --set model.dropout=0.1 "
        "--set train.recompute=full --set train.micro_batch_size=4",
    ),
    "4 layers of 256, `--tp 2`": (8192, f"{WIDE} --gpus 2 --tp 2"),
    "the same, `--pp 2`": (8192, f"{WIDE} --gpus 2 --pp 2"),
    "the same, `--dp 2 --zero 2`": (8192, f"{WIDE} --gpus 2 --dp 2 --zero 2"),
}
MT_NLG = "--model mt-nlg-530b --tp 8 --pp 35 --dp 16 --rank"
DRY = [
    "--model megatron-8.3b --tp 8 --dp 64",
    "--model gpt-10b --tp 8 --dp 4",
    "--model gpt2-xl --dp 128 --zero 2",
    *(f"{MT_NLG} {stage * 128}" for stage in (0, 17, 34)),
]


def webtext(*arguments):
    """Return the command's output, seconds and peak resident bytes."""
    started = time.perf_counter()
    output, peak = output_and_peak(*arguments)
    return output, time.perf_counter() - started, peak


def real_row(name, folder):
    (vocab, flags), run = REAL[name], folder / "run"
    corpus = write_corpus(folder / "corpus", [learnable_tokens(100_000, 0, vocab)], vocab=vocab)
    call = ["plan", "--gpu=local", "--json", f"--data={corpus}", f"--set=train.steps={STEPS}", *flags.split()]
    plan = json.loads(webtext(*call)[0])
    webtext(*(run if word == "RUN" else word for word in shlex.split(plan["command"])[1:]))

    settings = Settings.from_json(json.loads((run / "run.json").read_text())["settings"])
    rows = [json.loads(line) for line in (run / "metrics.jsonl").read_text().splitlines()]
    seconds = statistics.median(settings.step_tokens / row["tokens_per_second"] for row in rows[2:])
    peak = run_on_ranks(functools.partial(allocated_peak, settings), settings.parallel, Machine.detect())
    pairs = ((plan["memory_bytes"]["total"] / 1e6, peak / 1e6), (plan["step_seconds"], seconds))
    return [name, *(f"{ours:.3g} | {true:.3g} | {ours / true - 1:+z.1%}" for ours, true in pairs)]


def dry_row(flags):
    output, seconds, resident = webtext("pretrain", "--dry-run", "--json", *flags.split())
    report, cells = json.loads(output), []
    state = ("weights", "gradients", "optimizer")
    for section, kinds in (("memory_bytes", state), ("memory_bytes", ["total"]), ("traffic_bytes", None)):
        true, ours = (
            sum(side[section][kind] for kind in kinds or side[section]) for side in (report, report["planner"])
        )
        cells.append(f"{true / 1e9:.2f} ({ours / true - 1:+z.2%})")
    return [f"`{flags}`", *cells, f"{resident / 1e6:.0f}", f"{seconds:.0f}"]


def main():
    if sys.argv[1:] == ["dry"]:
        print("| Flags | Model state, GB | Peak, GB | Sent, GB | Own MB | Seconds |")
        for flags in DRY:
            print("|", " | ".join(dry_row(flags)), "|", flush=True)
    elif sys.argv[1:] == ["real"]:
        print("| Run | Planned MB | Measured MB | Error | Planned s | Measured s | Error |")
        for name in REAL:
            with tempfile.TemporaryDirectory() as folder:
                print("|", " | ".join(real_row(name, Path(folder))), "|", flush=True)
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    main()
