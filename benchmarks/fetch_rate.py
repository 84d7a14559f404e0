"""`--until fetch` against a bare thread pool of requests, on pages replayed over loopback with 0.2 s of latency.

python -m benchmarks.fetch_rate

There are 19,925 links on 250 hosts, and no pause between requests. The pool has 256 threads, and stores nothing.
"""

import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import requests

from benchmarks.measure import data_folder, measure_dataset

THREADS = 256  # as many as our two workers have


def bare_pool(urls: list[str]) -> float:
    """Return pages per second. It keeps its connections, asks for no robots.txt and stores nothing."""
    local = threading.local()

    def get(url: str) -> bool:
        if not hasattr(local, "session"):
            local.session = requests.Session()
            local.session.trust_env = False
        return bool(local.session.get(url, timeout=30).ok)

    started = time.monotonic()
    with ThreadPoolExecutor(THREADS) as pool:
        return sum(pool.map(get, urls)) / (time.monotonic() - started)


def main() -> None:
    with tempfile.TemporaryDirectory() as scratch:
        urls = Path(scratch) / "urls.txt"
        replay = [sys.executable, data_folder().parent / "tools/replay.py", data_folder() / "pages/legacy.warc.gz"]
        with subprocess.Popen([*replay, "--urls", urls, "--repeat", "25", "--latency", "0.2"]) as server:
            try:
                while not urls.exists() and server.poll() is None:
                    time.sleep(0.1)
                bare = bare_pool(urls.read_text().split())
                settings = ["--set", "fetch.allow_private=true", "--set", "fetch.host_delay=0"]
                cost, counts = measure_dataset(Path(scratch) / "out", urls, "--until", "fetch", *settings)
            finally:
                server.terminate()
    ours = counts["outcomes"]["pending"] / cost.wall
    print(f"bare pool: {bare:.0f} pages/s\nwebtext: {ours:.0f} pages/s ({cost}; dropped {counts['reasons']})")
    print(f"ratio: {ours / bare:.2f}")


if __name__ == "__main__":
    main()
