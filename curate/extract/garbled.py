"""Texts that are still garbled after decoding and repair, most often because they were stored that way."""

import re

from webtext.curate.records import Drop, Reason

_SIGN = re.compile(
    "\ufffd|锟斤拷"  # a lost character, and two of them as GBK reads them
    r"|[À-ÖØ-öø-ÿ](?<=[¡-ÿ]{5})"  # another script, read as Western European
    r"|[ÂÃÄ][\x80-¿ŒœŠšŽžŸ]|[À-ÖØ-Þ](?<=[a-z].)"  # UTF-8, read the same way
    r"|[═-╬░-▓](?<=[а-я].)"  # UTF-8, read as the Russian of DOS
    r"|[\x80-\x9fƒˆ‰˜¤¦¨¬¯¸†‡](?<=[^\x00-\x7f\xa0].)"  # UTF-8, read in any encoding of single bytes
)
_SAMPLE = 20_000  # characters
_FEWEST_SIGNS, _LEAST_SHARE = 6, 0.01


def check_text(text: str) -> Drop | None:
    sample = text[:_SAMPLE]
    least = max(_FEWEST_SIGNS, _LEAST_SHARE * len(sample))
    if len(sample) - len(sample.encode("ascii", "ignore")) < least or len(_SIGN.findall(sample)) < least:
        return None
    return Drop(Reason.NOT_TEXT, "garbled: its characters were lost, or decoded wrongly")
