"""Running the command, and reading what it wrote."""

import contextlib
import gzip
import json
import os
import re
import shutil
import signal
import subprocess
import sys
import time
from pathlib import Path

import psutil
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import webtext
from webtext.core.storage import Location
from webtext.curate.settings import InputSettings
from webtext.curate.sources.inputs import find_inputs
from webtext.curate.sources.reader import Reader

BYTES = ("--set", "tokenizer.name=bytes")
LOOPBACK = ("--set", "fetch.allow_private=true", "--set", "fetch.host_delay=0")
UNFILTERED = ("--set", "filter.languages=[]", "--set", "filter.min_tokens=0")
PROGRESS = re.compile(r"\w+: [\w ,]+: [\d,]+/[\d,]+ |.* is read as ")
# Beam's workers as threads of the test, which spares seconds where the workers are not the point.
IN_PROCESS = ("--workers", "1", "--", "--direct_running_mode=in_memory")


def dataset(out, *arguments, beam=IN_PROCESS):
    return webtext.main(["dataset", "--out", str(out), *BYTES, *map(str, arguments), *beam])


def start_dataset(out, *arguments, python=sys.executable, **options):
    command = [python, "-P", "-m", "webtext", "dataset", "--out", str(out), *BYTES, *map(str, arguments)]
    # In a background job, a shell would have the command ignore Ctrl-C.
    options.setdefault("preexec_fn", lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    return subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True, **options)


def finish(run, status=0):
    error = run.communicate(timeout=600)[1]
    assert run.returncode == status, error
    return error


def error_line(run, status=1):
    """Return the one line that a failed run printed besides its progress, of which a slow machine shows more."""
    lines = [line for line in finish(run, status).splitlines() if not PROGRESS.match(line)]
    assert len(lines) == 1, "\n".join(lines)
    return lines[0]


def ledger(out):
    return pq.read_table(Path(out) / "ledger").to_pylist()


def fates(out, by="url"):
    """Map each row to its reason, or to "kept" or "pending"."""
    return {row[by]: row["reason"] or ("pending" if row["outcome"] == "pending" else "kept") for row in ledger(out)}


def documents(out, *splits):
    files = sorted(file for split in splits or ("train", "validation") for file in Path(out).glob(f"{split}/*.parquet"))
    return [row for file in files for row in pq.read_table(file).to_pylist()]


def manifest(out):
    return json.loads((Path(out) / "manifest.json").read_text())


def corpus_bytes(out):
    """Return everything that must not depend on how the corpus was made."""
    top = Location.parse(out)
    files = [file for name in ("train", "validation", "tokens", "ledger") for file in (top / name).files()]
    files += [top / name for name in ("manifest.json", "README.md", "report.html")]
    return {file.relative_to(top): file.sha256() for file in files}


def steps_run(out):
    timings = json.loads((Path(out) / "work" / "timings.json").read_text())
    return {f"{step['stage']}: {step['step']}": step["units_run"] for step in timings if step["units_run"]}


def read(path, max_page_bytes=10**7, **settings):
    files = find_inputs([str(path)])
    return [r for file in files for r in Reader(InputSettings(**settings), 3, max_page_bytes, False).records(file)]


def files_with(folder, phrase):
    """Look into every file, decompressed."""

    def contents(file):
        data = file.read_bytes()
        if data.startswith(b"PAR1"):
            return repr(pq.read_table(file).to_pylist()).encode()
        if data.startswith(b"\xff\xff\xff\xff"):  # a table of the cache: Arrow streams, and then a footer
            source, rows = pa.BufferReader(data), []
            while data[source.tell() :].startswith(b"\xff\xff\xff\xff"):
                rows += pa.ipc.open_stream(source).read_all().to_pylist()
            return repr(rows).encode()
        return gzip.decompress(data) if data.startswith(b"\x1f\x8b\x08") else data

    forms = phrase.encode(), phrase.encode("utf-16-le")  # the second is its tokens, with the `bytes` tokenizer
    return [file for file in Path(folder).rglob("*") if file.is_file() and any(map(contents(file).__contains__, forms))]


def command(*arguments):
    return webtext.main([*map(str, arguments), *IN_PROCESS])


def verify(folder):
    return webtext.main(["verify", str(folder)]) == 0


def wait_for(condition, seconds=90):
    give_up = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < give_up, "waited in vain"
        time.sleep(0.02)
    return result


def is_gone(process):
    with contextlib.suppress(psutil.NoSuchProcess):
        return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
    return True


def program(name):
    """Find a program that a test needs. In CI a missing one is a failure."""
    if found := shutil.which(name, path=os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])):
        return found
    return (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{name} is not installed")
