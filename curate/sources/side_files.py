"""The files that come with data and are none: READMEs, licences, checksums, pictures."""

import posixpath
import re

_COMPRESSED = re.compile(r"(?:\.(?:gz|bz2|xz|zst|zstd))+$", re.IGNORECASE)
_DATA = re.compile(r"\.(?:jsonl|ndjson|json|csv|tsv|parquet|arrow|feather|warc|wet|wacz|zip|tar|tgz)")
_MEDIA = re.compile(r"\.(?:png|jpe?g|gif|webp|svg|ico|bmp|tiff?|avif|heic|mp[34]|wav|flac|ogg|mov|webm|woff2?|ttf)")
# Of Hugging Face's `datasets`, and of Frictionless data packages.
_DESCRIPTION = re.compile(r"(?:dataset_(?:infos?|dict)|state|datapackage|croissant)\.json|cache-[0-9a-f_of]+\.arrow")

# Only a whole name counts: "terms-of-trade.txt" and "license-plates.md" are articles.
_ENDING = r"(?:\.(?:txt|md|markdown|rst|adoc|rtf|html?))?"
_WHICH = r"[a-z]{2}|data(?:set)?|code|dev|first|1st|mit|bsd|apache|[al]?gpl|mpl|cc0|odbl|lesser"
_README_OR_LICENCE = rf"(?:read[_-]?me|licen[cs]es?|copying)(?:[._ -](?:{_WHICH})(?:[._-]?v?\d+)*)*"
_PLAIN_WORDS = r"copyright|notice|citation|changes|authors|terms|contribut(?:ing|ors)|datasheet|requirements"
_ABOUT_THE_REST = re.compile(
    rf"(?i:{_README_OR_LICENCE}|(?:md5|sha\d*|check)sums?|changelog|code[_-]of[_-]conduct|data(?:set)?[_-]?card)"
    rf"(?i:{_ENDING})|(?:{_PLAIN_WORDS.upper()})(?i:{_ENDING})"
    r"|(?i:.*\.(?:pyc|ipynb|cff|lock|crc|md5|sha\d*|sig|asc|torrent|cdxj?|idx|pdf))"
)
_COULD_BE_A_TEXT = re.compile(
    rf"(?:{_PLAIN_WORDS}|terms[_ -](?:of[_ -](?:use|service)|and[_ -]conditions)|requirements[_-]dev"
    rf"|makefile|dockerfile){_ENDING}|.*\.(?:py|sh|ya?ml|toml|bib|log)",
    re.IGNORECASE,
)


def suffix_of(path: str) -> str:
    """Return the suffix that names a file's format, below those of its compression."""
    return posixpath.splitext(_COMPRESSED.sub("", path.lower()))[1]


def is_named_as_compressed(path: str) -> bool:
    return bool(_COMPRESSED.search(path))


def is_data_file(path: str) -> bool:
    name = posixpath.basename(path).lower()
    is_dump = is_named_as_compressed(name) and not suffix_of(name)
    return bool(_DATA.fullmatch(suffix_of(name)) or is_dump) and not _DESCRIPTION.fullmatch(name)


def is_side_file(path: str, beside_data: bool, pdf: bool, in_archive: bool = False) -> bool:
    """In a folder of texts a README is a text too, so most names count only beside data files.

    An archive was packed to be handed on, so its README and its licence are always about the rest of it.
    """
    name, suffix = _COMPRESSED.sub("", posixpath.basename(path)), suffix_of(path)
    if _MEDIA.fullmatch(suffix):
        return True
    if pdf and suffix == ".pdf":
        return False
    if _DESCRIPTION.fullmatch(name.lower()) or _ABOUT_THE_REST.fullmatch(name):
        return beside_data or in_archive
    return beside_data and bool(_COULD_BE_A_TEXT.fullmatch(name))
