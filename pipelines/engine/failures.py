"""A worker's failure, as the one line that the driver prints."""

import contextlib
import json
import re
import sqlite3
import traceback
import urllib.parse
from collections.abc import Iterator
from typing import NamedTuple

from webtext.core.errors import UsageError, WebtextError, describe_os_error
from webtext.pipelines.engine.blobs import DamagedBlob
from webtext.pipelines.engine.status import JobStatus

MARK = "webtext failed"
_FILE = "failure.json"
_ENCLOSED = re.compile(rf"<{MARK} ([\w%.~-]+)>")


class Failure(NamedTuple):
    message: str
    is_usage: bool = False
    is_damage: bool = False  # of the cache, which can be mended
    traceback: str = ""  # of a bug

    def as_error(self) -> WebtextError:
        return (UsageError if self.is_usage else WebtextError)(self.message)


@contextlib.contextmanager
def reporting(job: JobStatus) -> Iterator[None]:
    """Tell the driver of an exception, then fail the job in a way that the runner's own log explains too."""
    try:
        yield
    except Exception as error:
        failure = _describe(error)
        report = json.dumps(failure)
        # If the folder is full or out of reach, the report travels in the text, which is all that runners pass on.
        enclosed = "" if job.post(_FILE, report.encode()) else f" <{MARK} {urllib.parse.quote(report, safe='')}>"
        raise RuntimeError(f"{MARK}: {failure.message!a}{enclosed}") from None


def posted_failure(job: JobStatus) -> Failure | None:
    return Failure(*json.loads(report)) if (report := job.read(_FILE)) else None


def enclosed_failure(error: BaseException) -> Failure | None:
    match = _ENCLOSED.search(str(error))
    return Failure(*json.loads(urllib.parse.unquote(match[1]))) if match else None


def _describe(error: Exception) -> Failure:
    if isinstance(error, WebtextError):
        return Failure(str(error), isinstance(error, UsageError), isinstance(error, DamagedBlob))
    if isinstance(error, sqlite3.OperationalError):
        return Failure(f"Cannot keep the links to do in the temporary folder ({error}). Set TMPDIR.")
    if isinstance(error, OSError):
        return Failure(describe_os_error(error))
    return Failure(f"A worker failed with {error!r:.300}.", traceback="".join(traceback.format_exception(error)))
