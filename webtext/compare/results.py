"""OUT/results: every answer that took long to find, in a file named after its question."""

import contextlib
import hashlib
import json
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from webtext.core.errors import check_version
from webtext.core.storage import Location

FORMAT_VERSION = 1


@dataclass(frozen=True)
class Results:
    out: Path

    def get(self, question: object) -> Any:
        """Return None for an answer that is missing or damaged."""
        file = self._file(question)
        with contextlib.suppress(FileNotFoundError, ValueError, KeyError, TypeError):
            stored = file.read_json()
            check_version(stored["format_version"], FORMAT_VERSION, str(file))
            return stored["result"]
        return None

    def put(self, question: object, answer: object) -> None:
        self._file(question).write_json({"format_version": FORMAT_VERSION, "result": answer})

    def remembered(self, question: object, compute: Callable[[], Any]) -> Any:
        if (answer := self.get(question)) is None:
            self.put(question, answer := compute())
        return answer

    def _file(self, question: object) -> Location:
        return Location.parse(self.out / "results" / f"{digest(question)}.json")


def digest(value: object) -> str:
    return hashlib.sha256(json.dumps(value, sort_keys=True).encode()).hexdigest()
