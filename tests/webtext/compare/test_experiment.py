"""`webtext compare --train`, as a user calls it."""

import json
import random
import shutil
import signal

import psutil
import pytest
import torch

import webtext
from tests.support.runs import IN_PROCESS, UNFILTERED, dataset, documents, ledger
from tests.support.texts import WORDS, prose, prose_in, write_jsonl, write_texts
from tests.train.rig import logged
from tests.webtext.compare.calls import QUICK, SMALL, compare
from webtext.compare import workers
from webtext.compare.design import design
from webtext.compare.request import Request
from webtext.train.launch.machine import Machine
from webtext.train.step import Trainer


@pytest.fixture(scope="module")
def fresh(tmp_path_factory):
    file = tmp_path_factory.mktemp("outside") / "fresh.txt"
    file.write_text("\n\n".join(prose(1000 + n, 30) for n in range(4)))
    return file


@pytest.fixture
def batches(monkeypatch):
    """The batch of every step that is taken in this process."""
    real, taken = Trainer.step, []

    def step(trainer, batch, *rest):
        taken.append(batch)
        return real(trainer, batch, *rest)

    monkeypatch.setattr(Trainer, "step", step)
    return taken


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        ("--seeds 0", "without --train"),
        ("--set train.steps=4", "without --train"),
        ("--dry-run", "without --train"),
        ("--train --seeds 1", "2 or more"),
        ("--train --text missing.txt", "missing.txt"),
        ("--train --task missing.jsonl", "missing.jsonl"),
        ("--train --model tinny", "Did you mean tiny?"),
        ("--train --out s3://bucket/runs", "on this machine"),
        ("--train --sizes 1M,2M", "three sizes"),
        ("--train --sizes 1M,2M,4M --vary model.layers=1,2", "--sizes sets model.layers"),
        ("--train --vary train.lr=1,2", "Did you mean train.learning_rate?"),
        ("--train --vary train.learning_rate=0.1", "two values or more"),
        ("--train --vary train.learning_rate=1,1.0", "same value twice"),
        ("--train --vary train.learning_rate=1,,2", "lacks a value"),
        ("--train --vary train.learning_rate=1,-1", "at least 0"),
        ("--train --vary train.optimizer=muon,sgd", "must be one of"),
        ("--train --vary train.seed=1,2", "--seeds"),
        ("--train --vary train.save_every=1,2", "would not change the model"),
        ("--train --vary filter.min_tokens=1,2", "make two corpora"),
        ("--train --vary train.steps=1,2 --tokens 1M", "only one of"),
        ("--train --tokenizer own --vocab-size 300", "only one of"),
    ],
)
def test_a_wrong_call_is_refused_before_anything_is_written(pair, capsys, tmp_path, monkeypatch, flags, message):
    monkeypatch.chdir(tmp_path)
    assert message in compare(capsys, *pair, *flags.split(), status=2)
    assert not list(tmp_path.iterdir())


def test_text_that_either_model_may_have_seen_is_not_scored(pair, capsys, tmp_path):
    a, b = ({row["id"]: row["text"] for row in documents(out)} for out in pair)
    trained = [[row["id"] for row in ledger(out) if row["outcome"] == "train"] for out in pair]
    in_a = [a[name] for name in trained[0] if name not in b and len(a[name]) < 300][:2]
    in_b = [b[name] for name in trained[1] if name not in a][:1]
    seen = [f"So it goes: {'  '.join(text.upper().split()[3:16])}, they say." for text in in_a + in_b]
    fresh = [prose(1000 + n, 30) for n in range(4)]
    (tmp_path / "mixed.txt").write_text("\n\n".join([*seen, *fresh, "Too short to check."]))
    (tmp_path / "seen.txt").write_text("\n\n".join(seen))
    (tmp_path / "fresh.txt").write_text("\n\n".join(fresh))
    flags = [*pair, *QUICK, "--out", tmp_path / "runs"]
    assert "2 overlap with A, 1 with B" in compare(capsys, *flags, "--text", tmp_path / "seen.txt", status=1)

    questions = [{"context": text, "choices": ["no", "river"], "label": 1} for text in (seen[0], *fresh)]
    flags += ["--task", write_jsonl(tmp_path / "task.jsonl", questions)]
    texts = [f"--text={tmp_path / name}.txt" for name in ("mixed", "seen", "fresh")]
    mixed, seen, only_fresh, task = compare(capsys, *flags, *texts, "--json")["training"]["texts"]
    assert mixed["left_out"] == {"in_a": 2, "in_b": 1, "too_short": 1}
    assert (mixed["scores"], mixed["bytes"]) == (only_fresh["scores"], len("".join(fresh)))
    assert (seen["passages"], seen["scores"]["A"], seen["verdicts"]) == (0, [], [])
    assert (task["kind"], task["passages"], task["left_out"]["in_a"]) == ("task", 4, 1)
    assert "0 passages" in compare(capsys, *flags, *texts)


