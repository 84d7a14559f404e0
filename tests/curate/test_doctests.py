import doctest
import importlib
from pathlib import Path

import pytest

import curate

ROOT = Path(curate.__file__).parents[1]
SOURCES = [source for source in sorted(ROOT.glob("curate/**/*.py")) if ">>> " in source.read_text()]


@pytest.mark.parametrize("module", [".".join(source.relative_to(ROOT).with_suffix("").parts) for source in SOURCES])
def test_examples_in_docstrings(module):
    result = doctest.testmod(importlib.import_module(module))
    assert result.attempted
    assert not result.failed
