"""Writes a small sample of every stored format, for tests of later releases to open.

Run it with the release first on PYTHONPATH: python -P tests/released/make_sample.py tests/released/COMMIT.zip
"""

import contextlib
import io
import os
import shutil
import sys
import tempfile
import zipfile
from pathlib import Path

import webtext
from tests.support.pages import article, pdf
from tests.support.runs import LOOPBACK, command, dataset
from tests.support.texts import page, prose, prose_in, write_jsonl, write_lines, write_texts
from tests.support.web import Web, response


def settings(*assignments):
    return tuple(f"--set={assignment}" for assignment in assignments)


CURATION = "links.txt", *LOOPBACK, *settings("split.validation=0.3")
DISCARDING = *CURATION, *settings("fetch.keep_pages=false"), "--work-dir", "elsewhere"
AS_MARKDOWN = settings("extract.format=markdown", "extract.pdf=true")
FILTERED = (
    "good.jsonl",
    "other=ordinary.jsonl",
    *settings("filter.languages=[]", "classifier.model=classifier", "split.validation=0.3"),
    *settings("tokenizer.train=true", "tokenizer.vocab_size=300"),
)
REVISED = "gone.jsonl", *CURATION, *settings("output.format=jsonl", "output.measures=[gopher]")
MODEL = settings("model.layers=1", "model.hidden=8", "model.heads=2", "model.context=16")
TRAINING = "--data", "corpus", "--steps", "6", *MODEL, *settings("train.validation_sequences=4")
SHARDED = "--tp", "2", "--dp", "2", "--zero", "1"
COMPARISON = "corpus", "filtered", "--train", "--steps", "2", "--seeds", "2", "--limit", "4", *MODEL, "--json"
EXPERIMENT = "good", "other", "--train", "--steps=2", "--seeds=2", "--limit=4", "--vocab-size=300", *MODEL, "--json"
EXPERIMENT += "--sizes=3k,6k,9k", "--task=task.jsonl", "--text=text.txt", "--workers=1"
EXPORTS = ("hf", "onnx", "triton")


def call(*arguments):
    """Run a command, and return what it printed."""
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        assert webtext.main(arguments) == 0
    return printed.getvalue()


def write_discarded_text():
    """Discarded text of version 2. `python make_sample.py OUT.zip text` writes only this."""
    with Web() as web:
        replies = [response(article(f"<pre>a = “{n}”</pre><p>{prose(n)}</p>")) for n in range(6)]
        replies.append(response(pdf([[prose(n, 10) for n in range(20)]]), content_type="application/pdf"))
        write_lines(Path("links.txt"), [web.add(n, "/", reply) for n, reply in enumerate(replies)])
        assert dataset("discarded", *DISCARDING, *AS_MARKDOWN) == 0
    for cache in ("elsewhere/blobs", "elsewhere/results"):
        shutil.rmtree(cache)


def write_revised():
    """A corpus of version 2, with scores, an index, removals and dated downloads. Ask for it by `revised`."""
    write_jsonl(Path("gone.jsonl"), [{"id": "gone", "text": prose(99)}])
    with Web() as web:
        write_lines(Path("links.txt"), [web.add(n, "/", response(page(prose(n, 50)))) for n in range(8)])
        assert dataset("revised", *REVISED, "--exclude", write_lines(Path("list"), ["gone"])) == 0
    for cache in ("revised/work/blobs", "revised/work/results"):
        shutil.rmtree(cache)


def write_merged():
    """Two months with cut paragraphs, the second built against the first, and their merge."""
    texts = [f"{prose(n)}\n{prose(50, 40)}" for n in range(8)]
    january = write_texts(Path("january.jsonl"), [*texts[:4], prose(20), f"{prose(20)} Again."])
    later = [*texts[4:], prose(20)]
    february = write_jsonl(Path("february.jsonl"), ({"id": f"f{n}", "text": text} for n, text in enumerate(later)))
    assert dataset("january", january, *settings("dedup.paragraphs=true")) == 0
    assert dataset("february", february, "--against", "january", "--work-dir", "elsewhere") == 0
    assert command("select", "january", "february", "--out", "merged") == 0
    for cache in ("january/work", "elsewhere/blobs", "elsewhere/results", "merged/work"):
        shutil.rmtree(cache)


def write_curation():
    """All that curation stores, in three folders. Ask for it by `curation`."""
    for name, write in (("text", write_discarded_text), ("revised", write_revised), ("merged", write_merged)):
        os.mkdir(name)
        with contextlib.chdir(name):
            write()


def write_experiment():
    """What a paired `compare --train` keeps. `python make_sample.py OUT.zip experiment` writes only this."""
    for name, first in (("good", 0), ("other", 20)):
        source = write_texts(Path(f"{name}.jsonl"), [prose(first + n, 60) for n in range(30)])
        assert dataset(name, source, *settings("filter.languages=[]")) == 0
        shutil.rmtree(f"{name}/work")
    Path("text.txt").write_text(prose(100, 30))
    write_jsonl(Path("task.jsonl"), [{"context": prose(101, 20), "completion": " river"}])
    call("compare", *EXPERIMENT)
    Path("plan.json").write_text(call("plan", "--law=webtext-compare", "--json"))
    for run in Path("webtext-compare").glob("*-seed-*"):
        shutil.rmtree(run)


def write_everything():
    with Web() as web:
        links = [web.add(n, "/", response(page(prose(n, 50)))) for n in range(8)]
        write_lines(Path("links.txt"), [*links, web.url(0, "/missing")])
        assert dataset("corpus", *CURATION) == 0
        assert dataset("discarded", *DISCARDING) == 0
    write_texts(Path("good.jsonl"), [prose(100 + n, 40) for n in range(12)])
    write_texts(Path("ordinary.jsonl"), [prose_in("es", n, 2) for n in range(12)])
    call("classifier", "--good", "good.jsonl", "--ordinary", "ordinary.jsonl", "--out", "classifier")
    assert dataset("filtered", *FILTERED) == 0

    call("pretrain", "--out", "run", *TRAINING, "--stop-after", "3")
    call("pretrain", "--out", "sharded", *TRAINING, *SHARDED, "--stop-after", "3")
    call("pretrain", "--out", "whole", *TRAINING)
    shutil.rmtree("whole/checkpoints")
    Path("eval.json").write_text(call("eval", "run", "--data", "corpus", "--json"))
    for name in EXPORTS:
        call("export", "run", "--format", name, "--out", f"exports/{name}")
    Path("compare.json").write_text(call("compare", *COMPARISON))

    for run in Path("webtext-compare").glob("*-seed-1"):
        shutil.rmtree(run)  # its scores stay
    for cache in ("filtered/work/blobs", "filtered/work/results", "elsewhere/blobs", "elsewhere/results"):
        shutil.rmtree(cache)  # the cache of `corpus` stays, as one that a later release finds


def pack(archive):
    with zipfile.ZipFile(archive, "w", zipfile.ZIP_LZMA) as zipped:
        for file in sorted(Path().rglob("*")):
            if file.is_file() and file.suffix != ".html":
                zipped.write(file)


if __name__ == "__main__":
    target = Path(sys.argv[1]).resolve()
    with tempfile.TemporaryDirectory() as scratch:
        os.chdir(scratch)
        parts = {"text": write_discarded_text, "revised": write_revised, "experiment": write_experiment}
        parts["curation"] = write_curation
        (parts[sys.argv[2]] if sys.argv[2:] else write_everything)()
        pack(target)