@pytest.mark.slow
def test_a_rerun_carries_on_and_gives_the_same_scores(pair, capsys, tmp_path, monkeypatch):
    flags = [*pair, *QUICK, "--set=train.save_every=2", "--workers=1", "--json", "--out"]
    unbroken = compare(capsys, *flags, tmp_path / "unbroken")
    assert [text["name"] for text in unbroken["training"]["texts"]] == ["A's validation split", "B's validation split"]
    real, taken = Trainer.step, []

    def step(*arguments):
        taken.append(1)
        if len(taken) == 10:
            raise KeyboardInterrupt
        return real(*arguments)

    monkeypatch.setattr(Trainer, "step", step)
    compare(capsys, *flags, tmp_path / "broken", status=1)
    assert compare(capsys, *flags, tmp_path / "broken") == unbroken
    assert len(taken) == 10 + 4 + 6 + 6
    assert not list((tmp_path / "broken/samples").iterdir())
    runs = list((tmp_path / "broken").glob("*-seed-*"))
    assert [len(logged(run)) for run in runs] == [6] * 4
    for run in runs:
        shutil.rmtree(run)
    assert compare(capsys, *flags, tmp_path / "broken") == unbroken
    assert len(taken) == 26
    assert compare(capsys, *flags, tmp_path / "broken", "--set=train.learning_rate=0.01") != unbroken


def test_arms_share_their_batches_and_the_scores_are_those_of_their_checkpoints(pair, fresh, capsys, tmp_path, batches):
    task = write_jsonl(tmp_path / "task.jsonl", [{"context": prose(7000, 20), "choices": ["a", "river"], "label": 1}])
    flags = [pair[0], *QUICK, "--text", fresh, "--task", task, "--out", tmp_path, "--json"]
    found = compare(capsys, *flags, "--vary=train.learning_rate=0,0.02", "--vary=model.qk_norm=true,false")
    assert found == json.loads((tmp_path / "comparison.json").read_text())
    training, (text, answers) = found["training"], found["training"]["texts"]
    assert [(arm["name"], *arm["varied"].values()) for arm in training["arms"]] == [
        ("A1", 0, True), ("A2", 0, False), ("A3", 0.02, True), ("A4", 0.02, False),
    ]  # fmt: skip
    by_run = torch.stack(batches).unflatten(0, (2, 4, 6))  # seed, arm, step
    assert (by_run == by_run[:, :1]).all()
    assert not torch.equal(*by_run)
    assert (len(text["verdicts"]), set(text["ranking"][:2]), answers["bytes"]) == (6, {"A3", "A4"}, len(" river"))

    passages, direct = fresh.read_text().split("\n\n"), []
    for run in tmp_path.glob("*-seed-1"):
        scores = webtext.load_model(run).score(passages)
        direct.append(
            sum(one.bits_per_byte * len(own) for one, own in zip(scores, passages, strict=True)) / text["bytes"]
        )
    assert sorted(direct) == pytest.approx(sorted(scores[1] for scores in text["scores"].values()), rel=1e-5)


@pytest.mark.slow
def test_more_seeds_and_a_like_corpus_reuse_the_runs_and_an_unlike_one_does_not(pair, fresh, capsys, tmp_path, batches):
    flags = [*QUICK, "--text", fresh, "--out", tmp_path / "runs", "--json"]
    two = compare(capsys, *pair, *flags)["training"]["texts"][0]["scores"]
    for name, texts in (("like", map(prose, range(40))), ("unlike", (prose_in("es", n, 9) for n in range(40)))):
        assert dataset(tmp_path / name, write_texts(tmp_path / f"{name}.jsonl", texts), *UNFILTERED) == 0
    batches.clear()
    three = compare(capsys, *pair[::-1], tmp_path / "like", *flags, "--seeds=3")["training"]["texts"][0]["scores"]
    assert (three["A"][:2], three["B"][:2], len(batches)) == (two["B"], two["A"], 6 * (1 + 1 + 3))
    planned = compare(capsys, *pair, tmp_path / "unlike", *flags, "--dry-run")["training"]
    assert (planned["left"]["runs"], planned["left"]["tokens"], len(batches)) == (6, 6 * 6 * 4 * 32, 6 * 5)


