import re
import runpy
from pathlib import Path

from webtext.core.settings import setting_types
from webtext.curate.configuration import filter_setting_types
from webtext.curate.records import Reason
from webtext.curate.report.explain import MEANINGS
from webtext.curate.settings import ScoreSettings
from webtext.settings import _KNOWN

DOCS = Path(__file__).parents[2] / "docs"


def test_the_page_of_settings_is_up_to_date():
    page = runpy.run_path(str(DOCS / "make_settings.py"))["page"]()
    assert (DOCS / "settings.md").read_text() == page, "Run `python docs/make_settings.py`."


def test_every_setting_has_a_row_with_a_meaning():
    accepted = {*_KNOWN, *filter_setting_types(), *setting_types(ScoreSettings, "score.NAME")}
    meanings = dict(re.findall(r"^\| `(\S+)` \| .+ \| (.*) \|$", (DOCS / "settings.md").read_text(), re.MULTILINE))
    assert meanings.keys() == accepted
    assert not [key for key, meaning in meanings.items() if not meaning], "Give these fields a docstring."


def test_every_link_between_pages_leads_somewhere():
    def anchors(page):
        headings = re.findall(r"^#+ (.*)", page.read_text(), re.MULTILINE)
        return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}

    for page in (DOCS.parent / "README.md", *DOCS.glob("*.md")):
        for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", page.read_text()):
            target = page.parent / path if path else page
            assert target.exists(), f"{page.name}: {path}"
            assert not anchor or anchor in anchors(target), f"{page.name}: {path}#{anchor}"


def test_every_reason_is_documented_and_explained():
    assert not [reason for reason in Reason if f"`{reason}`" not in (DOCS / "corpus.md").read_text()]
    assert MEANINGS.keys() == set(Reason)
