"""The optional filters, through the whole command."""

import json
import shutil
from pathlib import Path

import pytest
import tokenizers

import webtext
from tests.support.runs import LOOPBACK, UNFILTERED, dataset, documents, fates, ledger, manifest, steps_run
from tests.support.texts import page, prose, prose_in, similar_pair, write_jsonl, write_lines, write_texts
from tests.support.web import redirect, response
from webtext import curate
from webtext.curate.filters.selection import Selection
from webtext.curate.settings import CurationSettings

FOOTER = "All rights reserved. We and our partners store small files on your device to tailor what you see."
CUSTOM = """
from dataclasses import dataclass
from webtext import Document

@dataclass
class Unwanted:
    word: "str"

def judge(document: Document) -> str | None:
    if Unwanted("{}").word in document.text:
        return f"{{document.source}} {{document.language}} {{document.url}}"
"""


def sets(*assignments):
    return [part for assignment in assignments for part in ("--set", assignment)]


def texts_by_id(out):
    return {row["source_id"]: row["text"] for row in documents(out)}


def test_the_fineweb_preset(tmp_path, capsys, monkeypatch):
    texts = [f"Menu\n{prose(1)} Write to jo@example.com.", prose(2, 30), prose(3) + " {", prose_in("th", 4)]
    monkeypatch.chdir(tmp_path)
    (tmp_path / "fineweb").mkdir()  # a folder does not hide the preset
    arguments = write_texts(tmp_path / "texts", texts), "--config", "fineweb", *sets("filter.languages=[en,th]")
    assert dataset("fineweb", *arguments) == 0
    assert [(row["reason"], row["detail"]) for row in ledger("fineweb")] == [
        (None, "c4.min_line_words: 1 line removed; mask.emails: 1 masked"),
        ("low_quality", "gopher.min_words: 30 is below 50"),
        ("low_quality", "c4.curly_brackets: in line 1"),
        (None, None),
    ]
    assert texts_by_id("fineweb") == {"0": f"{prose(1)} Write to <EMAIL>.", "3": texts[3]}
    counts = manifest("fineweb")["counts"]
    assert counts["rules"] == {"c4.curly_brackets": 1, "gopher.min_words": 1}
    assert counts["findings"]["mask.emails"] == {"amount": 1, "documents": 1, "unit": "masked"}
    assert counts["switched_off"] == {"c4.min_sentences": {"th": 1}, "fineweb.min_punctuated_lines": {"th": 1}}
    assert "Switched off for th" in capsys.readouterr().out
    assert webtext.main(["verify", "fineweb"]) == 0

    assert dataset("fineweb", *arguments, *sets("gopher.min_words=20", "c4.enabled=false")) == 0
    assert [name for name in steps_run("fineweb") if "extract" in name or "sources" in name] == []
    assert manifest("fineweb")["counts"]["rules"] == {"fineweb.min_punctuated_lines": 1}
    assert "c4.terminal_punctuation has no effect without c4.enabled" in capsys.readouterr().err


def test_the_webtext_preset_is_the_default_and_can_be_copied(tmp_path):
    copy = shutil.copy(Path(curate.__file__).parent / "recipes/webtext.toml", tmp_path)
    for config in ("webtext", copy):
        assert dataset(tmp_path / "out", write_texts(tmp_path / "texts", [prose(1)]), "--config", config) == 0
        expected = json.loads(json.dumps(Selection(CurationSettings()).for_manifest(CurationSettings())))
        expected["tokenizer"]["name"] = "bytes"
        assert manifest(tmp_path / "out")["settings"] == expected


def test_a_custom_filter_and_a_change_to_it(tmp_path):
    records = [
        {"id": n, "url": f"http://a.example/{n}", "text": f"{prose(n)} {w}"} for n, w in enumerate(["ox", "yak"])
    ]
    arguments = f"web={write_jsonl(tmp_path / 'texts', records)}", *sets(f"filter.custom={tmp_path}/mine.py:judge")
    for number, word in enumerate(["ox", "yak"]):
        (tmp_path / "mine.py").write_text(CUSTOM.format(word))
        assert dataset(tmp_path / "out", *arguments) == 0
        assert ledger(tmp_path / "out")[number]["detail"] == f"custom.judge: web en http://a.example/{number}"
        assert list(texts_by_id(tmp_path / "out")) == [str(1 - number)]
    assert next(iter(steps_run(tmp_path / "out"))) == "clean: filter"
    assert dataset(tmp_path / "out", *arguments) == 0
    assert not steps_run(tmp_path / "out")


