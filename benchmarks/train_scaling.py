"""Measure how much of a second rank's worth each layout delivers, with one thread on each rank.

Efficiency is tokens per second over (ranks x those of one rank), on the same batch. The layouts take turns, so that a
noisy machine slows all of them alike.

--dp does badly because four fifths of this model are its embedding. That gradient is complete last, so the replicas
have to wait while they exchange it.
"""

import argparse
import functools
import os
import statistics
import time

import torch

from webtext.train.launch.local import run_local
from webtext.train.launch.machine import Machine
from webtext.train.model.randomness import InitialWeights
from webtext.train.settings import Layout, ModelConfig, Settings, TrainConfig
from webtext.train.step import Trainer

MODEL = ModelConfig("small", layers=4, hidden=256, heads=4, context=256)
LAYOUTS = {
    "one rank": Layout(),
    "--dp 2": Layout(dp=2),
    "--dp 2 --zero 2": Layout(dp=2, zero=2),
    "--tp 2": Layout(tp=2),
}


def step_seconds(settings, steps, mesh):
    trainer = Trainer(settings, mesh)
    trainer.optimizer.load({"weights": InitialWeights(trainer.placements, 0)})
    batch = torch.randint(
        MODEL.vocab_size, (settings.train.batch_size, MODEL.context + 1), generator=torch.manual_seed(0)
    )
    seconds = []
    for _ in range(steps + 1):
        started = time.perf_counter()
        trainer.step(batch.chunk(mesh.data.size)[mesh.data.rank].to(mesh.device))
        seconds.append(time.perf_counter() - started)
    return seconds[1:]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--batch", type=int, default=4)
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    os.environ["OMP_NUM_THREADS"] = "1"

    seconds = {name: [] for name in LAYOUTS}
    for _ in range(args.rounds):
        for name, layout in LAYOUTS.items():
            size = args.batch // layout.dp
            train = TrainConfig(batch_size=args.batch, micro_batch_size=size, sequence_length=MODEL.context)
            work = functools.partial(step_seconds, Settings(MODEL, train, layout), 4)
            seconds[name] += run_local(work, layout, Machine.detect())[0]

    speeds = {name: args.batch * MODEL.context / statistics.median(times) for name, times in seconds.items()}
    print(f"{'layout':18}{'tokens/s':>10}{'efficiency':>12}")
    for name, speed in speeds.items():
        print(f"{name:18}{speed:10,.0f}{speed / (LAYOUTS[name].ranks * speeds['one rank']):12.0%}")


if __name__ == "__main__":
    main()
