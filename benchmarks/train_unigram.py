"""Train on a corpus, and compare the validation loss with that of a unigram model of its train set.

python benchmarks/train_unigram.py CORPUS [flags of webtext pretrain]

The manual's corpus is the real pages, with --set tokenizer.train=true --set tokenizer.vocab_size=4096. For T5, the
markers that number the spans come in a fixed order, so the unigram model is charged only for the words and for where
each span ends.
"""

import argparse
import math
import sys
import tempfile

import numpy as np

from webtext import main as webtext
from webtext.corpus.shards import Shard
from webtext.train.checkpoint.locate import can_read, locate_model
from webtext.train.checkpoint.tokens import model_tokenizer
from webtext.train.data.corpus import TokenizedCorpus
from webtext.train.data.retokenize import described_in, encoded
from webtext.train.objectives import spans


def token_counts(corpus, split):
    shards = (Shard(shard.path.with_suffix("")) for shard in corpus.shards if shard.split == split)
    return sum(np.bincount(shard.tokens, minlength=corpus.tokenizer.vocab_size) for shard in shards)


def unigram_loss(corpus):
    """Give the unigram model the smoothing that suits the validation set best."""
    train, validation = token_counts(corpus, "train"), token_counts(corpus, "validation")
    models = ((train + extra) / (train + extra).sum() for extra in (0.03, 0.1, 0.3, 1, 3))
    return min(-(validation * np.log(model)).sum() / validation.sum() for model in models)


def with_sentinels(loss, train):
    """Most of T5's other targets are certain, so give the unigram model those too. It pays only for where spans end."""
    cut, count = spans.noise(spans.lengths(train).text, train)
    return (cut * loss + math.log(math.comb(cut - 1, count - 1))) / (cut + count + 1)


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus")
    args, flags = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as run:
        whole_split = ["--set=train.validation_sequences=0", "--set=train.validate_every=1000000"]
        if status := webtext(["pretrain", f"--data={args.corpus}", f"--out={run}", *whole_split, *flags]):
            sys.exit(status)
        trained, corpus = locate_model(run), TokenizedCorpus.open(args.corpus)
        if not can_read(trained, corpus):
            corpus = encoded(described_in(corpus, model_tokenizer(trained)), print)
    unigram = unigram_loss(corpus)
    if trained.settings.model.family == "t5":
        unigram = with_sentinels(unigram, trained.settings.train)
    print(f"validation loss: {trained.state.best_loss:.3f} trained, {unigram:.3f} unigram")


if __name__ == "__main__":
    main()
