import gc
import os
from pathlib import Path

import pytest
from hypothesis import settings

from tests.support.web import Web

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


def pytest_collection_finish():
    """Each full collection of garbage would otherwise walk through all of torch and Beam."""
    gc.freeze()


@pytest.fixture(scope="session", autouse=True)
def own_cache(tmp_path_factory):
    """Keep token files out of the user's cache, and leave Hugging Face's downloads where they are."""
    with pytest.MonkeyPatch.context() as patch:
        usual = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache")
        patch.setenv("HF_HOME", os.environ.get("HF_HOME") or str(usual / "huggingface"))
        patch.setenv("XDG_CACHE_HOME", str(tmp_path_factory.mktemp("cache")))
        yield


@pytest.fixture
def web():
    with Web() as server:
        yield server


@pytest.fixture(scope="session")
def real_data():
    """The folder of public test data, which is no part of the project."""
    folder = Path(os.environ.get("WEBTEXT_TEST_DATA") or Path(__file__).parents[2] / "shared" / "data")
    if not folder.is_dir():
        pytest.skip(f"no real test data at {folder}; set WEBTEXT_TEST_DATA")
    return folder


@pytest.fixture
def jobs(monkeypatch):
    """The pipeline and the result of each Beam job that this process runs."""
    from apache_beam import Pipeline

    found, run = [], Pipeline.run

    def logged(pipeline, *arguments, **options):
        found.append((pipeline, run(pipeline, *arguments, **options)))
        return found[-1][1]

    monkeypatch.setattr(Pipeline, "run", logged)
    return found
