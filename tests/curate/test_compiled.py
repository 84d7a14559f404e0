"""The core gives the same results compiled and as Python, and a binary never stands in for another source."""

import os
import pickle
import random
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.page_sets import read_pages
from tests.support.pages import ATTRIBUTES, TAGS, article
from tests.support.results import results_of
from tests.support.texts import prose, prose_in
from webtext.curate import compiled

TOP = Path(__file__).parents[2]
WALK = "webtext.curate.extract.markup.walk"


@pytest.fixture(autouse=True)
def needs_the_binaries():
    if notice := compiled.notice():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(notice)


def python(code, folder, given=b"", **variables):
    return subprocess.check_output([sys.executable, "-c", code], cwd=folder, input=given, env=os.environ | variables)


def assert_same_as_python(pages):
    code = """if True:
        import pickle, sys
        from tests.support.results import results_of
        pickle.dump([*map(results_of, pickle.load(sys.stdin.buffer))], sys.stdout.buffer)
        assert not any("_binaries" in str(getattr(module, "__file__", "")) for module in [*sys.modules.values()])
    """
    expected = pickle.loads(python(code, TOP, pickle.dumps(pages), **{compiled.SWITCH: "0"}))
    for number, page in enumerate(pages):
        assert results_of(page) == expected[number], number
    assert all(compiled.BINARIES.samefile(Path(sys.modules[name].__file__).parent) for name in compiled.core_modules())


def soup(seed):
    chance = random.Random(seed)
    texts = [prose(seed, 30), *(prose_in(language, seed)[:60] for language in ("zh", "hi", "th")), "camelCase 12", "🙂"]
    texts += [" ", "\n", "\xa0", "İ", "&#2;", "Ã©", "“", "&amp;lt;"]
    pieces = []
    for _ in range(chance.randrange(150)):
        tag = chance.choice(TAGS if seed % 2 else ["a", "b", "br", "code", "div", "h2", "li", "p", "span", "td", "ul"])
        pieces.append(chance.choice([f"<{tag}{chance.choice(ATTRIBUTES)}>", f"</{tag}>", chance.choice(texts)]))
    return article("".join(pieces)) if seed % 3 else "".join(pieces)


def shadowed(hosts):
    """Each host shows the next one a hundred levels down."""
    root = f"<template shadowrootmode=open>A{'<div>' * 100}<slot></slot>{'</div>' * 100}</template>"
    return f"<div>{root}" * hosts + prose(1)


@pytest.mark.slow
def test_made_up_pages_give_the_same_bits():
    extremes = ["", "<p>.", "<ul><li>a" * 123, "<p>a b" * 1500, shadowed(2), shadowed(3), shadowed(140)]
    assert_same_as_python([page.encode() for page in (*map(soup, range(300)), *extremes)])


@pytest.mark.slow
@pytest.mark.usefixtures("real_data")
def test_real_pages_give_the_same_bits():
    assert_same_as_python([body for name in ("modern", "legacy", "world") for _, body in read_pages(name)][::12])


@pytest.fixture
def checkout(tmp_path):
    shutil.copytree(TOP / "webtext", tmp_path / "webtext", ignore=shutil.ignore_patterns("__pycache__", "train"))
    return tmp_path


@pytest.mark.parametrize("suffix", [".py", ".pxd"])
def test_an_edited_module_runs_as_python_and_a_run_says_so(checkout, suffix):
    code = f"import {WALK} as walk; from webtext.curate import compiled; print(walk.__file__, compiled.notice())"
    assert python(code, checkout).endswith(b".so None\n")
    with checkout.joinpath(*WALK.split(".")).with_suffix(suffix).open("a") as file:
        file.write("\n")
    assert b"walk.py The core is not compiled" in python(code, checkout)


def test_cache_keys_do_not_depend_on_the_binaries(checkout):
    code = """if True:
        from webtext.pipelines.engine.versions import code_version
        print([code_version(f"webtext.pipelines.stages.{name}") for name in ("extract", "clean", "dedup")])
    """
    with_binaries = python(code, checkout)
    shutil.rmtree(checkout / "webtext" / "curate" / compiled.BINARIES.name)
    assert python(code, checkout) == with_binaries
