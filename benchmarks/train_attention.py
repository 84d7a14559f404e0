"""Attention within documents and in a window, forward and backward, beside a dense mask and plain causal attention.

    python benchmarks/train_attention.py [--length 4096] [--document 256]

All have 12 heads of 64, and take turns. A CPU is timed in CPU seconds, in fp32, and a GPU in bf16.
"""

import argparse
import sys
import time

import torch

from webtext.train.model.attention import additive, in_rows
from webtext.train.model.packing import Rows
from webtext.train.settings import ModelConfig

MODEL = ModelConfig(hidden=768, heads=12)
DEVICE, DTYPE = ("cuda", torch.bfloat16) if torch.cuda.is_available() else ("cpu", torch.float32)
TARGET = 3  # times the speed of the dense mask
ROUNDS = 5


def seconds(attend, length):
    parts = [torch.randn(length, 12, 64, device=DEVICE, dtype=DTYPE, requires_grad=True) for _ in range(3)]
    clock = time.process_time if DEVICE == "cpu" else time.perf_counter
    parts[-1][0, 0, 0].item()  # waits for a GPU
    started = clock()
    mixed = attend(*parts, 0.0)
    torch.autograd.grad(mixed, parts, mixed.detach())[0][0, 0, 0].item()
    return clock() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--length", type=int, default=4096)
    parser.add_argument("--document", type=int, default=256, help="the tokens of each")
    args = parser.parse_args()
    places = torch.arange(args.length, device=DEVICE)
    tokens, document = places[None], places // args.document
    is_seen = (document == document[:, None]) & (places <= places[:, None])
    kinds = {
        "documents, by a dense mask": in_rows(1, additive(is_seen, DTYPE)[None, None]),
        "plain causal": Rows(tokens, MODEL, DTYPE).attention(0, 0),
        "documents": Rows(tokens, MODEL, DTYPE, tokens % args.document == 0).attention(0, 0),
    }
    for window in (args.length // 16, args.length // 2, args.length * 3 // 4):
        kinds[f"a window of {window:,}"] = Rows(tokens, MODEL, DTYPE).attention(0, window)

    rounds = [[seconds(attend, args.length) for attend in kinds.values()] for _ in range(1 + ROUNDS)]
    found = dict(zip(kinds, torch.tensor(rounds[1:]).median(0).values.tolist(), strict=True))
    dense, causal, *_ = found.values()
    print(f"{'':28}{'ms':>9}{'x dense':>9}{'x causal':>10}")
    for name, own in found.items():
        print(f"{name:28}{own * 1e3:9.1f}{dense / own:9.2f}{causal / own:10.2f}")
    sys.exit(dense / found["documents"] < TARGET)


if __name__ == "__main__":
    main()
