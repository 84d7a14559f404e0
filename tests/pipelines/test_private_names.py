from dataclasses import replace

import pytest

from tests.support.runs import LOOPBACK, dataset, fates
from tests.support.texts import page, prose, write_lines
from tests.support.web import response
from webtext.curate.fetch.store import PageStore


@pytest.mark.slow
def test_a_stored_page_of_a_private_name_is_dropped_though_it_is_not_marked(web, tmp_path, monkeypatch):
    links = ["http://intranet/page", "http://example.org/page"]
    for number, link in enumerate(links):
        web.add(0, link, response(page(prose(number))))
    arguments = tmp_path / "out", write_lines(tmp_path / "links", links), "--set", f"fetch.proxy={web.url(0, '')}"
    assert dataset(*arguments, *LOOPBACK) == 0
    stored = PageStore.downloads
    monkeypatch.setattr(PageStore, "downloads", lambda *given: [replace(one, private=False) for one in stored(*given)])
    assert dataset(*arguments) == 0
    assert fates(tmp_path / "out") == dict(zip(links, ["private_address", "kept"], strict=True))
