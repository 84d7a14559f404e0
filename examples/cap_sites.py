"""A corpus stage that keeps at most so many documents of each site.

webtext dataset links.txt --out capped --set filter.stages=examples/cap_sites.py:CapSites \\
    --set custom.CapSites.most=100
"""

from dataclasses import dataclass
from itertools import islice
from urllib.parse import urlsplit

import webtext


class CapSites(webtext.CorpusStage):
    @dataclass(frozen=True)
    class Settings:
        most: int = 1000

    def emit(self, document):
        if site := urlsplit(document.final_url or document.url or "").hostname:
            yield site.removeprefix("www."), None

    def decide(self, site, members):
        """The members come in the order of their hashes, so those that stay are a fair sample."""
        for member in islice(members, self.settings.most, None):
            yield member, f"more than {self.settings.most:,} of {site}"
