"""From --data to what a run trains on, which depends on its objective and its model. Needs no torch."""

from collections.abc import Callable

from webtext.core.errors import UsageError, require
from webtext.train.arguments import RunArguments
from webtext.train.chat.corpus import open_conversations
from webtext.train.checkpoint.locate import can_read
from webtext.train.checkpoint.tokens import model_tokenizer
from webtext.train.data.conversations import ChatCorpus
from webtext.train.data.corpus import TokenizedCorpus
from webtext.train.data.inputs import Inputs
from webtext.train.data.labels import with_labels
from webtext.train.data.retokenize import trained_tokenizer
from webtext.train.depth import depth_of, vocabulary_at
from webtext.train.resolve import Start
from webtext.train.settings import PretrainSettings


def conversations(
    given: PretrainSettings, arguments: RunArguments, start: Start, say: Callable[[str], None]
) -> ChatCorpus | None:
    """Return None if the run trains on a corpus."""
    earlier = start.checkpoint.settings.train if start.checkpoint else None
    is_chat = given.train.values.get("objective", earlier and earlier.objective) == "chat"
    if earlier and is_chat != (earlier.objective == "chat"):
        other = "a corpus" if is_chat else "conversations"
        raise UsageError(f"That run trains on {other}. To go on from its weights, name a new --out.")
    if not is_chat:
        return None
    if start.weights is None:
        raise UsageError("Conversations are for a model that has been trained. Name it: webtext finetune MODEL.")
    require(not arguments.tokenizer, "Conversations are encoded with the model's tokenizer, so drop --tokenizer.")
    return open_conversations(arguments.data, start.weights, arguments.chat_template, say)


def training_corpus(
    inputs: Inputs, given: PretrainSettings, start: Start, say: Callable[[str], None], download: bool
) -> TokenizedCorpus:
    """Return it in the run's tokenizer. Its shards may be pending."""
    corpus = inputs.joined(_tokenizer(inputs, given, start, say), download)
    field = (start.checkpoint and start.checkpoint.settings.train.label) or given.train.values.get("label")
    return with_labels(corpus, field, say) if field else corpus


def _tokenizer(inputs: Inputs, given: PretrainSettings, start: Start, say: Callable[[str], None]) -> TokenizedCorpus:
    usual = inputs.tokenizer
    if start.weights:
        if inputs.given:
            require(
                can_read(start.weights, usual),
                f"--tokenizer {usual.tokenizer.name} is not the tokenizer of {start.weights.folder}.",
            )
        for candidate in (usual, *(part.corpus for part in inputs.parts)):
            keeps_end = not start.checkpoint or start.checkpoint.end_of_text == candidate.tokenizer.end_of_text
            if keeps_end and can_read(start.weights, candidate):
                return candidate
        return model_tokenizer(start.weights)

    depth, corpus_size = depth_of(given.model.values.get("name")), usual.tokenizer.vocab_size
    if not depth or inputs.is_fixed or (wanted := vocabulary_at(depth, corpus_size)) == corpus_size:
        return usual
    trained = trained_tokenizer(inputs.counted, wanted)
    say(
        f"The corpus's vocabulary of {corpus_size:,} would take most of this model's weights, so it gets one of "
        f"{trained.tokenizer.vocab_size:,}, trained on the corpus. To keep the corpus's, give --tokenizer own."
    )
    return trained
