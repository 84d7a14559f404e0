"""No worker may open more files than about the square root of all."""

import itertools
import random
import statistics
from collections import Counter, defaultdict

import numpy as np
import pyarrow as pa
import pytest

from benchmarks.planners import simulate
from tests.support.runs import command, dataset, documents, ledger, verify
from tests.support.texts import prose, write_lines, write_texts
from webtext.corpus.ledger import EARLIER
from webtext.curate.records import EXACT_COPY, NEAR_COPY, hash_key
from webtext.pipelines.engine import exchange
from webtext.pipelines.engine.blobs import Blobs
from webtext.pipelines.engine.schemas import RECORDS
from webtext.pipelines.engine.stage import merging
from webtext.pipelines.engine.step import StepRunner
from webtext.pipelines.engine.tables import sort_keys
from webtext.pipelines.stages.relink import RelinkDuplicates

VERDICT = ("rule", "detail", "duplicate_of", "similarity", "kept_id")


@pytest.fixture
def opened(monkeypatch):
    names, open_blob = set(), Blobs.open
    monkeypatch.setattr(Blobs, "open", lambda store, name, schema: names.add(name) or open_blob(store, name, schema))
    return names


def record(name, reason=None, rule=None, names=None):
    verdict = {"rule": rule, "detail": rule, "duplicate_of": names, "kept_id": names}
    return {"id": name, "key": hash_key(name), "reason": reason, "similarity": hash_key(name)[0] / 256} | verdict


def relink(state, records, opened, rows_per_file):
    """Return the records by their id, and the most files that a unit of each step opened."""
    table = pa.Table.from_pylist(records, RECORDS).sort_by("key")
    parts = (table.slice(start, rows_per_file) for start in range(0, len(table), rows_per_file))
    state.set_table("records", [state.space.store.write(part, sort_keys(part["key"])) for part in parts])
    most = Counter()
    for step in itertools.chain(*((merging(each.exchanges), each) for each in RelinkDuplicates().steps())):
        *bundles, started = (runner := StepRunner("ledger", step)).plan(state)
        finished = []
        for bundle in bundles:
            opened.clear()
            finished.append(runner.run(bundle))
            most[step.name] = max(most[step.name], len(opened))
        state = runner.collect(started, finished).state
    rows = state.space.store.read(state.files("records"), RECORDS).select(list(records[0])).to_pylist()
    return {row["id"]: row for row in rows}, most


def followed(row, by_id):
    for hop in range(101):
        match = by_id.get(row["duplicate_of"])
        if row["reason"] != "duplicate" or row["rule"] == EARLIER or not (match and match["reason"]):
            break
        is_exact, is_match_exact = (each["detail"] == EXACT_COPY for each in (row, match))
        if match["reason"] != "duplicate" or hop == 100 or not (is_exact or is_match_exact):
            return row | {"reason": "copy_of_dropped", "kept_id": None}
        row = row | {name: match[name] for name in (VERDICT if is_exact else ("duplicate_of", "kept_id"))}
    return row


def test_duplicates_follow_chains_of_any_length_and_circles(state, opened, monkeypatch):
    monkeypatch.setattr(exchange, "ROWS_PER_UNIT", 60)
    chance = random.Random(0)
    records = [record("kept"), record("cut", "low_quality"), record("nameless", "duplicate", EXACT_COPY)]
    records += [record(name, "duplicate", EXACT_COPY, other) for name, other in (("a", "b"), ("b", "a"))]
    records += [record(f"c{n}", "duplicate", EXACT_COPY, f"c{n - 1}" if n else "kept") for n in range(12)]
    records.append(record("after nameless", "duplicate", EXACT_COPY, "nameless"))
    for number in range(200):
        rule = chance.choice([EXACT_COPY, EXACT_COPY, EXACT_COPY, NEAR_COPY, EARLIER])
        records.append(record(str(number), "duplicate", rule, chance.choice([*records[:2], *records[5:]])["id"]))
    by_id = {row["id"]: row for row in records}
    relinked, _ = relink(state, records, opened, rows_per_file=60)
    assert relinked == {name: followed(row, by_id) for name, row in by_id.items()}
    assert (relinked["c11"]["kept_id"], relinked["a"]["reason"]) == ("kept", "copy_of_dropped")


def test_no_unit_of_relinking_opens_all_drops(state, opened, monkeypatch):
    monkeypatch.setattr(exchange, "ROWS_PER_UNIT", 40)
    monkeypatch.setattr(exchange, "_FAN_IN", 4)
    monkeypatch.setattr(exchange, "_MERGE_BYTES", 5000)
    records = [record(f"kept {n}") for n in range(800)]
    records += [record(f"match {n}", "duplicate", NEAR_COPY, f"kept {n}") for n in range(800)]
    records += [record(f"copy {n}", "duplicate", EXACT_COPY, f"match {n}") for n in range(800)]
    relinked, most = relink(state, records, opened, rows_per_file=40)
    assert all(relinked[f"copy {n}"]["kept_id"] == f"kept {n}" for n in range(800))
    assert 0 < most["follow links 1"] <= max(most.values()) < 35 < len(records) // 40


