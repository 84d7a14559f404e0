"""A model's tokenizer, in both directions. Needs no torch."""

import functools
from collections.abc import Sequence

import tokenizers

from webtext.core.errors import UsageError, WebtextError, require
from webtext.corpus.tokenizer import Tokenizer, byte_letters
from webtext.train.checkpoint.description import TOKENIZER, Checkpoint
from webtext.train.checkpoint.huggingface import CONFIG
from webtext.train.checkpoint.locate import StoredModel, config_of, tokenizer_of
from webtext.train.data.corpus import TokenizedCorpus
from webtext.train.model.families import spec_of
from webtext.train.objectives.marks import Marks

BROKEN = "\ufffd"  # what the bytes of an unfinished character decode to
_BYTES = {letter: byte for byte, letter in enumerate(byte_letters())}


class Vocabulary:
    def __init__(self, model: StoredModel | TokenizedCorpus) -> None:
        """A corpus stands for the model that is being trained on it."""
        if isinstance(model, TokenizedCorpus):
            definition, file, rows = model.definition, model.tokenizer.name, model.tokenizer.vocab_size
        elif stored := tokenizer_of(model):
            definition, file, rows = stored, str(model.folder / TOKENIZER), config_of(model).vocab_size
        else:
            raise UsageError(f"{model.folder} has no {TOKENIZER}. Put that of the model's tokenizer there.")
        try:
            self._library = tokenizers.Tokenizer.from_str(definition.decode())
        except Exception as error:  # tokenizers raises the bare class
            raise WebtextError(f"{file} is damaged: {error}.") from error
        self._library.no_truncation()
        self._library.no_padding()
        self.definition = definition
        spellings = self._library.get_vocab()
        size = max(spellings.values()) + 1
        require(size <= rows, f"{file} has {size:,} tokens and the model only {rows:,}, so it is not its tokenizer.")
        self.longest_token = max(map(len, spellings))  # in characters, at most
        self.bos: int | None = None  # what a published model's tokenizer puts before every text
        if isinstance(model, TokenizedCorpus):
            ends = [model.tokenizer.end_of_text]
        elif isinstance(model, Checkpoint):
            ends = [model.end_of_text]
        else:
            ends = [token for token in model.end_tokens() if token in range(size)] or [
                Tokenizer(definition).end_of_text
            ]
            framed = self._library.encode("a")
            self.bos = framed.ids[0] if framed.special_tokens_mask[:1] == [1] and len(framed.ids) > 1 else None
        self.end_of_text, self.ends = ends[0], list(dict.fromkeys(ends))  # any of which ends a completion
        self.start = self.end_of_text if self.bos is None else self.bos  # of a document
        self.decoder_start: int | None = None  # the first token that a decoder takes, if an encoder has the prompt
        if not isinstance(model, TokenizedCorpus) and spec_of(config_of(model)).encoder:
            own = Marks(definition, self.end_of_text, ["pad_token"])["pad_token"]
            self.decoder_start = (
                own if isinstance(model, Checkpoint) else model.side_file(CONFIG).get("pad_token_id", 0)
            )
            require(self.decoder_start == own, f"{file} and {CONFIG} differ in the padding token, which starts a text.")

    def encode(self, text: str) -> list[int]:
        """Encode text as a corpus does: one that spells out the end-of-text token does not get that token."""
        tokens: list[int] = self._corpus_tokenizer.encode(text).tolist()
        return tokens

    def begun(self, tokens: list[int]) -> list[int]:
        """Return the tokens as the model expects a text to begin. No tokens are the start of a document."""
        return tokens if tokens and self.bos in (None, tokens[0]) else [self.start, *tokens]

    def encode_prompt(self, prompt: str) -> list[int]:
        tokens = self.encode_marked(prompt)
        return self.begun(tokens) if self.decoder_start is None else [*tokens, self.end_of_text]

    def encode_marked(self, prompt: str) -> list[int]:
        """Encode text that can name special tokens."""
        try:
            prompt.encode()
        except UnicodeEncodeError as error:
            raise UsageError(f"The prompt is not valid Unicode at character {error.start}.") from error
        (encoding,) = self._library.encode_batch_fast([prompt], add_special_tokens=False)  # this frees the GIL
        return list(encoding.ids)

    def decode(self, tokens: Sequence[int]) -> str:
        return str(self._library.decode(list(tokens), skip_special_tokens=False))

    def spelling(self, token: int) -> str:
        """Return the token as tokenizer.json has it. A spare row of the model has no spelling."""
        return self._library.id_to_token(token) or ""

    def label(self, token: int) -> str:
        """Return a token's text or, in OpenAI's form, the bytes of one that is only part of a character."""
        if BROKEN not in (text := self._text(token)):
            return text
        own = self.bytes_of(token)
        return self.spelling(token) if own is None else "bytes:" + "".join(f"\\x{byte:02x}" for byte in own)

    def bytes_of(self, token: int) -> list[int] | None:
        if BROKEN not in (text := self._text(token)):
            return list(text.encode())
        is_known = isinstance(self._library.decoder, tokenizers.decoders.ByteLevel)
        return [_BYTES[letter] for letter in self.spelling(token)] if is_known else None

    def _text(self, token: int) -> str:
        """Some tokenizers drop the space at the start of a text."""
        return self.decode([self.end_of_text, token]).removeprefix(self.decode([self.end_of_text]))

    @functools.cached_property
    def _corpus_tokenizer(self) -> Tokenizer:
        return Tokenizer(self.definition, self.spelling(self.end_of_text))
