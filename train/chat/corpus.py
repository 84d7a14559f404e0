"""From files of conversations and a model to what `webtext finetune` trains on."""

import hashlib
import json
from collections.abc import Callable, Sequence
from pathlib import Path

from webtext.core.errors import UsageError, WebtextError
from webtext.corpus.manifest import TokenizerInfo
from webtext.train.chat.encoder import ChatEncoder
from webtext.train.chat.files import Messages, read_conversations
from webtext.train.checkpoint.description import TOKENIZER
from webtext.train.checkpoint.locate import StoredModel, config_of
from webtext.train.checkpoint.tokens import parse_tokenizer, read_template
from webtext.train.data.conversations import ChatCorpus, Conversation
from webtext.train.data.corpus import TokenShard
from webtext.train.data.foreign import split_by_name
from webtext.train.infer.vocabulary import Vocabulary
from webtext.train.model.families import require_causal
from webtext.train.objectives.special_tokens import SpecialTokens
from webtext.train.tokenizer_config import TokenizerConfig

_START, _END = "<|im_start|>", "<|im_end|>"
_CHAT_ML = (
    "{% for message in messages %}{{ '<|im_start|>' + message['role'] + '\\n' }}"
    "{% if message['role'] == 'assistant' %}"
    "{% generation %}{{ message['content'] + '<|im_end|>' }}{% endgeneration %}"
    "{% else %}{{ message['content'] + '<|im_end|>' }}{% endif %}{{ '\\n' }}{% endfor %}"
    "{% if add_generation_prompt %}{{ '<|im_start|>assistant\\n' }}{% endif %}"
)
_HELD_OUT, _MOST_HELD_OUT = 20, 1000  # one prompt in so many, if no file is for validation

_Placed = list[tuple[str, Messages]]


def open_conversations(
    files: Sequence[str], model: StoredModel, template_file: str | None, say: Callable[[str], None]
) -> ChatCorpus:
    """The result depends neither on the order of the conversations nor on the layout of their files."""
    require_causal(config_of(model), "`webtext finetune`")
    splits, vocabulary = _read(files, say), Vocabulary(model)
    template = read_template(Path(template_file).expanduser()) if template_file else vocabulary.chat_template
    definition, roles, new_tokens = vocabulary.definition, vocabulary.special_tokens, {}
    if template is None:
        say(f"The model has no chat template, so it gets ChatML's, with the tokens {_START} and {_END}.")
        template = _CHAT_ML if vocabulary.bos is None else "{{ bos_token }}" + _CHAT_ML
        specials = SpecialTokens(definition, vocabulary.end_of_text, [_START, _END])
        # A model that has them has not learnt them, unless it stops at one. It does know when a text should end.
        untrained = (specials[special] for special in (_START, _END) if specials[_END] not in vocabulary.ends)
        new_tokens = dict.fromkeys(untrained, vocabulary.end_of_text)
        new_tokens |= dict.fromkeys(range(config_of(model).vocab_size, specials.size), vocabulary.end_of_text)
        definition, roles = specials.definition, roles | {"eos_token": _END}

    encoder, ends = ChatEncoder(definition, template, roles), vocabulary.ends
    if encoder.end_of_turn is None:
        say("The chat template ends an answer with no special token, so the model will not learn to stop.")
    elif encoder.end_of_turn not in ends:
        ends = [encoder.end_of_turn, *ends]
    conversations = {split: [_encoded(encoder, *each) for each in placed] for split, placed in splits.items()}
    counts = {split: sum(len(each.tokens) for each in encoded) for split, encoded in conversations.items()}
    answers = sum(int(each.is_scored.sum()) for each in conversations["train"])
    say(
        f"{len(conversations['train']):,} conversations are for training, and {len(conversations['validation']):,} for "
        f"validation. The loss counts the assistant's {answers:,} of their {counts['train']:,} tokens."
    )
    size = max(parse_tokenizer(definition, TOKENIZER).get_vocab().values()) + 1
    return ChatCorpus(
        # Of the messages and not their tokens, since a template may state today's date.
        _digest([template, {split: [_digest(messages) for _, messages in placed] for split, placed in splits.items()}]),
        TokenizerInfo(str(model.folder / TOKENIZER), size, vocabulary.end_of_text),
        definition,
        [TokenShard(split, "main", Path(), count, "") for split, count in counts.items()],
        tokenizer_config=TokenizerConfig(template, roles, ends, vocabulary.bos),
        conversations=conversations,
        new_tokens=new_tokens,
    )


def _read(files: Sequence[str], say: Callable[[str], None]) -> dict[str, _Placed]:
    """Return each split in the order of its hashes."""
    splits: dict[str, _Placed] = {"train": [], "validation": []}
    unanswered = []
    for path in dict.fromkeys(Path(file).expanduser() for file in files):
        destination = splits["validation" if split_by_name(path) == "validation" else "train"]
        for place, messages in read_conversations(path):
            if any(message["role"] == "assistant" and message["content"].strip() for message in messages):
                destination.append((place, messages))
            else:
                unanswered.append(place)
    if unanswered:
        say(f"{len(unanswered):,} conversations have no answer, and are left out. The first is in {unanswered[0]}.")
    if not splits["train"]:
        raise UsageError("--data has no conversation for training. A file with val in its name is for validation.")
    if not splits["validation"]:
        keyed = [(_prompt_key(each[1]), each) for each in splits["train"]]
        keys = sorted({key for key, _ in keyed})
        held_out = set(keys[: min(len(keys) // _HELD_OUT, _MOST_HELD_OUT)])
        splits["train"] = [each for key, each in keyed if key not in held_out]
        splits["validation"] = [each for key, each in keyed if key in held_out]
    return {split: sorted(placed, key=lambda each: _digest(each[1])) for split, placed in splits.items()}


def _prompt_key(messages: Messages) -> str:
    """Answers to the same questions stay on one side of the split."""
    return _digest([message for message in messages if message["role"] == "user"])


def _encoded(encoder: ChatEncoder, place: str, messages: Messages) -> Conversation:
    try:
        return encoder.conversation(messages)
    except UsageError as error:
        raise WebtextError(f"{place}: {error}") from error


def _digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
