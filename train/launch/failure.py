"""A rank's failure, as a message that can travel to the others."""

import traceback

import torch

from webtext.core.errors import WebtextError, describe_os_error


def explain(error: Exception, rank: int) -> WebtextError:
    if isinstance(error, WebtextError):
        plain = WebtextError(str(error))  # a subclass's arguments need not survive pickling
        plain.exit_status = error.exit_status
        return plain
    if is_out_of_memory(error):
        return WebtextError(
            f"Rank {rank} ran out of memory. Lower train.micro_batch_size, set train.recompute, or split the model "
            "further with --tp, --pp or --zero. The checkpoints are untouched."
        )
    if isinstance(error, OSError):
        return WebtextError(f"Rank {rank} failed: {describe_os_error(error)}")
    return WebtextError(f"Rank {rank} failed:\n{''.join(traceback.format_exception(error)).rstrip()}")


def is_out_of_memory(error: BaseException | None) -> bool:
    """Look at the causes too, since a pipeline stage wraps what it catches."""
    if error is None:
        return False
    is_exhausted = isinstance(error, torch.OutOfMemoryError | MemoryError) or "can't allocate memory" in str(error)
    return is_exhausted or is_out_of_memory(error.__cause__)
