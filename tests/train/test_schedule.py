"""The warm-up, stable, decay schedule, budgets of tokens, and cooldowns that branch off a run."""

import json
import shutil

import pytest

from tests.train.rig import assert_same_curve, logged, pretrain, small
from webtext import main
from webtext.train.checkpoint.description import _checksum, saved_steps
from webtext.train.optim.schedule import learning_rate

MODERN = {"model__name": "llama-tiny", "train__batch_size": 8, "train__warmup_steps": 2, "train__decay_share": 0.25}


@pytest.mark.parametrize(
    ("decay_share", "expected"),
    [(0.2, [0.1, 1, 1, 1, 0.55, 0.1]), (0, [0.1, 1, 1, 1, 1, 1]), (0.95, [0.1, 1, 0.55, 0.3, 0.2, 0.1])],
)
def test_the_rate_warms_up_holds_and_falls_in_a_line(decay_share, expected):
    train = {"steps": 100, "warmup_steps": 10, "learning_rate": 1.0, "schedule": "wsd", "decay_share": decay_share}
    rates = [learning_rate(small(train=train).train, step) for step in (1, 10, 55, 80, 90, 100)]
    assert rates == pytest.approx(expected)


@pytest.mark.parametrize("schedule", ["wsd", "cosine"])
@pytest.mark.parametrize("steps", [1, 2, 10, 1000])
def test_no_step_has_a_rate_of_zero(schedule, steps):
    own = {"steps": steps, "warmup_steps": 0, "schedule": schedule, "final_rate_share": 0, "decay_share": 0.6}
    rates = [learning_rate(small(train=own).train, step) for step in range(1, steps + 1)]
    assert rates == sorted(rates, reverse=True) and rates[-1] > 0


def test_a_budget_of_tokens_holds_across_a_change_of_the_batch(corpus, run):
    assert pretrain(corpus, run, "--tokens=1k", "--stop-after=2") == 0
    assert json.loads((run / "run.json").read_text())["settings"]["train"]["steps"] == 8
    for _ in range(2):  # the second call has nothing left to do
        assert pretrain(corpus, run, "--tokens=1k", train__batch_size=16) == 0
        assert logged(run, "tokens") == [(1, 128), (2, 256), (3, 512), (4, 768), (5, 1024)]


def test_a_budget_of_epochs_holds_across_a_change_of_the_batch(corpus, run):
    assert pretrain(corpus, run, "--epochs=0.25", "--stop-after=2") == 0  # of 312 sequences
    assert json.loads((run / "run.json").read_text())["settings"]["train"]["steps"] == 10
    for _ in range(2):
        assert pretrain(corpus, run, "--epochs=0.25", train__batch_size=32) == 0
        assert [round(epoch * 312) for _, epoch in logged(run, "epoch")] == [8, 16, 48, 80]


@pytest.fixture(scope="module")
def cooled(corpus, on_cpus, tmp_path_factory):
    run = tmp_path_factory.mktemp("cooled")
    assert pretrain(corpus, run, train__save_every=1, train__keep_checkpoints=2, **MODERN) == 0
    return run


def test_a_finished_run_keeps_the_checkpoint_before_its_decay_and_is_branched_there(corpus, cooled, run, capsys):
    assert saved_steps(cooled) == [20, 19, 15]
    assert pretrain(corpus, run, f"--branch-from={cooled}", "--steps=17", **MODERN) == 0
    assert "at the full rate, step-15" in capsys.readouterr().err
    assert dict(logged(run, "lr")) == pytest.approx({16: 0.005, 17: 0.0025})


def test_a_branch_from_the_end_of_a_decay_is_refused(corpus, cooled, run, tmp_path, capsys):
    call = ["pretrain", f"--data={corpus}", f"--out={run}"]
    assert main([*call, f"--branch-from={cooled}/checkpoints/step-20"]) == 2
    assert f"Branch from {cooled}/checkpoints/step-15" in capsys.readouterr().err
    shutil.copytree(cooled, tmp_path / "pruned", ignore=shutil.ignore_patterns("step-15"))
    assert main([*call, f"--branch-from={tmp_path}/pruned"]) == 2
    assert "more --steps" in capsys.readouterr().err and not run.exists()


