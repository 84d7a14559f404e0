"""The public functions, as a script or a notebook calls them."""

import functools
import importlib
import json
import re
import subprocess
import sys
from dataclasses import dataclass, replace
from pathlib import Path

import pytest

import webtext
from tests.support.runs import corpus_bytes, dataset, documents, ledger, manifest, steps_run
from tests.support.servers import dask_scheduler, dask_worker
from tests.support.texts import page, prose, prose_in, write_jsonl, write_texts
from webtext.curate.filters.selection import Selection
from webtext.curate.records import Reason
from webtext.pipelines.engine.shared_filters import _identify
from webtext.settings import curation_settings

TOP = Path(__file__).parents[2]
BYTES = {"tokenizer.name": "bytes"}
IN_PROCESS = {"workers": 1, "beam_flags": ["--direct_running_mode=in_memory"]}
TINY = {"model": {"layers": 1, "hidden": 16, "heads": 2, "context": 32}}


def test_importing_loads_no_library_and_every_name_is_documented():
    code = "import sys, webtext; assert not {'numpy', 'pyarrow', 'torch', 'apache_beam', 'tqdm'} & {*sys.modules}"
    subprocess.run([sys.executable, "-c", code], check=True)
    manual = "".join(page.read_text() for page in (TOP / "docs").glob("*.md"))
    assert [name for name in webtext.__all__ if not (getattr(webtext, name) and f"webtext.{name}" in manual)] == []


@pytest.mark.parametrize("engine", [None, "resiliparse"])
def test_extract_takes_bytes_or_text_whatever_the_page_declares(engine):
    html = page(text := f"Café society. {prose(1)}", head='<meta charset="latin-1"><title> The\n café </title>')
    for given in (html, html.encode("latin-1")):
        found = webtext.extract(given, "http://a.example/", engine)
        assert (found.text, found.language, found.url) == (text, "en", "http://a.example/")
        assert found.metadata == {"title": "The café"}
    assert webtext.extract("", engine=engine).text == ""


