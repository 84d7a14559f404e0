"""Mixtures, added scores, `show` and `publish`, on two small corpora."""

import itertools
import json
import random
import shutil
from collections import Counter

import pyarrow as pa
import pytest

import webtext
from tests.support.runs import UNFILTERED, command, dataset, documents, files_with, ledger, manifest, verify
from tests.support.texts import prose, write_jsonl, write_lines
from webtext.corpus.repeats import repeat_id
from webtext.curate import mixture
from webtext.curate.condition import numbers_of, order_keys
from webtext.curate.report.funnel import selection_table

HOSTILE = "\x1b[2J\x9b\u202e\x07"
SHORT = "The heron keeps a ledger of pike"
SCORER = "def size(document):\n    return len(document.text)\n"
BUDGETS = {"news": 12_600, "web": 29_400}  # the second is more than it has
MIXTURE = "--tokens=42k", "--weights=news=3,web=7", "--order-by=size DESC, text", "--copies=least(copies, 2)"


def original(row):
    return row["id"].partition("-repeat")[0]


@pytest.fixture(scope="module")
def top(tmp_path_factory):
    top = tmp_path_factory.mktemp("mixing")
    news = [
        {"url": f"http://www.news{n % 3}.example/{n}", "text": prose(n, 60 + 3 * n), "date": str(2001 + n % 4)}
        for n in range(40)
    ]
    news += [{"url": f"http://mirror.example/{n}", "text": news[36 + n % 4]["text"]} for n in range(12)]
    news += [{"url": "http://dropped.example/", "text": f"{SHORT}. Ask jo@example.com."}]
    web = [{"url": f"http://web.example/{n}", "text": f"{prose(100 + n, 100 + n)} {HOSTILE}"} for n in range(16)]
    flags = *UNFILTERED, "--set=filter.min_tokens=99", "--set=split.validation=0.3", "--set=repair.enabled=false"
    flags += "--set=mask.emails=true", "--set=card.license=MIT"
    assert dataset(top / "a", write_jsonl(top / "a.jsonl", news), *flags) == 0
    assert dataset(top / "b", write_jsonl(top / "b.jsonl", web), *flags, "--set=output.format=jsonl") == 0
    (top / "scorer.py").write_text(SCORER)
    return top


@pytest.fixture(scope="module")
def mixed(top):
    settings = f"--set=score.size.model={top}/scorer.py:size", "--set=output.shard_bytes=20000"
    assert command("select", f"news={top / 'a'}", f"web={top / 'b'}", *MIXTURE, *settings, "--out", top / "mixed") == 0
    return top / "mixed"


def test_documents_have_their_domain_and_copies(top):
    found = {row["url"].rpartition("/")[2]: (row["domain"], row["copies"]) for row in documents(top / "a")}
    assert found == {str(n): (f"news{n % 3}.example", 4 if n >= 36 else 1) for n in range(40)}


def test_a_mixture_hits_its_budgets_best_first(top, mixed):
    train = documents(mixed, "train")
    for source, budget in BUDGETS.items():
        lengths = [row["token_count"] + 1 for row in train if row["source"] == source]
        assert budget - max(lengths) < sum(lengths) <= budget
    best_first = sorted(documents(top / "a", "train"), key=lambda row: (-len(row["text"]), row["text"]))
    wanted = [row["id"] for row in best_first for _ in range(min(row["copies"], 2))]
    taken = [original(row) for row in train if row["source"] == "news"]
    assert Counter(taken) == Counter(wanted[: len(taken)]) and max(Counter(taken).values()) == 2
    assert {row["copies"] for row in train if taken.count(original(row)) == 2} == {4}
    times = Counter(original(row) for row in train if row["source"] == "web")
    assert len(times) == manifest(top / "b")["counts"]["outcomes"]["train"]
    assert 1 < min(times.values()) == max(times.values()) - 1
    assert sum(a["text"] == b["text"] for a, b in itertools.pairwise(train)) < len(train) / 4


def test_a_mixture_accounts_for_everything_and_repeats_nothing_in_validation(top, mixed):
    assert verify(mixed)
    before, after = ledger(top / "a") + ledger(top / "b"), ledger(mixed)
    assert [row["id"] for row in after if row["id"] == original(row)] == [row["id"] for row in before]
    held_out = [row["text"] for row in documents(mixed, "validation")]
    assert len(set(held_out)) == len(held_out) and not set(held_out) & {r["text"] for r in documents(mixed, "train")}
    last = min(row["size"] for row in documents(mixed, "train") if row["source"] == "news")
    assert {row["text"] for row in documents(top / "a", "validation") if len(row["text"]) > last} <= set(held_out)
    counts, cut = manifest(mixed)["counts"], sum(row["rule"] == "select.tokens" for row in after)
    repeats = len(after) - len(before)
    assert counts["selection"] == {"documents": 56, "dropped": {"select.tokens": cut}, "repeats": repeats}
    assert counts["repeats"] == repeats and counts["read"] == len(after) and not counts["skipped"]
    assert f"select.tokens -{cut} {56 - cut} repeats +{repeats}" in " ".join(selection_table(counts).split())


