import pytest

from tests.support.texts import page, prose, warc, write_lines, write_texts
from tests.support.web import redirect, response


@pytest.fixture
def mixed_inputs(web, tmp_path):
    """Links, pages and ready text, with every kind of duplicate within and across them."""
    links = [web.add(n % 40, f"/{n}", response(page(prose(n)))) for n in range(420)]
    links += [
        web.add(n, "/hop", redirect(web.add(63 - n, "/moved", response(page(prose(500 + n)))))) for n in range(12)
    ]
    links += [web.add(n, "/again", redirect(links[n + 1])) for n in range(12)]
    links += [f"{links[0]}#top", web.url(3, "/missing"), "no link"]
    pages = [(f"http://site.example/{n}", page(prose(n) + " Reprinted." * (n % 2))) for n in range(410, 440)]
    (tmp_path / "pages.warc.gz").write_bytes(warc(pages))
    texts = write_texts(tmp_path / "texts.jsonl", [prose(n % 150 + 400) + " Again." * (n % 4) for n in range(300)])
    return [write_lines(tmp_path / "links.txt", links), tmp_path / "pages.warc.gz", f"ready={texts}"]
