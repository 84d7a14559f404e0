"""How curation grows with the input, with skew and with workers. All but `workers` use two workers.

python -m benchmarks.scale start|documents|files|links|skew|workers|select|against|paragraphs|remove [--set KEY=VALUE]

The generated documents have 200 words, with pairs planted just above and just below dedup's threshold. `skew` sets each
of its inputs against an even one of the same size. `workers` needs an idle machine.
"""

import itertools
import json
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

import pyarrow.parquet as pq

from benchmarks.generated import PLANTED_EVERY, Writer, write_distinct_pages, write_links, write_texts
from benchmarks.measure import Cost, measure, measure_dataset

_WEBTEXT = sys.executable, "-m", "webtext"


def run(scratch: Path, name: str, *arguments: object, workers: int = 2) -> Cost:
    cost, counts = measure_dataset(scratch / name, *arguments, "--workers", workers, *sys.argv[2:])
    print(f"{name}: {cost}; {counts['records']:,} records, dropped {counts['reasons']}", flush=True)
    return cost


def start(scratch: Path) -> None:
    texts, ratios = write_texts(scratch / "texts.jsonl", Writer().distinct(20)), []
    for number in range(5):
        beam = measure([sys.executable, "-c", "import apache_beam"])
        ratios.append(run(scratch, f"round {number}", texts).cpu / beam.cpu)
    print(f"20 documents cost {statistics.median(ratios):.2f} times the CPU of importing Beam")


def documents(scratch: Path) -> None:
    costs = []
    for count in (100_000, 1_000_000):
        costs.append(run(scratch, f"{count}", write_texts(scratch / f"{count}.jsonl", Writer().with_pairs(count))))
        duplicates = pq.read_table(scratch / f"{count}/ledger", filters=[("reason", "=", "duplicate")])
        dropped = [divmod(int(number), 2 * PLANTED_EVERY) for number in duplicates["source_id"].to_pylist()]
        found = {block for block, place in dropped if place in (PLANTED_EVERY - 2, PLANTED_EVERY - 1)}
        planted = count // (2 * PLANTED_EVERY)
        print(f"  found {len(found):,} of {planted:,} planted pairs; {len(dropped) - len(found)} false drops")
    print(f"ten times the documents took {costs[1].wall / costs[0].wall:.1f} times as long")


