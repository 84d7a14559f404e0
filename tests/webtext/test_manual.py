"""The code in the manual and in examples/ runs as it stands."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import webtext
from tests.support.runs import ledger

pytestmark = pytest.mark.slow

TOP = Path(__file__).parents[2]


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """The reader's folder."""
    folder = tmp_path_factory.mktemp("reader")
    (folder / "examples").symlink_to(TOP / "examples")
    run(folder, "sh", "python examples/sample_texts.py")
    return folder


def blocks(page, heading=None):
    """The language and code of a page's blocks, or of those between one heading and the next of any level."""
    text = (TOP / page).read_text()
    if heading:
        [text] = [part for part in re.split(r"^##+ ", text, flags=re.MULTILINE) if part.startswith(f"{heading}\n")]
    return re.findall(r"^```(sh|python)\n(.*?)^```", text, re.MULTILINE | re.DOTALL)


def run(home, language, code):
    (home / "block").write_text(code)
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    command = ["sh", "-e", "block"] if language == "sh" else [sys.executable, "block"]
    return subprocess.check_output(command, cwd=home, env=os.environ | {"PATH": path}, text=True)


def test_the_tutorial(home):
    printed = [run(home, *block) for block in blocks("docs/tutorial.md")]
    assert "too_short" in printed[1]
    assert "assert-0" in printed[2]
    assert "custom.tidy" in {row["rule"] for row in ledger(home / "corpus")}
    assert not any("**" in document.text for document in webtext.Corpus(home / "corpus").documents())
    losses = [row["loss"] for row in webtext.Run(home / "run").metrics if "loss" in row]
    assert losses[-1] < losses[0] - 1


def test_the_guide_to_extending(home):
    (_, topic), command = blocks("docs/python.md", "A filter")
    (_, stage), capping = blocks("docs/python.md", "A corpus stage")
    (home / "topic.py").write_text(topic)
    assert "custom.Topic dropped" in run(home, *command)
    assert min(document.metadata["topic_hits"] for document in webtext.Corpus(home / "on-topic").documents()) >= 2
    assert stage.strip() in (TOP / "examples/cap_sites.py").read_text()
    assert "custom.CapSites dropped" in run(home, *capping)


def test_the_pipelines(home, tmp_path):
    assert "documents" in run(home, "sh", "python examples/own_pipeline.py articles.jsonl own")
    assert all(document.metadata["lines"] for document in webtext.Corpus(home / "own").documents())
    assert {row["reason"] for row in ledger(home / "own")} == {None, "duplicate"}

    (tmp_path / "articles.jsonl").symlink_to(home / "articles.jsonl")
    pipeline, _ = blocks("docs/python.md", "Beam transforms")
    run(tmp_path, *pipeline)
    assert webtext.main(["verify", str(tmp_path / "corpus")]) == 0


def test_the_readme_s_python(home, tmp_path):
    (tmp_path / "articles.jsonl").symlink_to(home / "articles.jsonl")
    [block] = [block for block in blocks("README.md") if block[0] == "python"]
    assert run(tmp_path, *block).strip()


def test_no_example_goes_untested():
    tests = "".join(file.read_text() for file in Path(__file__).parent.glob("*.py"))
    assert [example.name for example in (TOP / "examples").glob("*.py") if example.name not in tests] == []
