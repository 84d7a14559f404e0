"""A model's chat template, rendered as transformers renders it.

A template is a program from someone else, so it runs in a process of its own, with limits on time and memory.
"""

import contextlib
import json
import signal
import subprocess
import weakref
from collections.abc import Mapping
from typing import Any

from webtext.core.children import Child, start_python
from webtext.core.errors import UsageError, require
from webtext.train.infer import template_process


class ChatTemplate:
    """Threads can share it: each takes an idle process, or starts one."""

    def __init__(self, source: str, tokens: Mapping[str, str]) -> None:
        self._source, self._tokens = source, tokens
        self._idle: list[Child] = []
        weakref.finalize(self, _end, self._idle)
        self._ask(None, 0)

    def __reduce__(self) -> tuple[object, ...]:
        """A process cannot be sent to a rank."""
        return ChatTemplate, (self._source, self._tokens)

    def render(self, messages: list[dict[str, Any]], variables: Mapping[str, Any], longest: int) -> str:
        """Return the prompt for the assistant's next turn. One of over `longest` characters is cut off soon after."""
        require(not {"messages", "self"} & set(variables), "A template's variable cannot be named messages or self.")
        usual = {"tools": None, "documents": None, "add_generation_prompt": True, **self._tokens}
        return self._ask({**usual, **variables, "messages": messages}, longest)

    def _ask(self, variables: dict[str, Any] | None, longest: int) -> str:
        request, process, line = json.dumps([self._source, variables, longest]), self._take(), b""
        assert process.stdin and process.stdout
        try:
            with contextlib.suppress(BrokenPipeError):
                process.stdin.write(request.encode() + b"\n")
                process.stdin.flush()
                line = process.stdout.readline()
        finally:
            if is_whole := line.endswith(b"\n"):
                self._idle.append(process)
            else:
                _end([process])
        if not is_whole:
            is_late = process.returncode == -signal.SIGPROF
            cause = f"did not end within {template_process.CPU_SECONDS} seconds" if is_late else "crashed"
            raise UsageError(f"The chat template {cause}, and was stopped.")
        reply = json.loads(line)
        require("text" in reply, f"The chat template {reply.get('error')}")
        return str(reply["text"])

    def _take(self) -> Child:
        with contextlib.suppress(IndexError):
            while (process := self._idle.pop()).poll() is not None:
                _end([process])
            return process
        return start_python([template_process.__file__], stdout=subprocess.PIPE)


def _end(processes: list[Child]) -> None:
    for process in processes:
        with contextlib.suppress(BrokenPipeError), process:
            process.kill()
