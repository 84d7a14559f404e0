"""Attention in a sliding window against torch's fused causal attention, forward and backward.

python benchmarks/train_window.py [--length 4096] [--window 256]
"""

import argparse
import time

import torch

from webtext.train.model.packing import Rows


def seconds(length, window, device, is_training):
    """Each call makes its mask anew, although a model's layers share one."""
    dtype = torch.float32 if device == "cpu" else torch.bfloat16
    parts = [torch.randn(length, 12, 64, device=device, dtype=dtype, requires_grad=is_training) for _ in range(3)]
    started = time.perf_counter()
    mixed = Rows(torch.zeros(1, length, dtype=torch.long, device=device), None, dtype).attention(0, window)(*parts, 0.0)
    result = torch.autograd.grad(mixed, parts, mixed.detach())[0] if is_training else mixed
    result.flatten()[0].item()  # waits for a GPU
    return time.perf_counter() - started


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--length", type=int, default=4096)
    parser.add_argument("--window", type=int, default=256)
    args, device = parser.parse_args(), "cuda" if torch.cuda.is_available() else "cpu"
    for name, is_training in (("forward", False), ("forward and backward", True)):
        rounds = [[seconds(args.length, window, device, is_training) for window in (0, args.window)] for _ in range(7)]
        full, banded = torch.tensor(rounds).median(0).values.tolist()
        print(
            f"{name}: {full * 1e3:.1f} ms in full, {banded * 1e3:.1f} ms in a window, {full / banded:.1f} times as fast"
        )


if __name__ == "__main__":
    main()
