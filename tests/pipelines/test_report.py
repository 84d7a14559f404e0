import dataclasses
import itertools
import os
import re
import subprocess
import sys
from collections import Counter
from pathlib import Path

import duckdb
import lxml.html
import pytest
import yaml

from tests.support.hostile import MARK, hostile_inputs
from tests.support.runs import dataset, documents, ledger, manifest, steps_run
from tests.support.servers import dask_scheduler, dask_worker
from tests.support.stores import S3_ENVIRONMENT, s3_server
from tests.support.texts import page, prose, warc, write_jsonl, write_texts
from webtext import main
from webtext.core.storage import Location
from webtext.corpus.manifest import Manifest
from webtext.curate.dedup.shingles import jaccard, shingles
from webtext.curate.links.urls import parse_url
from webtext.curate.report.evidence import LENGTH_EDGES, Breakdown, DuplicateGroup, Example, Pair
from webtext.curate.report.page import report_page
from webtext.pipelines.engine import exchange
from webtext.pipelines.stages import report

DOCS = Path(__file__).parents[2] / "docs"
SPANISH = "Todos los seres humanos nacen libres e iguales en dignidad y derechos, y deben comportarse como hermanos. "


def varied_inputs(folder):
    """Sites of many sizes, groups of many sizes, and pairs on both sides of the threshold."""
    texts = [prose(n, 30 + 7 * n) for n in range(60)] + [f"This is number {n} of the short ones." for n in range(9)]
    texts += [prose(100 + n) + " Again." * (copy % 2) for n in range(13) for copy in range(n + 2)]
    texts += [prose(200 + n) + tail for n in range(8) for tail in ("", "".join(f" w{k}" for k in range(14 + 2 * n)))]
    texts += [SPANISH * 3 + str(n) for n in range(4)]
    spellings = itertools.cycle(["http://", "https://www.", "HTTP://user@"])
    urls = (f"{next(spellings)}site{int(n**0.6)}.example/{n}" for n in itertools.count())
    records = [{"url": url, "text": text} for url, text in zip(urls, texts, strict=False)]
    statuses = ["200 OK"] * 3 + ["404 Not Found"] * 2 + ["503 Busy"]
    pages = [(next(urls), page(prose(300 + n)), [("Content-Type", "text/html")], s) for n, s in enumerate(statuses)]
    (folder / "pages.warc.gz").write_bytes(warc(pages))
    return [
        write_jsonl(folder / "texts.jsonl", records),
        folder / "pages.warc.gz",
        "--set",
        "extract.engine=resiliparse",
    ]


@pytest.fixture(scope="module")
def reported(tmp_path_factory):
    """A corpus, its inputs, and the evidence that its page was made from."""
    folder, seen = tmp_path_factory.mktemp("report"), []
    inputs = varied_inputs(folder)
    with pytest.MonkeyPatch.context() as patch:
        real = report.report_page
        patch.setattr(report, "report_page", lambda *arguments: seen.append(arguments[1]) or real(*arguments))
        assert dataset(folder / "corpus", *inputs) == 0
    return folder / "corpus", inputs, seen[0]


def test_the_counts_are_those_of_the_corpus(reported):
    out, _, evidence = reported
    rows, kept = ledger(out), documents(out)

    def breakdown(name_of):
        counts = Counter((name_of(row), bool(row["reason"])) for row in rows if name_of(row))
        return {(name, counts[name, False], counts[name, True]) for name, _ in counts}

    sites = breakdown(lambda row: parse_url(row["url"]).site)
    tokens = {name: sum(row["token_count"] + 1 for row in kept if row["domain"] == name) for name, *_ in sites}
    parts = [(name, count, tokens[name]) for name, count, _ in sites]
    assert evidence.top_domains == sorted(parts, key=lambda part: (-part[2], part[0]))[:10]
    assert evidence.most_dropped == sorted(sites, key=lambda site: (-site[2], site[0]))[:10]
    assert evidence.domains == sum(site[1] > 0 for site in sites) > 10
    assert evidence.answers == [("200", 3, 0), ("404", 0, 2), ("503", 0, 1)]
    assert evidence.top_languages == [("en", len(kept), sum(tokens.values()))]
    assert evidence.languages == [("es", 0, 4)]
    bins = (max(n for n, edge in enumerate(LENGTH_EDGES) if edge <= row["token_count"]) for row in kept)
    assert evidence.lengths == Counter(bins)


