"""A parsed page, as every engine gets it."""

from urllib.parse import urljoin

from webtext.curate.extract.markup.elements import Elements
from webtext.curate.extract.markup.nodes import attribute
from webtext.curate.extract.markup.outline import Outline
from webtext.curate.extract.markup.prepare import prepare
from webtext.curate.extract.markup.walk import outline_of
from webtext.curate.extract.markup.white_space import with_whole_letters

_META_NAMES = ("property", "name", "itemprop", "http-equiv")


class Page:
    def __init__(self, elements: Elements) -> None:
        tree, self.elements = elements.tree, elements
        self.tree, self.meta = tree, dict[str, str]()  # the first content under each name, in lower case
        tags = elements.select("meta", with_head=True)
        self.meta_tags = [{name: value or "" for name, value in tag.attributes.items()} for tag in tags]
        for tag in self.meta_tags:
            for name in _META_NAMES:
                if name in tag and (content := with_whole_letters(tag.get("content", "")).strip()):
                    self.meta.setdefault(tag[name].strip().lower(), content)
        title = tree.css_first("title:not(svg *)")
        self.title = "" if title is None else " ".join(with_whole_letters(title.text()).split())
        self.address = self._stated_address()
        scripts = elements.select("script[type*='ld+json']", with_head=True)
        self.linked_scripts = [script.text() for script in scripts]  # JSON-LD
        self.linked_data = "\n".join(self.linked_scripts)
        self.headline: int | None = None  # the number of its block, once it is found
        if tree.body is None:  # a frameset
            self.outline = Outline()
        else:
            prepare(elements)
            self.outline = outline_of(tree.body)

    def _stated_address(self) -> str:
        """Return the canonical address as the page states it, made absolute if the page says how."""
        shared = self.meta.get("og:url", "")
        links = self.elements.select("link[rel~=canonical][href]", with_head=True)
        bases = self.elements.select("base[href]", with_head=True)
        if not links:
            return shared
        try:
            return urljoin(attribute(bases[0], "href") if bases else shared, attribute(links[0], "href").strip())
        except ValueError:
            return shared

    @property
    def description(self) -> str:
        return self.meta.get("og:description") or self.meta.get("description", "")
