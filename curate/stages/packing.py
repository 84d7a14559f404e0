"""The form in which a corpus stage's keys, values and decisions travel. They are also ordered by it."""

from typing import Any

import msgspec

from webtext.core.errors import WebtextError


def packed(value: Any) -> bytes:
    try:
        return msgspec.msgpack.encode(value)
    except (TypeError, OverflowError) as error:
        kinds = "numbers of up to 64 bits, strings, bytes, None, and tuples of those"
        raise WebtextError(f"A corpus stage gave {value!r:.60}. It can pass on only {kinds}.") from error


unpacked = msgspec.msgpack.decode