def files(scratch: Path) -> None:
    peaks, writer = [], Writer()
    for count in (2000, 200_000):
        for number in range(count):
            (folder := scratch / f"{count} files" / str(number // 1000)).mkdir(parents=True, exist_ok=True)
            (folder / f"document-{number}.txt").write_text(writer.text(20))
        peaks.append(run(scratch, f"{count}", scratch / f"{count} files", "--set", "filter.min_tokens=0").driver_bytes)
    print(f"the driver's peak: {peaks[0] / 1e6:,.0f} and {peaks[1] / 1e6:,.0f} MB")


def links(scratch: Path) -> None:
    run(scratch, "links", write_links(scratch / "links.txt", 10_000_000), "--until", "links")


def skew(scratch: Path) -> None:
    writer, until_links = Writer(), ("--until", "links")

    def texts(name: str, generated: object) -> Cost:
        return run(scratch, name, write_texts(scratch / f"{name}.jsonl", generated))

    parts = [write_texts(scratch / f"part{n}.jsonl", writer.distinct(5000), 5000 * n) for n in range(20)]
    (scratch / "whole.jsonl").write_bytes(b"".join(part.read_bytes() for part in parts))
    even, half = run(scratch, "even", *parts), run(scratch, "half", *parts[:10])
    even_links = run(scratch, "even links", write_links(scratch / "even.txt", 10**6), *until_links)
    pairs = {
        "100,000 identical": (texts("identical", itertools.repeat(writer.text(), 100_000)), even),
        "50,000 near-copies that match": (texts("matching", writer.near_copies(50_000, 4)), half),
        "50,000 near-copies that do not": (texts("not matching", writer.near_copies(50_000, 16)), half),
        "50,000 that fill in a form with a few values each": (texts("forms", writer.forms(50_000)), half),
        "100,000 in a chain, each 0.92 like the next": (texts("chain", writer.chain(100_000)), even),
        "one file of 100,000": (run(scratch, "one file", scratch / "whole.jsonl"), even),
        "half of 1,000,000 links on one host": (
            run(scratch, "one host", write_links(scratch / "skewed.txt", 10**6, one_host=0.5), *until_links),
            even_links,
        ),
    }
    for name, (skewed, plain) in pairs.items():
        print(f"{name}: {skewed.wall / plain.wall:.2f} times the time, {skewed.cpu / plain.cpu:.2f} times the CPU")


def workers(scratch: Path) -> None:
    pages = write_distinct_pages(scratch / "pages.warc.gz", copies=10)
    one, two = (run(scratch, f"{count} workers", pages, workers=count) for count in (1, 2))
    print(f"two workers are {one.wall / two.wall:.2f} times as fast as one")


def select(scratch: Path) -> None:
    (scratch / "scorer.py").write_text(
        "def vowels(document):\n    return document.text.count('e') / len(document.text)"
    )
    texts = write_texts(scratch / "texts.jsonl", Writer().with_pairs(100_000))
    scored = texts, "--set", f"score.e.model={scratch}/scorer.py:vowels"
    run(scratch, "scored", *scored)
    full = run(scratch, "full", *scored, "--set", "score.e.min=0.1")
    cut = measure(
        [*_WEBTEXT, "select", scratch / "scored", "--where", "e >= 0.1", "--out", scratch / "cut", "--workers", 2]
    )
    ours, theirs = (json.loads((scratch / name / "manifest.json").read_text()) for name in ("cut", "full"))
    same = ours["shards"] == theirs["shards"] and ours["corpus_id"] == theirs["corpus_id"]
    print(f"select: {cut}; {_ratios(cut, full)}; the same documents and tokens: {same}")


def against(scratch: Path) -> None:
    """A tenth of the new documents are near-copies of old ones."""
    writer = Writer()
    old = list(writer.with_pairs(200_000))
    new = [*writer.distinct(1800), *(f"{text} once more" for text in old[::1000])]
    full = run(scratch, "old", write_texts(scratch / "old.jsonl", old))
    added = run(scratch, "new", write_texts(scratch / "new.jsonl", new, len(old)), "--against", scratch / "old")
    print(f"adding 1%: {_ratios(added, full)}")


def paragraphs(scratch: Path) -> None:
    """Each document has four paragraphs. In every tenth, one of them is among a thousand that are repeated."""
    writer = Writer()
    repeated = [writer.text(50) for _ in range(1000)]
    last = (writer.text(50) if number % 10 else repeated[number // 10 % 1000] for number in range(1_000_000))
    texts = write_texts(scratch / "texts.jsonl", ("\n\n".join([*map(writer.text, [50] * 3), own]) for own in last))
    without, cut = run(scratch, "off", texts), run(scratch, "on", texts, "--set", "dedup.paragraphs=true")
    print(
        f"paragraph dedup: {_ratios(cut, without)};",
        json.loads((scratch / "on/manifest.json").read_text())["counts"]["findings"],
    )


def remove(scratch: Path) -> None:
    """A million documents go. Each command is one process, which is the driver and its worker."""
    writer, corpus, in_one_process = Writer(), scratch / "corpus", ("--", "--direct_running_mode=in_memory")
    with (scratch / "texts.jsonl").open("w") as file:
        for number in range(1_010_000):
            url = f"https://{'gone' if number < 1_000_000 else 'other'}.example/2015/a-story-about-{number}.html"
            file.write(json.dumps({"url": url, "text": writer.text()}) + "\n")
    unfiltered = "--set=filter.languages=[]", "--set=repair.enabled=false"
    run(scratch, corpus.name, scratch / "texts.jsonl", *unfiltered, "--set=output.shard_bytes=64000000")
    shutil.rmtree(corpus / "work")
    (scratch / "list").write_text("gone.example\n")
    cost = measure([*_WEBTEXT, "remove", corpus, "--list", scratch / "list", "--workers", 1, *in_one_process])
    size = (corpus / "removed.parquet").stat().st_size
    print(f"removing a million: {cost}; removed.parquet has {size / 1e6:,.0f} MB")
    later = write_texts(scratch / "later.jsonl", writer.distinct(20_000)), "--workers", 1
    for name, flags in (("without them", ()), ("with them", ("--against", corpus))):
        print(f"20,000 more {name}: {measure_dataset(scratch / name, *later, *flags, *in_one_process)[0]}")


def _ratios(cost: Cost, other: Cost) -> str:
    return f"{cost.wall / other.wall:.3f} times the time, {cost.cpu / other.cpu:.3f} times the CPU"


if __name__ == "__main__":
    benchmarks = {
        benchmark.__name__: benchmark
        for benchmark in (start, documents, files, links, skew, workers, select, against, paragraphs, remove)
    }
    if len(sys.argv) < 2 or sys.argv[1] not in benchmarks:
        sys.exit(__doc__)
    with tempfile.TemporaryDirectory() as folder:
        benchmarks[sys.argv[1]](Path(folder))