def test_a_selection_without_tokens_trains_as_its_text_does(pair, fresh, capsys, tmp_path):
    bare = ["--set=output.format=jsonl", "--set=output.tokens=false", "--where=token_count > 0", *IN_PROCESS]
    assert webtext.main(["select", str(pair[0]), "--out", str(tmp_path / "bare"), *bare]) == 0
    flags = [pair[0], tmp_path / "bare", *QUICK, "--text", fresh, "--out", tmp_path / "runs"]
    found = compare(capsys, *flags, "--json")
    assert found["differences"][0]["settings"]["select.where"] == {"a": [], "b": ["token_count > 0"]}
    [text] = found["training"]["texts"]
    assert (text["scores"]["A"], len(set(text["scores"]["A"]))) == (text["scores"]["B"], 2)
    assert "tokenizers" not in " ".join(found["training"]["warnings"])
    assert "bare has no tokens" in compare(capsys, *flags, "--tokenizer=own", status=1)


def test_what_would_spoil_a_verdict_is_told_before_the_training(pair, fresh, capsys, tmp_path):
    def planned(*flags):
        return compare(
            capsys, *pair, "--train", *SMALL, "--text", fresh, "--out", tmp_path, "--dry-run", "--json", *flags
        )["training"]

    own = planned("--tokenizer=own", "--tokens=30k", "--seeds=3")
    tokens = [webtext.Corpus(corpus).counts["tokens"]["train"] for corpus in pair]
    assert [arm["vocab_size"] for arm in own["arms"]] == [257, 300]
    assert [arm["epochs"] for arm in own["arms"]] == pytest.approx([own["tokens"] / count for count in tokens])
    assert tokens[0] > own["tokens"] > tokens[1]
    assert [warning.split(":")[0] for warning in own["warnings"] if "repeats" in warning] == ["B repeats its data"]
    assert any("share documents" in warning for warning in own["warnings"])
    unequal = " ".join(planned("--steps=2", "--seeds=2", "--vary=train.batch_size=2,4")["warnings"])
    assert "different numbers of tokens" in unequal
    assert "--tokenizer own" in unequal
    assert not list(tmp_path.glob("*-seed-*"))


@pytest.mark.slow
def test_the_weights_of_a_blend_can_be_varied(fresh, capsys, tmp_path, batches):
    lower, upper = (
        write_texts(tmp_path / f"{case.__name__}.jsonl", [case(prose(n + 50 * (case is str.upper))) for n in range(30)])
        for case in (str.lower, str.upper)
    )
    assert (
        dataset(tmp_path / "corpus", f"lower={lower}", f"upper={upper}", *UNFILTERED, "--set=split.validation=0.3") == 0
    )
    flags = ["--set=data.weights.lower=1", "--vary=data.weights.upper=0,3", "--set=train.validate_every=6"]
    compare(
        capsys, tmp_path / "corpus", *QUICK, *flags, "--tokenizer=bytes", "--text", fresh, "--out", tmp_path / "runs"
    )
    rows = torch.cat(batches).unflatten(0, (2, 2, -1))  # seed, arm, sequence
    assert ((rows >= ord("A")) & (rows <= ord("Z"))).any(3).double().mean(2).tolist() == [[0, 0.75]] * 2
    assert all("validation_loss/lower" in webtext.Run(run).metrics[-1] for run in (tmp_path / "runs").glob("*-seed-*"))


