"""The planner's memory and traffic, against dry runs and against real ranks."""

import contextlib
import json
import math
from collections import Counter
from unittest import mock

import pytest

from tests.train.processes import output_and_peak
from tests.train.rig import MODERN, allocated_peak, on_ranks, pretrain, small
from webtext import main
from webtext.train.memory import rank_memory
from webtext.train.parallel.schedule import passes_in_flight, timetable
from webtext.train.plan import meta
from webtext.train.plan.dry_run import dry_run, observe
from webtext.train.plan.rank_report import rank_object
from webtext.train.settings import Layout

STATE = ("weights", "gradients", "optimizer")
LARGE = {"layers": 4, "hidden": 1280, "heads": 10, "context": 1024, "vocab_size": 50_257, "dropout": 0.1}
GROUPED = {"family": "llama", "heads": 8, "kv_heads": 2, "qk_norm": True, "tied_output": False, "dropout": 0}
WIDE = {"layers": 4, "hidden": 96, "heads": 3, "context": 64}


def large(model=None, recompute="none", train=None, **layout):
    train = {"batch_size": 64, "micro_batch_size": 8, "sequence_length": 1024, "precision": "bf16"} | (train or {})
    return small(LARGE | (model or {}), train | {"recompute": recompute}, bucket_bytes=32 << 20, **layout)


def assert_as_planned(report, peak_tolerance=0.1):
    planned = report["planner"]
    assert planned["parameters"] == report["parameters"]
    assert planned["traffic_bytes"] == pytest.approx(report["traffic_bytes"], rel=0.02)
    for kind, tolerance in (dict.fromkeys(STATE, 0.02) | {"total": peak_tolerance}).items():
        assert planned["memory_bytes"][kind] == pytest.approx(report["memory_bytes"][kind], rel=tolerance)


@pytest.mark.parametrize(
    ("settings", "rank"),
    [
        (large(tp=4, dp=4, recompute="full"), 3),
        (large({"dropout": 0}, tp=2, dp=4, zero=1, recompute="full"), 0),
        (large({"dropout": 0}, tp=2, dp=4, zero=2, sequence=True, recompute="full"), 0),
        (large(tp=2, pp=2, dp=2, interleave=2, zero=1, recompute="selective"), 0),
        (large(tp=2, pp=2, dp=2, interleave=2, sequence=True), 7),
        (large(pp=3, dp=2, zero=2), 2),
        (large(dp=4, zero=3, recompute="full"), 0),
        (large(GROUPED | {"layers": 6}, train=MODERN, tp=2, pp=2, dp=2, zero=3), 0),
        (large({"experts": 4, "layers": 2}, tp=2, dp=4, ep=2, zero=1, recompute="full"), 5),
        (large(GROUPED, train=MODERN, tp=2, dp=4, zero=1), 0),
        (large(GROUPED, train={"optimizer": "muon", "micro_batch_size": 1, "batch_size": 4}, dp=4), 1),
        (large(GROUPED, tp=4, pp=2, sequence=True, recompute="selective"), 7),
        (large(GROUPED | {"tied_output": True, "experts": 4, "layers": 2}, dp=4, ep=2, zero=2, recompute="full"), 1),
    ],
)
def test_a_dry_run_holds_and_sends_what_the_planner_says(settings, rank):
    report = rank_object(settings, rank, dry_run(settings, rank))
    assert sum(report["traffic_bytes"].values()) > 1e8
    assert_as_planned(report)


@pytest.mark.slow
def test_a_dry_run_makes_the_collectives_of_real_ranks():
    settings = small(
        {"layers": 4, "dropout": 0.1}, {"micro_batch_size": 6, "recompute": "full"}, tp=2, pp=2, interleave=2
    )
    for rank, real in list(enumerate(on_ranks(observe, settings)))[::3]:
        assert dry_run(settings, rank)._replace(peak=0) == real._replace(peak=0) and len(real.collectives) > 4


def test_remembering_shapes_changes_nothing():
    settings = large({"layers": 2}, tp=2, dp=4, zero=2, recompute="selective")
    with mock.patch.object(meta, "_maker", lambda *_: None):
        expected = dry_run(settings, 1)
    assert dry_run(settings, 1) == expected


