"""Fit the planner's shares of the peak speeds to published runs, and print its errors on those and on other runs.

    python benchmarks/train_plan_fit.py [published-runs.csv]

All three shares are fitted to Megatron-LM's runs on A100s, and then that of matrix products to some runs on H100s.
The results belong in train/plan/gpus.py and gpus.toml. It fails if the planner is 20% off on any H100 run.

Megatron-LM's runs are planned with its unfused attention. Their paper does not say how many stages each pipeline rank
had, so we assume two.
"""

import csv
import dataclasses
import math
import os
import sys
import tomllib
from pathlib import Path

from scipy.optimize import least_squares

from webtext.train.plan.estimate import Estimate
from webtext.train.plan.gpus import SPREAD, named_gpu
from webtext.train.plan.search import Search
from webtext.train.settings import Layout, ModelConfig, Settings, TrainConfig

# Five runs cannot pin three constants down, so each is also drawn towards what good kernels reach. These are the
# deviations that count as equally surprising, as shares: of a constant from the prior, and of a run from the model.
PRIOR, PRIOR_SPREAD, RUN_SPREAD = 0.8, 0.15, 0.02
SHARES = ("matmul_share", "memory_share", "link_share")


def predict(row, shares):
    """Return the planner's TFLOP/s for a row of Megatron-LM's. They used neither ZeRO nor sequence parallelism."""
    number = {key: int(value) for key, value in row.items() if value.isdigit()}
    shape = {key: number[key] for key in ("layers", "hidden", "heads", "context")}
    model = ModelConfig(**shape, vocab_size=number["vocabulary"], dropout=0.1)
    train = TrainConfig(
        batch_size=number["batch"],
        micro_batch_size=number["micro_batch"],
        sequence_length=model.context,
        precision="fp16",
        recompute=row["recompute"],
    )
    pinned = frozenset({"tp", "pp", "micro_batch_size", "recompute", "zero", "sequence"})
    gpu = dataclasses.replace(named_gpu(row["gpu"]), **dict(zip(SHARES, shares, strict=True)), fuses_attention=False)
    search = Search(Settings(model, train, Layout(number["tp"], number["pp"])), pinned, gpu)
    return search.plans(number["gpus"])[0].tflops_per_gpu


def error(row, shares):
    return predict(row, shares) / float(row["tflops_per_gpu"]) - 1


def fit(rows):
    def residuals(values):
        runs = [math.log1p(error(row, values)) / RUN_SPREAD for row in rows]
        return runs + [math.log(value / PRIOR) / PRIOR_SPREAD for value in values]

    return least_squares(residuals, [PRIOR] * 3, bounds=(0.05, 1)).x


def report_megatron(rows):
    in_code = [getattr(named_gpu("a100-80gb"), name) for name in SHARES]
    for title, shares in (("Fitted now:", fit(rows)), ("In the code:", in_code)):
        print(title, ", ".join(f"{name} {value:.3f}" for name, value in zip(SHARES, shares, strict=True)))
    print("\n| Parameters | GPUs | Published TFLOP/s | Predicted | Error | Left out |\n" + "|---" * 6 + "|")
    for row in rows:
        without = fit([other for other in rows if other is not row])
        cells = [f"{row['billion_parameters']}B", row["gpus"], row["tflops_per_gpu"], f"{predict(row, in_code):.1f}"]
        print("|", " | ".join([*cells, *(f"{error(row, shares):+.1%}" for shares in (in_code, without))]), "|")


def speed_ratio(run, **shares):
    """Return the planned speed of a run in published_runs.toml over its published one."""
    train = TrainConfig(**run["train"], sequence_length=run["model"]["context"], precision="bf16")
    settings = Settings(ModelConfig(**run["model"]), train, Layout(**run["parallel"]))
    plan = Estimate(settings, dataclasses.replace(named_gpu(run["gpu"]), **run.get("hardware", {}), **shares))
    return plan.tokens_per_second / plan.gpus / run["tokens_per_second_per_gpu"]


def report_fused(runs):
    """Return the largest error on H100s."""
    fitted = [run for run in runs if run["is_fitted"]]
    (share,) = least_squares(lambda x: [math.log(speed_ratio(run, matmul_share=x[0])) for run in fitted], [PRIOR]).x
    print(f"\nmatmul_share of an H100: {share:.3f} fitted now, {named_gpu('h100').matmul_share:.3f} in the code")
    print("\n| Run | GPUs | Fitted | Published tokens/s per GPU | Predicted | Error |\n" + "|---" * 6 + "|")
    ratios = [speed_ratio(run) for run in runs]
    for run, ratio in zip(runs, ratios, strict=True):
        gpus, speed = f"{Layout(**run['parallel']).ranks} x {run['gpu']}", run["tokens_per_second_per_gpu"]
        role = "yes" if run["is_fitted"] else "no"
        print(f"| {run['name']} | {gpus} | {role} | {speed:,} | {speed * ratio:,.0f} | {ratio - 1:+.0%} |")
    print(f"\nSPREAD: ({1 / max(ratios):.2f}, {1 / min(ratios):.2f}) now, {SPREAD} in the code")
    return max(abs(ratio - 1) for run, ratio in zip(runs, ratios, strict=True) if run["gpu"] == "h100")


def main():
    default = Path(os.environ.get("WEBTEXT_TEST_DATA", "../shared/data")) / "published-runs.csv"
    with open(sys.argv[1] if len(sys.argv) > 1 else default, newline="") as file:
        report_megatron(list(csv.DictReader(file)))
    runs = tomllib.loads(Path(__file__).with_name("published_runs.toml").read_text())["run"]
    sys.exit(report_fused(runs) > 0.2)


if __name__ == "__main__":
    main()
