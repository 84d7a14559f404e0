"""Predicts a full run from a sample."""

import math
from collections import Counter
from dataclasses import dataclass

import pyarrow.parquet as pq

from webtext.curate.fetch.pacing import PARALLEL_WITHOUT_PAUSE
from webtext.curate.fetch.store import PageStore
from webtext.curate.links.secrets import public_url
from webtext.curate.links.urls import parse_url
from webtext.curate.records import Skipped
from webtext.curate.settings import FetchSettings
from webtext.pipelines.engine.state import Workspace
from webtext.pipelines.engine.status import Timing
from webtext.pipelines.stages.product import Product

_CPU_SECONDS_PER_REQUEST = 0.003
_UNSAMPLED_STEPS = ("read", "rules")  # these saw the whole input already


@dataclass(frozen=True)
class Forecast:
    records: int
    kept: int
    margin: int  # of `kept`, at 95% confidence
    tokens: int
    download_seconds: float
    other_seconds: float
    disk_bytes: int


def forecast(
    space: Workspace, product: Product, timings: list[Timing], workers: int, settings: FetchSettings
) -> Forecast:
    counts = product.counts
    sampled = max(counts["records"], 1)
    records = counts["records"] + counts["skipped"].get(Skipped.OUTSIDE_SAMPLE, 0)
    scale = max(records / sampled, 1)
    share = (counts["records"] - counts["outcomes"]["dropped"]) / sampled
    margin = 1.96 * math.sqrt(share * (1 - share) / sampled * (1 - 1 / scale)) * records

    steps = [(1 if t.step in _UNSAMPLED_STEPS else scale, t) for t in timings if not t.step.startswith("download")]
    download_seconds, page_bytes = _downloads(space, product, workers, settings, scale)
    return Forecast(
        records,
        round(share * records),
        round(margin),
        round(sum(counts["tokens"].values()) * scale),
        download_seconds,
        sum(factor * timing.unit_seconds for factor, timing in steps) / workers,
        round(sum(factor * timing.bytes_written for factor, timing in steps) + page_bytes),
    )


def _downloads(
    space: Workspace, product: Product, workers: int, settings: FetchSettings, scale: float
) -> tuple[float, float]:
    """Downloads take as long as the slowest of three things: the connections, the cores, and the biggest site."""
    ledger = (space.store.location(blob.name) for path, blob in product.files.items() if path.startswith("ledger/"))
    urls = {url for file in ledger for url in pq.read_table(file.open(), columns=["url"])["url"].to_pylist()}
    store = PageStore(space.work / "pages")
    segments = store.segments()
    downloads = {
        d.url: d for segment in segments for d in store.downloads(segment) if public_url(d.url) in urls
    }.values()
    if not downloads:
        return 0.0, 0.0
    seconds = sum(download.seconds for download in downloads) / len(downloads)
    biggest = max(Counter(parse_url(download.url).site for download in downloads).values())
    per_request = settings.host_delay + seconds if settings.host_delay else seconds / PARALLEL_WITHOUT_PAUSE
    per_worker = len(downloads) * max(seconds / settings.connections, _CPU_SECONDS_PER_REQUEST) / workers
    page_bytes = sum(s.warc_bytes for s in segments) / max(sum(s.pages for s in segments if s.warc_bytes), 1)
    pages = sum(download.page is not None for download in downloads)
    biggest_in_full = (biggest - 1) * scale + 1  # one link in a sample says nothing of its site's size
    return max(scale * per_worker, biggest_in_full * per_request), scale * pages * page_bytes