def test_remove_takes_out_every_repeat(mixed, tmp_path):
    folder = shutil.copytree(mixed, tmp_path / "mixed")
    repeat = next(row for row in documents(folder) if row["source"] == "web" and row["id"] != original(row))
    assert command("remove", folder, "--list", write_lines(tmp_path / "list", [repeat["id"]])) == 0
    assert documents(folder) == [row for row in documents(mixed) if row["text"] != repeat["text"]]
    assert not files_with(folder, repeat["text"][:80]) and verify(folder)


def test_a_score_can_be_added_to_a_mixture_under_a_column_s_name(top, mixed, tmp_path):
    score = f"--set=score.domain.model={top}/scorer.py:size"
    assert command("select", mixed, score, "--where=domain > 0", "--out", out := tmp_path / "scored") == 0
    assert documents(out) == [row | {"domain": len(row["text"])} for row in documents(mixed)]
    assert ledger(out) == ledger(mixed) and manifest(out)["corpus_id"] == manifest(mixed)["corpus_id"]
    assert webtext.show(out, sample=1)[0]["domain"] > 0
    assert all(f"Score `{name}`" in (out / "README.md").read_text() for name in ("size", "domain"))


def test_a_mixture_can_be_mixed_again(mixed, tmp_path):
    assert command("select", mixed, "--weights=news=1,web=0", "--copies=2", "--out", out := tmp_path / "out") == 0
    for split, times in (("train", 2), ("validation", 1)):
        news = [row["text"] for row in documents(mixed, split) if row["source"] == "news"]
        assert sorted(row["text"] for row in documents(out, split)) == sorted(news * times)
    assert verify(out)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"weights": {"main": 1, "web": 1}}, "'web', which is no source"),
        ({"weights": {"main": -1}}, "from 0 up"),
        ({"tokens": 0}, "from 1 up"),
        ({"order_by": "date"}, "Add --tokens"),
        ({"tokens": 9, "order_by": "edu DESC"}, "--order-by fails.*edu"),
        ({"tokens": 9, "order_by": "date LIMIT 3"}, "and no more"),
        ({"tokens": 9, "order_by": "random()"}, "--order-by uses random"),
        ({"copies": "count(*)"}, "--copies fails"),
        ({"copies": "row_number() OVER ()"}, "--copies fails"),
    ],
)
def test_a_wrong_mixture_is_refused_before_any_work(top, tmp_path, options, cause):
    with pytest.raises(webtext.Error, match=cause):
        webtext.select(top / "a", tmp_path / "out", **options)
    assert not (tmp_path / "out").exists()


def test_orders_and_copies_follow_sql():
    rows = pa.table({"id": list("abcd"), "n": [2, None, -1, 2], "date": ["2020", "2019", None, "2021-03"]})
    for order, wanted in (("n DESC, year(date) DESC", "dacb"), ("n NULLS FIRST, id", "bcad")):
        assert "".join(name for _, name in sorted(zip(order_keys(order, rows), "abcd", strict=True))) == wanted
    assert numbers_of("n / 4", "--copies", rows).tolist() == [0.5, 0, -0.25, 0.5]
    many = pa.table({"id": [repeat_id("a", 1, n) for n in range(2000)], "token_count": [1] * 2000})
    counts = Counter(mixture.offers(many, None, "1.25", 1)["copies"].to_pylist())
    assert counts.keys() == {1, 2} and counts[2] == pytest.approx(500, abs=60)
    with pytest.raises(webtext.Error, match="--copies gives -1 for the document"):
        mixture.offers(many, None, "-1", 1)


def test_weights_alone_give_the_largest_mixture_without_a_repeat():
    assert mixture.Mixture(weights={"a": 0.3, "b": 0.1}).budgets({"a": 1000, "b": 900}) == {"a": 1000, "b": 333}
    with pytest.raises(webtext.Error, match="more than 100 times"):
        mixture.Mixture(tokens=10**9).budgets({"": 1000})


@pytest.mark.parametrize("budget", [1, 70_001, 250_000, 999_999])
def test_narrowing_down_finds_the_end_that_sorting_does(monkeypatch, budget):
    monkeypatch.setattr(mixture, "_RANKS_IN_MEMORY", 5)
    monkeypatch.setattr(mixture, "_PIVOTS", 6)
    draw = random.Random(budget)
    rows = [
        {"rank": draw.randbytes(9), "copies": draw.randrange(4), "tokens": draw.randint(1, 999)} for _ in range(400)
    ]
    tables = [pa.Table.from_pylist(rows[start : start + 90], mixture.OFFERS) for start in range(0, 400, 90)]
    quota = mixture.find_quota(lambda: tables, 400, sum(row["copies"] * row["tokens"] for row in rows), budget)
    taken = Counter()
    one_pass = [row for row in sorted(rows, key=lambda row: row["rank"]) for _ in range(row["copies"])]
    for row in itertools.cycle(one_pass):
        if (budget := budget - row["tokens"]) < 0:
            break
        taken[row["rank"]] += 1
    assert Counter({row["rank"]: quota.times(row["rank"], row["copies"]) for row in rows}) == taken


