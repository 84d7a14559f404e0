"""A dropped document has a kept match, and no two kept documents match."""

import itertools

import pytest

from tests.support.runs import UNFILTERED, command, dataset, documents, ledger, manifest, steps_run
from tests.support.texts import prose, write_texts
from webtext.curate.dedup.shingles import jaccard, shingles
from webtext.curate.records import hash_key


def words(name, count):
    return [f"{name}w{number}" for number in range(count)]


def assert_equals_brute_force(out, texts):
    found, rows, kept = list(map(shingles, texts)), ledger(out), []
    for number in sorted(range(len(texts)), key=lambda number: hash_key(texts[number])):
        matches = ((rows[other]["id"], jaccard(found[other], found[number])) for other in kept)
        name, similarity = next((match for match in matches if match[1] >= 0.9), (None, None))
        assert [rows[number][column] for column in ("duplicate_of", "kept_id", "similarity")] == [
            name,
            name,
            similarity,
        ]
        kept += [] if name else [number]


def test_sliding_windows_over_one_text(tmp_path):
    whole = words("a", 2000)
    texts = [" ".join(whole[start : start + 198]) for start in range(0, 1800, 6)]
    assert len(texts) == 300 and jaccard(*map(shingles, texts[:2])) == 0.94
    texts += texts[::7]
    assert dataset(tmp_path / "out", write_texts(tmp_path / "a", texts), *UNFILTERED) == 0
    assert_equals_brute_force(tmp_path / "out", texts)
    assert len(documents(tmp_path / "out")) >= 100


@pytest.mark.slow
def test_a_chain_is_joined_in_rounds_if_its_links_need_several_units(jobs, tmp_path, monkeypatch):
    monkeypatch.setattr("webtext.pipelines.stages.candidates._BAND_ROWS_PER_UNIT", 400)
    monkeypatch.setattr("webtext.pipelines.stages.candidates._LINKS_PER_UNIT", 40)
    monkeypatch.setattr("webtext.pipelines.stages.dedup._MEMBERS_PER_UNIT", 50)
    chains = [words(name, 200 + 8 * length) for name, length in (("a", 300), ("b", 40), ("c", 3), ("d", 2))]
    texts = [" ".join(chain[start : start + 200]) for chain in chains for start in range(0, len(chain) - 200, 8)]
    assert dataset(tmp_path / "out", write_texts(tmp_path / "a", texts), *UNFILTERED) == 0
    assert 3 < len(jobs) < 15
    assert_equals_brute_force(tmp_path / "out", texts)


@pytest.mark.slow
def test_no_match_hides_among_the_copies_of_a_template(tmp_path, monkeypatch):
    """Each pair shares little but the template, so most pairs meet only in crowded buckets."""
    template = words("t", 194)
    pairs = [[" ".join([*template, *words(n, 2), *words(f"{n}{side}", 10)]) for side in "ab"] for n in range(400)]
    texts = list(itertools.chain(*pairs))
    both = tmp_path / "both"
    assert dataset(both, write_texts(tmp_path / "a", texts), *UNFILTERED) == 0
    assert manifest(both)["counts"]["crowded_buckets"] >= 10 and len(documents(both)) == 400
    assert_equals_brute_force(both, texts)

    monkeypatch.setattr("webtext.pipelines.stages.against._CROWD_PER_UNIT", 150)
    old, new = zip(*pairs, strict=True)
    assert dataset(tmp_path / "old", write_texts(tmp_path / "b", old[:350]), *UNFILTERED) == 0
    assert dataset(tmp_path / "new", write_texts(tmp_path / "c", new), *UNFILTERED, "--against", tmp_path / "old") == 0
    expected = [row["id"] for row in ledger(tmp_path / "old")] + [None] * 50
    assert [row["duplicate_of"] for row in ledger(tmp_path / "new")] == expected
    assert steps_run(tmp_path / "new")["against: check crowds"] == 3 * 3


@pytest.mark.slow
@pytest.mark.parametrize("others", [[], [prose(99)]], ids=["the same shard", "another shard"])
def test_a_merge_compares_a_kept_text_by_its_own_cuts_alone(tmp_path, others):
    """The first corpus has the short texts as they came, and the second has cut longer ones down to them."""
    long = [f"{prose(n, 100)}\n{prose(50, 100)}" for n in range(4)]
    one_file = "--set=split.validation=0"
    assert dataset(tmp_path / "b", write_texts(tmp_path / "long", long), one_file, "--set=dedup.paragraphs=true") == 0
    short = [row["text"] for row in documents(tmp_path / "b")] + others
    assert dataset(tmp_path / "a", write_texts(tmp_path / "short", short), one_file) == 0
    assert dataset(tmp_path / "c", write_texts(tmp_path / "mirrors", [f"{text} Mirrored." for text in long])) == 0
    assert command("select", *(tmp_path / name for name in "abc"), "--out", tmp_path / "all") == 0
    kept = [row["text"].removesuffix(" Mirrored.") for row in documents(tmp_path / "all")]
    assert sorted(kept) == sorted({*short, *long})
