"""A loop over the fastest libraries. It writes nothing and checks no pair. Runs in the peer's environment."""

import json
import sys
from pathlib import Path

import ftfy
import gigatoken
import py3langid
from fastwarc.warc import ArchiveIterator, WarcRecordType
from rensa import RMinHash
from resiliparse.extract.html2text import extract_plain_text
from resiliparse.parse.encoding import bytes_to_str, detect_encoding

SAMPLE = 2000  # characters that tell the language, as in webtext


def main(archive: Path, definition: Path, counts: Path) -> None:
    tokenizer, pages, tokens = gigatoken.Tokenizer.from_json(definition.read_bytes()), 0, 0
    with archive.open("rb") as file:
        for record in ArchiveIterator(file, record_types=WarcRecordType.response):
            body, pages = record.reader.read(), pages + 1
            text = ftfy.fix_text(extract_plain_text(bytes_to_str(body, detect_encoding(body)), main_content=True))
            if py3langid.classify(text[:SAMPLE])[0] == "en":
                words, sketch = text.lower().split(), RMinHash(num_perm=128, seed=1)
                sketch.update([" ".join(words[start : start + 5]) for start in range(len(words) - 4)])
                sketch.digest()
                tokens += len(tokenizer.encode(text))
    counts.write_text(json.dumps({"pages": pages, "tokens": tokens}))


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
