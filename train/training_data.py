"""From --data to what a run trains on, which depends on its objective. Needs no torch."""

from collections.abc import Callable

from webtext.core.errors import UsageError, require
from webtext.train.call import Call
from webtext.train.chat.corpus import open_conversations
from webtext.train.data.corpus import TokenizedCorpus
from webtext.train.data.inputs import open_data
from webtext.train.data.labels import with_labels
from webtext.train.resolve import Start
from webtext.train.settings import PretrainSettings


def training_data(
    given: PretrainSettings, call: Call, start: Start, say: Callable[[str], None], download: bool = True
) -> TokenizedCorpus:
    earlier = start.checkpoint.settings.train if start.checkpoint else None
    is_chat = given.train.values.get("objective", earlier and earlier.objective) == "chat"
    if earlier and is_chat != (earlier.objective == "chat"):
        other = "a corpus" if is_chat else "conversations"
        raise UsageError(f"That run trains on {other}. To go on from its weights, name a new --out.")
    if is_chat:
        if start.weights is None:
            raise UsageError("Conversations are for a model that has been trained. Name it: webtext finetune MODEL.")
        require(not call.tokenizer, "Conversations are encoded with the model's tokenizer, so drop --tokenizer.")
        return open_conversations(call.data, start.weights, call.chat_template, say)
    corpus, field = open_data(call, say, download), (earlier and earlier.label) or given.train.values.get("label")
    return with_labels(corpus, field, say) if field else corpus
