"""Our recipe, built from datatrove's own blocks and its own version of trafilatura. Runs in the peer's environment."""

import json
import sys
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import langdetect
from datatrove.data import Document
from datatrove.executor import LocalPipelineExecutor
from datatrove.pipeline import dedup
from datatrove.pipeline.dedup.minhash import MinhashConfig
from datatrove.pipeline.extractors import Trafilatura
from datatrove.pipeline.filters import LambdaFilter
from datatrove.pipeline.formatters import FTFYFormatter
from datatrove.pipeline.readers import JsonlReader
from datatrove.pipeline.tokens import DocumentTokenizer
from datatrove.pipeline.writers import JsonlWriter
from warcio.archiveiterator import ArchiveIterator


def read_pages(folder: str, *_: object) -> Iterator[Document]:
    """datatrove's WarcReader passes over 92 of these pages without a word. This is cheaper, and reads them all."""
    for archive in sorted(Path(folder).iterdir()):
        with archive.open("rb") as file:
            for record in (record for record in ArchiveIterator(file) if record.rec_type == "response"):
                body = record.content_stream().read()
                try:
                    html = body.decode()
                except UnicodeDecodeError:
                    html = body.decode("cp1252", "replace")
                yield Document(html, record.rec_headers["WARC-Record-ID"])


def is_english(document: Document) -> bool:
    try:
        return langdetect.detect(document.text) == "en"
    except langdetect.LangDetectException:
        return False


def main(pages: str, out: Path, tokenizer: str) -> None:
    langdetect.DetectorFactory.seed = 0
    config = MinhashConfig(num_buckets=16, hashes_per_bucket=8, n_grams=5)
    clean, signatures, buckets, removals = (str(out / name) for name in ("clean", "signatures", "buckets", "removals"))
    stages = [
        [
            partial(read_pages, pages),
            # By default it gives a page one second, and removes text that it saw on earlier pages.
            Trafilatura(timeout=60, deduplicate=False),
            FTFYFormatter(),
            LambdaFilter(is_english),
            JsonlWriter(clean),
            dedup.MinhashDedupSignature(signatures, config=config),
        ],
        [dedup.MinhashDedupBuckets(signatures, buckets, config=config)],
        [dedup.MinhashDedupCluster(buckets, removals, config=config)],
        [
            JsonlReader(clean),
            dedup.MinhashDedupFilter(removals),
            JsonlWriter(str(out / "text")),
            DocumentTokenizer(str(out / "tokens"), tokenizer_name_or_path=tokenizer, eos_token="<|endoftext|>"),
        ],
    ]
    stats = []
    for number, stage in enumerate(stages):
        tasks = config.num_buckets if number == 1 else 1
        stats.append(LocalPipelineExecutor(stage, tasks, workers=1, logging_dir=str(out / f"logs{number}")).run())
    counts = {
        step.name: {name: metric.total for name, metric in step.stats.items()}
        for step in stats[0].stats[:1] + stats[3].stats[-1:]
    }
    (out / "counts.json").write_text(json.dumps(list(counts.values())))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), sys.argv[3])
