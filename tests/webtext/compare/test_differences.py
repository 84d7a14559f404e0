import json
import shutil

import pytest

from tests.support.runs import documents, ledger, manifest
from tests.webtext.compare.calls import compare
from webtext.compare import documents as documents_module


@pytest.mark.parametrize("rows_per_part", [10**6, 7])
def test_the_documents_that_only_one_kept_are_those_of_a_plain_join(pair, capsys, monkeypatch, rows_per_part):
    monkeypatch.setattr(documents_module, "_ROWS_PER_PART", rows_per_part)
    found = compare(capsys, *pair, "--json", "--examples", 2)["differences"][0]["documents"]
    for name, (keeper, other) in {"only_a": pair, "only_b": pair[::-1]}.items():
        theirs, expected = {row["id"]: row for row in ledger(other)}, {}
        for document in sorted(documents(keeper), key=lambda document: document["id"]):
            row = theirs.get(document["id"], {"reason": "absent", "detail": None})
            expected.setdefault(row["reason"], []).append((document["url"], document["text"][:200], row["detail"]))
        assert found["both"] == len(expected.pop(None))
        assert {
            cause["reason"]: (cause["count"], [(one["url"], one["text"], one["detail"]) for one in cause["examples"]])
            for cause in found[name]
        } == {reason: (len(lost), lost[:2]) for reason, lost in expected.items()}
    assert [cause["rule"] for cause in found["only_a"]] == [None, None, "nearly the same text", "gopher.max_hashes"]
    assert found["different_text"] == 1
    [[place]] = (document["places"] for document in found["edited"])
    assert place["a"]["own"] == "ann@example.com." != place["b"]["own"]


def test_the_summary_gives_settings_funnels_and_reasons_as_inert_text(pair, capsys):
    lines = [" ".join(line.split()) for line in compare(capsys, *pair, "--examples", 5).splitlines()]
    assert "dedup.threshold 0.9 -> 0.7" in lines
    assert "blocked_domain 10 0 -10" in lines
    assert "1 duplicate (nearly the same text) in B" in lines
    assert "3 not in B's inputs" in lines
    assert any("\\u202e" in line for line in lines)
    assert all(line.isprintable() and len(line) < 160 and line != "---" for line in lines)


def test_a_corpus_from_before_a_setting_existed_has_its_default(pair, capsys, tmp_path):
    old = shutil.copytree(pair[0], tmp_path / "old", ignore=shutil.ignore_patterns("work", "report.html"))
    stored = manifest(old)
    del stored["settings"]["gopher"], stored["settings"]["filter"]["custom"]
    (old / "manifest.json").write_text(json.dumps(stored))
    [found] = compare(capsys, old, pair[0], "--json")["differences"]
    assert found["settings"] == {}
    assert found["documents"] == {
        "both": len(documents(old)),
        "different_text": 0,
        "edited": [],
        "only_a": [],
        "only_b": [],
    }

    (old / "ledger/ledger-00000.parquet").write_bytes(b"PAR1")
    assert "ledger-00000.parquet" in compare(capsys, old, pair[0], status=1)
    (old / "manifest.json").write_text(json.dumps(stored | {"counts": {}}))
    assert "webtext verify" in compare(capsys, old, pair[0], status=1)


def test_each_further_corpus_is_held_against_the_first(pair, capsys):
    two, three = compare(capsys, *pair, "--json"), compare(capsys, pair[0], pair[0], pair[1], "--json")
    same, other = three["differences"]
    assert (same["b"], same["settings"], same["documents"]["only_a"]) == ("B", {}, [])
    assert other == two["differences"][0] | {"b": "C"}
    assert "not in C's inputs" in compare(capsys, pair[0], pair[0], pair[1])