def test_show_finds_documents_by_condition_and_phrase(top, mixed):
    wanted = sorted(row["id"] for row in documents(top / "a") if row["domain"] == "news1.example")
    assert [row["id"] for row in webtext.show(top / "a", where="domain = 'news1.example'", sample=5)] == wanted[:5]
    phrase = "\n ".join(prose(105, 105).split()[20:32]).upper()
    assert [row["url"] for row in webtext.show(mixed, search=phrase)] == ["http://web.example/5"]
    assert webtext.show(mixed, search="(.*") == []


def test_show_finds_dropped_texts_again_and_masks_them(top, mixed):
    (row,) = webtext.show(mixed, dropped=True, search=SHORT)
    assert (row["reason"], row["domain"]) == ("too_short", "dropped.example") and "jo@" not in row["text"]
    texts = {row["id"]: row["text"] for row in documents(top / "a")}
    cut = webtext.show(mixed, dropped=True, where="rule = 'select.tokens'", sample=3)
    assert len(cut) == 3 and all(row["text"] == texts[row["id"]] for row in cut)


@pytest.mark.parametrize("flags", [[], ["--json"]])
def test_what_show_prints_is_inert(top, capsys, flags):
    assert webtext.main(["show", str(top / "b"), "--search", HOSTILE, *flags]) == 0
    printed = capsys.readouterr()
    assert "\\u202e" in printed.out and not set(printed.out) & set("\x1b\x9b\u202e\x07") and "10 of 16" in printed.err
    assert not flags or all(json.loads(line)["text"].endswith(HOSTILE) for line in printed.out.splitlines())


@pytest.mark.parametrize("name", ["mixed", "b"])
def test_a_published_corpus_loads_and_holds_nothing_else(top, mixed, tmp_path, monkeypatch, name):
    monkeypatch.setenv("HF_HUB_DISABLE_TELEMETRY", "1")
    import datasets
    from huggingface_hub import DatasetCard

    monkeypatch.setattr(datasets.config, "HF_HUB_OFFLINE", True)
    card = {"card.title": 'Ours: "all" #1', "card.contact": "me@example.org"}
    webtext.publish(top / name, out := tmp_path / "out", settings=card)
    loaded = datasets.load_dataset(str(out), cache_dir=str(tmp_path / "cache"))
    for split in ("train", "validation"):
        assert list(loaded[split]["text"]) == [each.text for each in webtext.Corpus(top / name).documents(split)]
    assert {"domain", "copies"} <= set(loaded["train"].column_names)
    assert {path.name for path in out.glob("[!.]*")} == {"README.md", "train", "validation"}
    assert not any(files_with(out, secret) for secret in (SHORT, "dropped.example", "mirror.example", str(top)))
    written = DatasetCard.load(out / "README.md")
    assert (written.data.license, written.data.pretty_name) == ("mit", card["card.title"])
    assert "me@example.org" in written.text and "manifest" not in written.text and "ledger" not in written.text


def test_publish_overwrites_nothing_by_surprise(top, mixed, tmp_path):
    def refused(corpus, out, cause):
        before = {path: path.read_bytes() for path in out.rglob("*") if path.is_file()}
        with pytest.raises(webtext.Error, match=cause):
            webtext.publish(corpus, out)
        return before == {path: path.read_bytes() for path in out.rglob("*") if path.is_file()}

    write_lines(tmp_path / "README.md", ["Mine."])
    assert refused(mixed, tmp_path, "did not write") and refused(mixed, mixed, "corpus itself")
    for _ in range(2):
        webtext.publish(mixed, out := tmp_path / "out")
    assert refused(top / "a", out, "another published corpus")
    damaged = shutil.copytree(mixed, tmp_path / "damaged")
    write_lines(damaged / "validation/validation-00000.parquet", ["Torn."])
    assert refused(damaged, out, "damaged")
    write_lines(out / "README.md", ["Edited."])
    assert refused(mixed, out, "has been edited")
    write_lines(out / "LICENSE", ["Mine."])
    webtext.publish(top / "a", out, replace=True)
    assert documents(out) == documents(top / "a") and (out / "LICENSE").exists()


def test_the_report_tells_what_is_in_the_corpus(mixed):
    page, rows = (mixed / "report.html").read_text(), documents(mixed)
    tokens = Counter()
    for row in rows:
        tokens[row["domain"]] += row["token_count"] + 1
    domains = page.partition("Domains that gave most")[2].partition("</table>")[0]
    assert sorted(tokens, key=domains.index) == [name for name, _ in tokens.most_common()]
    dated = [row["token_count"] + 1 for row in rows if row["date"] == "2004"]
    assert f"2004: {len(dated)} documents, {sum(dated):,} tokens" in page
    sizes = [float(part.partition("<")[0]) for part in page.split(">size = ")[1:]]
    assert len(sizes) == 6 and sizes == sorted(sizes)