@pytest.mark.parametrize(
    ("source", "status", "message"),
    [
        ("def judge(document:", 2, "does not load: SyntaxError"),
        ("import neighbour_of_mine", 2, "not its neighbours"),
        ("def jugde(document): pass", 2, "has no function or class judge. Did you mean jugde?"),
        ("def judge(text, url): pass", 2, "must take one argument"),
        ("def judge(document): return True", 1, "returned True. It must return None"),
        ("def judge(document):\n  1 / 0", 1, "mine.py, line 2)"),
    ],
)
def test_a_faulty_custom_filter_is_named(tmp_path, capsys, source, status, message):
    (tmp_path / "mine.py").write_text(source)
    texts = write_texts(tmp_path / "texts", [prose(1)])
    assert dataset(tmp_path / "out", texts, *sets(f"filter.custom={tmp_path}/mine.py:judge")) == status
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (("--config", "finweb"), "Did you mean fineweb?"),
        (("--decontaminate", "none.jsonl"), "none.jsonl does not exist"),
        (("--decontaminate", "short"), "no passage of short has 13 words"),
        (sets("filter.custom=mine"), "as in filters.py:my_rule"),
        (sets("offensive.drop=true"), "needs a list"),
        (sets("offensive.words=empty"), "empty lists nothing"),
        (sets("classifier.model=short"), "is no file from `webtext classifier`"),
        (sets("gopher.max_hashes=10"), "gopher.max_hashes is a share from 0 to 1"),
        (sets("dedup.priority=[mian]"), "Did you mean main?"),
    ],
)
def test_wrong_calls_fail_before_any_request(web, tmp_path, capsys, monkeypatch, arguments, message):
    monkeypatch.chdir(tmp_path)
    write_lines(tmp_path / "short", ["Just a few words."])
    write_lines(tmp_path / "empty", ["# nothing"])
    assert dataset("out", write_lines(tmp_path / "links", [web.url(0, "/")]), *LOOPBACK, *arguments) == 2
    assert message in capsys.readouterr().err
    assert not web.log


def test_boilerplate_goes_by_site_and_spares_near_copies(tmp_path):
    def on(site, name, *lines):
        return {"id": name, "url": site and f"http://{site}/{name}", "text": "\n".join(lines)}

    article = [prose(n, 100) for n in range(100, 104)]
    records = [
        on("www." * (n % 2) + "a.example", f"a{n}", prose(n), "* * *", FOOTER.upper() if n else FOOTER)
        for n in range(5)
    ]
    records += [on("a.example", f"copy{n}", *article, f"Seen {n} times", FOOTER) for n in range(9)]
    records += [on("a.example", "empty", FOOTER)]
    records += [on("b.example", f"b{n}", prose(20 + n % 4), FOOTER) for n in range(9)]  # only four distinct texts
    records += [on(None, f"none{n}", prose(30 + n), FOOTER) for n in range(5)]
    out = tmp_path / "out"
    assert dataset(out, write_jsonl(tmp_path / "texts", records), *sets("boilerplate.enabled=true")) == 0
    texts = texts_by_id(out)
    assert [texts[f"a{n}"] for n in range(5)] == [f"{prose(n)}\n* * *" for n in range(5)]
    assert [text.split("\n")[:-1] for name, text in texts.items() if name.startswith("copy")] == [article]
    assert sum(text.endswith(FOOTER) for text in texts.values()) == 4 + 5
    [empty] = [row for row in ledger(out) if row["source_id"] == "empty"]
    assert (empty["reason"], empty["detail"]) == ("no_text", "every line was removed; boilerplate: 1 line removed")
    assert manifest(out)["counts"]["findings"]["boilerplate"] == {
        "amount": 14,
        "documents": 14,
        "unit": "lines removed",
    }


