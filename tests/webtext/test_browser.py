"""Every page in a real browser."""

import pytest
from playwright.sync_api import sync_playwright

from tests.support.hostile import MARK, attacks, hostile_inputs
from tests.support.runs import dataset, program
from tests.support.texts import prose
from tests.support.web import Web
from tests.train.rig import pretrain
from tests.webtext.compare.calls import QUICK
from webtext import main

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def trap():
    """The server that the hostile text names."""
    with Web() as server:
        yield server


@pytest.fixture(scope="module")
def pages(trap, tmp_path_factory):
    folder = tmp_path_factory.mktemp("pages")
    corpus, run = folder / "corpus", folder / f"<img src={MARK}>{'W' * 200}"
    assert dataset(corpus, *hostile_inputs(folder, trap.url(0, "")), "--set", "split.validation=0.4") == 0
    assert pretrain(corpus, run, train__steps=50) == 0
    other, text = folder / f"<img src={MARK}>{'W' * 99}", folder / f"<img src={MARK}>.txt"
    edited = ("--set=repair.enabled=false", "--set=filter.min_tokens=3000", "--set=split.validation=0")
    assert dataset(other, *hostile_inputs(folder, trap.url(0, "")), *edited) == 0
    backwards = (" ".join(attack[:400].split()[::-1]) for attack in attacks(trap.url(0, "")))
    text.write_text("\n\n".join(f"{attack} {prose(500 + n, 20)}" for n, attack in enumerate(backwards)))
    flags = [corpus, other, *QUICK, "--steps=2", "--tokenizer=bytes", "--sizes=12k,30k,90k", "--workers=1"]
    flags += ["--text", text, "--examples=9"]
    assert main(["compare", *map(str, flags), "--out", str(folder / "runs")]) == 0
    return {"corpus": corpus / "report.html", "run": run / "report.html", "comparison": folder / "runs/comparison.html"}


@pytest.fixture(scope="module")
def browser():
    chromium = program("chromium")
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=chromium)


def visit(browser, file, **options):
    """Return the tab, with every fold open, and all that it asked for or complained of."""
    tab, events = browser.new_page(**options), []
    tab.on("console", lambda message: events.append(message.text))
    tab.on("pageerror", lambda error: events.append(error.message))
    tab.on("request", lambda request: events.append(request.url))
    tab.goto(file.as_uri())
    tab.evaluate("document.querySelectorAll('details').forEach(fold => fold.open = true)")
    tab.wait_for_load_state("networkidle")
    return tab, events[1:]  # the first is the page itself


@pytest.mark.parametrize("name", ["corpus", "run", "comparison"])
@pytest.mark.parametrize(("width", "scheme"), [(360, "dark"), (1280, "light")])
def test_a_page_makes_no_request_logs_no_error_and_fits(browser, pages, trap, name, width, scheme):
    tab, events = visit(browser, pages[name], viewport={"width": width, "height": 800}, color_scheme=scheme)
    assert events == []
    assert not trap.log
    assert "<img src=" in tab.inner_text("body")
    assert tab.evaluate("document.documentElement.scrollWidth") == width
    red = tab.evaluate("parseInt(getComputedStyle(document.body).backgroundColor.slice(4))")
    assert 0 < red < 50 if scheme == "dark" else red > 200
    plots = [plot.bounding_box() for plot in tab.locator(".plot").all()]
    assert plots
    assert all(plot["width"] > 200 and plot["height"] >= 200 for plot in plots)


def test_the_policy_would_stop_markup_that_got_through(browser, pages, trap, tmp_path):
    """This also shows that the test above can fail."""
    broken = tmp_path / "broken.html"
    broken.write_text(pages["corpus"].read_text().replace("<main>", f"<main>{attacks(trap.url(0, ''))[0]}"))
    _, events = visit(browser, broken)
    assert any("Content Security Policy" in event for event in events)
    assert MARK not in events
    assert not trap.log
