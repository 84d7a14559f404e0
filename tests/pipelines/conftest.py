import json

import pytest

from tests.support.runs import dataset
from tests.support.texts import page, prose, warc, write_jsonl, write_lines, write_texts
from tests.support.web import redirect, response
from webtext.core.storage import Location
from webtext.curate.classifier.model import features
from webtext.curate.classifier.training import fit
from webtext.pipelines.engine.state import State, Workspace
from webtext.pipelines.engine.status import JobStatus


@pytest.fixture
def out(tmp_path):
    return tmp_path / "out"


@pytest.fixture
def state(tmp_path):
    space = Workspace(Location.parse(tmp_path), "run")
    (job := JobStatus(space.folder)).open()
    return State(space, job, bundles=10_000)  # one for each unit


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


@pytest.fixture
def every_filter(tmp_path):
    """Arguments that turn on every optional filter and stage, and one more input on which each has something to do."""
    texts = (
        f"{prose(900 + n)} Ask jo{n}@example.com.\n{prose(950 + n % 2, 20)}\nThis is our footer." for n in range(8)
    )
    footed = write_jsonl(
        tmp_path / "footed", ({"url": f"http://f.example/{n}", "text": t} for n, t in enumerate(texts))
    )
    with footed.open("a") as file:
        file.writelines(json.dumps({"text": f"{prose(700 + n)}\n{prose(699, 40)}", "n": n}) + "\n" for n in range(30))
    (tmp_path / "mine.py").write_text(
        "def judge(document):\n    return document.text[:5] == 'River' and 'wet' or None\n"
        "def size(document):\n    return len(document.text)"
    )
    earlier = write_texts(tmp_path / "earlier.jsonl", [prose(n) + " Before." * (n % 2) for n in range(500, 530)])
    assert dataset(tmp_path / "earlier", earlier) == 0
    excluded = write_lines(tmp_path / "excluded", ["http://site.example/421", "http://site.example/422"])
    kinds = ([features(prose(n)) for n in range(start, start + 20)] for start in (0, 20))
    (tmp_path / "classifier").write_bytes(fit(*kinds).to_bytes({}))
    write_lines(tmp_path / "words", ["river morning"])
    write_texts(tmp_path / "benchmark", [prose(3), prose(950, 20), *(prose(n, 20) for n in range(40, 60))])
    (tmp_path / "filters.toml").write_text(
        f"""
        filter.custom = ["{tmp_path}/mine.py:judge"]
        offensive.words = ["{tmp_path}/words"]
        classifier = {{ model = "{tmp_path}/classifier", keep = "pareto", shape = 0.2 }}
        tokenizer = {{ train = true, vocab_size = 400 }}
        mask.emails = true
        score.good = {{ model = "{tmp_path}/classifier", min = 0.45 }}
        score.size.model = "{tmp_path}/mine.py:size"
        output.measures = ["language", "gopher"]
        dedup.paragraphs = true
        """
        + "".join(
            f"{name}.enabled = true\n" for name in ("boilerplate", "gopher_repetition", "gopher", "c4", "fineweb")
        )
    )
    lists = "--decontaminate", tmp_path / "benchmark", "--against", tmp_path / "earlier", "--exclude", excluded
    return footed, "--config", tmp_path / "filters.toml", *lists
