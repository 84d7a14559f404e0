"""What the recipes keep of the held-out pages, by their grades. Run benchmarks.quality_model first.

python -m benchmarks.quality_recipes [--work out/quality]

`crawl` gets the model that has not seen these pages, and its limit was chosen on the other sites.
"""

import argparse
import io
import json
from collections import Counter
from pathlib import Path

import pyarrow.parquet as pq
from warcio.statusandheaders import StatusAndHeaders
from warcio.warcwriter import WARCWriter

import webtext
from benchmarks import quality_texts
from benchmarks.quality_texts import PAGE_SETS, Text

KINDS = {"junk or thin": (0, 1), "plain": (2,), "good or excellent": (3, 4)}


def write_pages(file: Path, names: set[str]) -> list[str]:
    """Return their names, in the order of the file."""
    written = []
    with file.open("wb") as opened:
        writer = WARCWriter(opened)
        for page_set in PAGE_SETS:
            for number, (url, body) in enumerate(quality_texts.pages(page_set)):
                if (name := f"{page_set} {number}") in names:
                    headers = StatusAndHeaders("200 OK", [("Content-Type", "text/html")], "HTTP/1.1")
                    writer.write_record(
                        writer.create_warc_record(url, "response", io.BytesIO(body), len(body), http_headers=headers)
                    )
                    written.append(name)
    return written


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, default=Path("out/quality"))
    work, grades = parser.parse_args().work, quality_texts.grades()
    texts = [Text(*row) for row in json.loads((work / "texts.json").read_text())]
    held_out = {text.name for text in texts if text.is_held_out and text.name in grades}
    names = write_pages(pages := work / "held-out.warc.gz", held_out)
    recipes = {"webtext": {}, "fineweb": {}, "crawl": {"score.quality.model": str(work / "held-out.parquet")}}
    for recipe, settings in recipes.items():
        webtext.dataset([pages], out=work / recipe, config=recipe, settings=settings, replace=True)
        reasons = pq.read_table(work / recipe / "ledger")["reason"].to_pylist()
        for kind, wanted in KINDS.items():
            fates = Counter(reason for name, reason in zip(names, reasons, strict=True) if grades[name] in wanted)
            total, kept = fates.total(), fates.pop(None, 0)
            print(f"{recipe} keeps {kept} of {total} {kind} pages, {kept / total:.1%}; drops {dict(fates)}")


if __name__ == "__main__":
    main()