def test_repair_and_detect_language():
    assert webtext.repair("cafÃ©\0") == "café"
    assert [webtext.detect_language(text) for text in (prose(1), prose_in("es", 1), "")] == ["en", "es", "und"]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: webtext.extract(None), "str or bytes, not as NoneType"),
        (lambda: webtext.extract("<p>", engine="mine"), "one of blocks, trafilatura, resiliparse"),
        (lambda: webtext.extract(b"%PDF-1.4"), "not_text"),
        (lambda: webtext.extract(page(prose(1), head='<meta name="robots" content="noai">')), "opted_out"),
        (lambda: webtext.repair(b"bytes"), "given as str"),
        (lambda: webtext.dataset([], "out"), "list of inputs is empty"),
        (lambda: webtext.dataset([{"text": "A text."}], "out"), "An input is the path"),
        (lambda: webtext.dataset({"a b": "texts"}, "out"), "cannot name a source"),
        (lambda: webtext.dataset("text", "out"), "Did you mean texts?"),
        (lambda: webtext.dataset("texts", "texts"), "is a file"),
        (lambda: webtext.dataset("texts", "out", workers="2"), "must be 1 or more"),
        (lambda: webtext.dataset("texts", "out", settings=["a=1"]), "must be a dictionary"),
        (lambda: webtext.dataset("texts", "out", settings={"min_tokens": 1}), "Did you mean filter.min_tokens?"),
        (lambda: webtext.dataset("texts", "out", settings={"sources.code.c4.enabled": True}), "which no input has"),
        (lambda: webtext.dataset("texts", "out", filters=len), "must be a list"),
        (lambda: webtext.dataset("texts", "out", beam_flags="--runner=X"), "must be a list"),
        (lambda: webtext.dataset("texts", "out", settings=BYTES, **IN_PROCESS), "No document is left (1 too_short)"),
        (lambda: webtext.Corpus("nowhere"), "no corpus folder"),
        (lambda: webtext.pretrain("nowhere", "run", steps="many"), "train.steps must be a whole number"),
        (lambda: webtext.pretrain(None, "run"), "data must be a path"),
        (lambda: webtext.load_model("./nowhere"), "nowhere"),
        (lambda: webtext.Run(Path("nowhere")).metrics, "metrics.jsonl"),
    ],
)
def test_a_wrong_call_raises_our_error(call, message, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_texts(tmp_path / "texts", ["This is the shortest of the stories."])
    with pytest.raises(webtext.Error, match=re.escape(message)):
        call()


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("python")
    news = write_jsonl(folder / "news", ({"url": f"http://a.example/{n}", "text": prose(n)} for n in range(30)))
    code = write_texts(folder / "code", ["x = [1, 2]\ny = {3}", prose(0), "z"])
    settings = BYTES | {"gopher.enabled": True, "split": {"validation": 0.3}, "filter.min_tokens": 5}
    settings["sources.code"] = {"gopher.enabled": False, "filter.languages": []}

    def describe(document):
        return replace(document, metadata={"seen": [document.id, document.source, document.source_id, document.url]})

    inputs = {"news": news, "code": [str(code)]}
    return webtext.dataset(inputs, folder / "corpus", settings=settings, filters=[describe], **IN_PROCESS)


def test_a_corpus_gives_its_counts_documents_and_ledger(corpus):
    assert corpus.counts == manifest(corpus)["counts"]
    assert corpus.counts["reasons"] == {"duplicate": 1, "too_short": 1}
    found = list(corpus.documents())
    assert found == [*corpus.documents("train"), *corpus.documents("validation")]
    assert [(each.id, each.text) for each in found] == [(row["id"], row["text"]) for row in documents(corpus)]
    assert all(each.metadata == {"seen": [each.id, each.source, each.source_id, each.url]} for each in found)
    assert [each.text for each in found if each.source == "code"] == ["x = [1, 2]\ny = {3}"]
    assert corpus.ledger().to_table().to_pylist() == ledger(corpus)
    assert manifest(corpus)["settings"]["sources"] == {"code": {"gopher.enabled": False, "filter.languages": []}}
    assert "`code` has other values for `gopher.enabled`" in Path(corpus, "README.md").read_text()
    assert webtext.main(["verify", corpus.path]) == 0
    with pytest.raises(webtext.Error, match="not 'test'"):
        corpus.documents("test")


def test_a_model_generates_and_scores_as_the_commands_do(corpus, tmp_path, capsys):
    run = webtext.pretrain(corpus, tmp_path / "run", steps=3, settings=TINY)
    assert [row["step"] for row in run.metrics if "loss" in row] == [1, 2, 3]
    model = webtext.load_model(run)
    capsys.readouterr()
    assert webtext.main(["generate", str(run.path), "--prompt=The", "--max-tokens=9", "--seed=4", "--json"]) == 0
    expected = json.loads(capsys.readouterr().out)["text"]
    assert model.generate("The", max_tokens=9, seed=4) == expected

    from webtext.train.evaluate.texts import bits

    texts = [prose(90, 20), "Short.", prose(91, 10)]
    scores = model.score(texts)
    assert [score.tokens for score in scores] == list(map(len, texts))
    assert [s.bits_per_byte * s.tokens for s in scores] == pytest.approx(bits(str(run.path), [("", t) for t in texts]))
    assert model.generate("The", max_tokens=9, seed=4) == expected, "scoring disturbed the cache"


def test_an_edited_text_that_is_returned_by_itself_gets_a_warning(tmp_path, capsys):
    texts = write_texts(tmp_path / "texts", [prose(1)])
    with pytest.raises(webtext.Error, match="No document is left"):
        webtext.dataset(texts, tmp_path / "out", settings=BYTES, filters=[lambda d: d.text.lower()], **IN_PROCESS)
    assert "returned a long str for 1 documents, which drops them. To edit" in capsys.readouterr().err


FILTER = """
import webtext

class Listed(webtext.Filter):
    files = ["words"]

    def setup(self, files):
        self.words = files["words"].decode().split()

    def apply(self, document):
        return next((word for word in self.words if document.text.startswith(word)), None)
"""


@pytest.mark.slow
def test_a_filter_s_data_file_or_object_redoes_the_filtering_when_it_changes(tmp_path):
    (tmp_path / "mine").mkdir()
    (tmp_path / "mine" / "f.py").write_text(FILTER)
    out, texts = tmp_path / "out", write_texts(tmp_path / "texts", [f"{word} {prose(word)}" for word in "ABC"])
    settings = BYTES | {"filter.custom": f"{tmp_path}/mine/f.py:Listed"}
    for word, other, is_redone in (("A", "X", True), ("A", "X", False), ("B", "X", True), ("B", "C", True)):
        (tmp_path / "mine" / "words").write_text(word)
        own = [lambda document, other=other: other if document.text[0] == other else None]
        webtext.dataset(texts, out, settings=settings, filters=own, **IN_PROCESS)
        assert ("clean: filter" in steps_run(out)) == is_redone
        dropped = {(row["rule"], row["detail"][-1]) for row in ledger(out) if row["reason"]}
        assert dropped == {("custom.Listed", word), ("custom.<lambda>", other)} - {("custom.<lambda>", "X")}
    assert "words" in manifest(out)["settings"]["sha256"]


def identity(own):
    selection = Selection(curation_settings(None, None), [own])
    selection.prepare()
    return _identify(selection.filters[0][1])


def test_an_edit_to_a_function_is_noticed_however_it_is_wrapped(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(tmp_path)
    (file := tmp_path / "wrapped_rule.py").write_text("def rule(document, n=1):\n    return None\n")
    mine = importlib.import_module("wrapped_rule")
    in_a_script = eval("lambda d: mine.rule(d, 2)", {"__name__": "__main__", "mine": mine})
    filters = [mine.rule, functools.partial(mine.rule, n=2), in_a_script]
    before = list(map(identity, filters))
    assert before == list(map(identity, filters))
    file.write_text("def rule(document, n=1):\n    return 'no'\n")
    edited = list(map(identity, filters))
    assert all(old != new for old, new in zip(before, edited, strict=True))
    mine.rule.version = 2
    assert identity(mine.rule) != edited[0]


def test_a_filter_object_needs_no_settings_and_a_function_finds_the_file_beside_it(tmp_path):
    class Own(webtext.Filter):
        def __init__(self, word):
            self.word = word

        def apply(self, document):
            return "own" if document.text.startswith(self.word) else None

    (tmp_path / "words").write_text("B")
    (tmp_path / "f.py").write_text(
        "from pathlib import Path\n"
        "def f(d): return 'listed' if d.text[0] == Path(__file__).with_name('words').read_text() else None\n"
    )
    texts = write_texts(tmp_path / "texts", [f"{word} {prose(word)}" for word in "ABC"])
    settings = BYTES | {"filter.custom": f"{tmp_path}/f.py:f"}
    webtext.dataset(texts, tmp_path / "out", settings=settings, filters=[Own("A")], **IN_PROCESS)
    assert {row["detail"] for row in ledger(tmp_path / "out") if row["reason"]} == {
        "custom.Own: own",
        "custom.f: listed",
    }


def test_settings_that_the_manifest_cannot_hold_are_refused_before_any_work():
    class Own(webtext.Filter):
        @dataclass(frozen=True)
        class Settings:
            words: frozenset = frozenset("a")

    with pytest.raises(webtext.Error, match="Own needs a version and settings that JSON can hold"):
        identity(Own)


def test_a_filter_can_give_any_reason_but_those_that_name_a_copy(tmp_path):
    reasons = [str(reason) for reason in Reason if "duplicate" not in reason and "copy" not in reason]
    texts = write_texts(tmp_path / "texts", [f"{word} {prose(word, 20)}" for word in [*reasons, "kept"]])
    options = {"settings": BYTES | {"filter.languages": []}, **IN_PROCESS}

    def own(document):
        return webtext.Drop(word, "mine") if (word := document.text.split()[0]) != "kept" else None

    corpus = webtext.dataset(texts, tmp_path / "out", filters=[own], **options)
    assert corpus.counts["reasons"] == dict.fromkeys(reasons, 1)
    assert webtext.main(["verify", str(corpus.path)]) == 0
    with pytest.raises(webtext.Error, match="dropped a document as duplicate, which only webtext can do"):
        webtext.dataset(texts, tmp_path / "out", filters=[lambda _: webtext.Drop("duplicate", "mine")], **options)


@pytest.mark.slow
def test_the_example_filter_gives_the_same_bytes_on_one_worker_two_workers_and_dask(tmp_path):
    example = TOP / "examples" / "shouting.py"
    assert len(example.read_text().splitlines()) < 20
    texts = [f"BUY IT NOW!\n{prose(n)}" for n in range(90)] + [prose(99).upper()]
    inputs = [write_texts(tmp_path / f"texts{n}", texts[n::3]) for n in range(3)]
    arguments = *inputs, f"--set=filter.custom={example}:Shouting", "--set=custom.Shouting.max_share=0.5"
    with dask_scheduler(tmp_path) as address, dask_worker(address, tmp_path), dask_worker(address, tmp_path):
        dask = "--", "--runner=DaskRunner", f"--dask_client_address={address}"
        for name, beam in {"1": ("--workers", "1"), "2": ("--workers", "2"), "dask": dask}.items():
            assert dataset(tmp_path / name, *arguments, beam=beam) == 0
    assert corpus_bytes(tmp_path / "1") == corpus_bytes(tmp_path / "2") == corpus_bytes(tmp_path / "dask")
    found = list(webtext.Corpus(tmp_path / "dask").documents())
    assert {each.text for each in found} == set(map(prose, range(90)))
    assert all(0 < each.metadata["capitals"] < 0.1 for each in found)


WITH_STATE = """
import threading, webtext

LOCK, WORD = threading.Lock(), None

class Mark(webtext.Filter):
    is_mask = True  # so that a later step uses it again
    ending = None

    def setup(self, files):
        global WORD
        WORD, type(self).ending = "Marked", "."

    def apply(self, document):
        with LOCK:
            return webtext.Document(text=f"{document.text} {WORD}{self.ending}")

corpus = webtext.dataset("texts", "corpus", settings={"tokenizer.name": "bytes"}, filters=[Mark], workers=1)
[document] = corpus.documents()
print(document.text.split()[-1], document.source_id)
"""


def test_a_script_s_filter_may_hold_a_lock_and_keeps_what_its_setup_stored(tmp_path):
    write_jsonl(tmp_path / "texts", [{"id": "a", "text": prose(1)}])
    assert subprocess.check_output([sys.executable, "-c", WITH_STATE], cwd=tmp_path) == b"Marked. a Marked.\n"


# The filter is defined in the caller's __main__, and there is no guard.
SESSION = """
import gc, logging, os, signal, sys, threading
import psutil, webtext

def state():
    handlers = [signal.getsignal(number) for number in (signal.SIGINT, signal.SIGTERM)]
    logs = list(logging.root.handlers), list(logging.root.filters), logging.getLogger("apache_beam").level
    return handlers, logs, gc.isenabled(), gc.get_freeze_count(), threading.excepthook, os.getcwd(), list(sys.path)

class Doubled(webtext.Filter):
    def apply(self, document):
        return webtext.Document(text=document.text * 2)

before = state()
corpus = webtext.dataset("texts", "corpus", settings={"tokenizer.name": "bytes"}, filters=[Doubled], workers=1)
run = webtext.pretrain(corpus, "run", steps=2, tp=2, settings={"model.layers": 1})
webtext.load_model(run).generate("The", max_tokens=2)
assert state() == before, (state(), before)
assert not psutil.Process().children(), psutil.Process().children()
print("first:", len(next(corpus.documents()).text))
"""


@pytest.mark.slow
@pytest.mark.parametrize("where", ["script", "notebook"])
def test_the_functions_leave_nothing_behind(where, tmp_path, monkeypatch):
    write_texts(tmp_path / "texts", [text := prose(1)])
    if where == "script":
        (tmp_path / "script.py").write_text(SESSION)
        printed = subprocess.check_output([sys.executable, "script.py"], cwd=tmp_path, text=True)
    else:
        import nbformat
        from nbclient import NotebookClient

        monkeypatch.setenv("JUPYTER_RUNTIME_DIR", str(tmp_path))
        monkeypatch.setenv("IPYTHONDIR", str(tmp_path))
        notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(SESSION)])
        NotebookClient(notebook, kernel_name="python3", resources={"metadata": {"path": tmp_path}}).execute()
        printed = "".join(output.get("text", "") for output in notebook.cells[0].outputs)
        assert re.search(r"\rclean: filter: +\d+%\|", printed), "no progress bar"
    assert f"first: {2 * len(text)}\n" in printed
