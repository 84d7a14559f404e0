"""The model and the length that a budget gives: by default, by depth, and by --tokens, --epochs and --hours."""

import itertools
import json
from types import SimpleNamespace

import pytest

from tests.train.rig import assert_same_curve, learnable_tokens, logged, pretrain, write_corpus
from tests.train.test_fine_tuning import resolved
from webtext import main
from webtext.corpus.manifest import TokenizerInfo
from webtext.train import hours
from webtext.train.checkpoint.description import newest_checkpoint
from webtext.train.data.corpus import TokenizedCorpus, TokenShard
from webtext.train.data.inputs import Inputs, Part
from webtext.train.depth import vocabulary_at
from webtext.train.launch.machine import Machine
from webtext.train.length import Budget
from webtext.train.parallel.group import Group
from webtext.train.parallel.layout import Constraints
from webtext.train.plan import model_choice
from webtext.train.plan.flops import flops_per_token
from webtext.train.plan.local import describe
from webtext.train.presets import default_training, preset_model
from webtext.train.resolve import Start, resolve_settings
from webtext.train.settings import Layout, PretrainSettings, TrainConfig

LAPTOP = Machine(memory=16 << 30)


def chosen(tokens, budget, keys=None, machine=LAPTOP):
    """The settings for a corpus of so many tokens."""
    shards = [TokenShard("train", "main", None, tokens, "")]
    corpus = TokenizedCorpus("id", TokenizerInfo("test", 2048, 0), b"", shards)
    inputs = Inputs([Part("", "corpus", corpus)], None, is_fixed=False)
    given, budget = model_choice.choose_model(PretrainSettings.from_keys(keys or {}), budget, inputs, machine, print)
    return resolve_settings(given, "fp32", corpus, print, budget=budget)


@pytest.fixture
def unmeasured(monkeypatch):
    monkeypatch.setattr(model_choice, "measure", lambda settings, machine, ranks: describe(machine, ranks))


@pytest.mark.parametrize("depth", [1, 2, 3, 7, 12, 20, 128])
def test_every_depth_has_a_model_that_four_tensor_ranks_and_eight_replicas_can_train(depth):
    model = preset_model(f"llama-d{depth}")
    train = default_training(model)
    assert (model.layers, model.hidden) == (depth, 64 * depth)
    assert Constraints(model, train.batch_size, model.context).problem(Layout(tp=4, dp=8)) is None


def test_with_the_depth_the_rate_falls_and_the_batch_grows():
    runs = [resolved(10**12, Start(), {"model.name": f"llama-d{depth}"}) for depth in (2, 8, 32)]
    assert [train.learning_rate for train in runs] == pytest.approx(
        [runs[0].learning_rate / n for n in (1, 2, 4)], 0.05
    )
    for train in runs:  # a batch has about four times as many tokens as the run has steps
        assert 2 <= train.batch_size * train.sequence_length / train.steps <= 8


@pytest.mark.parametrize(
    ("depth", "found", "expected"), [(2, 50_257, 2048), (2, 4096, 4096), (8, 50_257, 8192), (9, 50_257, 50_257)]
)
def test_only_a_vocabulary_that_would_outweigh_the_model_is_replaced(depth, found, expected):
    assert vocabulary_at(depth, found) == expected


def test_the_default_spends_its_flops_unless_four_epochs_come_first(capsys):
    large, small = chosen(10**9, Budget()), chosen(50_000, Budget())
    assert (large.model.name, large.train.optimizer) == ("llama-d2", "muon")
    flops = large.train.steps * large.step_tokens * flops_per_token(large)
    assert flops == pytest.approx(model_choice.DEFAULT_FLOPS, rel=0.01)
    assert small.train.steps * small.step_tokens == pytest.approx(200_000, rel=0.01)
    assert "takes llama-d2" in (said := capsys.readouterr().out) and "give --hours" in said


@pytest.mark.parametrize(
    ("tokens", "budget", "depth"),
    [
        (10**10, Budget(10**7), 2),
        (10**10, Budget(2 * 10**9), 13),
        (10**7, Budget(2 * 10**9), 3),
        (10**8, Budget(epochs=2), 6),
    ],
)
def test_more_tokens_get_a_deeper_model_if_the_corpus_has_them(tokens, budget, depth):
    settings = chosen(tokens, budget)
    assert settings.model.layers == depth
    assert settings.train.steps * settings.step_tokens == pytest.approx(budget.tokens or 2 * tokens, rel=0.001)


def test_more_hours_get_a_deeper_model_and_so_does_a_corpus_that_would_wear_out(unmeasured):
    brief, long, worn = (chosen(size, Budget(hours=time)) for size, time in [(10**10, 0.05), (10**10, 48), (10**6, 1)])
    assert brief.model.layers == 2 and long.model.layers > 4 and long.train.hours == 48
    assert worn.model.layers > chosen(10**10, Budget(hours=1)).model.layers
    assert 3 * 10**6 < worn.train.steps * worn.step_tokens < 5.5 * 10**6
    assert chosen(10**10, Budget(hours=48), machine=Machine(memory=100 << 20)).model.layers < long.model.layers


