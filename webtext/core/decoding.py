"""From a file's bytes to its text. Pages have their own rules, in webtext.curate.extract.charset."""

import json

# The standard library tells UTF-8, UTF-16 and UTF-32 apart by the byte-order mark, or by where the zero bytes fall.
encoding_of = json.detect_encoding


def decode(data: bytes, errors: str = "strict") -> str:
    return data.decode(encoding_of(data), errors)