@pytest.mark.slow
@pytest.mark.parametrize(
    ("model", "recompute", "layout"),
    [
        ({}, "none", {}),
        ({"dropout": 0.1}, "full", {"tp": 2}),
        ({"dropout": 0.1}, "none", {"pp": 2}),
        ({"vocab_size": 4096}, "none", {"dp": 2, "zero": 2}),
        ({"layers": 8}, "full", {"dp": 2, "zero": 3}),
        (GROUPED, "none", {}),
        (GROUPED, "selective", {"tp": 2}),
    ],
)
def test_the_planned_memory_is_what_real_ranks_allocate(model, recompute, layout):
    train = {"batch_size": 8, "micro_batch_size": 4, "sequence_length": 64, "recompute": recompute}
    settings = small(WIDE | model, train, **layout)
    planned, peak = rank_memory(settings, on_gpu=False).total, math.inf
    # The profiler misses it when one of gloo's threads frees a tensor. That only adds, so the lowest peak counts.
    for _ in range(6):
        peak = min(peak, on_ranks(allocated_peak, settings)[0])
        if 0.85 * peak <= planned:
            break
    assert planned == pytest.approx(peak, rel=0.15)


@pytest.mark.parametrize(
    ("pp", "interleave", "count"), [(2, 1, 1), (4, 1, 2), (5, 1, 11), (2, 2, 2), (3, 3, 9), (4, 2, 16)]
)
def test_each_pass_runs_once_one_tick_after_its_input_and_the_bubble_is_as_planned(pp, interleave, count):
    layout, ticks, ends, free = Layout(pp=pp, interleave=interleave), {}, {}, Counter()
    for rank in range(pp):
        held = [0]
        for tick, passes in enumerate(timetable(layout, rank, count)):
            for step in passes:
                ticks[step.forward, step.chunk * pp + rank, step.micro_batch] = tick
                held.append(held[-1] + (1 if step.forward else -1))
        assert len(held) == 1 + 2 * count * interleave and max(held) == passes_in_flight(layout, rank, count)
    for forward, stage, index in sorted(ticks, key=lambda key: (ticks[key], not key[0])):
        source = (forward, stage + (-1 if forward else 1), index)
        with contextlib.suppress(KeyError):
            assert ticks[source] == ticks[forward, stage, index] - 1
        # Play it through, with a backward pass twice as long as a forward one.
        start = max(free[stage % pp], ends.get(source, 0), 0 if forward else ends[True, stage, index])
        ends[forward, stage, index] = free[stage % pp] = start + (1 if forward else 2)
    assert len(ends) == 2 * count * layout.stages and max(ends.values()) == 3 * (count * interleave + pp - 1)


def test_the_command_reports_a_rank_and_writes_nothing(corpus, run, capsys):
    assert pretrain(corpus, run, "--dry-run", "--pp=3", "--dp=2", "--rank=5") == 0
    text = capsys.readouterr().out
    assert "rank 5 of 6, which is pipeline rank 2" in text and "all-reduce" in text and "13,440" in text
    assert not run.exists()


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--dry-run --tp 2 --rank 2", "--rank must be from 0 to 1"),
        ("--dry-run --tp 5", "The nearest layouts that work: --tp 4"),
        ("--data a --out b --rank 1", "go with --dry-run"),
        ("--data a", "needs --out RUN"),
    ],
)
def test_a_wrong_call_is_refused(capsys, flags, message):
    assert main(["pretrain", *flags.split()]) == 2
    assert message in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags",
    [
        "--model megatron-8.3b --tp 8 --dp 64",
        "--model gpt2-xl --dp 128 --zero 2",
        "--model llama-70b --tp 8 --pp 4 --dp 32 --zero 1 --set train.recompute=full",
        *(f"--model mt-nlg-530b --tp 8 --pp 35 --dp 16 --rank {stage * 128}" for stage in (0, 34)),
    ],
)
def test_giant_layouts_are_built_in_little_memory(flags):
    report, peak = output_and_peak("pretrain", "--dry-run", "--json", *flags.split())
    assert 50e6 < peak < 2e9
    assert_as_planned(json.loads(report))