@pytest.mark.parametrize(
    ("keys", "name"),
    [
        ({"model.layers": 2}, "tiny"),
        ({"model.family": "llama"}, "llama-tiny"),
        ({"model.dropout": 0.1}, "llama-d2"),
        ({"parallel.pp": 4}, "llama-d4"),
    ],
)
def test_a_shape_of_ones_own_starts_from_a_preset_and_a_layout_gets_the_layers_that_it_needs(keys, name):
    assert chosen(10**6, Budget(), keys).model.name == name


@pytest.mark.parametrize("keys", [{"model.name": "llama-d4"}, {"model.name": "gpt2", "train.batch_tokens": 16_384}])
def test_a_longer_context_does_not_inflate_a_batch_in_tokens(keys):
    short, long = (resolved(10**9, Start(), keys | {"model.context": context}) for context in (256, 1024))
    assert short.batch_size == 4 * long.batch_size == 64


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--model llama-d0", "from 1 to 128"),
        ("--model llama-d", "Did you mean"),
        ("--hours 0", "--hours must be finite and more than 0"),
        ("--hours 1 --dry-run", "--dry-run takes none"),
        ("--set train.hours=1", "Unknown setting"),
        ("--set train.batch_tokens=8", "less than a sequence of 16"),
        ("--set train.batch_tokens=64 --set train.batch_size=4", "only one of"),
    ],
)
def test_a_wrong_budget_is_refused(corpus, run, capsys, flags, message):
    assert pretrain(corpus, run, *flags.split()) == 2
    assert message in capsys.readouterr().err and not run.exists()


@pytest.mark.parametrize(("keeps_warmup", "warmup"), [(False, 48), (True, 70)])
def test_the_steps_fill_the_time_that_the_trial_leaves(monkeypatch, keeps_warmup, warmup):
    clock = SimpleNamespace(now=0.0, time=lambda: clock.now)
    costs = itertools.chain([30, 20], itertools.repeat(1))
    monkeypatch.setattr(hours, "time", clock)

    def step(vote):
        clock.now += next(costs)
        return vote()

    def evaluate():
        clock.now += 10

    train = TrainConfig(validate_every=100, warmup_steps=70)
    train = hours.until(hours.Deadline(630, keeps_warmup), train, step, evaluate, Group())
    assert clock.now + train.steps + 10 * (train.steps // 100 + 1) == pytest.approx(630, abs=10)
    assert train.warmup_steps == warmup


@pytest.mark.parametrize("layout", [[], pytest.param(["--pp=2", "--dp=2"], marks=pytest.mark.slow)])
def test_a_run_by_hours_is_that_of_its_steps_and_is_never_timed_again(corpus, run, unbroken, monkeypatch, layout):
    assert pretrain(corpus, run.with_name("late"), "--hours=1e-9", *layout) == 0
    assert [step for step, _ in logged(run.with_name("late"))] == [1]

    monkeypatch.setattr(hours, "_LONGEST_TRIAL", 0)
    monkeypatch.setattr(hours, "steps_within", lambda *_: 20)
    assert pretrain(corpus, run, "--hours=2", "--stop-after=7", train__steps=None) == 0
    monkeypatch.setattr(hours, "steps_within", None)
    assert pretrain(corpus, run, "--hours=2", *layout, train__steps=None) == 0
    assert_same_curve(run, unbroken)
    for flag, expected in [("--hours=2.2", (22, 2.2)), ("--steps=23", (23, 0))]:
        assert pretrain(corpus, run, flag, train__steps=None) == 0
        train = newest_checkpoint(run).settings.train
        assert (train.steps, train.hours) == expected
    assert pretrain(corpus, run, "--hours=3", train__steps=None) == 2


@pytest.mark.slow
def test_the_planners_model_is_recorded_and_resumes_on_a_slower_machine(tmp_path, run, monkeypatch):
    corpus = write_corpus(tmp_path / "corpus", [learnable_tokens(5000, 1)])
    call = ["pretrain", f"--data={corpus}", f"--out={run}", "--hours=0.01"]
    assert main([*call, "--stop-after=1"]) == 0
    first = newest_checkpoint(run).settings
    monkeypatch.setattr(model_choice, "measure", None)
    monkeypatch.setattr(hours, "steps_within", None)
    assert main([*call, "--stop-after=2"]) == 0
    assert newest_checkpoint(run).settings == first and (first.model.name, first.train.hours) == ("llama-d2", 0.01)


def test_a_plans_command_keeps_the_batch_that_its_tokens_gave(capsys):
    assert main(["plan", "--model=llama-d12", "--tokens=100B", "--json"]) == 0
    plan = json.loads(capsys.readouterr().out)
    assert plan["batch_size"] == 1024 and "train.batch_size=1024" in plan["command"]