def test_a_run_of_an_earlier_release_keeps_its_last_rate_of_zero(corpus, cooled, run):
    shutil.copytree(cooled, run, ignore=shutil.ignore_patterns("step-20"))
    stored = json.loads((file := run / "checkpoints/step-19/checkpoint.json").read_text())
    del stored["checksum"], stored["state"]["zero_rate_step"]
    file.write_text(json.dumps(stored | {"checksum": _checksum(stored)}))
    assert pretrain(corpus, run, **MODERN) == 0
    assert logged(run, "lr") == [*logged(cooled, "lr")[:-1], (20, 0)]


@pytest.fixture(scope="module")
def trunk(corpus, on_cpus, tmp_path_factory):
    run = tmp_path_factory.mktemp("trunk")
    assert pretrain(corpus, run, "--steps=1000", "--stop-after=20", **MODERN) == 0
    return run


def test_a_branch_is_the_end_of_the_run_that_would_have_cooled_down_there(corpus, trunk, run, tmp_path):
    before = {path: path.read_bytes() for path in trunk.rglob("*") if path.is_file()}
    assert pretrain(corpus, tmp_path / "short", **MODERN) == 0
    call = ["pretrain", f"--data={corpus}", f"--out={run}", f"--branch-from={trunk}/checkpoints/step-15"]
    assert main([*call, "--dp=2", "--zero=1", "--stop-after=17"]) == main(call) == 0
    for key in ("loss", "lr", "tokens", "epoch"):
        assert dict(logged(run, key)) == pytest.approx(dict(logged(tmp_path / "short", key)[15:]), abs=1e-5)
    assert logged(run, "lr")[-2:] == [(19, pytest.approx(0.002)), (20, pytest.approx(0.001))]
    assert before == {path: path.read_bytes() for path in trunk.rglob("*") if path.is_file()}


def test_a_branch_of_a_cosine_falls_from_where_that_stood_and_has_a_best_of_its_own(corpus, unbroken, run, capsys):
    assert pretrain(corpus, run, f"--branch-from={unbroken}/checkpoints/step-10", "--tokens=1792") == 0
    first = dict(logged(unbroken, "lr"))[10]
    assert dict(logged(run, "lr")) == pytest.approx({10 + n: first + (0.001 - first) * n / 4 for n in range(1, 5)})
    assert f"Best checkpoint: {run}/checkpoints/step-14" in capsys.readouterr().out


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        ("--branch-from={trunk} --steps=20", "has none to take"),
        ("--branch-from={trunk} --stop-after=20", "beyond step 20"),
        ("--branch-from={trunk} --out={trunk}", "an --out of its own"),
        ("--branch-from={trunk} --init-from={trunk}", "only one of"),
        ("--branch-from={trunk} --set=train.optimizer=adamw", "no state for that one"),
        ("--branch-from={corpus}", "neither a checkpoint nor a run"),
        ("--tokens=1M --steps=5", "not allowed with"),
        ("--epochs=1 --steps=5", "not allowed with"),
        ("--epochs=0", "more than 0"),
        ("--epochs=nan", "more than 0"),
    ],
)
def test_a_wrong_call_is_refused(corpus, trunk, run, capsys, flags, cause):
    given = flags.format(trunk=trunk, corpus=corpus).split()
    assert main(["pretrain", f"--data={corpus}", f"--out={run}", *given]) == 2
    assert cause in capsys.readouterr().err
    assert not run.exists()


@pytest.mark.parametrize(
    "layouts",
    [
        pytest.param(["--tp=2", "--dp=2 --zero=2", "--pp=2"], id="two-ranks"),
        pytest.param(["--tp=2 --pp=2 --dp=2 --zero=1", "--tp=3"], id="eight-ranks", marks=pytest.mark.slow),
    ],
)
def test_muon_resumes_on_any_other_layout(corpus, run, tmp_path, layouts):
    settings = MODERN | {"model__kv_heads": 1, "train__steps": 12, "train__validate_every": 6}
    assert pretrain(corpus, tmp_path / "whole", **settings) == 0
    for index, flags in enumerate(layouts, 1):
        assert pretrain(corpus, run, *flags.split(), "--stop-after", 12 * index // len(layouts), **settings) == 0
    assert_same_curve(run, tmp_path / "whole")
