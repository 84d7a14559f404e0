"""The wheel, installed as a user would have it."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.support.runs import corpus_bytes
from tests.support.texts import page, prose, warc, write_texts
from webtext.curate import compiled

TOP = Path(__file__).parents[1]
PACKAGES = ("curate", "pipelines", "train", "webtext")
NOTICE = "The core is not compiled"


def installed(folder, **variables):
    """Return the folder that a wheel of this tree is installed into, and the names of its binaries."""
    source, site, ignored = folder / "source", folder / "site", shutil.ignore_patterns("__pycache__", "_binaries")
    for name in PACKAGES:
        shutil.copytree(TOP / name, source / name, symlinks=True, ignore=ignored)
    for name in ("README.md", "pyproject.toml", "setup.cfg", "setup.py"):
        shutil.copy(TOP / name, source)
    files = [Path(inner, name) for inner, _, names in os.walk(source / "webtext", followlinks=True) for name in names]
    command = [sys.executable, "-m", "build", "--no-isolation", source]
    subprocess.run(command, env=os.environ | variables, check=True, capture_output=True)
    [wheel] = source.glob("dist/*.whl")
    packed = {name for name in zipfile.ZipFile(wheel).namelist() if ".dist-info/" not in name}
    binaries = {name for name in packed if name.startswith("webtext/curate/_binaries/")}
    assert packed - binaries == {str(file.relative_to(source)) for file in files}
    subprocess.run([sys.executable, "-m", "pip", "install", "-q", "--no-deps", "--target", site, wheel], check=True)
    return site, binaries


def run(site, home, *command):
    path = os.pathsep.join([str(site), *filter(None, [os.environ.get("PYTHONPATH")])])
    variables = os.environ | {"PYTHONPATH": path, compiled.SWITCH: "1"}
    return subprocess.check_output(command, cwd=home, env=variables, stderr=subprocess.STDOUT, text=True)


@pytest.fixture(scope="module")
def compiled_site(tmp_path_factory):
    site, binaries = installed(tmp_path_factory.mktemp("compiled"), CFLAGS="-O0")  # which is quickest to build
    assert len(binaries) == len(compiled.core_modules()), "this test needs a C compiler and Python's headers"
    return site


@pytest.mark.slow
def test_without_a_compiler_the_wheel_gives_the_same_corpus_and_says_that_it_is_slower(compiled_site, tmp_path):
    plain_site, binaries = installed(tmp_path, CC="false")
    assert not binaries
    (tmp_path / "pages.warc.gz").write_bytes(warc([(f"http://a.example/{n}", page(prose(n))) for n in range(20)]))
    notices = []
    for site, out in ((compiled_site, "fast"), (plain_site, "slow")):
        flags = ["--out", out, "--set", "tokenizer.name=bytes"]
        notices.append(run(site, tmp_path, site / "bin" / "webtext", "dataset", "pages.warc.gz", *flags).count(NOTICE))
    assert notices == [0, 1]
    assert corpus_bytes(tmp_path / "fast") == corpus_bytes(tmp_path / "slow")


@pytest.mark.slow
def test_the_wheel_has_one_name_and_every_file_and_works_beside_the_user_s_modules(compiled_site, tmp_path):
    site, home = compiled_site, tmp_path
    (home / "pipelines").mkdir(parents=True)
    for file in ("train.py", "curate.py", "pipelines/__init__.py"):
        (home / file).write_text("MINE = True")
    write_texts(home / "texts", map(prose, range(20)))
    script = f"""if True:
        import webtext, train, curate, pipelines
        assert webtext.__file__.startswith({str(site)!r}) and train.MINE and curate.MINE and pipelines.MINE
        assert webtext.main(["pretrain", "--data", "corpus", "--out", "run", "--steps", "1", "--tp", "2"]) == 0
    """
    for command in (
        [site / "bin" / "webtext", "dataset", "texts", "--out", "corpus", "--set", "tokenizer.name=bytes"],
        [sys.executable, "-m", "webtext", "verify", "corpus"],
        [sys.executable, "-c", script],
    ):
        run(site, home, *command)
