"""Where the Hugging Face Hub is, and the token that opens its private and gated datasets."""

import contextlib
import os


def hub_address() -> str:
    return os.environ.get("HF_ENDPOINT", "https://huggingface.co").rstrip("/")


def is_on_hub(url: str) -> bool:
    """The Hub redirects a small file to its own cache, and a large one to another host."""
    return url.startswith((f"{hub_address()}/datasets/", f"{hub_address()}/api/resolve-cache/datasets/"))


def hub_token() -> str | None:
    from huggingface_hub import get_token

    with contextlib.suppress(OSError):
        return get_token()
    return None


def hub_refusal(status: int) -> str:
    """Say what to do about a 401 or a 403."""
    if hub_token():
        cause = "the token in HF_TOKEN, or of your login, may not read this private or gated dataset"
    else:
        cause = "the dataset is private or gated, and HF_TOKEN is not set"
    return (
        f"the Hub answers HTTP {status}: {cause}. Accept the dataset's terms on its page, and set HF_TOKEN on every "
        "worker to a token of that account"
    )
