"""Greedy generation at batch 1, beside transformers' `generate` in the same process and on the same threads.

    python benchmarks/generate_speed.py [--tokens 64] [--rounds 5] [--cpu-time]

llama.cpp joins in, on our own GGUF files, if `llama-bench` is on the PATH. It takes no prompt and samples nothing, and
the time of a run that writes one token is taken off, for loading.
"""

import argparse
import os
import shutil
import statistics
import subprocess
import sys
import tempfile
import time

import torch
from transformers import GPT2LMHeadModel

from webtext import main as webtext
from webtext.train.checkpoint.load import open_weights
from webtext.train.checkpoint.locate import config_of, locate_model
from webtext.train.infer.completion import Completion
from webtext.train.infer.generation import generate
from webtext.train.infer.network import Network
from webtext.train.infer.sampling import Sampling
from webtext.train.infer.vocabulary import Vocabulary
from webtext.train.parallel.mesh import Mesh

TARGETS = {"fp32": 1.0, "int8": 2.0}
GGUF = {"llama.cpp fp32": "fp32", "llama.cpp int8": "int8"} if shutil.which("llama-bench") else {}

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("--model", default="openai-community/gpt2")
parser.add_argument("--tokens", type=int, default=64)
parser.add_argument("--rounds", type=int, default=5)
parser.add_argument("--cpu-time", action="store_true", help="for one thread on a busy machine")
args = parser.parse_args()

stored, theirs = locate_model(args.model), GPT2LMHeadModel.from_pretrained(args.model).eval()
vocabulary = Vocabulary(stored)
networks = {name: Network(config_of(stored), open_weights(stored, Mesh().world), Mesh(), name) for name in TARGETS}
prompt = vocabulary.encode("The village lies where two rivers meet, and for most of its history it")
exports = tempfile.TemporaryDirectory()
for precision in GGUF.values():
    out = f"--out={exports.name}/{precision}"
    assert webtext(["export", args.model, "--format=gguf", f"--precision={precision}", out]) == 0


def clock():
    return sum(os.times()[:4]) if args.cpu_time else time.perf_counter()


def llama_cpp_seconds(precision, tokens):
    flags = f"--n-prompt 0 --n-gen {tokens} --repetitions 1 --no-warmup --threads {torch.get_num_threads()}".split()
    started = clock()
    model = f"{exports.name}/{precision}/model.gguf"
    subprocess.run(["llama-bench", "--model", model, "--n-gpu-layers", "0", *flags], check=True, capture_output=True)
    return clock() - started


def rate(name):
    if name in GGUF:
        return args.tokens / (llama_cpp_seconds(GGUF[name], args.tokens + 1) - llama_cpp_seconds(GGUF[name], 1))
    started = clock()
    texts[name] = write(name)
    return len(texts[name]) / (clock() - started)


def write(name):
    if name in networks:
        return generate([Completion(vocabulary, prompt, args.tokens, Sampling(0))], 1, None, networks[name])[0].tokens
    ids = torch.tensor([prompt])
    options = {"max_new_tokens": args.tokens, "do_sample": False, "pad_token_id": vocabulary.end_of_text}
    return theirs.generate(ids, attention_mask=torch.ones_like(ids), **options)[0, len(prompt) :].tolist()


rates, texts = {name: [] for name in ("transformers", *TARGETS, *GGUF)}, {}
for _ in range(1 + args.rounds):  # in turns, so that a busy moment slows all alike; the first round warms up
    for name, own in rates.items():
        own.append(rate(name))

print(f"{torch.get_num_threads()} threads; fp32 writes the same text: {texts['fp32'] == texts['transformers']}")
missed = texts["fp32"] != texts["transformers"]
for name, own in rates.items():
    ratio = statistics.median(ours / peer for ours, peer in zip(own[1:], rates["transformers"][1:], strict=True))
    print(f"{name:15} {statistics.median(own[1:]):6.1f} tokens/s  {ratio:.2f}x")
    missed |= ratio < TARGETS.get(name, 0)
sys.exit(missed)
