"""Failures that a user can act on. The command prints their message, with no traceback."""

import contextlib
import difflib
import errno
from collections.abc import Iterable, Iterator

# The extra that provides each optional import.
_EXTRAS = {
    **dict.fromkeys(("torch", "safetensors"), "train"),
    **dict.fromkeys(("dask", "distributed"), "dask"),
    **dict.fromkeys(("aiohttp", "prometheus_client"), "serve"),
    **dict.fromkeys(("onnx", "onnx_ir", "onnxruntime", "onnxscript"), "onnx"),
    "gguf": "gguf",
    "transformers": "score",
    "fasttext": "fasttext",
}


class WebtextError(Exception):
    """Names the file or setting at fault, the cause and the remedy."""

    exit_status = 1


class UsageError(WebtextError):
    """The call itself is wrong: a flag, a setting or a path."""

    exit_status = 2


def require(condition: bool, message: str) -> None:
    if not condition:
        raise UsageError(message)


def suggestion(wrong: str, known: Iterable[str]) -> str:
    """Return a sentence that offers the nearest known name, or nothing if none is near."""
    nearest = difflib.get_close_matches(wrong, sorted(known), n=1, cutoff=0.5)
    return f" Did you mean {nearest[0]}?" if nearest else ""


def check_version(version: object, supported: int, what: str) -> None:
    """Refuse a stored format that this release does not know."""
    if not isinstance(version, int) or isinstance(version, bool) or version < 1:
        raise WebtextError(f"{what} has no valid format version: it is damaged, or webtext did not write it.")
    if version > supported:
        raise WebtextError(
            f"{what} has format version {version}, newer than the {supported} that this release reads. Upgrade webtext."
        )


def first_line(error: BaseException) -> str:
    """Return the gist of a library's error."""
    return next(iter(str(error).strip().splitlines()), type(error).__name__).rstrip(".!")


def describe_os_error(error: OSError) -> str:
    if error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return f"The disk is full ({error}). Free some space, then run the same command to carry on."
    return str(error)


@contextlib.contextmanager
def plain_errors() -> Iterator[None]:
    """Turn the failures of the machine into ours. It also serves as the decorator of a public function."""
    try:
        yield
    except ModuleNotFoundError as error:
        if error.name not in _EXTRAS:
            raise
        remedy = f"In webtext's checkout, run: pip install '.[{_EXTRAS[error.name]}]'"
        raise WebtextError(f"{error.name} is missing. {remedy}") from error
    except BrokenPipeError:
        raise
    except OSError as error:
        raise WebtextError(describe_os_error(error)) from error
