"""How many tokens llama-tiny's recipe needs for the validation loss of GPT-2's, and what each of its parts adds.

All runs have the same depth, width, batch, tokenizer and validation sequences, and one thread. CPU seconds are those of
a whole run, with its one validation and its save.

    python benchmarks/train_recipes.py CORPUS

GPT-2's recipe gets the best of three learning rates. When a part is taken out of llama-tiny, the other settings are not
tuned again, so a row may overstate what that part is worth.
"""

import argparse
import contextlib
import io
import tempfile
import time

import webtext

ALIKE = {
    "train.batch_size": 16,
    "train.micro_batch_size": 16,
    "train.validate_every": 10**9,
    "train.validation_sequences": 512,
    "train.save_every": 0,
}
# Each takes one part out of the new recipe, and leaves the rest as it is.
WITHOUT = {
    "AdamW for Muon": {"train.optimizer": "adamw"},
    "AdamW for Muon, at a third of the rate": {
        "train.optimizer": "adamw",
        "train.learning_rate": 4e-3,
        "train.embedding_rate_factor": 48,
    },
    "cosine for wsd": {"train.schedule": "cosine", "train.final_rate_share": 0.1},
    "no QK norm": {"model.qk_norm": False},
    "no zero_init, and so no embedding factor": {"model.zero_init": False},
    "no embedding factor": {"train.embedding_rate_factor": 1},
    "no document mask": {"train.document_mask": False},
}
NEW_ON_GPT2 = {
    "train.optimizer": "muon",
    "train.schedule": "wsd",
    "train.decay_share": 0.6,
    "train.final_rate_share": 0,
    "train.learning_rate": 6e-3,
}


def trial(corpus, title, model, steps, settings):
    with tempfile.TemporaryDirectory() as out, contextlib.redirect_stderr(io.StringIO()):
        started = time.process_time()
        *_, last, validation = webtext.pretrain(
            corpus, out, model=model, steps=steps, settings=ALIKE | settings
        ).metrics
        seconds, loss = time.process_time() - started, validation["validation_loss"]
    print(f"{title:50}{steps:>7,}{last['tokens']:>11,}{last['parameters']:>12,}{loss:8.3f}{seconds:8.0f}", flush=True)
    return loss


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("corpus")
    parser.add_argument("--steps", type=int, default=1200, help="of GPT-2's recipe")
    parser.add_argument("--rates", type=float, nargs="+", default=[2.4e-3, 4.8e-3, 9.6e-3], help="of GPT-2's recipe")
    parser.add_argument("--only", choices=("gpt2", "llama", "parts"), help="take just these runs")
    args = parser.parse_args()

    import torch

    torch.set_num_threads(1)
    corpus, eighth = args.corpus, args.steps // 8
    print(f"{'':50}{'steps':>7}{'tokens':>11}{'parameters':>12}{'loss':>8}{'CPU-s':>8}")
    if args.only in (None, "gpt2"):
        for rate in args.rates:
            settings = {"train.learning_rate": rate, "train.warmup_steps": args.steps // 10}
            trial(corpus, f"GPT-2's recipe at {rate:g}", "tiny", args.steps, settings)
    if args.only in (None, "llama"):
        trial(corpus, "llama-tiny, a quarter", "llama-tiny", args.steps // 4, {})
        for seed in range(3):
            trial(corpus, f"llama-tiny, an eighth, seed {seed}", "llama-tiny", eighth, {"train.seed": seed})
    if args.only in (None, "parts"):
        for title, settings in WITHOUT.items():
            trial(corpus, title, "llama-tiny", eighth, settings)
        trial(corpus, "GPT-2's model with Muon and wsd", "tiny", eighth, NEW_ON_GPT2)


if __name__ == "__main__":
    main()
