"""Tokens to text as they come, in pieces that never split a character or show part of a stop string."""

from collections.abc import Sequence

from webtext.train.infer.vocabulary import BROKEN, Vocabulary

_LOOK_BACK = 8  # tokens: enough to hold the start of any character


class Decoder:
    """A token's text can depend on the ones before it, so each is decoded with them, and their text is taken off."""

    def __init__(self, vocabulary: Vocabulary, before: Sequence[int] = ()) -> None:
        self._decode = vocabulary.decode
        self._shown, self._waiting = list(before[-_LOOK_BACK:]), list[int]()

    def add(self, token: int) -> str:
        self._waiting.append(token)
        return "" if self._decode(self._shown + self._waiting).endswith(BROKEN) else self.flush()

    def flush(self) -> str:
        text = self._decode(self._shown + self._waiting)[len(self._decode(self._shown)) :]
        if text:
            self._shown, self._waiting = self._waiting, []
        return text


class Stopper:
    """Passes text on up to the first stop string, and holds back what may still become one."""

    def __init__(self, stops: Sequence[str]) -> None:
        self._stops, self._held = stops, ""
        self.stopped = False

    def add(self, more: str, is_last: bool) -> str:
        text = self._held + more
        if stop_offsets := [text.index(stop) for stop in self._stops if stop in text]:
            self.stopped = True
            return text[: min(stop_offsets)]
        starts = () if is_last else range(len(text))
        cut = next((at for at in starts if any(stop.startswith(text[at:]) for stop in self._stops)), len(text))
        self._held = text[cut:]
        return text[:cut]
