"""Lists the files of hf://datasets/OWNER/NAME[@REVISION][/PATH], which are then read by their web addresses."""

import hashlib
import re
from collections.abc import Callable
from typing import TypeVar
from urllib.parse import unquote

from webtext.core.backoff import BUSY, Backoff, asked_wait
from webtext.core.errors import UsageError, WebtextError, first_line, require
from webtext.core.hub_access import hub_address
from webtext.core.storage import Location
from webtext.curate.sources.listing import Listed, is_selected

T = TypeVar("T")

_COMMIT = re.compile(r"(?<=/resolve/)[0-9a-f]{40}/")
_ADDRESS = re.compile(r"hf://datasets/([^/@]+/[^/@]+)(?:@(refs/(?:convert/[^/]+|pr/\d+)|[^/]+))?(?:/(.*))?")


def hub_files(address: str) -> tuple[list[Listed], Location, bool]:
    """Return the files, the folder that their names are relative to, and whether a search found them."""
    from huggingface_hub import HfApi, RepoFile, errors, hf_hub_url

    parts = _ADDRESS.fullmatch(address)
    if not parts:
        raise UsageError(f"{address} is no dataset. Write hf://datasets/OWNER/NAME, then any path or glob in it.")
    repo, revision, pattern = parts[1], parts[2] and unquote(parts[2]), (parts[3] or "").strip("/")
    folder = re.split(r"[*?\[]", pattern)[0].rpartition("/")[0]
    api = HfApi(endpoint=hub_address())
    try:
        # One commit, so that a push during the run cannot mix two versions.
        commit = _patiently(lambda: api.dataset_info(repo, revision=revision, expand=["sha"]).sha)
        tree = _patiently(
            lambda: list(api.list_repo_tree(repo, folder or None, recursive=True, revision=commit, repo_type="dataset"))
        )
    except errors.RepositoryNotFoundError as error:
        remedy = "If it is private or gated, set HF_TOKEN to a token that may read it."
        raise UsageError(f"The Hub shows no dataset {repo}. {remedy}") from error
    except (errors.RevisionNotFoundError, errors.EntryNotFoundError) as error:
        raise UsageError(f"The input {address} does not exist.") from error
    except Exception as error:  # the library has changed its HTTP client, and with it these types, more than once
        raise WebtextError(f"Cannot list {address}: {first_line(error)}.") from error

    def locate(path: str) -> Location:
        return Location.of_input(hf_hub_url(repo, path, repo_type="dataset", revision=commit, endpoint=hub_address()))

    by_path = {file.path: file for file in tree if isinstance(file, RepoFile) and is_selected(file.path, pattern)}
    require(bool(by_path), f"No file matches the input {address}.")
    files = [Listed(locate(path), by_path[path].size, _stamp(by_path[path].blob_id)) for path in sorted(by_path)]
    return files, locate(f"{folder}/-".lstrip("/")).parent, pattern not in by_path


def without_commit(address: str) -> str:
    return _COMMIT.sub("", address, count=1)


def _stamp(blob_id: str) -> int:
    """Git's id of a file changes with its content, and with nothing else."""
    return int.from_bytes(hashlib.sha256(blob_id.encode()).digest()[:7])


def _patiently(call: Callable[[], T]) -> T:
    """The library waits for a new quota only between the pages of a listing."""
    from huggingface_hub.errors import HfHubHTTPError

    backoff = Backoff()
    while True:
        try:
            return call()
        except HfHubHTTPError as error:
            reply = error.response
            if reply is None or reply.status_code not in BUSY or not backoff.wait(asked_wait(reply.headers)):
                raise
