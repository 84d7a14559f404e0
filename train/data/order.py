"""The order of training sequences: a seeded shuffle for each epoch, which needs no table however large the corpus."""

import hashlib

_ROUNDS = 4


def sequence_at(draw_index: int, count: int, seed: int) -> int:
    """Return which of `count` sequences a run takes at a draw. Each epoch draws every one exactly once."""
    epoch, index = divmod(draw_index, count)
    # A Feistel network permutes the numbers of 2 * half bits. Repeating it until the result is in range permutes
    # range(count), and takes under four tries on average (Black and Rogaway, 2002).
    half = (count.bit_length() + 1) // 2
    mask = (1 << half) - 1
    while True:
        left, right = index >> half, index & mask
        for turn in range(_ROUNDS):
            digest = hashlib.blake2b(f"{seed} {epoch} {turn} {right}".encode(), digest_size=8).digest()
            left, right = right, left ^ (int.from_bytes(digest, "little") & mask)
        index = left << half | right
        if index < count:
            return index