def test_boilerplate_spares_code_and_an_article_that_other_pages_quote(tmp_path):
    article, code = "\n".join(prose(n, 50) for n in range(100, 106)), "```python\nimport os\n```"
    pages = [article, *(f"{article}\n{prose(n)}\n\nShare\n\n{code}" for n in range(5))]
    records = ({"id": n, "url": f"http://a.example/?page={n}", "text": text} for n, text in enumerate(pages))
    assert dataset(tmp_path / "out", write_jsonl(tmp_path / "texts", records), *sets("boilerplate.enabled=true")) == 0
    assert texts_by_id(tmp_path / "out") == {"0": article} | {str(n + 1): f"{prose(n)}\n\n{code}" for n in range(5)}


def test_offensive_lists_measure_and_then_drop(web, tmp_path):
    listed = web.add(1, "/listed", response(page(prose(1))))
    links = [
        web.add(0, "/hop", redirect(listed)),
        *(web.add(0, f"/{w}", response(page(f"{prose(w)} {w}"))) for w in ("darn", "darned")),
    ]
    (tmp_path / "words").write_text("Darn\r\n", "utf-16")
    write_lines(tmp_path / "domains", [listed.split("/")[2].partition(":")[0]])
    lists = sets(f"offensive.words={tmp_path}/words", f"offensive.domains={tmp_path}/domains")
    arguments = write_lines(tmp_path / "links", links), *LOOPBACK, *lists
    assert dataset(tmp_path / "out", *arguments) == 0
    findings = manifest(tmp_path / "out")["counts"]["findings"]
    assert (len(documents(tmp_path / "out")), [found["documents"] for found in findings.values()]) == (3, [1, 1])
    assert dataset(tmp_path / "out", *arguments, *sets("offensive.drop=true")) == 0
    assert list(fates(tmp_path / "out").values()) == ["blocked_domain", "low_quality", "kept"]


def test_decontamination_by_benchmark(tmp_path, capsys):
    for folder in "ab":
        (tmp_path / folder).mkdir()
    lambada = write_texts(tmp_path / "a/test.jsonl", [prose(90, 60), prose(91, 60)])
    task = write_jsonl(
        tmp_path / "b/test.jsonl", [{"goal": prose(92, 10), "sol1": prose(93, 10), "sol2": "No.", "label": 0}]
    )
    texts = [prose(0), f"{prose(1)} {prose(90, 60).upper()} {prose(2)}", f"See: {prose(91, 60)}"]
    texts += [f"{prose(3)}\n{prose(92, 10)}\n{prose(93, 10)}"]
    flags = "--decontaminate", lambada, "--decontaminate", task
    assert dataset(tmp_path / "out", write_texts(tmp_path / "texts", texts), *flags) == 0
    assert texts_by_id(tmp_path / "out") == {"0": prose(0), "1": f"{prose(1)}\n{prose(2)}", "3": prose(3)}
    row = ledger(tmp_path / "out")[2]
    assert (row["reason"], row["detail"]) == (
        "contaminated",
        "decontaminate: 4 characters are left without test.jsonl; decontaminate: 1 passage cut",
    )
    hits = manifest(tmp_path / "out")["counts"]["benchmarks"]
    assert {name: (h["documents"], h["dropped"]) for name, h in hits.items()} == {
        "test.jsonl": (2, 1),
        "test.jsonl (2)": (1, 0),
    }
    assert "test.jsonl was found in 2 documents (1 cut, 1 dropped)" in capsys.readouterr().out

    moved = shutil.move(tmp_path / "a", tmp_path / "c") / "test.jsonl"
    assert dataset(tmp_path / "out", tmp_path / "texts", "--decontaminate", moved, "--decontaminate", task) == 0
    assert not steps_run(tmp_path / "out")