@pytest.mark.slow
def test_no_unit_of_select_or_remove_opens_a_whole_table(opened, tmp_path, monkeypatch):
    """Two corpora have the same records, nearly all texts have lost a paragraph, and each has a duplicate."""
    texts = [f"{prose(n, 60)}\n{prose(1000 + n % 3, 40)}" for n in range(200)]
    shards = "--set=output.shard_bytes=3000"
    monkeypatch.setattr(exchange, "ROWS_PER_UNIT", 20)
    corpora = [tmp_path / "a", tmp_path / "b"]
    assert dataset(corpora[0], write_texts(tmp_path / "texts", texts * 2), "--set=dedup.paragraphs=true", shards) == 0
    assert dataset(corpora[1], tmp_path / "texts", shards) == 0
    scorer = write_lines(tmp_path / "size.py", ["def size(document):", "    return len(document.text)"])
    options = f"--set=score.size.model={scorer}:size", "--where=size % 10 > 0", shards
    listed = write_lines(tmp_path / "list", [row["id"] for row in documents(corpora[0])[::4]])

    def revise(out):
        assert command("select", *corpora, *options, "--out", out) == 0
        assert command("remove", out, "--list", listed) == 0
        assert verify(out)
        return ledger(out), documents(out)

    counts, run_unit = defaultdict(list), StepRunner._run_unit

    def counting(runner, *arguments):
        opened.clear()
        result = run_unit(runner, *arguments)
        counts[runner._step.name].append(len(opened))
        return result

    with monkeypatch.context() as patch:
        patch.setattr(exchange, "ROWS_PER_UNIT", 100_000)
        rows, kept = revise(tmp_path / "few units")
    assert all(row["size"] == len(row["text"]) for row in kept)
    assert {"duplicate", "low_quality", "removed"} <= {row["reason"] for row in rows}

    monkeypatch.setattr(exchange, "_FAN_IN", 2)
    monkeypatch.setattr(exchange, "_MERGE_BYTES", 5000)
    monkeypatch.setattr("webtext.pipelines.revise.SMALL_RECORDS", 0)
    monkeypatch.setattr("webtext.pipelines.stages.added_scores._TEXTS_PER_UNIT", 5)
    monkeypatch.setattr(StepRunner, "_run_unit", counting)
    assert revise(tmp_path / "many units") == (rows, kept)
    medians = {step: statistics.median(files) for step, files in counts.items()}  # a worker loads the list only once
    steps = "texts", "sign", "follow new ids", "take fingerprints", "find copies", "mark"
    assert not {step: medians[step] for step in steps if medians[step] > 10}


def test_a_pick_opens_no_file_that_lies_between_its_keys(state, opened):
    store, rows = state.space.store, pa.table({"value": [0, 1]})
    files = [store.write(rows, np.array([10 * n, 10 * n + 5])) for n in range(1, 9)]
    assert store.pick(files, rows.schema, np.array([15, 27, 80]))["value"].to_pylist() == [1, 0]
    assert opened == {files[0].name, files[-1].name}


def test_files_of_a_narrow_range_are_not_merged_by_one_unit(state, monkeypatch):
    monkeypatch.setattr(exchange, "_FAN_IN", 3)
    monkeypatch.setattr(exchange, "_MERGE_BYTES", 1600)  # 100 rows
    store, keys = state.space.store, [np.arange(first, 1000, 10) for first in range(9)]
    state.set_table("rows", [store.write(pa.table({"value": each}), each) for each in keys])
    sizes = [unit.arguments[1].count(store) for unit in exchange.merge_units(state, ["rows"])]
    assert sum(sizes) == 900
    assert max(sizes) < 110


@pytest.mark.slow
@pytest.mark.parametrize(
    ("run", "steps"),
    [
        ("all", {"against: add cuts", "ledger: follow links 3", "index: deliver index cuts", "paragraphs: apply"}),
        ("select", {"corpora: deliver ledger cuts", "corpora: follow new ids", "dedup: sign again"}),
    ],
)
def test_the_planners_give_a_unit_no_more_files_than_the_square_root_allows(monkeypatch, run, steps):
    monkeypatch.setattr(exchange, "_FAN_IN", 4)  # so that a small corpus is merged as a large one is
    small, large = (simulate(documents, run) for documents in (1_000_000, 16_000_000))
    assert steps < {*large.most_files}
    assert not {step: files for step, files in large.most_files.items() if files > 7 * small.most_files.get(step, 4)}
    assert large.picked_files < 7 * small.picked_files