@pytest.mark.slow
def test_a_ladder_gives_laws_that_the_planner_takes(pair, fresh, capsys, tmp_path):
    flags = [pair[0], *QUICK, "--text", fresh, "--out", tmp_path, "--vocab-size=300", "--vary=train.beta1=0.5,0.9"]
    assert "same model" in compare(capsys, *flags, "--sizes=30k,31k,90k", status=2)
    flags += ["--sizes=12k,30k,90k", "--workers=1"]
    assert "A1 and A2: " in compare(capsys, *flags)
    stored = json.loads((file := tmp_path / "comparison.json").read_text())
    ladder = stored["training"]["ladder"]
    assert [(size["layers"], size["hidden"]) for size in ladder["sizes"]] == [(1, 16), (1, 32), (2, 48)]
    assert [point["tokens"] // 128 for point in ladder["laws"][1]["points"]] == [3, 6, 16, 6, 3]
    assert ladder["sizes"][-1]["texts"][0]["scores"] == stored["training"]["texts"][0]["scores"]

    def plan(*flags, status=0):
        assert webtext.main(["plan", "--model=gpt2", "--tokens=1B", *map(str, flags)]) == status
        printed = capsys.readouterr()
        return json.loads(printed.out) if "--json" in flags else printed.out + printed.err

    fit = {"floor": 1, "size_term": 8, "token_term": 16, "exponent": 0.25}  # best at 2 ** 4 tokens per parameter
    ladder["laws"][1] |= {"fit": fit, "without_each_seed": [fit] * 2}
    file.write_text(json.dumps(stored))
    found = plan("--law", tmp_path, "--arm=A2", "--json")
    assert found["law"]["bits_per_byte"] == pytest.approx(
        1 + 8 / found["parameters"] ** 0.25 + 16 / found["tokens"] ** 0.25
    )
    assert found["compute_optimal_estimate"]["tokens_for_this_model"] == pytest.approx(16 * found["parameters"])
    assert "arm A1" in plan("--law", file)
    assert "It has A1, A2" in plan("--law", tmp_path, "--arm=B", status=2)
    fit["exponent"] = "steep"
    for content, message, status in (
        (stored, "is damaged", 1),
        (stored | {"format_version": 2}, "Upgrade webtext", 1),
        (stored | {"training": {"ladder": None}}, "with --sizes", 2),
    ):
        file.write_text(json.dumps(content))
        assert message in plan("--law", tmp_path, "--arm=A2", status=status)


@pytest.mark.parametrize(
    ("proxy", "settings", "expected"),
    [("gpu", {}, ["4", "5", "6", "7"]), ("gpu", {"parallel.tp": 2}, ["4,5", "6,7"]), ("node", {}, ["4,5,6,7"])],
)
def test_runs_share_the_gpus(pair, fresh, tmp_path, monkeypatch, proxy, settings, expected):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "4,5,6,7")
    machine, short = Machine(80 * 10**9, 4, "bf16"), {"model.context": 16}  # for so small a corpus
    request = Request(out=tmp_path, text=[str(fresh)], proxy=proxy, settings=settings | short)
    runs = design({"A": webtext.Corpus(pair[0])}, request, machine).runs
    assert [slot["CUDA_VISIBLE_DEVICES"] for slot in workers.slots(runs, machine, None)] == expected
    assert runs[0].settings.parallel.ranks == 4 // len(expected)


def sentences(seed, words=200):
    """Each word has only three that can follow it, so there is order to learn."""
    generator, place = random.Random(seed), seed
    return " ".join(WORDS[place := (7 * place + generator.randrange(3)) % len(WORDS)] for _ in range(words))


@pytest.mark.slow
def test_shuffled_words_are_found_and_halves_are_alike(capsys, tmp_path):
    texts = [sentences(n) for n in range(320)]
    shuffled = [" ".join(random.Random(n).sample(text.split(), 200)) for n, text in enumerate(texts)]
    corpora = {"half": texts[:160], "other": texts[160:], "some": shuffled[:80] + texts[80:160]}
    for name, own in corpora.items():
        assert dataset(tmp_path / name, write_texts(tmp_path / f"{name}.jsonl", own), *UNFILTERED) == 0
    (outside := tmp_path / "outside.txt").write_text("\n\n".join(sentences(1000 + n, 30) for n in range(20)))
    flags = ["--train", "--steps=30", "--seeds=4", "--vocab-size=800", *SMALL, "--text", outside, "--workers=1"]
    found = compare(capsys, *(tmp_path / name for name in corpora), *flags, "--out", tmp_path / "runs", "--json")
    assert [one["better"] for one in found["training"]["texts"][0]["verdicts"]] == [None, "A", "B"]


@pytest.mark.parametrize(("victim", "message"), [("command", "Stopped. Run"), ("worker", "was killed by SIGKILL")])
def test_no_worker_outlives_a_signal(pair, fresh, capsys, tmp_path, monkeypatch, victim, message):
    others, started, real = psutil.Process().children(), [], workers.wait

    def wait(pipes):
        if not started:
            started.extend(child for child in psutil.Process().children() if child not in others)
            signal.raise_signal(signal.SIGTERM) if victim == "command" else started[0].kill()
        return real(pipes)

    monkeypatch.setattr(workers, "wait", wait)
    flags = [*QUICK, "--tokenizer=bytes", "--text", fresh, "--out", tmp_path, "--workers=2"]
    assert message in compare(capsys, *pair, *flags, status=1)
    assert [one.is_running() for one in started] == [False, False]


@pytest.mark.slow
def test_workers_give_the_scores_of_one_process(pair, fresh, capsys, tmp_path, batches):
    flags = [*pair, *QUICK, "--tokenizer=bytes", "--text", fresh, "--json", "--out"]
    [together] = compare(capsys, *flags, tmp_path, "--workers=2")["training"]["texts"]
    assert not batches
    [alone] = compare(capsys, *flags, tmp_path / "alone", "--workers=1")["training"]["texts"]
    for arm in "AB":
        assert together["scores"][arm] == pytest.approx(alone["scores"][arm], rel=1e-5)