@pytest.mark.parametrize(("priority", "winner"), [((), "news"), (sets("dedup.priority=web"), "web")])
def test_priority_decides_which_copy_survives(web, tmp_path, priority, winner):
    pairs, link = [similar_pair(n, 200, 2) for n in range(12)], web.add(0, "/", response(page(prose(1))))
    inputs = []
    for side, name in enumerate(("news", "web")):
        inputs += [f"{name}={write_texts(tmp_path / name, [prose(2), *(pair[side] for pair in pairs)])}"]
        inputs += [f"{name}={write_lines(tmp_path / f'{name}-links', [link])}"]
    assert dataset(tmp_path / "out", *inputs, *LOOPBACK, *UNFILTERED, *priority) == 0
    assert [row["source"] for row in documents(tmp_path / "out")] == [winner] * 14


def test_a_tokenizer_trained_on_the_train_split_alone(tmp_path, capsys):
    out, texts = (
        tmp_path / "out",
        [f"{prose_in('hi', n)} {f'zq{chr(97 + n % 26)}{chr(97 + n // 26)} ' * 9}" for n in range(60)],
    )
    trained = sets("filter.languages=hi", "tokenizer.train=true", "tokenizer.vocab_size=2000", "split.validation=0.3")
    assert dataset(out, write_texts(tmp_path / "texts", texts), *trained) == 0
    assert webtext.main(["verify", str(out)]) == 0
    library = tokenizers.Tokenizer.from_file(str(out / "tokens/tokenizer.json"))
    rows, outcomes = documents(out), {row["id"]: row["outcome"] for row in ledger(out)}
    for row in rows:
        assert len(library.encode(row["text"]).ids) == row["token_count"]
        assert (len(library.encode(" " + row["text"].split()[-1]).ids) == 1) == (outcomes[row["id"]] == "train")
    held_out = [row for row in rows if outcomes[row["id"]] == "validation"]
    words, measures = sum(len(row["text"].split()) for row in held_out), manifest(out)["counts"]["tokenizer"]
    assert measures["tokens_per_word"] == round(sum(row["token_count"] for row in held_out) / words, 4) < 1.5
    assert measures["baseline_tokens_per_word"] == round(sum(len(row["text"].encode()) for row in held_out) / words, 4)
    assert "tokens per word of the validation text" in capsys.readouterr().out
    assert manifest(out)["tokenizer"] == {
        "name": "trained",
        "vocab_size": (size := library.get_vocab_size()),
        "end_of_text": size - 1,
    }


@pytest.mark.slow
def test_a_trained_tokenizer_travels_to_the_export(tmp_path):
    from transformers import AutoTokenizer

    texts = write_texts(tmp_path / "texts", [prose_in("hi", n) for n in range(20)])
    corpus, run, exported = (str(tmp_path / name) for name in ("corpus", "run", "exported"))
    assert dataset(corpus, texts, *sets("filter.languages=hi", "tokenizer.train=true")) == 0
    rows = documents(corpus)
    assert webtext.main(["pretrain", "--data", corpus, "--out", run, "--steps", "1"]) == 0
    shutil.rmtree(corpus)
    assert webtext.main(["export", run, "--format", "hf", "--out", exported]) == 0
    tokenizer = AutoTokenizer.from_pretrained(exported)
    assert [len(tokenizer(row["text"]).input_ids) for row in rows] == [row["token_count"] for row in rows]


@pytest.mark.slow
def test_filtering_by_record_and_by_page_agree(mixed_inputs, tmp_path):
    """A custom filter that keeps everything changes how the stage runs, and nothing else."""
    (tmp_path / "mine.py").write_text(CUSTOM.format("no such word"))
    arguments, results = [*mixed_inputs, *LOOPBACK, *sets("gopher.enabled=true", "gopher.min_word_length=5.7")], []
    for custom in ((), sets(f"filter.custom={tmp_path}/mine.py:judge")):
        assert dataset(tmp_path / "out", *arguments, *custom) == 0
        results.append([manifest(tmp_path / "out")[part] for part in ("files", "counts")])
    assert results[0] == results[1]
    assert results[0][1]["rules"]["gopher.min_word_length"] > 20
