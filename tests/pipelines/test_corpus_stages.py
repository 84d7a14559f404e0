"""A corpus stage of the user's, in the command and in a pipeline."""

from collections import Counter
from pathlib import Path

import apache_beam as beam
import pytest

import webtext
from tests.support.runs import dataset, documents, ledger, manifest, steps_run
from tests.support.texts import prose, write_jsonl
from webtext.beam import ApplyStage, Clean, Deduplicate, ReadDocuments, WriteCorpus
from webtext.curate.records import hash_key

CAP = f"{Path(__file__).parents[2]}/examples/cap_sites.py:CapSites"
SIZES = {"a.example": 9, "b.example": 4, "c.example": 1}


@pytest.fixture
def texts(tmp_path):
    sites = [site for site, size in SIZES.items() for _ in range(size)]
    rows = [{"url": f"http://{'www.' * (n % 2)}{site}/{n}", "text": prose(n)} for n, site in enumerate(sites)]
    return write_jsonl(tmp_path / "texts.jsonl", [*rows, *({"text": row["text"]} for row in rows), {"text": prose(99)}])


def kept_by_site(out):
    return Counter(row["url"] and row["url"].split("/")[2].removeprefix("www.") for row in documents(out))


def test_the_example_keeps_the_lowest_hashes_of_each_site(texts, tmp_path):
    out = tmp_path / "out"
    assert dataset(out, texts, f"--set=filter.stages={CAP}", "--set=custom.CapSites.most=3") == 0
    assert kept_by_site(out) == {"a.example": 3, "b.example": 3, "c.example": 1, None: 1}
    lowest = sorted(map(prose, range(9)), key=hash_key)[:3]
    assert {row["text"] for row in documents(out) if "a.example" in (row["url"] or "")} == set(lowest)
    assert manifest(out)["counts"]["reasons"] == {"low_quality": 7, "duplicate": 7, "copy_of_dropped": 7}
    assert manifest(out)["settings"]["custom"]["CapSites"]["most"] == 3
    assert "custom.CapSites: more than 3 of b.example" in [row["detail"] for row in ledger(out)]

    assert dataset(out, texts, f"--set=filter.stages={CAP}", "--set=custom.CapSites.most=4") == 0
    assert kept_by_site(out)["a.example"] == 4
    assert not [step for step in steps_run(out) if step.startswith(("clean", "dedup"))]


class Sign(webtext.CorpusStage):
    """Edits: each document says how many of its site there are."""

    def emit(self, document):
        yield (document.url or "").partition(".example")[0][-1:], None

    def decide(self, key, members):
        return ((member, len(members)) for member in members)

    def apply_decisions(self, document, decisions):
        return webtext.Document(text=f"{document.text} One of {decisions[0]}.", metadata={"site": decisions[0]})


@pytest.mark.slow
def test_a_pipeline_gives_the_command_s_ledger_and_takes_a_stage_as_a_class(texts, tmp_path):
    def build(out, settings, *more):
        with beam.Pipeline("FnApiRunner") as pipeline:
            kept, drops = pipeline | ReadDocuments(texts) | Clean(settings=settings), []
            for step in (Deduplicate(settings=settings), *more):
                kept, dropped = kept | step.with_dropped()
                drops.append(dropped)
            (kept, *drops) | WriteCorpus(tmp_path / out, settings=settings)

    settings = {"tokenizer.name": "bytes", "filter.stages": [CAP], "custom.CapSites.most": 3}
    build("ours", settings)
    assert dataset(tmp_path / "command", texts, f"--set=filter.stages={CAP}", "--set=custom.CapSites.most=3") == 0
    assert ledger(tmp_path / "ours") == ledger(tmp_path / "command")

    build("signed", settings, ApplyStage(Sign, settings={"tokenizer.name": "bytes"}))
    assert Counter(row["text"][-9:] for row in documents(tmp_path / "signed")) == {"One of 3.": 6, "One of 1.": 2}


@pytest.mark.slow
def test_two_stages_that_edit_leave_true_tokens_and_a_text_that_can_be_known_whole(texts, tmp_path):
    common, out = prose(500, 40), tmp_path / "out"
    rows = [{"text": f"{prose(n)}\n{common}\n{prose(50 + n, 60)}"} for n in range(4)]
    (tmp_path / "mine.py").write_text(
        "import dataclasses, webtext\n"
        "class Shorten(webtext.CorpusStage):\n"
        "    def emit(self, document): yield 0, None\n"
        "    def decide(self, key, members): return ((member, 1) for member in members)\n"
        "    def apply_decisions(self, document, decisions):\n"
        "        return dataclasses.replace(document, text=document.text.rpartition('\\n')[0])\n"
    )
    flags = "--set=dedup.paragraphs=true", f"--set=filter.stages={tmp_path}/mine.py:Shorten"
    assert dataset(out, write_jsonl(tmp_path / "a", rows), *flags) == 0
    assert sorted(row["text"].count("\n") for row in documents(out)) == [0, 0, 0, 1]
    assert webtext.main(["verify", str(out)]) == 0
    assert dataset(tmp_path / "again", tmp_path / "a", "--against", out) == 1
    assert [(row["reason"], row["similarity"]) for row in ledger(tmp_path / "again")] == [("duplicate", 1.0)] * 4


@pytest.mark.parametrize(
    ("setting", "code", "message"),
    [
        ("custom", "class It(webtext.CorpusStage): pass", "It is a corpus stage, and no filter. Set filter.stages."),
        ("stages", "def It(document): pass", "filter.stages: It is no webtext.CorpusStage."),
        ("stages", "class It(webtext.CorpusStage):\n def emit(self, d): yield 1", "failed to emit a key and a value"),
    ],
)
def test_a_mistake_is_named(setting, code, message, texts, tmp_path, capsys):
    (tmp_path / "mine.py").write_text(f"import webtext\n{code}")
    assert dataset(tmp_path / "out", texts, f"--set=filter.{setting}={tmp_path}/mine.py:It") != 0
    assert message in capsys.readouterr().err


def test_transforms_share_the_settings_of_a_stage_and_refuse_a_misspelt_name():
    settings = {"tokenizer.name": "bytes", "custom.CapSites.most": 2}
    assert Clean(settings=settings).settings == ApplyStage(CAP, settings=settings).settings
    with pytest.raises(webtext.Error, match=r"no filter, stage or scorer has that name\. Did you mean CapSites"):
        ApplyStage(CAP, settings={"custom.CapSite.most": 2})
