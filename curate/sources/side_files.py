"""The files that come with data and are none: READMEs, licences, checksums, pictures."""

import posixpath
import re

_COMPRESSED = re.compile(r"(?:\.(?:gz|bz2|xz|zst|zstd))+$")
_DATA = re.compile(r"\.(?:jsonl|ndjson|json|csv|tsv|parquet|arrow|feather|warc|wet|wacz|zip|tar|tgz)")
_MEDIA = re.compile(r"\.(?:png|jpe?g|gif|webp|svg|ico|bmp|tiff?|avif|heic|mp[34]|wav|flac|ogg|mov|webm|woff2?|ttf)")
# Of Hugging Face's `datasets`, and of Frictionless data packages.
_DESCRIPTION = re.compile(r"(?:dataset_(?:infos?|dict)|state|datapackage|croissant)\.json|cache-[0-9a-f_of]+\.arrow")
_COMPANION = re.compile(
    r"(?:read_?me|licen[cs]es?|copying|copyright|notice|citation|changelog|changes|authors|terms|(?:md5|sha\d*|check)sums?"
    r"|contribut(?:ing|ors)|code_of_conduct|datasheet|data(?:set)?[_-]?card|requirements|makefile|dockerfile)"
    r"(?:[._-][\w.-]*)?|.*\.(?:py|pyc|ipynb|sh|ya?ml|toml|cff|bib|lock|log|crc|md5|sha\d*|sig|asc|torrent|cdxj?|idx|pdf)"
)


def suffix_of(path: str) -> str:
    """Return the suffix that names a file's format, below those of its compression."""
    return posixpath.splitext(_COMPRESSED.sub("", path.lower()))[1]


def is_data_file(path: str) -> bool:
    name = posixpath.basename(path).lower()
    is_dump = bool(_COMPRESSED.search(name)) and not suffix_of(name)
    return bool(_DATA.fullmatch(suffix_of(name)) or is_dump) and not _DESCRIPTION.fullmatch(name)


def is_side_file(path: str, beside_data: bool, pdf: bool) -> bool:
    """In a folder of texts a README is a text too, so most names count only beside data files."""
    name, suffix = posixpath.basename(path).lower(), suffix_of(path)
    if _MEDIA.fullmatch(suffix) or (beside_data and _DESCRIPTION.fullmatch(name)):
        return True
    is_read = _DATA.fullmatch(suffix) or (pdf and suffix == ".pdf")
    return beside_data and not is_read and bool(_COMPANION.fullmatch(_COMPRESSED.sub("", name)))