def test_the_samples_are_the_lowest_ids_of_each_kind_with_their_own_text(reported):
    out, inputs, evidence = reported
    kinds = {}
    for row in sorted(ledger(out), key=lambda row: row["id"]):
        kinds.setdefault((row["reason"] or "", row["detail"] if row["similarity"] else ""), []).append(row["id"])
    assert evidence.rules == {kind: len(ids) for kind, ids in kinds.items()}
    assert {kind: [one.id for one in found] for kind, found in evidence.samples.items()} == {
        kind: ids[:3] for kind, ids in kinds.items()
    }
    texts = dict(duckdb.sql(f"SELECT url, text FROM '{inputs[0]}'").fetchall())
    with_text = [one for (reason, _), found in evidence.samples.items() if reason != "http_error" for one in found]
    assert len(with_text) == 15
    assert all(one.text and texts[one.name].startswith(one.text) for one in with_text if one.name in texts)


def test_the_largest_groups_and_the_nearest_pairs(reported):
    out, _, evidence = reported
    rows = {row["id"]: row for row in ledger(out)}
    assert [group.copies for group in evidence.groups] == list(range(13, 3, -1))
    for group in evidence.groups:
        assert [rows[copy.id]["kept_id"] for copy in group.some_copies] == [group.kept.id] * 3
        assert not rows[group.kept.id]["reason"]
    # 196 shingles are shared, and one text has 16 to 26 more.
    assert [pair.similarity for pair in evidence.pairs] == [196 / (196 + more) for more in range(16, 27, 2)]
    for first, second, similarity in evidence.pairs:
        assert jaccard(shingles(first.text), shingles(second.text)) == similarity
        assert bool(first.reason or second.reason) == (similarity >= 0.9)
    shown = lxml.html.parse(out / "report.html").getroot()
    assert [mark.text.split()[-1] for mark in shown.iter("mark") if mark.text] == [f"w{n}" for n in range(15, 26, 2)]


@pytest.fixture
def many_units(monkeypatch):
    monkeypatch.setattr(exchange, "ROWS_PER_UNIT", 20)
    monkeypatch.setattr(exchange, "_FAN_IN", 2)
    monkeypatch.setattr("webtext.pipelines.stages.shards.ROWS_PER_UNIT", 40)


def test_many_units_give_the_same_page(reported, many_units, tmp_path):
    out, inputs, _ = reported
    assert dataset(tmp_path / "corpus", *inputs) == 0
    steps = steps_run(tmp_path / "corpus")
    assert (
        min(steps[f"report: {name}"] for name in ("records", "leaders", "thin samples", "look up", "thin examples")) > 1
    )
    assert (tmp_path / "corpus/report.html").read_bytes() == (out / "report.html").read_bytes()


@pytest.mark.slow
def test_so_does_dask_on_s3_and_compare_reads_that_corpus(reported, tmp_path, monkeypatch, capsys):
    out, inputs, _ = reported
    for name, value in S3_ENVIRONMENT.items():
        monkeypatch.setenv(name, value)
    with s3_server(tmp_path, "reports") as endpoint, dask_scheduler(tmp_path) as address:
        monkeypatch.setenv("AWS_ENDPOINT_URL_S3", endpoint)
        with dask_worker(address, tmp_path):
            beam = "--", "--runner=DaskRunner", f"--dask_client_address={address}"
            assert dataset("s3://reports/corpus", *inputs, beam=beam) == 0
        assert Location.parse("s3://reports/corpus/report.html").read_bytes() == (out / "report.html").read_bytes()
        assert main(["compare", "s3://reports/corpus", str(out)]) == 0
    assert f"Kept by both: {len(documents(out))}\n" in capsys.readouterr().out


def test_hostile_text_stays_text_in_the_page_and_the_card(tmp_path):
    out = tmp_path / "corpus"
    assert dataset(out, *hostile_inputs(tmp_path), "--set", "extract.engine=resiliparse") == 0
    source = (out / "report.html").read_text()
    shown = lxml.html.fromstring(source)
    assert f"<img src=http://127.0.0.1:9/{MARK}" in shown.text_content()
    assert not [value for element in shown.iter() for value in element.values() if MARK in value]
    assert [element.tag for element in shown.iter("script", "img", "style", "plaintext", "b")] == ["style"] + ["b"] * 4
    assert all(re.fullmatch(r"#\w+|data:,", link) for _, _, link, _ in shown.iterlinks())
    assert not re.search("[\x1b\u202e\u2067]|W{400}", source)

    _, header, body = (out / "README.md").read_text().split("---\n")
    assert list(yaml.safe_load(header)) == ["configs"]
    assert MARK in body
    assert not re.search(f"{MARK}|[<\u202e]", re.sub(r"`[\w ./:-]+`", "", body))


