"""Random chains of dataset, --against, select, merges, paragraph dedup and remove, against brute force."""

import functools
import itertools
import os
import random
import re
from dataclasses import dataclass, field
from pathlib import Path

import pytest

import webtext
from tests.support.runs import UNFILTERED, command, dataset, documents, ledger
from tests.support.texts import prose, write_jsonl, write_lines
from webtext.curate.records import hash_key

NOTICES = [prose(900, 60), prose(901, 120)]


@functools.cache
def grams(text):
    words = re.findall(r"\w+", text.lower())
    return frozenset(tuple(words[start : start + 5]) for start in range(len(words) - 4))


def similarity(first, second):
    return len(grams(first) & grams(second)) / max(len(grams(first) | grams(second)), 1)


def cuts_of(text):
    """Whatever paragraph dedup can leave of a text."""
    lines = text.split("\n")
    return ["\n".join(kept) for count in range(len(lines)) for kept in itertools.combinations(lines, count + 1)]


@dataclass
class Corpus:
    folder: Path
    removed: set[str] = field(default_factory=set)  # the texts that were listed, here or in a corpus behind it
    earlier: dict[str, str] = field(default_factory=dict)  # what those that it was built against kept, by id


class World:
    def __init__(self, seed, top):
        self.random, self.top, self.corpora = random.Random(seed), top, []
        self.texts, self.story = {}, {}  # by URL
        self.names = (top / f"corpus{number}" for number in itertools.count())

    def record(self):
        """A window on one of a few stories. Neighbours match, and those two or three steps apart do not."""
        story, start = self.random.randrange(4), 8 * self.random.randrange(5)
        lines = [" ".join(prose(story, 300).split()[start : start + 200])]
        lines += self.random.choice([[], [], NOTICES[:1], NOTICES[1:], [prose(self.random.randrange(50, 53), 90)]])
        number = len(self.texts)
        url = f"http://site{number}.example/"
        self.texts[url], self.story[url] = "\n".join(lines), story
        return {"id": f"r{number}", "url": url, "text": self.texts[url], "lot": number % 3}

    def build(self, against=None):
        folder, cuts = next(self.names), self.random.random() < 0.5
        records = [self.record() for _ in range(14)]
        # A story that no list takes, so that a corpus is never empty.
        records.append({"url": (url := f"http://{folder.name}.example/"), "text": prose(folder.name), "lot": 9})
        self.texts[url], self.story[url] = records[-1]["text"], None
        flags = ["--set", f"dedup.paragraphs={str(cuts).lower()}", *(["--against", against.folder] if against else [])]
        assert dataset(folder, write_jsonl(folder.with_suffix(".jsonl"), records), *UNFILTERED, *flags) == 0
        corpus = Corpus(folder)
        if against:
            old = documents(against.folder)
            corpus = Corpus(folder, set(against.removed), {row["id"]: self.texts[row["url"]] for row in old})
            for new, row in itertools.product(documents(folder), old):
                for first, second in itertools.product(self.versions(new), self.versions(row)):
                    assert similarity(first, second) < 0.9
        elif not cuts:
            kept = []
            for text in sorted({record["text"] for record in records}, key=hash_key):
                kept += [text] if all(similarity(text, other) < 0.9 for other in kept) else []
            assert sorted(row["text"] for row in documents(folder)) == sorted(kept)
        return corpus

    def build_against(self):
        return self.build(self.random.choice(self.corpora))

    def select(self, count=1):
        folder, parents = next(self.names), self.random.sample(self.corpora, min(count, len(self.corpora)))
        where = ["--where", f"(metadata->>'lot') != '{self.random.randrange(3)}'"] if count == 1 else []
        assert command("select", *(parent.folder for parent in parents), "--out", folder, *where) == 0
        earlier = {name: text for parent in parents for name, text in parent.earlier.items()}
        return Corpus(folder, {text for parent in parents for text in parent.removed}, earlier)

    def merge(self):
        return self.select(self.random.choice([2, 3]))

    def remove(self):
        corpus = self.corpora.pop(self.random.randrange(len(self.corpora)))
        before = {row["id"]: row for row in ledger(corpus.folder)}
        urls = [
            row["url"] for row in before.values() if self.story[row["url"]] is not None and row["reason"] != "removed"
        ]
        if urls:
            url = self.random.choice(urls)
            assert command("remove", corpus.folder, "--list", write_lines(self.top / "list", [url])) == 0
            corpus.removed.add(self.texts[url])
            for row in ledger(corpus.folder):
                assert row["reason"] == "removed" or row["url"] != url
                assert row == before[row["id"]] or self.story[row["url"]] is not None
        return corpus

    def versions(self, document):
        return document["text"], self.texts[document["url"]]

    def check(self, corpus):
        assert webtext.main(["verify", str(corpus.folder)]) == 0
        kept = {row["id"]: row for row in documents(corpus.folder)}
        for first, second in itertools.combinations(kept.values(), 2):
            assert max(map(similarity, self.versions(first), self.versions(second))) < 0.9
        for row, removed in itertools.product(kept.values(), corpus.removed):
            assert all(similarity(text, removed) < 0.9 and removed not in text for text in self.versions(row))
        for row in (row for row in ledger(corpus.folder) if row["reason"] == "duplicate"):
            if row["rule"] == "in an earlier corpus":
                match = corpus.earlier[row["duplicate_of"]]
            else:
                assert row["kept_id"] == row["duplicate_of"]
                match = self.texts[kept[row["duplicate_of"]]["url"]]
            pairs = itertools.product(cuts_of(self.texts[row["url"]]), cuts_of(match))
            assert row["similarity"] >= 0.9 and row["similarity"] in itertools.starmap(similarity, pairs)


@pytest.mark.slow
@pytest.mark.parametrize("seed", range(int(os.environ.get("WEBTEXT_CHAINS", 4))))
def test_a_chain_of_commands_keeps_the_promises(tmp_path, seed):
    world = World(seed, tmp_path)
    steps = [world.build, world.build_against, world.select, world.merge, world.merge, world.remove, world.remove]
    last = [world.random.choice([world.build_against, world.merge])]
    for step in (world.build, world.build, *world.random.sample(steps, 6), *last):
        world.corpora.append(corpus := step())
        world.check(corpus)
