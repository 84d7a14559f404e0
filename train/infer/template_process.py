"""The process in which chat templates run, in Jinja's sandbox. It is started as a script, and imports only Jinja.

Each line of its input is a JSON request, and gets a line with the `text` or an `error`. The kernel ends the process
when a request has taken too long, which works even inside one huge multiplication.
"""

import contextlib
import functools
import json
import re
import resource
import signal
import sys
from datetime import datetime
from typing import Any

from jinja2 import Template, TemplateError, TemplateSyntaxError
from jinja2.sandbox import ImmutableSandboxedEnvironment

CPU_SECONDS = 2  # of one request; published templates take milliseconds
_MEMORY_BYTES = 1 << 30
# It encloses the assistant's text, which is rendered between the two texts of the variable MARKS, if that is set.
MARKS = "webtext_marks"
GENERATION = re.compile(r"(\{%[-+]?\s*)(end)?generation(\s*[-+]?%\})")


@functools.lru_cache(maxsize=1)
def _compiled(source: str) -> Template:
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters |= {"tojson": _to_json, "marked": lambda text, markers: text.join(markers) if markers else text}
    environment.globals |= {"raise_exception": _refuse, "strftime_now": lambda form: datetime.now().strftime(form)}
    opening = f"filter marked({MARKS})"
    source = GENERATION.sub(lambda tag: tag[1] + ("endfilter" if tag[2] else opening) + tag[3], source)
    return environment.from_string(source)


def _answer(source: str, variables: dict[str, Any] | None, longest: int) -> dict[str, str]:
    """With no variables, the template is only compiled."""
    text = ""
    try:
        template = _compiled(source)
        for part in template.generate(variables) if variables else ():
            if len(text := text + part) > longest:
                break
    except TemplateSyntaxError as error:
        return {"error": f"is not valid Jinja: {error.message} (line {error.lineno})."}
    except MemoryError:
        return {"error": f"takes more than {_MEMORY_BYTES >> 30} GiB of memory."}
    except Exception as error:  # it can fail as any program can
        return {"error": f"fails{' on these messages' if variables else ''}: {str(error)[:300]}"}
    return {"text": text[: longest + 1]}


def _refuse(message: str) -> None:
    raise TemplateError(message)


def _to_json(value: object, ensure_ascii: bool = False, **options: Any) -> str:
    """Jinja's own escapes HTML."""
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)


def _serve() -> None:
    with contextlib.suppress(ValueError, OSError):  # macOS has no such limit, and a lower one may be in force
        resource.setrlimit(resource.RLIMIT_AS, (_MEMORY_BYTES, _MEMORY_BYTES))
    signal.signal(signal.SIGPROF, signal.SIG_DFL)
    signal.signal(signal.SIGPIPE, signal.SIG_DFL)
    for line in sys.stdin.buffer:
        signal.setitimer(signal.ITIMER_PROF, CPU_SECONDS)
        print(json.dumps(_answer(*json.loads(line))), flush=True)


if __name__ == "__main__":
    _serve()
