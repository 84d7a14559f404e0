import collections
import gzip
import json
import textwrap

import pytest

import webtext
from tests.support.runs import UNFILTERED, dataset, documents, fates, ledger, manifest
from tests.support.texts import prose, write_jsonl
from webtext.curate.dedup.paragraphs import long_paragraphs, without
from webtext.curate.dedup.shingles import jaccard, shingles
from webtext.curate.records import hash_key

PLANTED, ON = prose(500, 40), ("--set", "dedup.paragraphs=true")
WRAPPED = textwrap.fill(PLANTED, 60, initial_indent="    ")


def found(text):
    return [" ".join(text[start:end].split()) for start, end, _ in long_paragraphs(text, 120)]


@pytest.mark.parametrize("text", [f"A heading\n{PLANTED}\nThe end.", f"Before.\n{WRAPPED}\n    After.", f"{PLANTED}\n"])
def test_a_paragraph_is_a_line_or_the_lines_that_one_was_wrapped_into(text):
    assert found(text) == [PLANTED]


@pytest.mark.parametrize(
    "text",
    [
        f"```\n{PLANTED}\n```",
        "const total = rows.map((row) => row.size * row.price).reduce((a, b) => a + b, 0); " * 3,
        "\n".join(f"- {prose(n, 10)[:45]}" for n in range(9)) + ".",
        textwrap.fill(PLANTED, 60, initial_indent="# ", subsequent_indent="# "),
        "Read more.\n" * 30,
    ],
    ids=["fenced", "code", "list", "comment", "short lines"],
)
def test_code_and_short_lines_are_spared(text):
    assert not found(text)


def test_a_cut_leaves_one_gap():
    key = {hash_key(PLANTED)}
    assert (
        without(f"One.\n\n{PLANTED}\n\nTwo.\n{PLANTED}\nThree.\n\n{PLANTED}", 120, key, ())[0] == "One.\n\nTwo.\nThree."
    )
    assert without(f"{PLANTED}\nOne.\n{PLANTED}", 120, (), key) == (f"{PLANTED}\nOne.", [PLANTED])


def by_brute_force(before):
    """Compare the paragraphs themselves, with no hash and no table, and return what is left of each document."""
    holders = collections.defaultdict(list)
    for row in sorted(before, key=lambda row: (row["split"] == "train", hash_key(row["text"]))):
        for paragraph in dict.fromkeys(found(row["text"])):
            holders[paragraph].append(row)
    left = {}
    for row in before:
        text, seen, cuts = row["text"], set(), []
        for start, end, _ in long_paragraphs(text, 120):
            own = holders[paragraph := " ".join(text[start:end].split())]
            if (len(own) >= 3 or len({other["split"] for other in own}) > 1) and (
                own[0] is not row or paragraph in seen
            ):
                cuts.append((start, end))
            seen.add(paragraph)
        for start, end in reversed(cuts):
            text = text[:start] + text[end:]
        left[row["id"]] = row["split"], text.split()
    return {name: own for name, own in left.items() if own[1]}


def with_sides(out):
    sides = {row["id"]: row["outcome"] for row in ledger(out)}
    return [row | {"split": sides[row["id"]]} for row in documents(out)]


def test_a_planted_paragraph_stays_once_and_in_validation(tmp_path):
    texts = [f"{prose(n)}\n\n{PLANTED}\n\nShare this.\n{prose(600 + n // 2, 30)}" for n in range(20)]
    rows = [
        {"url": f"http://site{n}.example/", "text": text} for n, text in enumerate([*texts, f"Hi there.\n{PLANTED}"])
    ]
    out, flags = tmp_path / "out", ("--set", "split.validation=0.4")
    assert dataset(out, write_jsonl(tmp_path / "a", rows), *flags) == 0
    expected = by_brute_force(with_sides(out))
    assert dataset(out, write_jsonl(tmp_path / "b", rows[::-1]), *flags, *ON, "--replace") == 0
    after = with_sides(out)
    assert [row["split"] for row in after if PLANTED in row["text"]] == ["validation"]
    assert len(after) == 20 and all(expected[row["id"]] == (row["split"], row["text"].split()) for row in after)
    assert fates(out)["http://site20.example/"] == "too_short"
    assert sum("dedup.paragraphs: " in (row["detail"] or "") for row in ledger(out)) >= 20
    assert manifest(out)["counts"]["findings"]["dedup.paragraphs"]["amount"] > 19
    report = (out / "report.html").read_text()
    assert "In 21 documents" in report and webtext.main(["verify", str(out)]) == 0


@pytest.mark.slow
def test_reuters_equals_brute_force(real_data, tmp_path):
    call = tmp_path / "out", real_data / "text/reuters.jsonl.gz", *UNFILTERED
    assert dataset(*call) == 0
    expected = by_brute_force(with_sides(call[0]))
    assert dataset(*call, *ON) == 0
    print(manifest(call[0])["counts"]["findings"])
    left = {row["id"]: (row["split"], row["text"].split()) for row in with_sides(call[0])}
    rows = {row["id"]: row for row in ledger(call[0])}
    for name in expected.keys() - left.keys():  # the cut has made it a copy
        own, kept = (shingles(" ".join(words)) for _, words in (expected.pop(name), left[rows[name]["kept_id"]]))
        assert rows[name]["similarity"] == jaccard(own, kept) >= 0.9
    assert left == expected
    assert manifest(call[0])["counts"]["findings"]["dedup.paragraphs"]["amount"] > 100


@pytest.mark.slow
def test_reuters_in_two_months_has_no_pair_left(real_data, tmp_path):
    import csv
    import random

    with gzip.open(real_data / "text/reuters.jsonl.gz") as lines:
        stories = list(map(json.loads, lines))
    random.Random(0).shuffle(stories)
    first, second, flags = tmp_path / "first", tmp_path / "second", (*UNFILTERED, "--set", "repair.enabled=false")
    assert dataset(first, write_jsonl(tmp_path / "a", stories[::2]), *flags) == 0
    assert dataset(second, write_jsonl(tmp_path / "b", stories[1::2]), *flags, "--against", first) == 0
    kept = {row["source_id"] for row in documents(first) + documents(second)}
    with open(real_data / "text/reuters-similar-pairs.csv") as file:
        pairs = [(a, b) for a, b, similarity in list(csv.reader(file))[1:] if float(similarity) >= 0.9]
    assert len(pairs) == 423 and not [pair for pair in pairs if kept.issuperset(pair)]
    old, new = {row["id"]: row["text"] for row in documents(first)}, {str(own["id"]): own["text"] for own in stories}
    drops = [row for row in ledger(second) if row["rule"] == "in an earlier corpus"]
    print(len(drops), "dropped for a match in the first month;", len(kept), "kept")
    assert len(drops) > 100
    for row in drops:
        assert row["similarity"] == jaccard(shingles(new[row["source_id"]]), shingles(old[row["duplicate_of"]])) >= 0.9
