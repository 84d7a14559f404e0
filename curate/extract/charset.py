"""Decodes a page with chardet, which weighs what the page declares against what its bytes are."""

import chardet

# Browsers read no DOS, Mac or mainframe encoding but these two, and UTF-7 or HZ would misread plain ASCII.
_WEB = frozenset(
    """ascii utf-8 utf-8-sig utf-16 utf-16-le utf-16-be utf-32 big5hkscs cp932 shift_jis_2004 euc_jis_2004 iso2022_jp_2
    gb18030 euc_kr cp949 cp874 tis-620 koi8-r koi8-u cp866 mac-cyrillic cp1250 cp1251 cp1252 cp1253 cp1254 cp1255 cp1256
    cp1257 cp1258 iso8859-1 iso8859-2 iso8859-4 iso8859-5 iso8859-6 iso8859-7 iso8859-8 iso8859-9 iso8859-13
    iso8859-15""".split()  # noqa: SIM905
)


def decode(body: bytes) -> str:
    detected = chardet.detect(body, max_bytes=len(body) + 1, include_encodings=_WEB, prefer_superset=True)
    return body.decode(detected["encoding"] or "utf-8", "replace").removeprefix("\ufeff")
