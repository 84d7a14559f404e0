"""Real English for the demo, from the running Python's own documentation."""

import ast
import re
import sysconfig
from collections.abc import Iterator
from pathlib import Path

_ARTICLE_CHARACTERS = 1600
_PROSE = re.compile(r"[A-Z][^>=|{}]{120,}[.:]")


def articles(count: int) -> list[list[str]]:
    """Return up to `count` articles, each a list of paragraphs. No paragraph appears twice."""
    by_article: list[list[str]] = [[]]
    seen = set()
    for text in _documentation():
        for paragraph in (" ".join(block.split()) for block in re.split(r"\n\s*\n", text)):
            if paragraph not in seen and _PROSE.fullmatch(paragraph):
                seen.add(paragraph)
                by_article[-1].append(paragraph)
                if sum(map(len, by_article[-1])) >= _ARTICLE_CHARACTERS:
                    if len(by_article) == count:
                        return by_article
                    by_article.append([])
    return by_article[:-1]


def _documentation() -> Iterator[str]:
    """Read the standard library's docstrings from its source, since importing a module can do anything."""
    from pydoc_data.topics import topics

    yield from topics.values()
    library = Path(sysconfig.get_path("stdlib"))
    for pattern in ("*.py", "asyncio/*.py", "email/*.py", "http/*.py", "logging/*.py"):
        for source in sorted(library.glob(pattern)):
            for node in ast.walk(ast.parse(source.read_bytes())):
                if isinstance(node, ast.Module | ast.ClassDef | ast.FunctionDef):
                    yield ast.get_docstring(node) or ""