def test_the_page_does_not_grow_with_the_corpus(reported):
    out, _, evidence = reported
    stored = Manifest.read(Location.parse(out))

    def size(n):
        names = [f"{number:09}{'<' * n}" for number in range(n)]
        one, other = (Example("id", names[0], None, names[0], f"{word * n} a b c d " * n) for word in "<>")
        counts = {
            "sources": dict.fromkeys(names, stored.counts["sources"]["main"]),
            "damaged_inputs": [{"input": name} for name in names],
            "switched_off": {name: dict.fromkeys(names[:60], 1) for name in names},
        }
        rules = {("language", name): 1 for name in names}
        grown = dataclasses.replace(
            evidence,
            rules=rules,
            samples=dict.fromkeys([("", ""), *rules], [one] * 3),
            languages=[Breakdown(name, 1, 1) for name in names],
            groups=[DuplicateGroup(one, 5, [other] * 3)],
            pairs=[Pair(one, other, 0.9)],
        )
        counts["reasons"] = {"language": n}
        settings = stored.settings | {"links": {"blocked_domains": names}}
        return len(report_page(dataclasses.replace(stored, counts=stored.counts | counts, settings=settings), grown))

    assert size(2000) < size(500) + 200


def test_the_page_and_the_card_tell_what_the_optional_filters_did(tmp_path):
    benchmark = tmp_path / f"<b>{MARK}\n# x.txt"
    benchmark.write_text(prose(50, 60))
    texts = [f"{prose(n)} Write to ann{n}@example.com now." for n in range(30)] + [prose(45)[::-1]]
    texts += [prose(40, 30) + " Ask bob@example.com.", prose(41, 30), "# " * 30 + prose(42), prose(50, 60)]
    settings = ["gopher.enabled=true", "mask.emails=true", "filter.languages=[en,und]", "tokenizer.train=true"]
    flags = [*(f"--set={setting}" for setting in [*settings, "tokenizer.vocab_size=300"]), "--decontaminate", benchmark]
    out = tmp_path / "corpus"
    assert dataset(out, write_texts(tmp_path / "texts.jsonl", texts), *flags) == 0

    shown = lxml.html.parse(out / "report.html").getroot()
    rows = [[cell.text_content() for cell in row] for row in shown.iter("tr")]
    assert ["mask.emails", "30", "30 masked"] in rows
    assert ["gopher.min_stop_words", "1 in und"] in rows
    assert [benchmark.name, "1", "0", "1", "1"] in rows
    assert ["trained", f"{manifest(out)['counts']['tokenizer']['tokens_per_word']:.2f}"] in rows
    rules = {
        fold.findtext("summary/span"): [quote.text for quote in fold.iter("blockquote")]
        for fold in shown.get_element_by_id("low_quality")
    }
    assert {rule: len(quotes) for rule, quotes in rules.items()} == {"gopher.min_words": 2, "gopher.max_hashes": 1}
    assert prose(41, 30) in rules["gopher.min_words"]
    assert "bob@" not in shown.text_content()

    card = (out / "README.md").read_text()
    for fact in ("Gopher (quality)", "Masked: e-mail addresses.", "Runs of 13 words", "gopher.min_words dropped 2"):
        assert fact in card
    assert "Personal data was left in" not in card
    assert all(line.startswith("    ") for line in card.splitlines() if "<" in line or "# x" in line)


@pytest.mark.parametrize("validation", [0.05, 0])
def test_the_datasets_library_loads_the_splits(reported, tmp_path, validation):
    out = tmp_path / "corpus"
    assert dataset(out, reported[1][0], "--set", f"split.validation={validation}") == 0
    # In a process of its own, because the library reads its environment only once.
    code = "import datasets, sys; print({k: list(v['id']) for k, v in datasets.load_dataset(sys.argv[1]).items()})"
    environment = os.environ | {"HF_HOME": str(tmp_path / "cache"), "HF_HUB_OFFLINE": "1"}
    loaded = subprocess.run([sys.executable, "-c", code, out], env=environment, capture_output=True, text=True)
    splits = {row["id"]: row["outcome"] for row in ledger(out)}
    expected = {
        split: [row["id"] for row in documents(out) if splits[row["id"]] == split] for split in ("train", "validation")
    }
    assert bool(expected["validation"]) == bool(validation)
    assert loaded.stdout.strip() == str({split: ids for split, ids in expected.items() if ids}), loaded.stderr


def test_the_query_in_the_docs_runs(reported, monkeypatch):
    out = reported[0]
    monkeypatch.chdir(out.parent)
    (query,) = re.findall(r"```sql\n(.*?)```", (DOCS / "corpus.md").read_text(), re.DOTALL)
    found = Counter()
    for _, reason, count, _ in duckdb.sql(query).fetchall():
        found[reason] += count
    assert found == manifest(out)["counts"]["reasons"]
