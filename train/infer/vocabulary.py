"""A model's tokenizer, in both directions. Needs no torch."""

import functools
from collections.abc import Sequence

import tokenizers

from webtext.core.errors import UsageError, require
from webtext.corpus.tokenizer import Tokenizer, byte_letters
from webtext.train.checkpoint.description import TOKENIZER, Checkpoint
from webtext.train.checkpoint.huggingface import CONFIG, HuggingFaceModel
from webtext.train.checkpoint.locate import StoredModel, config_of, tokenizer_of
from webtext.train.checkpoint.tokens import parse_tokenizer, published_config
from webtext.train.data.corpus import TokenizedCorpus
from webtext.train.model.families import spec_of
from webtext.train.objectives.special_tokens import SpecialTokens
from webtext.train.tokenizer_config import TokenizerConfig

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
        self._library = parse_tokenizer(definition, file)
        self.definition = definition
        spellings = self._library.get_vocab()
        size = max(spellings.values()) + 1
        require(size <= rows, f"{file} has {size:,} tokens and the model only {rows:,}, so it is not its tokenizer.")
        self.longest_token = max(map(len, spellings))  # in characters, at most
        if isinstance(model, HuggingFaceModel):
            config = published_config(model, self._library)
            self.end_of_text = config.ends[0]
        else:
            self.end_of_text = model.end_of_text if isinstance(model, Checkpoint) else model.tokenizer.end_of_text
            config = model.tokenizer_config or TokenizerConfig(None, {}, [self.end_of_text], None)
        self.ends, self.bos, self.chat_template = config.ends, config.bos, config.chat_template
        self.start = self.end_of_text if self.bos is None else self.bos  # of a document
        usual = {"bos_token": self.spelling(self.start), "eos_token": self.spelling(self.ends[0])}
        self.special_tokens = usual | config.special_tokens  # as a chat template knows them
        self.decoder_start: int | None = None  # the first token that a decoder takes, if an encoder has the prompt
        if not isinstance(model, TokenizedCorpus) and spec_of(config_of(model)).encoder:
            pad = SpecialTokens(definition, self.end_of_text, ["pad_token"])["pad_token"]
            self.decoder_start = (
                pad if isinstance(model, Checkpoint) else model.side_file(CONFIG).get("pad_token_id", 0)
            )
            require(self.decoder_start == pad, f"{file} and {CONFIG} differ in the padding token, which starts a text.")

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

    def token_for(self, role: str) -> int | None:
        """Return the special token that has a role, such as eos_token."""
        token: int | None = self._library.token_to_id(self.special_tokens.get(role, ""))
        return token

    @property
    def published_start(self) -> int:
        """The token that other programs take for the beginning of a text."""
        named = self.token_for("bos_token") if self.bos is None else None
        return self.start if named is None else named

    def label(self, token: int) -> str:
        """Return a token's text or, in OpenAI's form, the bytes of one that is only part of a character."""
        if BROKEN not in (text := self._text(token)):
            return text
        raw = self.bytes_of(token)
        return self.spelling(token) if raw is None else "bytes:" + "".join(f"\\x{byte:02x}" for byte in raw)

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
