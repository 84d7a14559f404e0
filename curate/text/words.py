"""Words and sentences, in any script, as the filters count them.

Dedup has its own, plainer idea of a word (curate/dedup/shingles.py), on which stored similarities rest.
"""

import functools

import regex

# Scripts without spaces are cut into words of their usual length, which needs no dictionary.
HAN = "\u3400-\u9fff\uf900-\ufaff\U00020000-\U0003ffff"
KANA = "\u3041-\u309f\u30a1-\u30fa\u30fc-\u30ff"
SOUTHEAST_ASIAN = "\u0e01-\u0e4e\u0e81-\u0ece\u1000-\u103f\u1780-\u17d3"  # Thai, Lao, Myanmar and Khmer
WORD_LENGTHS = {HAN: 2, KANA: 3, SOUTHEAST_ASIAN: 5}
UNSPACED = "".join(WORD_LENGTHS)
WIDE_LETTERS = 3  # a Chinese, Japanese or Korean character says about as much as this many Latin letters
# Python's \w leaves out marks, and so would cut a Hindi word at every vowel.
LETTER = rf"[[\p{{L}}\p{{M}}\p{{N}}\u200c\u200d]--[{UNSPACED}]]"

_UNSPACED_WORD = "|".join(f"[{script}]{{1,{length}}}" for script, length in WORD_LENGTHS.items())
_HAS_UNSPACED = f"[{UNSPACED}]"
_WIDE = f"[{HAN}{KANA}\uac00-\ud7a3]"
_CLITIC = r"(?i:n't|'(?:s|m|d|re|ve|ll))\b"
_SHORT_FORMS = "Mrs?|Ms|Dr|Prof|St|Jr|Inc|Ltd|Co|Corp|Gov|Sen|Rep|Gen|vs|Jan|Feb|Aug|Sept?|Oct|Nov|Dec"
_ABBREVIATION = rf"(?:(?:\p{{L}}\.){{2,6}}|(?:\p{{Lu}}|{_SHORT_FORMS})\.)"
# Tokens in the manner of the Penn Treebank, since the published thresholds were tried on such tokens.
_TOKEN = rf"""(?xV1)
    [A-Za-z]++(?=[ \n]|[,.][ \n](?<=[a-z]{{4}}..))     # most words, quickly
    | (?:https?://|www\.)[!-~]{{0,2000}}[\w/]          # a link
    | {_ABBREVIATION}(?!\w)
    | (?<=\w){_CLITIC}
    | {LETTER}+?(?=(?i:n't)\b)
    | {LETTER}+(?:                                     # a word, and what stays joined to it:
        (?: (?!{_CLITIC})[[\p{{P}}\p{{S}}]--[\p{{Pd}}.,:/<>…་]]+  # O'Neil, AT&T, f(x
          | \.(?!(?<=\p{{Ll}}\.)\p{{Lu}})              # 3.5, example.com
          | [,:/–](?=\d) | ::                          # 1,000, 12:30, 24/7
          | (?<=\p{{L}})-(?=\d)                        # COVID-19
        ){LETTER}+
      )*
    | {_UNSPACED_WORD}
    | \.{{2,}} | [|\\/=\-]+ | \S
"""
_WHOLE_WORD = rf"(?V1){LETTER}+|\S"
_PLAIN_WORD = rf"{_UNSPACED_WORD}|[^\s{UNSPACED}]+"
_SENTENCE_END = regex.compile(r"\p{Sentence_Terminal}")
_SENTENCE_BREAK = (
    rf"(?V1)(?:[.?!](?<!\b{_ABBREVIATION}|\.\.)\p{{P}}{{0,4}}\s++"
    rf"|[\p{{Sentence_Terminal}}--[.?!]]\s*+|[?!](?=[{UNSPACED}]))"
    r"(?=[\p{P}\s]{0,8}[^\p{P}\s])"
)
_compiled = functools.cache(regex.compile)  # on first use: the default recipe needs none of them, and they are slow


def tokens(text: str) -> list[str]:
    """
    >>> tokens("Dr. O'Neil doesn't pay $1,000.50 for well-known art... 中文分词。")
    ['Dr.', "O'Neil", 'does', "n't", 'pay', '$', '1,000.50', 'for', 'well', '-', 'known', 'art', '...', '中文', '分词', '。']
    """  # noqa: E501
    return list(_compiled(_TOKEN).findall(text))


def caseless(text: str) -> str:
    """Fold case, with Turkish's two kinds of i as one, since capitals cannot tell which was meant."""
    return text.replace("İ", "i").replace("ı", "i").casefold()


def whole_words(text: str) -> list[str]:
    """Cut caseless text at every change from letters to anything else. Other characters stand alone.

    Invisible marks for line breaking cut no word.

    >>> whole_words("Straße's हिन्दी 中文")
    ['strasse', "'", 's', 'हिन्दी', '中', '文']
    """
    return list(_compiled(_WHOLE_WORD).findall(caseless(text).replace("\xad", "").replace("\u200b", "")))


def spaced_words(text: str) -> list[str]:
    """Cut at spaces, and where a script has none, as if it had."""
    return _compiled(_PLAIN_WORD).findall(text) if has_unspaced(text) else text.split()


def has_unspaced(text: str) -> bool:
    return not text.isascii() and bool(_compiled(_HAS_UNSPACED).search(text))


def count_wide(text: str) -> int:
    """Count the Chinese, Japanese and Korean characters."""
    return 0 if text.isascii() else len(_compiled(_WIDE).findall(text))


def width(line: str) -> int:
    """Return the length of a line in Latin letters."""
    return len(line) + (WIDE_LETTERS - 1) * count_wide(line)


@functools.cache
def ends_sentence(character: str) -> bool:
    return bool(_SENTENCE_END.match(character))


def count_sentences(line: str) -> int:
    """
    >>> count_sentences('Mr. Li paid 3.50. "Why?" he asked'), count_sentences("你好。再见。")
    (3, 2)
    """
    return 1 + len(_compiled(_SENTENCE_BREAK).findall(line))
